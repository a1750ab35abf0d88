"""Every process's command line is in the trace, and its secrets only with --data."""

import json
import signal

import pytest
from harness import events, info, named, wait_until
from users import each_back_end  # noqa: F401

SCRIPT = "PGPASSWORD=hunter1 env sleep 0.5; true"
COMMAND = ["sh", "-c", SCRIPT, "--password", "hunter2", "postgres://me:hunter3@db/shop"]
MASKED = ("sh -c PGPASSWORD=<masked> env sleep 0.5; true --password <masked> "
          "postgres://me:<masked>@db/shop")


def commands(all_events, name):
    return [event["fields"].get("command", ...) for event in named(all_events, name)]


@pytest.mark.parametrize("source", ["syscalls", "samples"])
def test_an_exec_has_its_command_line_without_secrets(user, source):
    recorded = user.record("--only", source, "--", *COMMAND)
    facts = info(user.trace)
    assert "hunter" not in json.dumps([recorded, facts])
    assert facts["attributes"]["target"] == MASKED
    lines = commands(recorded, "sched_process_exec")
    assert (lines[0], lines[-1]) == (MASKED, "sleep 0.5")
    if source == "syscalls":
        assert " ".join(named(recorded, "syscall_entry_execve")[0]["fields"]["argv"]) == MASKED


def test_secrets_are_kept_only_on_request(user):
    recorded = user.record("--only", "syscalls", "--data", 8, "--", "true", "--token=hunter")
    assert commands(recorded, "sched_process_exec") == ["true --token=hunter"]
    assert info(user.trace)["attributes"]["target"] == "true --token=hunter"
    assert named(recorded, "syscall_entry_execve")[-1]["fields"]["argv"][1] == "--token=hunter"
    # It shows the start of each buffer without being asked.
    shown = user.run("trace", "--", "true", "--token=hunter")
    assert "--token=<masked>" in shown.stderr + shown.stdout
    assert "hunter" not in shown.stderr + shown.stdout


def test_a_running_process_has_its_command_line_once(user):
    script = "import threading as t; t.Timer(60, int).start(); open('ready', 'w')"
    target = user.spawn("/usr/bin/python3", "-SIc", script, "--api-key=hunter")
    wait_until((user.folder / "ready").exists, "the thread")
    recorder = user.start_recording("--only", "sched", "-p", target.pid)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0
    assert commands(events(user.trace), "sched_process_attach") == [
        f"/usr/bin/python3 -SIc {script} --api-key=<masked>", ...]


def test_a_long_command_line_is_marked_as_cut(user):
    words = [f"{number:07d}" for number in range(3000)]
    recorded = user.record("--only", "syscalls", "-s", "none", "--", "true", *words)
    (event,) = named(recorded, "sched_process_exec")
    assert event["fields"]["command"] == " ".join(["true", *words])[:16384]
    assert event["notes"] == {"command": "truncated"}

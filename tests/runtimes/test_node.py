"""JavaScript frames, against the stacks that V8 itself gives."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from conda import from_conda
from harness import PROGRAMS, events, info, named, wait_until, weft
from stack_checks import is_complete
from users import nobody_fixture  # noqa: F401

STACKS = PROGRAMS / "runtimes" / "node_stacks.js"
SPLIT = PROGRAMS / "runtimes" / "node_split.js"
CHAIN = PROGRAMS / "runtimes" / "node_chain.js"
GARBAGE = PROGRAMS / "runtimes" / "node_garbage.js"
# With this much room, nothing is collected unasked. A frame whose function moves may be unknown.
FLAGS = ["--allow-natives-syntax", "--expose-gc", "--min-semi-space-size=64",
         "--max-semi-space-size=64"]
ACCESS = ["--only", "syscalls", "-s", "access", "-g"]
UNKNOWN = ["[unknown]", None, None]

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="Node is read on x86-64")


@pytest.fixture(params=["installed", *(pytest.param(version, marks=pytest.mark.slow)
                                       for version in ("18", "20"))])
def node(request):
    if request.param == "installed":
        return "node"
    return from_conda(f"nodejs={request.param}") / "bin/node"


def script_frames(event):
    return [frame for frame in event["stack"] if frame.get("language") == "javascript"]


def places(event):
    return [[f["function"], f.get("file"), f.get("line")] for f in script_frames(event)]


def marked_calls(all_events):
    calls = [event for event in all_events if "stack" in event and "filename" in event["fields"]]
    return {
        call["fields"]["filename"].removeprefix("/absent/"): call
        for call in calls
        if call["fields"]["filename"].startswith("/absent/")
    }


def source_name(name):
    """A method with a computed key, as in `[symbol]() {}`, has no name in its source."""
    return name if name and not name.startswith("[") else "<anonymous>"


def run_stacks(recorder, trace):
    """Keeps the program alive until the recorder has read all its stacks."""
    expected = json.loads(recorder.stdout.readline())
    labels = {label for label in expected if "is-optimised" not in label}
    wait_until(lambda: marked_calls(events(trace, status=None)).keys() == labels, "the stacks")
    recorder.stdin.close()
    assert recorder.wait() == 0
    calls = marked_calls(events(trace))
    for label in labels:
        expected[label] = [[source_name(name), *place] for name, *place in expected[label]]
    return expected, calls


PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def check_stacks(expected, calls, prefix=""):
    for label, call in calls.items():
        found = places(call)
        # The stack was noted by `mark`, which then called Node's own function.
        assert found[0][:2] == ["existsSync", "node:fs"], label
        assert found[1:] == expected[label], label
        assert is_complete(call), label
    assert expected[f"{prefix}is-optimised"]
    inlined = [f["function"] for f in script_frames(calls[f"{prefix}optimised"]) if "inlined" in f]
    assert {"inner", "middle"} <= set(inlined)
    baseline = script_frames(calls[f"{prefix}baseline"])
    assert [f["module"] for f in baseline if f["function"] == "outer"] == ["[jit]"]


def test_stacks_match_error_stack(node, start_recording, trace):
    recorder = start_recording(*ACCESS, "--", node, *FLAGS, STACKS, **PIPES)
    expected, calls = run_stacks(recorder, trace)
    check_stacks(expected, calls)
    assert len(calls) == 22
    woven = [frame["function"] or "" for frame in calls["native"]["stack"]]
    stringify = next(i for i, name in enumerate(woven) if "JsonStringif" in name)
    assert woven.index("toJSON") < stringify < woven.index("shapes") < woven.index("node::Start")


def test_a_worker_in_a_container(node, start_recording, trace, tmp_path):
    """The container has the program at a path that is empty outside it."""
    script = f'mount -t tmpfs none {tmp_path}/in && cp {STACKS} {tmp_path}/in && exec "$@"'
    (tmp_path / "in").mkdir()
    contain = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", script, "sh"]
    command = [node, *FLAGS, tmp_path / "in" / STACKS.name, "worker"]
    recorder = start_recording(*ACCESS, "--", *contain, *command, **PIPES)
    check_stacks(*run_stacks(recorder, trace), "worker-")


def test_without_root(nobody):
    command = ["node", *FLAGS, nobody.copy(STACKS)]
    recorder = nobody.start_recording(*ACCESS, "--", *command, **PIPES)
    check_stacks(*run_stacks(recorder, nobody.trace))


def test_frames_are_right_or_unknown_while_the_collector_runs(node, start_recording, trace):
    flags = [*FLAGS, "--compact-on-every-full-gc"]
    recorder = start_recording(*ACCESS, "--", node, *flags, STACKS, "churn", **PIPES)
    expected, calls = run_stacks(recorder, trace)
    for label, call in calls.items():
        found = places(call)[1:]
        assert len(found) == len(expected[label])
        for ours, theirs in zip(found, expected[label]):
            assert ours in (theirs, [*theirs[:2], None], UNKNOWN), label
    assert any(places(call)[1:] == expected[label] for label, call in calls.items())


def test_split_in_a_running_process(node, spawn, start_recording, trace):
    process = spawn(node, SPLIT, 600, stdout=subprocess.PIPE)
    process.stdout.readline()

    def ticks():
        return int(Path(f"/proc/{process.pid}/stat").read_text().rsplit(")")[1].split()[11])

    wait_until(lambda: ticks() > 30, "the compiler")
    recorder = start_recording("--only", "samples", "-F", 1999, "-p", process.pid)
    until = ticks() + 350
    wait_until(lambda: ticks() > until, "samples", timeout=120)
    recorder.send_signal(signal.SIGINT)
    recorder.wait()
    samples = [s for s in named(events(trace), "sample") if s["tid"] == process.pid]
    assert sum(map(is_complete, samples)) >= 0.99 * len(samples)
    names = [[place[0] for place in places(sample)] for sample in samples]
    shares = Counter(tuple(found[:3]) for found in names)
    for name, share in (("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)):
        assert shares["spin", name, "main"] / len(samples) == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("tier", [
    "--no-turbo-inlining",
    pytest.param("--turbo-inlining", marks=pytest.mark.slow),
    pytest.param("--no-opt", marks=pytest.mark.slow),
    pytest.param("--no-opt --no-sparkplug", marks=pytest.mark.slow),
])
def test_no_interruption_skips_or_invents_a_caller(node, start_recording, trace, tier):
    recorder = start_recording("--only", "samples", "-F", 4999, "--", node, *tier.split(), CHAIN,
                               0.7, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert recorder.stdout.readline() == b"done\n"
    done = time.monotonic_ns()
    wait_until(lambda: info(trace, status=3)["end"] > done, "the recorder to catch up")
    recorder.communicate(timeout=60)
    assert recorder.returncode == 0
    everything = events(trace)
    chain = ["main", "first", "second", "Third", "fourth", "fifth", "sixth"]
    samples = [s for s in named(everything, "sample") if "main" in [p[0] for p in places(s)]]
    unknown = 0
    for sample in samples:
        names = [place[0] for place in reversed(places(sample))]
        names = names[names.index("main"):]
        unknown += "[unknown]" in names
        if "cpuUsage" not in names:
            assert len(names) <= len(chain), sample
            assert all(name in (link, "[unknown]") for name, link in zip(names, chain)), sample
    assert len(samples) > 1000
    assert unknown + sum(not is_complete(s) for s in samples) < 0.02 * len(samples)


def test_why_names_a_collection_and_its_function(node, record, trace):
    record("--", node, "--expose-gc", "--single-threaded-gc", GARBAGE)
    answer = json.loads(weft("why", "--json", trace).stdout)
    running = next(share for share in answer["shares"] if share["state"] == "running")
    assert running["garbage_collection"] > 0.5
    assert "hoard() at node_garbage.js:6" in running["text"]
    assert "% of it in garbage collection" in running["text"]


def test_an_unknown_build_gives_native_frames_and_one_message(tmp_path, trace):
    """A copy of Node says that it has compressed pointers."""
    program = Path(shutil.which("node")).resolve()
    libraries = subprocess.check_output(["ldd", program], text=True).split()
    original = next((Path(word) for word in libraries if "/libnode" in word), program)
    copy = Path(shutil.copy(original, tmp_path))
    question = ["gdb", "-batch", "--write", "-readnever", "-ex"]
    subprocess.run([*question, "set var *(int *)&v8dbg_SmiShiftSize = 0", copy], check=True)
    command = [copy if original == program else program, SPLIT, 0.4]
    result = weft("record", "-o", trace, "--only", "samples", "--", *command,
                  env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    copy.unlink()
    assert result.stderr.count("no JavaScript frames: this build of V8") == 1
    samples = named(events(trace), "sample")
    assert samples and not any(script_frames(sample) for sample in samples)

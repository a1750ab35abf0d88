"""Capabilities, sudo, --user, what other users put in root's way, and weft doctor."""

import os
import re
import shutil
import stat
import struct
import subprocess
from pathlib import Path

import pytest
from harness import events, info, named, weft
from stack_checks import functions
from symbol_tools import split
from users import AS_NOBODY, NOBODY, nobody_fixture, root_fixture  # noqa: F401

SUDO = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY - 1)}
WITH_CAPABILITIES = ["--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"]


def test_two_capabilities_are_enough_for_bpf(nobody):
    nobody.prefix += WITH_CAPABILITIES
    script = f"grep TracerPid /proc/$$/status; exec {nobody.program('reports/split.c')} 30 0 0"
    assert "TracerPid:\t0\n" in nobody.run("record", "--", "sh", "-c", script).stdout
    facts = info(nobody.trace)
    assert "rootless" not in facts["attributes"]
    assert {"syscall_entry_execve", "sched_waking", "sample", "wait"} <= set(facts["counts"])
    assert any("spin" in functions(e) for e in named(events(nobody.trace), "sample"))


@pytest.fixture
def samples(root):
    root.run("record", "--only", "samples", "--", root.program("reports/split.c"), 20, 0, 0)
    return root.trace.rename(root.folder / "samples.weft")


def writers(samples):
    """Each command that writes a file, as a function of that file's path."""
    return [
        lambda path: ["record", "--only", "none", "-o", path, "--", "true"],
        lambda path: ["trace", "--only", "none", "-o", path, "--", "true"],
        lambda path: ["flame", "-o", path, samples],
        lambda path: ["profile", "-o", path, samples],
        lambda path: ["view", "-o", path, samples],
        lambda path: ["export", "--format", "pprof", "-o", path, samples],
        lambda path: ["export", "--format", "ctf", "-o", path, samples],
    ]


def test_under_sudo_files_belong_to_the_caller(root, samples):
    for index, command in enumerate(writers(samples)):
        path = root.folder / f"output-{index}"
        root.run(*command(path), env=SUDO)
        for made in [path, *path.rglob("*")]:
            status = made.stat()
            assert (status.st_uid, status.st_gid) == (NOBODY, NOBODY - 1), command(path)
            assert not stat.S_IMODE(status.st_mode) & 0o077


def test_another_users_links_are_not_followed(root, samples):
    # Without the sticky bit, the kernel's own guard does not apply.
    shared, private = root.folder / "shared", root.folder / "private"
    shared.mkdir()
    shared.chmod(0o777)
    private.mkdir(0o700)
    (private / "file").write_text("precious")
    for name, target in ("file", private / "file"), ("new", private / "new"), ("folder", private):
        subprocess.run([*AS_NOBODY, "ln", "-s", target, shared / name], check=True)
    for command in writers(samples):
        for path in shared / "file", shared / "new", shared / "folder" / "new":
            result = weft(*command(path), status=None)
            assert result.returncode in (1, 125) and "symbolic link" in result.stderr, result.args
    assert [(path.name, path.read_text()) for path in private.iterdir()] == [("file", "precious")]

    subprocess.run([*AS_NOBODY, "mkfifo", shared / "pipe"], check=True)
    assert "another user" in weft("record", "-o", shared / "pipe", "--", "true", status=125).stderr
    # The link of the one who called sudo is theirs to use.
    weft("record", "--only", "none", "-o", shared / "folder" / "new", "--", "true", env=SUDO)
    assert info(private / "new")["complete"]


def test_ones_own_links_and_devices_work(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "folder").symlink_to("real/")
    (tmp_path / "link").symlink_to(tmp_path / "folder" / ".." / "folder" / "trace")
    (tmp_path / "loop").symlink_to("loop")
    quick = ["record", "--only", "none", "-o"]
    weft(*quick, tmp_path / "link", "--", "true")
    assert (tmp_path / "link").is_symlink() and info(tmp_path / "real" / "trace")["complete"]
    assert weft(*quick, "/dev/stdout", "--", "true", text=False).stdout
    weft(*quick, "/dev/null", "--", "true")
    assert "Too many levels" in weft(*quick, tmp_path / "loop", "--", "true", status=125).stderr
    assert "Is a directory" in weft(*quick, tmp_path / "folder", "--", "true", status=125).stderr


def test_user_runs_the_command_without_privileges(root):
    script = f"id -u; id -G; echo $USER $HOME; grep CapPrm /proc/$$/status; {root.weft} mark here"
    result = root.run("record", "--user", "nobody", "--", "sh", "-c", script)
    assert result.stdout.splitlines() == [
        str(NOBODY), str(NOBODY), "nobody /nonexistent", "CapPrm:\t" + "0" * 16]
    assert {"app:mark", "sched_waking"} <= set(info(root.trace)["counts"])
    quick = ["record", "--only", "none", "--user"]
    assert root.run(*quick, 54321, "--", "id", "-G").stdout == "54321\n"
    assert "no user called" in root.run(*quick, "no-such-user", "--", "true", status=2).stderr
    assert "for a command" in root.run(*quick, "nobody", "-p", os.getpid(), status=2).stderr


def test_user_takes_the_right_to_change_users(nobody):
    result = nobody.run("record", "--user", "root", "--", "touch", "ran", status=125)
    assert "cannot become the user 'root'" in result.stderr
    assert not (nobody.folder / "ran").exists()


def test_a_debug_link_lends_a_user_nothing_private(root):
    stripped, secret = root.folder / "split", root.folder / "private" / "split.debug"
    secret.parent.mkdir()
    split(root.program("reports/split.c"), stripped, secret, link=True)
    os.chown(stripped, NOBODY, NOBODY)
    (root.folder / "split.debug").symlink_to(secret)
    for mode, is_used in (0o600, False), (0o644, True):
        secret.chmod(mode)
        recorded = root.record("--only", "samples", "--", stripped, 30, 0, 0)
        assert any("spin" in functions(e) for e in named(recorded, "sample")) == is_used


@pytest.mark.parametrize("kind", ["copy", "symbolic link", "hard link"])
def test_a_perf_map_is_not_a_way_to_another_file(root, kind):
    secret = root.folder / "secret"
    secret.write_text("0 7fffffffffff SECRET\n")
    # The map is made in a /tmp of the target's own, and so is the file that the links lead to.
    make = {"copy": "cp", "symbolic link": "ln -s", "hard link": "ln"}[kind]
    script = f"""exec 3<{secret} 4<{root.program('rootless/generated.c')}
        mount -t tmpfs none /tmp; cat <&3 >/tmp/secret
        {make} /tmp/secret /tmp/perf-$$.map; exec /proc/self/fd/4"""
    recorded = root.record("--only", "samples", "--", "unshare", "--mount", "sh", "-ec", script)
    names = {name for sample in named(recorded, "sample") for name in functions(sample)}
    assert "main" in names and ("SECRET" in names) == (kind == "copy")


def verdicts(output):
    return dict(re.findall(r"^  (\S+(?: \S+)?) +(works|no)\b", output, re.MULTILINE))


def test_doctor_as_root():
    found = verdicts(weft("doctor").stdout)
    has_kprobes = Path("/sys/bus/event_source/devices/kprobe").exists()
    assert found.pop("--probe kernel") == "works" or not has_kprobes
    sources = ["syscalls", "sched", "samples", "waits", "counters", "requests", "app"]
    assert found == dict.fromkeys(["BPF", *sources, "-e", "--probe"], "works")


@pytest.mark.slow
def test_doctor_with_capabilities_on_its_file(nobody):
    if os.statvfs(nobody.folder).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    nobody.weft = shutil.copy(nobody.weft, nobody.folder)
    # Revision 2, effective; CAP_PERFMON and CAP_BPF are bits 6 and 7 of the second word.
    os.setxattr(nobody.weft, "security.capability", struct.pack("<5I", 0x2000001, 0, 0, 0xC0, 0))
    found = verdicts(nobody.run("doctor").stdout)
    assert {found[name] for name in ("BPF", "syscalls", "waits", "app")} == {"works"}


def test_doctor_without_root(nobody):
    output = nobody.run("doctor").stdout
    refused = [name for name, verdict in verdicts(output).items() if verdict == "no"]
    assert refused == ["BPF", "waits", "-e", "--probe", "--probe kernel"] and "sudo" in output
    nobody.prefix += [nobody.program("rootless/confine.c"), "perf"]
    output = nobody.run("doctor").stdout
    found = verdicts(output)
    assert (found["perf events"], found["sched"], found["samples"]) == ("no", "no", "works")
    assert "--cap-add PERFMON" in output and "by a timer" in output
    assert [path.name for path in nobody.folder.iterdir()] == ["bin"]

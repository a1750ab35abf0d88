"""System calls, against strace. Weft traces strace, so that both see the very same run."""

import re
import subprocess
from collections import defaultdict

import pytest
from harness import events, weft
from syscall_checks import ENTRY, EXIT, by_thread
from users import each_back_end  # noqa: F401

EDOM = 33
GROUPS = ["file", "net", "process", "memory", "signal", "desc", "ipc", "creds", "clock", "pure"]
# The first two are exempt from seccomp; after the others, strace does not say what they returned.
UNTESTABLE = {"uretprobe", "uprobe", "exit", "exit_group"}
WORKLOAD = """
cd {folder}; mkdir -p a/b; cp /etc/passwd a/b/p; ln -s b/p a/l; tar cf a.tar a; chmod 640 a.tar
sort a/l | gzip >p.gz; mv p.gz a; ls -lR a >/dev/null; sleep 0.01; rm -r a; cat missing 2>/dev/null
exit 0
"""


def table(*selections):
    lines = weft("list", "syscalls", *selections).stdout.splitlines()
    return {line.split()[0]: int(line.split()[1]) for line in lines}


@pytest.fixture(scope="module")
def every_call(program):
    calls = {name: number for name, number in table().items() if name not in UNTESTABLE}
    return calls, [program("syscalls/every_call.c"), *map(str, calls.values())]


def denied_under_strace(command, *options):
    run = subprocess.run(["strace", *options, *command], stderr=subprocess.PIPE, text=True)
    return re.findall(r"^(\w+)\(.* EDOM ", run.stderr, re.MULTILINE)


def test_names_and_numbers(every_call, user):
    calls, command = every_call
    theirs = denied_under_strace(command, "-e", "raw=all")
    assert len(theirs) == len(calls)
    for (name, number), their_name in zip(calls.items(), theirs):
        assert their_name == name or (number > 450 and their_name == f"syscall_{number:#x}")
    command = [user.copy(command[0]), *command[1:]]
    recorded = user.record("--only", "syscalls", "--data", 8, "--", *command)
    ours = [event["event"] for event in recorded if event["fields"].get("ret") == -EDOM]
    assert ours == [EXIT + name for name in calls]


@pytest.mark.parametrize("group", GROUPS)
def test_groups(every_call, group):
    calls, command = every_call
    theirs = denied_under_strace(command, "-e", "raw=all", "-e", f"trace=%{group}")
    known = {name for name, number in calls.items() if number <= 450}
    # Later versions of strace agree with the table on this one.
    known.discard("io_uring_register")
    assert set(theirs) & known == set(table(f"%{group}")) & known


def strace_calls(folder):
    calls = {}
    for path in folder.glob("strace.*"):
        lines = re.findall(r"^(\w+)\((.*)\) += (\S+) ?(\w*)", path.read_text(), re.MULTILINE)
        calls[int(path.suffix[1:])] = lines
    return calls


def words(text):
    """The constants and the descriptors' names in a call's text."""
    text = re.sub(r'"(\\.|[^"\\])*"|AT_FDCWD(<[^>]*>)?|/\*.*?\*/', "", text)
    files = re.findall(r"\d+<[^>]*>", text.replace("<unix:", "<socket:"))
    return set(files), set(re.findall(r"\b[A-Z]+_[A-Z_]+\b", re.sub(r"<[^>]*>", "", text)))


def test_a_run_of_real_programs(trace, tmp_path):
    script = WORKLOAD.format(folder=tmp_path)
    strace = ["strace", "-ff", "-y", "-s", "4096", "-o", tmp_path / "strace", "sh", "-c", script]
    weft("record", "-o", trace, "--only", "syscalls", "--", *strace)
    ours = by_thread(events(trace))
    texts = defaultdict(list)
    printed = weft("print", trace).stdout
    for tid, rest in re.findall(r"^ *\S+ \[\d+\] \S+ (\d+) +(.*)", printed, re.MULTILINE):
        if rest.startswith("<... "):
            texts[int(tid)][-1] += rest.partition(" resumed>")[2]
        elif re.match(r"\w+\(", rest):
            texts[int(tid)].append(rest)
    compared = 0
    for tid, theirs in strace_calls(tmp_path).items():
        # strace starts to look only at its child's exec.
        first = -len(theirs)
        entries = [e for e in ours[tid] if e["event"].startswith(ENTRY)][first:]
        exits = [e for e in ours[tid] if e["event"].startswith(EXIT)][first + 1:]
        assert [e["event"] for e in entries] == [ENTRY + call[0] for call in theirs]
        for call, entry, exit_, text in zip(theirs, entries, exits, texts[tid][first:]):
            compare(call, entry, exit_, text.replace(" <unfinished ...>", ""))
            compared += 1
    assert compared > 500


def compare(call, entry, exit_, text):
    name, arguments, result, error = call
    if result in ("-1", "?"):
        assert f" {error} " in text, (call, text)
    else:
        number = re.match(r"\w+", result)[0]
        assert int(number, 8 if name == "umask" else 0) == exit_["fields"]["ret"], (call, text)
    their_files, their_constants = words(f"{arguments} {result}")
    our_files, our_constants = words(re.sub(r" flags=\S+", "", text))
    assert their_files == our_files or "FICLONE" in text, (call, text)  # which takes a descriptor
    if name in ("openat", "mmap", "mprotect", "newfstatat", "fcntl", "lseek", "access", "unlinkat"):
        assert their_constants == our_constants, (call, text)
    for key in ("filename", "pathname", "oldname", "newname"):
        if key in entry["fields"]:
            path = exit_["fields"].get(key, entry["fields"][key])
            assert f'"{path}"' in arguments or (path is None and "NULL" in arguments), (call, text)

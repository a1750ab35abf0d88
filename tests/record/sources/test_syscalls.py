"""System calls, against programs that print what their trace must say."""

import json
import platform
import signal
import subprocess

import pytest
from harness import events, info, named, wait_until, weft
from syscall_checks import ENTRY, EXIT, I386, check_control, check_expectations, check_pairing
from users import SLOW_WITHOUT_ROOT, each_back_end  # noqa: F401

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86's 32-bit calls")


@pytest.fixture
def run(user):
    """run(name, options...) records a test program, and returns its events and its output."""

    def record(name, *options):
        command = user.program(f"syscalls/{name}.c")
        result = user.run("record", "--only", "syscalls", *options, "--", command)
        return events(user.trace), result.stdout

    return record


@pytest.mark.parametrize("name", ["payloads", "sockets", "descriptors", "epoll", "structures"])
def test_the_trace_says_what_the_program_did(run, user, name):
    all_events, output = run(name, "--data", 8)
    check_expectations(all_events, output, faults_pages_in=not user.is_root)
    check_pairing(all_events)


@pytest.mark.parametrize("flags", [
    [], pytest.param(I386, marks=on_x86),
    pytest.param([*I386, "-D_FILE_OFFSET_BITS=64", "-D_TIME_BITS=64"],
                 marks=[on_x86, pytest.mark.slow]),
], ids=["native", "i386", "i386-time64"])
def test_each_width_of_program_has_its_own_layouts(user, flags):
    command = user.program("syscalls/many_layouts.c", *flags)
    result = user.run("record", "--only", "syscalls", "--data", 8, "--", command)
    all_events = events(user.trace)
    check_expectations(all_events, result.stdout)
    check_pairing(all_events)
    assert named(all_events, ENTRY + "execve")[1]["fields"]["argv"] == [str(command), "two words"]


@on_x86
def test_groups_and_names_select_the_calls_of_32_bit_programs(user):
    command = user.program("syscalls/many_layouts.c", *I386)
    all_events = user.record("--only", "syscalls", "-s", "%file,bind,_llseek", "--", command)
    names = {e["event"].removeprefix(ENTRY) for e in all_events if e["event"].startswith(ENTRY)}
    assert {"openat", "unlink", "bind", "_llseek"} <= names and not {"socket", "mmap2"} & names


def test_signals_exec_seccomp_and_other_abis(run, user):
    all_events, output = run("control")
    check_expectations(all_events, output)
    check_pairing(all_events)
    check_control(all_events, faults_pages_in=not user.is_root)
    assert "SECRET" not in json.dumps(all_events)


def test_an_untouched_path_reaches_the_entry_of_a_call_that_has_returned(user):
    # The recorder is held still, so that it cannot get to the entry before the call is over.
    script = f"kill -STOP $PPID; {user.program('syscalls/payloads.c')}"
    command = ["sh", "-c", f"{script}; kill -CONT $PPID"]
    all_events = user.record("--only", "syscalls", "-s", "faccessat", "--", *command)
    assert named(all_events, ENTRY + "faccessat")[0]["fields"]["filename"] == "/never/touched"
    assert ', "/never/touched", F_OK) = -1 ENOENT' in weft("print", user.trace).stdout


@SLOW_WITHOUT_ROOT
def test_registrations_that_threads_race_on_are_right_or_unknown(run):
    all_events, _ = run("epoll_threads", "-s", "epoll_pwait")
    items = [item for e in named(all_events, EXIT + "epoll_pwait") for item in e["fields"]["fds"]]
    known = [item for item in items if item["registered_fd"] is not None]
    assert len(known) > len(items) / 2
    assert all(item["registered_fd"] == item["data_union"]["u64"] >> 32 for item in known)


def test_contents_are_stored_only_on_request(run):
    all_events, _ = run("sockets")
    assert "hello" not in json.dumps(all_events) and "three" not in json.dumps(all_events)
    message = named(all_events, ENTRY + "sendmsg")[0]["fields"]["msg"]
    assert [set(part) for part in message["msg_iov"]] == [{"iov_base", "iov_len"}]


@pytest.mark.parametrize("limit, kept", [(4096, 4096), (10000, 10000), ("1M", 65536)])
def test_large_contents(user, limit, kept):
    text = "".join(f"{number:07d}\n" for number in range(12500))
    (user.folder / "text").write_text(text)
    command = ["dd", "if=text", "of=/dev/null", "bs=100000"]
    all_events = user.record("--only", "syscalls", "--data", limit, "--", *command)
    (read,) = [e for e in named(all_events, EXIT + "read") if e["fields"]["ret"] == len(text)]
    assert read["fields"]["buf"] == text[:kept] and read["notes"] == {"buf": "truncated"}


def test_a_long_argument_list_is_marked_as_cut(user):
    words = [str(number) for number in range(2000)]
    (entry,) = named(user.record("--only", "syscalls", "--", "/bin/true", *words), ENTRY + "execve")
    assert entry["fields"]["argv"] == ["/bin/true", *words[:1023]]
    assert entry["notes"] == {"argv": "truncated"}


def test_registrations_from_before_attaching(user):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    target = user.spawn(user.program("syscalls/epoll.c"), "wait", **pipes)
    wait_until((user.folder / "registered").exists, "the registrations")
    selection = "/^epoll_p?wait,lseek"
    recorder = user.start_recording("--only", "syscalls", "-s", selection, "-p", target.pid)
    output, _ = target.communicate("\n")
    assert target.returncode == 0 and recorder.wait() == 0
    all_events = events(user.trace)
    check_expectations(all_events, output)
    assert not named(all_events, ENTRY + "epoll_ctl")


@pytest.mark.parametrize("trigger, others", [("level", 0), ("edge", 0), ("edge", 4000)])
def test_a_registration_by_an_untraced_process_is_not_taken_for_another(user, trigger, others):
    command = user.program("syscalls/shared_epoll.c"), trigger, others
    owner = user.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    waiter = int(owner.stdout.readline())
    recorder = user.start_recording("--only", "syscalls", "-s", "epoll_pwait", "-p", waiter)
    own = int(owner.communicate("\n")[0])
    assert owner.returncode == 0 and recorder.wait() == 0
    waits = named(events(user.trace), EXIT + "epoll_pwait")
    found = [item["registered_fd"] for wait in waits for item in wait["fields"]["fds"]]
    assert found == [own, None]


def test_a_registration_by_io_uring_is_not_taken_for_another(user):
    result = user.run("record", "--only", "syscalls", "-s", "epoll_pwait", "--",
                      user.program("syscalls/uring_epoll.c"))
    if not result.stdout:
        pytest.skip("this kernel has no io_uring")
    waits = named(events(user.trace), EXIT + "epoll_pwait")
    found = [item["registered_fd"] for wait in waits for item in wait["fields"]["fds"]]
    assert found == [int(result.stdout), None]


@on_x86
def test_an_exec_that_changes_the_mode(user):
    flags = "-m32", "-nostdlib", "-static", "-fno-pie", "-no-pie"
    all_events = user.record("--only", "syscalls", "--", user.program("syscalls/narrow.c", *flags))
    check_pairing(all_events)
    calls = [e for e in all_events if e["event"].startswith(EXIT)]
    assert [(e["event"], e["fields"]) for e in calls[:3]] == [
        (EXIT + "execve", {"ret": 0}),
        (EXIT + "getpid", {"ret": calls[0]["pid"]}),
        (EXIT + "execve", calls[2]["fields"] | {"ret": 0}),
    ]
    words = named(all_events, ENTRY + "execve")[1]["fields"] | calls[2]["fields"]
    assert (words["filename"], words["argv"]) == ("/bin/true", ["true"])
    assert named(all_events, ENTRY + "exit_group")


@pytest.mark.parametrize(
    "selection, wanted",
    [
        ("execve", {"execve"}),
        ("execveat,rt_sigreturn", {"execveat", "rt_sigreturn"}),
        ("mkdirat", {"mkdirat"}),
    ],
)
def test_calls_that_lose_their_number_are_selected_by_their_own(run, selection, wanted):
    all_events, _ = run("control", "-s", selection)
    for prefix in (ENTRY, EXIT):
        names = [e["event"] for e in all_events if e["event"].startswith(prefix)]
        assert {name.removeprefix(prefix) for name in names} == wanted


@SLOW_WITHOUT_ROOT
def test_names_stay_right_when_records_are_lost(user):
    target = user.spawn(user.program("syscalls/churn.c"), stdin=subprocess.PIPE)
    wait_until((user.folder / "ready").exists, "the files")
    options = ["--only", "syscalls", "-s", "pread64", "--buffer", "64K"]
    recorder = user.start_recording(*options, "-p", target.pid)
    # Under ptrace the target is too slow to outrun a recorder that is not held still.
    recorder.send_signal(signal.SIGCONT if user.is_root else signal.SIGSTOP)
    target.communicate(b"\n")
    recorder.send_signal(signal.SIGCONT)
    assert target.returncode == 0 and recorder.wait() == 0
    summary = info(user.trace)
    counts = summary["counts"]
    missing = 2 * 200000 - counts[ENTRY + "pread64"] - counts[EXIT + "pread64"]
    # The process's own end may be lost too.
    assert missing > 0 and summary["lost"] - missing in (0, 1)
    for event in named(events(user.trace), ENTRY + "pread64"):
        fields = event["fields"]
        assert event["files"] == {str(fields["fd"]): f"{user.folder}/{fields['pos']}"}


def test_stacks_on_request(run):
    all_events, _ = run("sockets", "--stacks", "syscall_entry_listen")
    assert {e["event"] for e in all_events if "stack" in e} == {ENTRY + "listen"}
    for event in named(all_events, ENTRY + "listen"):
        assert "main" in [frame["function"] for frame in event["stack"]]


def listed(*selections):
    return [line.split()[0] for line in weft("list", "syscalls", *selections).stdout.splitlines()]


def test_selections():
    everything = listed()
    assert everything == sorted(everything) and {"read", "mseal", "listns"} < set(everything)
    assert listed("write,read") == listed("read", "write") == ["read", "write"]
    assert set(listed("!read,write")) == set(everything) - {"read", "write"}
    assert set(listed("%net,!connect")) == set(listed("%network")) - {"connect"}
    assert listed("?nonsense,/^getpp") == ["getppid"]


@pytest.mark.parametrize(
    "selection, message",
    [
        ("raed", "unknown system call 'raed'"),
        ("%nett", "the groups are: %file %net"),
        ("read,", "empty name"),
        ("/^zz", "no system call matches"),
        ("/(", "bad pattern"),
    ],
)
def test_a_bad_selection_is_explained(selection, message, trace):
    assert message in weft("list", "syscalls", selection, status=2).stderr
    result = weft("record", "-o", trace, "-s", selection, "--", "true", status=None)
    assert result.returncode in (2, 125) and message in result.stderr and not trace.exists()


# Real questions and answers with bytes changed, sent to a port that does not exist.
DAMAGED_NETLINK = """
import random, socket, struct
choose = random.Random(1)
for protocol, kind, body in ((0, 18, bytes(16)), (0, 22, bytes(8)), (0, 26, bytes(12)),
                             (4, 20, bytes([2, 6, 0, 0]) + b"\\xff" * 4 + bytes(48))):
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
    question = struct.pack("IHHII", 16 + len(body), kind, 0x301, 1, 0) + body
    link.send(question)
    error = struct.pack("IHHIIi", 20 + len(question), 2, 0x200, 1, 0, -2) + question
    samples = [question, error, link.recv(1 << 16)[:3000]]
    for _ in range(250):
        message = bytearray(choose.choice(samples))
        for _ in range(choose.randrange(1, 8)):
            message[choose.randrange(len(message))] = choose.choice([0, 1, 4, 5, 17, 255])
        try:
            link.sendto(message[:choose.randrange(1, len(message) + 1)], (0x7FFFFFF0, 0))
        except ConnectionRefusedError:
            print("refused")
"""


def test_damaged_netlink_messages_do_no_harm(trace):
    result = weft("record", "-o", trace, "--only", "syscalls", "-s", "sendto", "--data", "4096",
                  "--", "unshare", "--net", "/usr/bin/python3", "-c", DAMAGED_NETLINK)
    assert result.stdout.count("refused") == 1000
    assert len(named(events(trace), ENTRY + "sendto")) == 1004
    assert "IFLA_IFNAME" in weft("print", trace).stdout

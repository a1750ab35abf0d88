"""--probe as it runs: fetching, filters, returns, stacks, USDT, and who is probed."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PROGRAMS, WEFT, events, info, named, wait_until, weft
from probe_hits import SUBJECT, column, functions


def line_with(words, source=SUBJECT):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


def probes(*specs):
    return [word for spec in specs for word in ("--probe", spec)]


@pytest.fixture
def subject(program, tmp_path):
    """A copy of the test's own, so that no other test's process runs into its probes."""
    return shutil.copy(program(SUBJECT), tmp_path)


@pytest.fixture(scope="module")
def everything(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("everything")
    shutil.copy(program(SUBJECT), folder)
    specs = probes(
        "./subject:checkout cart->owner->name id big rate part *cart global",
        "./subject:halve%return whole $retval",
        "./subject:fibonacci%return n $retval",
        "./subject:by_*%return n $retval",
        "./subject:escapes%return n $retval",
        "./subject:yields%return side $retval",
        "./subject:nap%return",
        "./subject:outer%return $retval global",
        "./subject:callee if n == 9",
        f"./subject:subject.c:{line_with('FORGOTTEN')} first",
        "usdt:./subject:shop:sold $arg1 (char*)$arg2 $arg3 $arg4 $arg5",
    )
    options = ["--only", "none", "--stacks", "probe:callee,probe:outer:return"]
    result = weft("record", *options, *specs, "--", "./subject", "all", cwd=folder)
    assert info(folder / "trace.weft")["lost"] == 0
    return events(folder / "trace.weft"), result.stderr


def test_a_bad_pointer_spoils_only_its_own_field(everything):
    found = named(everything[0], "probe:checkout")
    name = "cart->owner->name"
    assert [event["fields"][name] for event in found] == ["Ada", None, None, "x" * 255, None]
    notes = [event.get("notes", {}).get(name) for event in found]
    assert notes == [None, None, "unreadable", "truncated", None]
    assert column(found, "probe:checkout", "id", "big", "global") == [
        *((6 + i, 2**64 - 1 - i, 77) for i in range(4)),
        (-1, 0, 77),
    ]
    cart = found[0]["fields"]["*cart"]
    del cart["owner"]
    assert cart == {"counts": [1, -2, 3], "ready": 1, "debt": -7, "colour": "GREEN", "total": 2.5}
    assert found[4]["fields"]["*cart"] is None


def test_floats_come_from_vector_registers(everything):
    found, _ = everything
    expected = [(0.25 + i, 1.5 * i) for i in range(4)] + [(0, 0)]
    assert column(found, "probe:checkout", "rate", "part") == expected
    assert column(found, "probe:halve:return", "whole", "$retval") == [(5, 2.5)]


def test_an_argument_that_is_gone_comes_from_the_entry(everything):
    assert column(everything[0], "probe:forgets", "first") == [21]


def test_each_return_has_its_own_entry_under_recursion(everything):
    returns = named(everything[0], "probe:fibonacci:return")
    rows = column(returns, "probe:fibonacci:return", "n", "$retval")
    assert sorted(rows) == [(0, 0)] * 2 + [(1, 1)] * 3 + [(2, 1)] * 2 + [(3, 2), (4, 3)]
    assert rows[-1] == (4, 3)
    assert returns[-1]["fields"]["dur"] > returns[-2]["ts"] - returns[0]["ts"]


def test_the_duration_is_the_calls(everything):
    found, _ = everything
    [nap] = named(found, "probe:nap:return")
    before = named(found, "probe:escapes:return")[-1]
    assert 20_000_000 <= nap["fields"]["dur"] <= nap["ts"] - before["ts"]


def test_returns_are_seen_through_tail_calls_and_switches(everything):
    found, messages = everything
    assert column(found, "probe:by_tail_call:return", "n", "$retval") == [(4, 15)]
    assert column(found, "probe:by_switch:return", "$retval") == [111, 700, 97, 400, 91, -1]
    assert column(found, "probe:by_pointer:return", "n", "$retval", "dur") == [(2, None, None)]
    assert messages.count("probe:by_pointer:return: ") == 1


def test_a_tail_call_through_the_got_is_followed(program, record):
    binary = program("probing/through_got.c", "-Wa,-mrelax-relocations=no", "-Wl,--no-relax")
    found = record("--only", "none", "--probe", f"{binary}:forwards%return $retval", "--", binary)
    assert column(found, "probe:forwards:return", "$retval") == [12]


def test_a_call_that_longjmp_ends_has_no_return(everything):
    assert column(everything[0], "probe:escapes:return", "n", "$retval") == [(0, 0), (2, 6)]


def test_coroutines_return_in_their_own_order(everything):
    rows = column(everything[0], "probe:yields:return", "side", "$retval")
    assert rows == [(0, 40), (1, 41), (0, 40)]


def test_stacks_are_whole_while_a_return_is_awaited(everything):
    found, _ = everything
    [inner], [outer] = named(found, "probe:callee"), named(found, "probe:outer:return")
    assert functions(inner)[:4] == ["callee", "outer", "returns", "main"]
    assert functions(outer) == functions(inner)[1:]
    assert functions(outer)[-1] == "_start"
    assert column(found, "probe:outer:return", "$retval", "global") == [(28, 77)]


def test_usdt_arguments_come_once_the_semaphore_is_raised(everything):
    rows = [list(event["fields"].values()) for event in named(everything[0], "probe:shop:sold")]
    assert rows == [[-5, "tea", 77, 42, 200], [-6, "tea", 77, 42, 201]]


def test_exceptions_pass_through_return_probes(program, trace):
    throws = program("probing/throws.cpp", compiler="g++")
    specs = probes(f"{throws}:risky%return n $retval", f"{throws}:careful%return $retval")
    result = weft("record", "-o", trace, "--only", "none", *specs, "--", throws)
    found = events(trace)
    assert column(found, "probe:risky:return", "n", "$retval") == [(0, 0), (2, 20)]
    assert column(found, "probe:careful:return", "$retval") == [1, -1, 21, -3]
    assert result.stdout.split() == ["1", "-1", "21", "-3"]


def test_filters_choose_the_same_events_as_where(subject, record, trace):
    filters = [
        "id > 7",
        "big >= 0xfffffffffffffffe || id == -1",
        "rate > 1 && part != 3",
        'cart->owner->name == "Ada"',
        'cart->owner->name ~ "x*x?"',
        "cart->owner->name == NULL",
        "!(cart->owner->age < 0)",
        "cart->colour == RED || cart->debt == -7",
        "cart->counts == -2",
        'comm == "subject" && pid == tid && id & 1',
        "ts > 5 && id == 8",
    ]
    fields = "id big rate part cart->owner->name cart->owner->age cart->colour cart->debt"
    # Each is told from the others by its second field.
    specs = [f"{subject}:checkout id (int){i} if {text}" for i, text in enumerate(filters)]
    specs.append(f"{subject}:checkout {fields} cart->counts")
    found = named(record("--only", "none", *probes(*specs), "--", subject, "all"), "probe:checkout")
    for i, text in enumerate(filters):
        chosen = [event["fields"]["id"] for event in found if f"(int){i}" in event["fields"]]
        wanted = column(events(trace, "--where", f"big >= 0 && ({text})"), "probe:checkout", "id")
        assert chosen == wanted and 0 < len(chosen) < 5, text


@pytest.fixture
def flood(subject, start_recording, spawn, trace):
    """Makes 1,000 calls while the recorder is stopped. Its rings have room for about 100 each."""

    def run(place, condition):
        server = Server(spawn, subject)
        spec = f"{subject}:{place} n (char*)n (char*)global if {condition}"
        options = ["--only", "none", "--buffer", "64K", "--probe", spec]
        recorder = start_recording(*options, "-p", server.pid)
        recorder.send_signal(signal.SIGSTOP)
        os.waitpid(recorder.pid, os.WUNTRACED)
        for number in range(1000):
            server.ask(number)
        recorder.send_signal(signal.SIGCONT)
        server.end(recorder)
        return info(trace)

    return run


def test_a_filter_runs_in_the_kernel(flood, trace):
    assert flood("callee%return", "$retval == 2997 && dur < 1h")["lost"] == 0
    assert column(events(trace), "probe:callee:return", "n") == [999]


def test_hits_that_find_no_room_are_counted(flood):
    facts = flood("callee", "n >= 100")
    assert facts["lost"] and facts["lost"] + facts["counts"]["probe:callee"] == 900


def test_threads_and_children_miss_nothing(subject, record):
    found = record("--only", "none", "--probe", f"{subject}:callee n", "--", subject, "family")
    by_thread = {}
    for event in named(found, "probe:callee"):
        by_thread.setdefault(event["tid"], []).append(event["fields"]["n"])
    assert sorted(by_thread.values()) == [[-2, 0, 1, 2], [-1], *[list(range(500))] * 3]
    assert not named(found, "probe_gap")


class Server:
    def __init__(self, spawn, subject):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = spawn(subject, "serve", **pipes)
        self.pid = self.ask(-1)

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def end(self, recorder):
        self.process.stdin.close()
        assert recorder.wait(60) == 0


def is_patched(pid, name):
    """Whether the process's code differs from its file's."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, permissions, offset, _, _, *path = line.split()
        if "x" in permissions and path and Path(path[0]).name == name:
            start, end = (int(address, 16) for address in span.split("-"))
            with open(f"/proc/{pid}/mem", "rb") as memory, open(path[0], "rb") as file:
                in_memory = os.pread(memory.fileno(), end - start, start)
                return in_memory != os.pread(file.fileno(), end - start, int(offset, 16))
    raise AssertionError(f"{name} is not mapped")


def test_a_shared_library_is_probed_only_in_the_targets(subject, start_recording, spawn, trace):
    target, bystander = Server(spawn, subject), Server(spawn, subject)
    spec = "libc:a64l%return string $retval"
    recorder = start_recording(
        "--only", "none", *probes(spec), "-p", target.pid, stderr=subprocess.PIPE, text=True
    )
    assert is_patched(target.pid, "libc.so.6") and not is_patched(bystander.pid, "libc.so.6")
    target.ask("A"), bystander.ask("B")
    child = target.ask("f")
    target.ask("C")
    assert not is_patched(bystander.pid, "libc.so.6")
    target.end(recorder)
    found = events(trace)
    rows = {(e["pid"], e["fields"]["string"], e["fields"]["$retval"])
            for e in named(found, "probe:a64l:return")}  # fmt: skip
    assert rows - {(child, "f\n", 43)} == {(target.pid, "A\n", 12), (child, "C\n", 14)}
    assert not named(found, "probe_gap") and "miss" not in recorder.stderr.read()


def test_another_user_of_the_file_gets_no_probes(subject, start_recording, spawn, trace):
    target, bystander = Server(spawn, subject), Server(spawn, subject)
    recorder = start_recording("--only", "none", "--probe", f"{subject}:callee n", "-p", target.pid)
    assert is_patched(target.pid, "subject") and not is_patched(bystander.pid, "subject")
    target.ask(1), bystander.ask(2)
    target.end(recorder)
    assert column(events(trace), "probe:callee", "n") == [1]


def test_the_only_users_children_miss_nothing(subject, start_recording, spawn, trace):
    target = Server(spawn, subject)
    recorder = start_recording("--only", "none", "--probe", f"{subject}:callee n", "-p", target.pid)
    child = target.ask("f")
    target.end(recorder)
    assert [e["pid"] for e in events(trace) if e["event"].startswith("probe")] == [child]


def test_a_later_user_of_the_file_never_gets_a_probe(subject, start_recording, spawn, trace):
    target = Server(spawn, subject)
    recorder = start_recording("--only", "none", "--probe", f"{subject}:callee n", "-p", target.pid)
    bystander = Server(spawn, subject)
    assert not is_patched(bystander.pid, "subject")
    target.ask(1), bystander.ask(2)
    target.ask(3), bystander.ask(4)
    assert not is_patched(bystander.pid, "subject")
    target.end(recorder)
    assert column(events(trace), "probe:callee", "n") == [1, 3]


def test_a_killed_recorder_leaves_no_probe(subject, start_recording, spawn):
    target = Server(spawn, subject)
    spec = f"{subject}:callee%return"
    recorder = start_recording("--only", "none", "--probe", spec, "-p", target.pid)
    assert is_patched(target.pid, "subject")
    recorder.kill()
    recorder.wait()
    wait_until(lambda: not is_patched(target.pid, "subject"), "the probes to go")
    assert target.ask(1) == target.pid


def address_of(binary, name):
    symbols = subprocess.run(["nm", binary], check=True, capture_output=True, text=True).stdout
    return next(int(line[:16], 16) for line in symbols.splitlines() if line.endswith(f" {name}"))


def test_go_is_seen_once_for_each_call_and_its_returns_are_refused(record, tmp_path):
    source, grows = PROGRAMS / "probing/grows.go", tmp_path / "grows"
    settings = os.environ | {"GOCACHE": str(tmp_path / "cache"), "GOPROXY": "off"}
    subprocess.run(["go", "build", "-o", grows, source], check=True, env=settings)
    line = line_with("both are known", source)
    specs = probes(f"{grows}:main.descend $args", f"{grows}:grows.go:{line} first")
    found = record("--only", "none", *specs, "--", grows)
    calls = [event["fields"] for event in named(found, "probe:main.descend")]
    assert calls == [{"depth": depth} for depth in [*range(300, -1, -1), 0]]
    assert column(found, "probe:main.twice", "first") == [45150]
    result = weft("trace", "--probe", f"{grows}:main.twice%return", "--", grows, status=None)
    assert result.returncode and "Go program" in result.stderr


@pytest.mark.parametrize("command", ["trace", "record"])
def test_explain_shows_places_and_programs_without_root(subject, command, tmp_path):
    spec = "./subject:checkout cart->owner->age if id > 7"
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    text = subprocess.run(
        [*unprivileged, WEFT, command, "--explain", "--probe", spec],
        cwd=tmp_path, check=True, capture_output=True, text=True,
    ).stdout  # fmt: skip
    assert f"probe:checkout at {address_of(subject, 'checkout'):#x}" in text
    assert "cart->owner->age: rdi, " in text and "id (for the filter): rsi" in text
    assert "; if id > 7" in text and "if r0 s< 8 goto" in text and "call weft_commit" in text
    assert "tail_call" in text, "without one, two threads may share a frame"
    assert not (tmp_path / "trace.weft").exists()


@pytest.mark.parametrize(
    "spec, words",
    [
        ("usdt:./subject:shop:bought", "no USDT probe shop:bought|shop:sold"),
        ("usdt:/bin/true:a:b", "has no USDT probes"),
        ("usdt:./subject:shop:sold $arg6", "$arg6"),
        ("./subject:checkout id if identity > 7", "unknown field 'identity'"),
        ("./subject:checkout if id == 'x'", "can never hold"),
        ("./subject:checkout if " + "||".join(["&".join(["cart->counts"] * 4)] * 20),
         "is too large|BPF instructions"),
        ("./subject:locked", "cannot probe locked|the instruction"),
        ("kernel:vfs_raed", "did you mean 'vfs_read'"),
        ("kernel:read_write.c:10", "--vmlinux"),
    ],
    ids=lambda value: value[:30],
)  # fmt: skip
def test_mistakes_are_told_before_the_target_starts(subject, tmp_path, spec, words):
    result = weft("trace", "--probe", spec, "--", "touch", "started", cwd=tmp_path, status=None)
    assert result.returncode and not (tmp_path / "started").exists()
    assert all(word in result.stderr for word in words.split("|")), result.stderr


@pytest.mark.parametrize("release, is_refused", [("6.17.9", False), ("6.18.0-1", True)])
def test_a_nop_that_would_become_a_call_is_refused(subject, program, release, is_refused):
    pretender = program("probing/release.c", "-shared", "-fPIC")
    settings = {"LD_PRELOAD": str(pretender), "RELEASE": release}
    settings["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    spec = f"{subject}:subject.c:{line_with('PADDING')}"
    done = weft("trace", "--explain", "--probe", spec, env=os.environ | settings, status=None)
    assert ("cannot probe the instruction" in done.stderr) == is_refused == bool(done.returncode)


def test_a_kernel_without_kprobes_says_so():
    if Path("/sys/bus/event_source/devices/kprobe").exists():
        pytest.skip("this kernel has kprobes")
    result = weft("trace", "--probe", "kernel:vfs_read %rdi", "--", "true", status=125)
    assert "this kernel has no kprobes" in result.stderr and "tracepoint" in result.stderr

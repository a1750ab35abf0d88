"""The state dump, and stacks in code that comes and goes."""

import re
import shutil
import signal
import subprocess
import zlib
from pathlib import Path

import pytest
from harness import WEFT, events, named, wait_until
from stack_checks import functions, is_complete, user_frames, within

PROFILE = ("--only", "samples,waits")
DUMP = ("statedump:bin_info", "statedump:build_id", "statedump:debug_link")

# The syscalls source reports changes of mappings if it is on; otherwise they have their own hook.
either_hook = pytest.mark.parametrize("sources", ["samples,waits", "samples,waits,syscalls"])


@pytest.fixture
def loader(program):
    return program("stacks/loader.c")


@pytest.fixture
def brief(program):
    """brief(name) is a program that spends a few milliseconds in a function of that name."""
    return lambda name, *flags: program("stacks/named.c", f"-DNAME={name}", *flags)


@pytest.fixture
def library(brief):
    return lambda name, *flags: brief(name, "-shared", "-fPIC", *flags)


def facts_by_readelf(path):
    def readelf(*options):
        command = ["readelf", "-W", *options, path]
        return subprocess.run(command, capture_output=True, text=True).stdout

    headers = readelf("--file-header", "--segments", "--notes")
    loads = re.findall(r"LOAD +\w+ (\w+) \w+ \w+ (\w+)", headers)
    facts = {
        "memsz": int(loads[-1][0], 16) + int(loads[-1][1], 16) - int(loads[0][0], 16),
        "is_pic": bool(re.search(r"Type: +DYN", headers)),
    }
    if build_id := re.search(r"Build ID: (\w+)", headers):
        facts["build_id"] = build_id[1]
    links = readelf("--debug-dump=links,no-follow-links")
    if link := re.search(r"debug info file: (.*)\n +CRC value: (\w+)", links):
        facts |= {"filename": link[1], "crc": int(link[2], 16)}
    return facts | {"has_build_id": bool(build_id), "has_debug_link": bool(link)}


def check_facts(fields):
    ours = {key: value for key, value in fields.items() if key not in ("baddr", "path")}
    if "build_id" in ours:
        ours["build_id"] = as_hex(ours["build_id"])
    assert ours == facts_by_readelf(fields["path"])


def as_hex(value):
    return value if isinstance(value, str) else bytes(value).hex()


def dumps(all_events):
    """Each state dump: its process, and its objects by path, with the facts of all their events."""
    found = []
    for event in all_events:
        if event["event"] == "statedump:start":
            by_base = {}
        elif event["event"] == "statedump:bin_info":
            by_base[event["fields"]["baddr"]] = dict(event["fields"])
        elif event["event"] in DUMP:
            by_base[event["fields"]["baddr"]] |= event["fields"]
        elif event["event"] == "statedump:end":
            found.append((event["pid"], {fields["path"]: fields for fields in by_base.values()}))
    return found


def bases_by_proc(pid):
    bases, executable = {}, set()
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        addresses, permissions, _, _, _, *path = line.split(maxsplit=5)
        if path and path[0].startswith(("/", "[vdso]")):
            bases.setdefault(path[0], int(addresses.split("-")[0], 16))
            executable |= {path[0]} if "x" in permissions else set()
    return {path: bases[path] for path in executable}


def names_in_order(all_events, wanted):
    """The wanted functions in the order in which stacks showed them, with repeats merged."""
    order = []
    for event in named(all_events, "sample", "wait"):
        for name in set(functions(event)) & set(wanted):
            assert is_complete(event), event
            order += [] if order[-1:] == [name] else [name]
    return order


@pytest.mark.parametrize(
    "flags", ["-pie", "-no-pie", "-static", "-fuse-ld=lld", "-Wl,--build-id=none"]
)
def test_the_dump_after_exec_agrees_with_readelf(record, brief, flags, tmp_path):
    built = brief("work", flags)
    link = tmp_path / "link"
    link.symlink_to(built)
    found = record("--only", "none", "--", link)
    ((_, objects),) = dumps(found)
    assert objects.pop("[vdso]")["has_build_id"]
    assert str(built) in objects and len(objects) == (1 if flags == "-static" else 2)
    loads = [event["fields"] for event in named(found, "lib:load")]
    assert [Path(load["path"]).name for load in loads] == ["libc.so.6"] * (flags != "-static")
    for fields in [*objects.values(), *loads]:
        check_facts(fields)
    assert found[0]["event"] == "sched_process_exec" and not named(found, "lib:unload")


def test_a_debug_link(record, brief, tmp_path):
    stripped, debug = tmp_path / "stripped", tmp_path / "stripped.debug"
    subprocess.check_call(["objcopy", "--only-keep-debug", brief("work"), debug])
    subprocess.check_call(["objcopy", "-S", "--add-gnu-debuglink", debug, brief("work"), stripped])
    found = record(*PROFILE, "--", stripped)
    fields = dumps(found)[0][1][str(stripped)]
    assert (fields["filename"], fields["crc"]) == (debug.name, zlib.crc32(debug.read_bytes()))
    assert names_in_order(found, ["work"]) == ["work"]


def test_the_dump_on_attaching_agrees_with_proc(record, loader, library, spawn):
    opened = library("first", "-fuse-ld=lld")
    target = spawn(loader, f"open:{opened}", "line", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    target.stdout.readline()
    ((pid, objects),) = dumps(record("--only", "none", "-d", "10ms", "-p", target.pid))
    assert pid == target.pid
    assert {path: fields["baddr"] for path, fields in objects.items()} == bases_by_proc(pid)
    check_facts(objects[str(opened)])


def test_a_forked_child_has_a_dump_of_its_own(record, program):
    found = record("--only", "none", "--", program("stacks/shapes.c"), "forked")
    (_, parent), (pid, child) = dumps(found)
    assert pid == named(found, "sched_process_fork")[0]["fields"]["child_pid"]
    assert child == parent | {e["fields"]["path"]: e["fields"] for e in named(found, "lib:load")}


def test_no_statedump_leaves_out_the_events_and_keeps_the_stacks(record, loader, library):
    steps = (f"open:{library('first')}", "run", "close")
    found = record(*PROFILE, "--no-statedump", "--", loader, *steps)
    assert not [event for event in found if event["event"].startswith(("statedump:", "lib:"))]
    assert names_in_order(found, ["first"]) == ["first"]


@either_hook
def test_another_library_at_the_same_address(record, loader, library, sources, tmp_path):
    paths = [str(library(name)) for name in ("first", "other", "first")]
    steps = [step for path in paths for step in (f"open:{path}", "run", "close")]
    with open(tmp_path / "bases", "w") as output:
        found = record("--only", sources, "--", loader, "churn", *steps, stdout=output)
    (base,) = set(map(int, (tmp_path / "bases").read_text().split()))
    changes = [
        (event["event"], event["fields"]["path"], event["fields"]["baddr"])
        for event in named(found, "lib:load", "lib:unload")
    ]
    both = ("lib:load", "lib:unload")
    assert changes[1:] == [(name, path, base) for path in paths for name in both]
    assert names_in_order(found, ["first", "other"]) == ["first", "other", "first"]


def test_libraries_are_followed_when_other_calls_are_selected(record, loader, library):
    found = record("-s", "write", "--", loader, f"open:{library('first')}", "run", "close")
    assert len(named(found, "lib:unload")) == 1
    assert names_in_order(found, ["first"]) == ["first"]


@either_hook
def test_code_that_the_kernel_places_and_moves(record, loader, library, sources, tmp_path):
    with open(tmp_path / "bases", "w") as output:
        found = record("--only", sources, "--", loader, f"map:{library('first')}", stdout=output)
    first, second = map(int, (tmp_path / "bases").read_text().split())
    changes = [(e["event"], e["fields"]["baddr"]) for e in named(found, "lib:load", "lib:unload")]
    assert changes[1:] == [("lib:load", first), ("lib:load", second), ("lib:unload", first)]


@either_hook
def test_code_made_by_mprotect_and_moved_by_mremap(record, loader, library, sources):
    found = record("--only", sources, "--", loader, f"protect:{library('first')}", "jit")
    Path(f"/tmp/perf-{found[0]['pid']}.map").unlink()
    assert named(found, "lib:load")[-1]["fields"]["path"] == str(library("first"))
    assert within(found, "generated", "sample")


def test_exec_from_a_thread(record, program, brief):
    # Neither is position-independent, so the second's code lies where the first's did.
    first, second = program("stacks/loader.c", "-no-pie"), brief("second", "-no-pie")
    found = record(*PROFILE, "--", first, f"exec:{second}")
    assert [str(second) in objects for _, objects in dumps(found)] == [False, True]
    assert names_in_order(found, ["second"]) == ["second"]
    replaced = named(found, "sched_process_exec")[1]["ts"]
    later = [event for event in found if event["ts"] > replaced]
    assert str(first) not in {frame["module"] for event in later for frame in user_frames(event)}


@pytest.mark.parametrize("replace", ["rm prog; cp", "cp"], ids=["anew", "in place"])
def test_brief_programs_that_are_rebuilt_and_deleted(record, brief, tmp_path, replace):
    names = ["first", "other", "third"]
    script = "touch prog; chmod +x prog; "
    script += "".join(f"{replace} {brief(name, '-no-pie')} prog; ./prog; " for name in names)
    found = record(*PROFILE, "--", "sh", "-ec", script + "rm prog", cwd=tmp_path)
    assert names_in_order(found, names) == names
    path = str(tmp_path / "prog")
    ids = [objects[path]["build_id"] for _, objects in dumps(found) if path in objects]
    truths = [facts_by_readelf(brief(name, "-no-pie"))["build_id"] for name in names]
    assert list(map(as_hex, ids)) == truths


def test_replaced_before_attaching(start_recording, loader, library, spawn, trace, tmp_path):
    copy, opened = shutil.copy(loader, tmp_path), tmp_path / "lib with space.so"
    shutil.copy(library("first"), opened)
    steps = (f"open:{opened}", "line", "run")
    target = spawn(copy, *steps, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    target.stdout.readline()
    Path(copy).unlink()
    opened.unlink()
    shutil.copy(library("other"), opened)

    recorder = start_recording(*PROFILE, "-p", target.pid)
    target.communicate(b"\n")
    recorder.wait()
    found = events(trace)
    assert names_in_order(found, ["first", "other"]) == ["first"]
    assert all("main" in functions(event) for event in within(found, "first", "wait"))
    assert {copy, str(opened)} <= set(dumps(found)[0][1])


MOUNTS = {
    "tmpfs": "mount -t tmpfs none view; cp lower/prog view",
    "overlay": "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none view",
    "copied up": "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none view; "
    "touch view/prog",
}


@pytest.mark.parametrize("mount", MOUNTS)
def test_a_target_in_its_own_namespaces(record, brief, tmp_path, mount):
    for folder in ("lower", "upper", "work", "view"):
        (tmp_path / folder).mkdir()
    shutil.copy(brief("inside"), tmp_path / "lower" / "prog")
    shutil.copy(brief("outside"), tmp_path / "view" / "prog")
    script = MOUNTS[mount] + "; for run in 1 2 3 4 5; do view/prog; done"
    contained = ("unshare", "--mount", "--pid", "--fork", "--mount-proc")
    found = record(*PROFILE, "--", *contained, "sh", "-ec", script, cwd=tmp_path)
    assert names_in_order(found, ["inside", "outside"]) == ["inside"]
    modules = {frame["module"] for e in within(found, "inside", "wait") for frame in user_frames(e)}
    assert str(tmp_path / "view" / "prog") in modules


def test_a_target_under_chroot(record, brief, tmp_path):
    shutil.copy(brief("inside", "-static"), tmp_path / "prog")
    found = record(*PROFILE, "--", "chroot", tmp_path, "/prog")
    assert names_in_order(found, ["inside"]) == ["inside"]
    assert str(tmp_path / "prog") in dumps(found)[-1][1]


def test_mappings_are_read_again_after_their_records_are_lost(
    start_recording, loader, library, spawn, trace
):
    steps = [f"open:{library('first')}", "line", "churn", "churn", "close"]
    steps += [f"open:{library('other')}", "line", *["run"] * 100]
    target = spawn(loader, *steps, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    subprocess.run(["taskset", "-p", "1", str(target.pid)], check=True, capture_output=True)
    target.stdout.readline()
    recorder = start_recording(*PROFILE, "--buffer", "64K", "-p", target.pid)
    recorder.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{recorder.pid}/stat").read_text(), "it to stop")
    target.stdin.write(b"\n")
    target.stdout.readline()
    recorder.send_signal(signal.SIGCONT)
    target.communicate(b"\n")
    recorder.wait()

    found = events(trace)
    assert names_in_order(found, ["first", "other"]) == ["other"]
    assert named(found, "lib:unload")[0]["fields"]["path"] == str(library("first"))
    assert named(found, "lib:load")[0]["fields"]["path"] == str(library("other"))


def test_without_kernel_programs_perf_events_tell(loader, library, trace):
    steps = [f"open:{library('first')}", *["run"] * 80]
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    command = [*unprivileged, WEFT, "record", "-o", trace, "--only", "none", "--", loader]
    subprocess.run([*command, *steps], check=True, capture_output=True)
    found = events(trace)
    assert len(named(found, "sched_process_exec")) == 1
    ((_, objects),) = dumps(found)
    objects |= {event["fields"]["path"]: event["fields"] for event in named(found, "lib:load")}
    check_facts(objects[str(loader)])
    check_facts(objects[str(library("first"))])

"""Java frames, against the stacks that the JVM itself gives."""

import collections
import json
import os
import platform
import re
import shutil
import signal
import subprocess

import pytest

from conda import find_jdk
from harness import PROGRAMS, events, named, weft
from stack_checks import is_complete
from users import nobody_fixture  # noqa: F401
from why_answers import why

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="HotSpot is read on x86-64")
slow = pytest.mark.slow


@pytest.fixture(params=[17, pytest.param(21, marks=slow), pytest.param(25, marks=slow)])
def jdk(request):
    return find_jdk(request.param)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    subprocess.run([find_jdk(17) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC",
                    "-d", folder, *(PROGRAMS / "java").glob("*.java")], check=True)
    return folder


@pytest.fixture
def watch(spawn, start_recording, trace, classes):
    """Attaches to a JVM that is already running, and records it from "ready" to "done"."""

    def run(command, *options):
        java = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                     env=os.environ | {"CLASSPATH": str(classes)})
        assert java.stdout.readline() == b"ready\n"
        recorder = start_recording(*options, "-p", java.pid, stderr=subprocess.PIPE, text=True)
        java.stdin.write(b"\n")
        assert java.stdout.readline() == b"done\n"
        recorder.send_signal(signal.SIGINT)
        run.messages = recorder.communicate()[1]
        assert recorder.returncode == 0, run.messages
        return events(trace)

    return run


def java_frames(event):
    return [frame for frame in event.get("stack", []) if frame.get("language") == "java"]


def methods(event):
    return [frame["function"] for frame in java_frames(event)]


def check_oracle(all_events, written):
    """Returns the stack of each of Oracle's writes."""
    writes = {event["fields"]["count"]: event for event in all_events
              if "count" in event["fields"] and "stack" in event}
    lines = written.read_text().splitlines(keepends=True)
    assert len(lines) == 26
    for line in lines:
        event = writes[len(line)]
        ours = [f"{frame['function']},{frame['file']},{frame['line'] or 0}"
                for frame in java_frames(event)]
        assert ours[0] == "java.io.FileOutputStream.writeBytes,FileOutputStream.java,0"
        assert ours[1].startswith("java.io.FileOutputStream.write,")
        assert ours[2:] == line.split()
        assert is_complete(event)
        assert not any("approximate" in frame for frame in event["stack"])
    return [writes[len(line)]["stack"] for line in lines]


@pytest.fixture
def oracle(program, tmp_path):
    include = find_jdk(17) / "include"
    library = program("java/through_c.c", "-shared", "-fPIC", f"-I{include}", f"-I{include}/linux")
    return ["Oracle", tmp_path / "stacks.txt", library]


WRITES = ("--only", "syscalls", "-s", "write", "-g")


@pytest.mark.parametrize("mode", [
    "-XX:+TieredCompilation",
    pytest.param("-XX:TieredStopAtLevel=1", marks=slow),
    pytest.param("-XX:-TieredCompilation", marks=slow),
    pytest.param("-XX:+PreserveFramePointer", marks=slow),
    pytest.param("-XX:+UseZGC", marks=slow),
])
def test_stacks_are_those_of_stack_walker(watch, jdk, oracle, mode):
    stacks = check_oracle(watch([jdk / "bin/java", "-Xbatch", mode, *oracle], *WRITES), oracle[1])

    def is_inlined(stack):
        return any("inlined" in frame and frame.get("language") for frame in stack)

    assert not is_inlined(stacks[0]) and is_inlined(stacks[20])
    woven = ["Oracle.inner", "call_back", "Java_Oracle_throughC", "Oracle.throughC", "Oracle.main"]
    assert [frame["function"] for frame in stacks[24] if frame["function"] in woven] == woven


@slow
def test_a_container_with_its_own_jdk(watch, oracle, tmp_path):
    inside = tmp_path / "jdk"
    inside.mkdir()
    script = f'mount --bind {find_jdk(21)} {inside} && exec {inside}/bin/java "$@"'
    check_oracle(watch(["unshare", "--mount", "sh", "-c", script, "sh", *oracle], *WRITES),
                 oracle[1])


@slow
def test_without_root(nobody, classes):
    shutil.copytree(classes, nobody.folder / "classes").chmod(0o755)
    nobody.run("record", "--only", "samples", "--", find_jdk(17) / "bin/java", "-cp", "classes",
               "Split", 3000)
    found = [event for event in named(events(nobody.trace), "sample")
             if methods(event) == ["Split.sixty", "Split.round", "Split.main"]]
    assert len(found) > 100 and all(map(is_complete, found))


def test_a_sample_in_the_comparison_of_strings_has_its_callers(watch, jdk):
    samples = named(watch([jdk / "bin/java", "Compare"], "--only", "samples"), "sample")
    found = [methods(event) for event in samples if java_frames(event)]
    assert len(found) > 50
    assert sum(stack[-1:] == ["Compare.main"] for stack in found) > 0.9 * len(found)


def test_a_split_of_60_30_10(watch, jdk):
    samples = named(watch([jdk / "bin/java", "Split", 6000], "--only", "samples", "-F", 3999),
                    "sample")
    leaves = collections.Counter(methods(event)[0] for event in samples if methods(event))
    assert leaves.total() > 1000
    for name, share in {"sixty": 60, "thirty": 30, "ten": 10}.items():
        assert abs(100 * leaves[f"Split.{name}"] / leaves.total() - share) < 3, leaves


@slow
def test_summaries_mark_what_is_approximate(watch, trace):
    command = [find_jdk(17) / "bin/java", "-Xbatch", "-XX:CompileCommand=quiet",
               "-XX:CompileCommand=inline,Calls*::*", "Calls", 100_000_000, "alike"]
    samples = named(watch(command), "sample")
    doubtful = {frame["function"] for event in samples for frame in java_frames(event)
                if frame.get("approximate") and frame.get("inlined") and not frame.get("machinery")}
    assert doubtful and "Calls.main" not in doubtful
    functions = json.loads(weft("report", "--json", trace).stdout)["functions"]
    assert {row["function"] for row in functions if row.get("approximate")} == doubtful
    assert set(re.findall(r";~([^; ]+)", weft("flame", "--folded", trace).stdout)) == doubtful
    for text in weft("report", trace).stdout, weft("flame", "-o", "-", trace).stdout:
        assert "~Calls" in text and "~Calls.main" not in text
    main = collections.Counter(e["tid"] for e in samples if methods(e)).most_common(1)[0][0]
    running = next(s for s in why(trace, "--tid", main)["shares"] if s["state"] == "running")
    assert re.search(r"Calls\S+ near Calls.java:\d+", running["text"]), running["text"]


@slow
@pytest.mark.parametrize("version", [21, 25])
def test_virtual_threads(watch, tmp_path, version):
    jdk, written = find_jdk(version), tmp_path / "stacks.txt"
    subprocess.run([jdk / "bin/javac", "-d", tmp_path, PROGRAMS / "java/21/Virtual.java"],
                   check=True)
    all_events = watch([jdk / "bin/java", "-cp", tmp_path, "Virtual", written, 40_000],
                       "--only", "syscalls,samples", "-s", "write", "--stacks", "write")
    writes = {event["fields"]["count"]: event for event in all_events
              if "count" in event["fields"] and "stack" in event}

    def own(frames):
        return [frame for frame in frames if re.match(r"Virtual\.(?!note)", frame)]

    lines = written.read_text().splitlines(keepends=True)
    for line in lines:
        event, said = writes[len(line)], own(line.split())
        ours = own(f"{frame['function']},{frame['line']}" for frame in java_frames(event))
        assert ours and ours == (said if is_complete(event) else said[:len(ours)]), event
    # The first is written before any thread has yielded.
    assert len(lines) == 84 and is_complete(writes[len(lines[0])])

    samples = [event for event in named(all_events, "sample") if own(filter(None, methods(event)))]
    assert len(samples) > 200
    for event in samples:
        chain = " ".join(own(filter(None, methods(event)))).replace("Virtual.", "")
        assert not ("left" in chain and "right" in chain), event
        assert not re.search(r"work (run|lambda)|(left|right) lambda|((left|right) ){7}", chain)
        if is_complete(event) and re.search("work|left|right", chain):
            assert " run lambda$main$" in chain, event


CHAINS = [["main", "run", "round", *rest] for rest in
          (["A.take", "a1", "a2"], ["B.take", "b1", "b2"], ["C.take", "c1", "arraycopy"])]


@pytest.mark.parametrize("rounds, options", [
    (15_000_000, ["-XX:-Inline"]),
    pytest.param(2_000_000, ["-Xint"], marks=slow),
    pytest.param(20_000_000, ["-XX:-Inline", "-XX:TieredStopAtLevel=1"], marks=slow),
    pytest.param(20_000_000, ["-XX:-Inline", "-XX:+PreserveFramePointer"], marks=slow),
    pytest.param(5_000_000, ["-XX:-Inline", "-XX:CompileCommand=quiet",
                             "-XX:CompileCommand=exclude,Calls::*1"], marks=slow),
], ids=["compiled", "interpreted", "c1", "frame-pointers", "mixed"])
def test_no_frame_is_skipped_at_any_instruction(watch, jdk, rounds, options):
    samples = named(watch([jdk / "bin/java", *options, "Calls", rounds], "--only", "samples",
                          "-F", 3999), "sample")
    main = collections.Counter(e["tid"] for e in samples if methods(e)).most_common(1)[0][0]
    samples = [event for event in samples if event["tid"] == main]
    checked = 0
    for event in filter(is_complete, samples):
        chain = [re.sub(r"^(Calls[.$]|java.lang.System.)", "", name or "?")
                 for name in reversed(methods(event))]
        if chain[1:2] != ["run"] and not {"round", "a1", "b1", "c1", "a2", "b2"} & set(chain):
            continue
        if not any(name.startswith(("java.", "jdk.")) or "init>" in name for name in chain):
            assert any(chain == whole[:len(chain)] for whole in CHAINS), event
            checked += 1
    assert checked > 500
    # Where adapters are all that runs, many instructions do not tell where the caller is.
    least = 0.95 if "exclude" in options[-1] else 0.99
    assert sum(map(is_complete, samples)) > len(samples) * least


@slow
@pytest.mark.parametrize("mode", ["-XX:+UsePerfData", "-XX:-UsePerfData"])
def test_code_that_is_unloaded_gives_no_wrong_name(watch, jdk, mode):
    command = [jdk / "bin/java", mode, "-XX:-Inline", "-XX:+UseSerialGC", "Churn", 100]
    stacks = [names for names in map(methods, watch(command, "--only", "samples")) if names]
    assert len(stacks) > 100
    for names in stacks:
        assert not {"Churn$Head.run", "Churn.tail"} <= set(names)
        assert not {"Churn$Tail.run", "Churn.head"} <= set(names)


@slow
def test_an_unknown_version_gives_native_frames_and_one_message(watch, tmp_path):
    home = tmp_path / "jdk"
    shutil.copytree(find_jdk(21), home, symlinks=True, ignore=shutil.ignore_patterns("jmods"))
    library = home / "lib/server/libjvm.so"
    library.write_bytes(library.read_bytes().replace(b"_scopes_pcs_", b"_scopes_new_"))
    samples = named(watch([home / "bin/java", "Split", 1000], "--only", "samples"), "sample")
    assert samples and not any(map(java_frames, samples))
    assert watch.messages.count("stacks have no Java frames") == 1


def test_why(watch, jdk, trace):
    all_events = watch([jdk / "bin/java", "-XX:+UseG1GC", "Stalls"])
    tids = {event["comm"]: event["tid"] for event in all_events if java_frames(event)}

    def shares(thread):
        return why(trace, "--tid", tids[thread])["shares"]

    def cause(thread):
        return next(share for share in shares(thread) if share["state"] == "timer")

    for thread, kind, reader, holder in [("monitor", "monitor", "readPrices", "reloadPrices"),
                                         ("lock", "lock", "readStock", "reloadStock"),
                                         ("reader", "lock", "readRates", "reloadRates")]:
        share = cause(thread)
        assert re.match(rf"waiting on a Java {kind} from Stalls.{reader}\(\) at Stalls.java:\d+, "
                        r"held by Stalls .*asleep in Stalls.nap",
                        share["text"]), share["text"]
        assert f"Stalls.{holder}" in methods(share) and "Stalls.java" in share["lock"]
    assert cause("sleep")["text"].startswith("asleep in Stalls.nap()")
    for thread, words in [("collection", "waiting for a garbage collection"),
                          ("bystander", "stopped at a safepoint for a garbage collection")]:
        assert any(share["text"].startswith(words) for share in shares(thread)), thread

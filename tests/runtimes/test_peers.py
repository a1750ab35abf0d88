"""
Real programs, each sampled at once by Weft and by its language's own profiler. Every function that
either finds in a tenth of its samples must have the same share in the other's.
"""

import json
import math
import os
import platform
import re
import subprocess
import sysconfig
from collections import Counter
from pathlib import Path

import pytest
from conda import find_jdk, from_conda
from go_programs import find_go
from harness import named
from stack_checks import is_complete

pytestmark = [pytest.mark.slow,
              pytest.mark.skipif(platform.machine() != "x86_64", reason="read on x86-64 only")]
SAMPLES = ("--only", "samples", "-F", 499)
# The peers go by the wall's clock or by the kernel's ticks, and drop the samples that they cannot
# read. This much is allowed for that, beside five standard errors.
BIAS = 0.04


def output_of(*command):
    return subprocess.check_output(command, text=True)


def frames_of(sample, language):
    return [frame for frame in sample.get("stack", [])
            if frame.get("language") == language and not frame.get("machinery")]


def compare(ours, theirs):
    """Each is a list of stacks, and a stack is a collection of names."""
    assert len(ours) > 300 and len(theirs) > 150
    mine, other = (Counter(name for stack in stacks for name in set(stack))
                   for stacks in (ours, theirs))
    shares = {name: (mine[name] / len(ours), other[name] / len(theirs)) for name in mine | other}
    shares = {name: pair for name, pair in shares.items() if max(pair) >= 0.1}
    assert any(max(pair) < 0.9 for pair in shares.values()), shares
    print(f"{len(ours)} and {len(theirs)} samples, {len(shares)} functions, at most",
          f"{100 * max(abs(a - b) for a, b in shares.values()):.1f} points apart")

    def allowed(share):
        return BIAS + 5 * math.sqrt(share * (1 - share) * (1 / len(ours) + 1 / len(theirs)))

    assert not {name: (a, b) for name, (a, b) in shares.items()
                if abs(a - b) > allowed((a + b) / 2)}


def test_tabnanny_beside_py_spy(record, tmp_path):
    # One file, since py-spy counts the wait for a CPU after each read from the disk.
    source, folded = tmp_path / "source.py", tmp_path / "folded"
    source.write_bytes((Path(sysconfig.get_path("stdlib")) / "_pydecimal.py").read_bytes() * 30)
    spy = [from_conda("py-spy") / "bin/py-spy", "record", "--nonblocking", "--rate", 199,
           "--format", "raw", "--nolineno", "-o", folded, "--"]
    # py-spy's status is 1 if the program ends while it looks.
    recorded = record(*SAMPLES, "--", *spy, "/usr/bin/python3", "-m", "tabnanny", source,
                      status=None)
    samples = [sample for sample in named(recorded, "sample") if frames_of(sample, "python")]
    assert sum(map(is_complete, samples)) > 0.99 * len(samples)
    ours = [[f"{frame['function'].split('.')[-1]} ({Path(frame['file']).name})"
             for frame in frames_of(sample, "python")] for sample in samples]
    theirs = []
    for line in folded.read_text().splitlines():
        stack, count = line.rsplit(" ", 1)
        theirs += [stack.split(";")] * int(count)
    compare(ours, theirs)


def test_jdeps_beside_flight_recorder(record, tmp_path):
    jdk, flight = find_jdk(17), tmp_path / "flight.jfr"
    options = [f"-XX:StartFlightRecording=filename={flight},settings=none,"
               "+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=5ms",
               "-XX:FlightRecorderOptions=stackdepth=512", "-XX:+UseSerialGC",
               "-XX:TieredStopAtLevel=1"]
    recorded = record(*SAMPLES, "--", jdk / "bin/jdeps", *(f"-J{option}" for option in options),
                      "-summary", "--module", "java.desktop")
    # Flight Recorder samples a thread only while it runs Java code.
    ours = [[frame["function"] for frame in frames_of(sample, "java")]
            for sample in named(recorded, "sample")
            if sample["stack"] and sample["stack"][0].get("language") and is_complete(sample)]
    printed = output_of(jdk / "bin/jfr", "print", "--events", "jdk.ExecutionSample",
                        "--stack-depth", "512", flight)
    theirs = [re.findall(r"^    ([\w.$<>]+)\(", event, re.M) for event in printed.split("}\n")]

    def of_jdeps(stacks):
        is_own = re.compile(r"com\.sun\.tools\.(?!.*\$\$Lambda)").match
        own = ([name for name in stack if name and is_own(name)] for stack in stacks)
        return list(filter(None, own))

    compare(of_jdeps(ours), of_jdeps(theirs))


PARSE_NODE = """
const acorn = require("internal/deps/acorn/acorn/dist/acorn");
const modules = Object.values(process.binding("natives"));
const sources = modules.filter(text => /^'use strict'/m.test(text));
for (let round = 0; round < 5; round++)
  for (const text of sources)
    acorn.parse(text, {ecmaVersion: "latest", allowReturnOutsideFunction: true});
"""


def test_acorn_beside_cpu_prof(record, tmp_path):
    script = tmp_path / "parse.js"
    script.write_text(PARSE_NODE)
    recorded = record(*SAMPLES, "--", "node", "--expose-internals", "--cpu-prof", "--cpu-prof-dir",
                      tmp_path, "--cpu-prof-name", "profile", script)
    profile = json.loads((tmp_path / "profile").read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    callers = {child: node["id"] for node in nodes.values() for child in node.get("children", [])}

    def stack_of(number):
        while number:
            frame = nodes[number]["callFrame"]
            if "acorn" in frame["url"]:
                yield frame["functionName"] or "<anonymous>"
            number = callers.get(number)

    # It gives a collection no stack, and the kernel's time to whatever was running.
    ours = [[frame["function"] for frame in frames_of(sample, "javascript")
             if "acorn" in (frame["file"] or "")] for sample in named(recorded, "sample")
            if not any("CollectGarbage" in (frame["function"] or "") for frame in sample["stack"])]
    theirs = [list(stack_of(number)) for number in profile["samples"]]
    compare(list(filter(None, ours)), list(filter(None, theirs)))


def test_gofmt_beside_pprof(record, tmp_path):
    root, profile = Path(output_of(find_go("system"), "env", "GOROOT").strip()), tmp_path / "pprof"
    # With preemption by signals, a loaded machine makes pprof see runtime.asyncPreempt everywhere.
    files = [root / "src/cmd/compile/internal/ssa/rewriteAMD64.go"] * 48
    recorded = record(*SAMPLES, "--", root / "bin/gofmt", "-cpuprofile", profile, "-l", *files,
                      env=os.environ | {"GODEBUG": "asyncpreemptoff=1"})
    samples = [sample for sample in named(recorded, "sample") if frames_of(sample, "go")]
    assert sum(map(is_complete, samples)) > 0.99 * len(samples)
    printed = output_of(find_go("system"), "tool", "pprof", "-sample_index=samples", "-traces",
                        root / "bin/gofmt", profile)
    theirs = []
    for trace in re.split(r"^-+\+-+$", printed, flags=re.M)[1:-1]:
        count, *names = trace.replace("(inline)", "").split()
        theirs += [names] * int(count)

    # pprof leaves out the frame at which every goroutine begins.
    ours = [{frame["function"] for frame in frames_of(sample, "go")} - {"runtime.goexit"}
            for sample in samples]
    # It samples at the kernel's ticks, and so misses the runtime's threads that run only briefly.
    compare(*([stack for stack in stacks if "main.processFile" in stack]
              for stacks in (ours, theirs)))

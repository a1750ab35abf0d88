"""weft flame and weft report, on programs whose true times are known."""

import json
import re
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest
from browser import Browser
from harness import BUILD, events, info, named, weft

SVG = "{http://www.w3.org/2000/svg}"


def folded(trace, *arguments, status=0):
    lines = weft("flame", "--folded", *arguments, trace, status=status).stdout.splitlines()
    stacks = {line.rsplit(" ", 1)[0]: int(line.rsplit(" ", 1)[1]) for line in lines}
    assert len(stacks) == len(lines)
    return stacks


def weight(stacks, function):
    return sum(count for stack, count in stacks.items() if function in stack.split(";"))


def report(trace, *arguments, status=0):
    return json.loads(weft("report", "--json", *arguments, trace, status=status).stdout)


@pytest.fixture(scope="module")
def split_run(program, tmp_path_factory):
    trace = tmp_path_factory.mktemp("split") / "split.weft"
    output = weft("record", "-o", trace, "--", program("reports/split.c"), 600, 300, 100).stdout
    rows = map(str.split, output.splitlines())
    return trace, {name: (int(least), int(most)) for name, least, most in rows}


@pytest.fixture(scope="module")
def split(split_run):
    return split_run[0]


def test_folded_stacks_show_the_true_split(split):
    stacks = folded(split)
    total = sum(stacks.values())
    assert total == info(split)["counts"]["sample"]
    for function, share in [("first", 0.6), ("second", 0.3), ("third", 0.1)]:
        assert weight(stacks, function) / total == pytest.approx(share, abs=0.03)
    assert re.fullmatch(r"split;_start;.*;main;first;spin", max(stacks, key=stacks.get))


def test_off_cpu_stacks_weigh_the_waits(split_run):
    trace, naps = split_run
    stacks = folded(trace, "--off-cpu", "--comm", "nap*")
    assert all(stack.startswith("napper;") for stack in stacks)
    assert any(stack.endswith("_[k]") for stack in stacks)
    for function, (least, most) in naps.items():
        assert least * 0.9 <= weight(stacks, function) <= most + 10


def test_a_range_takes_its_part_of_a_wait(split):
    wait = max(
        named(events(split, "--where", "comm == 'napper'"), "wait"),
        key=lambda wait: any(frame["function"] == "long_nap" for frame in wait["stack"])
        * wait["fields"]["duration"],
    )
    end = wait["ts"] - info(split)["start"]
    limits = ["--from", f"{end - 90_000_000}ns", "--to", f"{end - 60_000_000}ns"]
    assert list(folded(split, "--off-cpu", "--tid", wait["tid"], *limits).values()) == [30_000]


def test_choices_agree_with_print(split):
    pid = events(split, "--where", "event == 'sched_process_exec'")[0]["pid"]
    choice = ["--where", "comm == 'split'", "--from", "100ms", "--to", "600ms"]
    wanted = len(named(events(split, *choice), "sample"))
    assert sum(folded(split, "--pid", f"1,{pid}", *choice).values()) == wanted
    assert "none of the samples" in weft("flame", "--tid", 1, split, status=1).stderr
    assert "unknown field" in weft("flame", "--where", "nope", split, status=2).stderr


def test_a_comparison_shows_what_grew_and_what_vanished(split, program, trace):
    weft("record", "-o", trace, "--", program("reports/split.c"), 0, 30, 90)
    lines = weft("flame", "--folded", "--diff", split, trace).stdout.splitlines()
    rows = [line.rsplit(" ", 2) for line in lines]
    assert {row[0]: int(row[1]) for row in rows if row[1] != "0"} == folded(split)
    assert {row[0]: int(row[2]) for row in rows if row[2] != "0"} == folded(trace)
    page = ElementTree.fromstring(weft("flame", "--diff", split, trace).stdout)
    colours = {
        frame[2].text: bytes.fromhex(frame[1].get("fill")[1:]) for frame in page.find(SVG + "g")
    }
    assert colours["third"][0] > colours["third"][2] + 80
    assert colours["first"][2] > colours["first"][0] + 80


def test_zoom_and_search_in_a_browser(split, tmp_path):
    weft("flame", "-o", tmp_path / "graph.svg", split)
    stacks = folded(split)
    browser = Browser(tmp_path / "profile")

    def box(name):
        return browser.evaluate(
            f"""[...document.querySelectorAll("#frames > svg")]
                .find((frame) => frame.lastChild.textContent === "{name}")
                .querySelector("rect").getBoundingClientRect().toJSON()"""
        )

    def text_of(name):
        return browser.evaluate(f"document.getElementById('{name}').textContent")

    try:
        browser.open(tmp_path / "graph.svg")
        whole = box("all")["width"]
        share = weight(stacks, "second") / sum(stacks.values())
        assert box("second")["width"] / whole == pytest.approx(share, abs=0.003)
        browser.evaluate("window.scrollTo(0, 1e6)")
        browser.click(box("second")["x"] + 5, box("second")["y"] + 5)
        assert text_of("details").startswith(f"second ({weight(stacks, 'second')} samples")
        assert box("second")["width"] == pytest.approx(whole, abs=1)
        assert box("main")["width"] == pytest.approx(whole, abs=1)
        assert box("first")["width"] == 0
        browser.press("Escape")
        assert box("second")["width"] / whole == pytest.approx(share, abs=0.003)

        # The frames under main match too, but no sample counts twice.
        for query, function in [("^third$", "third"), ("^(main|spin)$", "main")]:
            browser.press("Escape", *("/" * (function == "third")), *query)
            share = 100 * weight(stacks, function) / sum(stacks.values())
            assert float(re.search(r"[\d.]+", text_of("matched"))[0]) == pytest.approx(
                share, abs=0.06
            )
        marked = "[...document.querySelectorAll('.match text')].map((text) => text.textContent)"
        assert set(browser.evaluate(marked)) == {"main", "spin"}
    finally:
        browser.close()


def test_hostile_names_stay_text(program, trace, tmp_path):
    weft("record", "-o", trace, "--", program("reports/hostile.c"), cwd=tmp_path)
    page = ElementTree.fromstring(weft("flame", trace).stdout)
    assert len(list(page.iter(SVG + "script"))) == 1
    labels = {frame[2].text for frame in page.find(SVG + "g")}
    assert {r"</text><script>x;&]]>\x1b[2J\x9b", r"\x1b]0;<&\x07\u009b\xff\n"} <= labels
    assert weight(folded(trace), r"</text><script>x:&]]>\x1b[2J\x9b") > 0
    for command in [["report"], ["report", "--json"], ["flame", "--folded", "--off-cpu"]]:
        assert weft(*command, trace).stdout.replace("\n", "").isprintable()


def test_debug_dir_names_a_stripped_program(program, trace, tmp_path):
    built = program("reports/split.c")
    (tmp_path / "debug").mkdir()
    subprocess.run(["objcopy", "--strip-all", built, tmp_path / "bare"], check=True)
    weft("record", "-o", trace, "--", tmp_path / "bare", 60, 0, 0)
    subprocess.run(["objcopy", "--only-keep-debug", built, tmp_path / "debug" / "x"], check=True)
    option = ["--debug-dir", tmp_path / "debug"]
    stacks = folded(trace)
    assert re.search(r";bare\+0x[0-9a-f]+$", max(stacks, key=stacks.get))
    assert weight(folded(trace, *option), "first") > 20
    assert report(trace, *option)["functions"][0]["function"] == "spin"
    assert re.search(r"spin \(.*split.c:\d+", weft("print", *option, trace).stdout)


def test_the_report_names_hot_functions_and_long_waits(split):
    result = report(split)
    stacks = folded(split)
    functions = {row["function"]: row for row in result["functions"] if not row["kernel"]}
    assert result["functions"][0]["function"] == "spin"
    assert functions["spin"]["self"] == sum(n for s, n in stacks.items() if s.endswith(";spin"))
    assert functions["second"]["total"] == weight(stacks, "second")
    assert result["incomplete_stacks"] == weight(stacks, "[incomplete]")
    waits = named(events(split, "--where", "event == 'wait'"), "wait")
    longest = max(waits, key=lambda wait: wait["fields"]["duration"])
    assert result["waits"][0]["duration"] == longest["fields"]["duration"]
    assert result["waits"][0]["stack"] == longest["stack"]
    text = weft("report", split).stdout
    assert re.search(r"napper \d+/\d+ .* sleeping.*\n.* < long_nap", text)
    assert re.search(r"(5[7-9]|6[0-3])\.\d%  first", text)
    assert len(text.splitlines()) <= 55 and max(map(len, text.splitlines())) <= 100


def test_the_report_sums_calls_and_counters(trace):
    weft("record", "-o", trace, "--", "sh", "-c", "cat /missing/1 /missing/2; sleep 0.05")
    everything = events(trace)
    result = report(trace)
    calls = {row["name"]: row for row in result["syscalls"]}
    entries = Counter(event["event"] for event in everything if "_entry_" in event["event"])
    assert {f"syscall_entry_{name}": row["count"] for name, row in calls.items()} == entries
    failed = [e for e in named(everything, "syscall_exit_openat") if e["fields"]["ret"] == -2]
    assert calls["openat"]["error_counts"]["ENOENT"] == len(failed) >= 2
    start, end = (e["ts"] for e in everything if e["event"].endswith("_clock_nanosleep"))
    assert calls["clock_nanosleep"]["time"] == end - start
    counters = {row["name"]: row for row in result["counters"]}
    readings = [event["fields"] for event in named(everything, "counter")]
    for name, key, combine in [
        ("process.minor_faults", "total", sum),
        ("memory.used", "max", max),
    ]:
        assert counters[name][key] == combine(r["value"] for r in readings if r["name"] == name)


def test_the_report_sums_spans_and_the_programs_counters(trace):
    weft("record", "--only", "app", "-o", trace, "--", BUILD / "examples" / "shop", 0.2)
    everything = [event for event in events(trace) if "annotation" in event.get("attributes", {})]
    result = report(trace)
    text = weft("report", trace).stdout
    assert result["spans"] and result["counters"]
    for span in result["spans"]:
        durations = [event["fields"]["dur"] for event in named(everything, span["name"])]
        assert span["count"] == len(durations)
        assert (span["time"], span["longest"]) == (sum(durations), max(durations))
    for counter in result["counters"]:
        values = [event["fields"]["value"] for event in named(everything, counter["name"])]
        if counter["kind"] == "delta":
            assert counter["total"] == sum(values)
        else:
            assert (counter["min"], counter["max"]) == (min(values), max(values))
    assert result["spans"][0]["name"] in text and result["counters"][0]["name"] in text
    assert everything[0]["attributes"]["file"].endswith("shop.c")


def test_thread_times_agree_with_the_kernel(program, trace):
    output = weft("record", "--only", "sched", "-o", trace, "--", program("reports/states.c"))
    threads = {row["tid"]: row for row in report(trace)["threads"]}
    rows = [list(map(int, line.split())) for line in output.stdout.splitlines()]
    assert len(rows) == 3 and len(threads) == 4
    for tid, running, *rest in rows:
        # The kernel leaves out what interrupts and a hypervisor took.
        unknown = threads[tid]["unknown"]
        assert running * 0.9 - unknown <= threads[tid]["running"] <= running * 1.5 + 20e6
        assert unknown < (running + threads[tid]["runnable"]) / 2
        assert 40e6 <= threads[tid]["blocked"]
        if rest and rest[0]:
            assert abs(threads[tid]["runnable"] - rest[0]) <= rest[0] * 0.2 + 20e6 + unknown


def test_missing_sources_are_not_shown_as_zero(trace):
    weft("record", "--only", "none", "-o", trace, "--", "true")
    result = report(trace)
    assert result["threads"][0]["running"] is None
    assert [result[key] for key in ["samples", "functions", "waits", "syscalls"]] == [None] * 4
    assert "Not recorded: syscalls, sched, samples" in weft("report", trace).stdout
    output = trace.with_suffix(".svg")
    assert "has no samples" in weft("flame", "-o", output, trace, status=1).stderr
    assert "has no waits" in weft("flame", "--off-cpu", trace, status=1).stderr
    assert not output.exists()


def test_a_cut_trace_gives_what_it_has(split, trace):
    trace.write_bytes(split.read_bytes()[: split.stat().st_size * 3 // 4])
    result = report(trace, status=3)
    assert not result["complete"]
    assert 0 < result["samples"] == sum(folded(trace, status=3).values())
    assert "overwrite the trace" in weft("flame", "-o", trace, trace, status=2).stderr

"""weft view, in a browser. What the page says is compared with print, report, flame and why."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from app_support import STATIC, freeze
from browser import Browser
from export_support import planted_fixture  # noqa: F401
from harness import events, info, named, wait_until, weft
from view_page import Page

HOSTILE = "</script><img onerror=alert(1) src=x>"
RUNNING, PATH, LOSS, ACCENT, QUEUED, THROTTLED = (
    list(bytes.fromhex(colour))
    for colour in ["53b97f", "d6249f", "d92d33", "2f6fe0", "e3d27a", "d9772f"]
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


class Story:
    def __init__(self, program, folder, *arguments):
        self.trace = folder / "story.weft"
        command = [program("view/story.c", *STATIC), *arguments]
        weft("record", "-o", self.trace, "--buffer", "64M", "--", *command, cwd=folder)
        self.facts = info(self.trace)
        assert self.facts["lost"] == 0

    def period(self, name, which=-1):
        end = events(self.trace, "--where", f'event == "{name}"')[which]
        until = end["ts"] - self.facts["start"]
        return until - end["fields"]["dur"], until


@pytest.fixture(scope="module")
def story(program, tmp_path_factory):
    return Story(program, tmp_path_factory.mktemp("story"))


@pytest.fixture
def show(browser, tmp_path):
    """show(arguments...) writes a page and opens it. No page may complain, or fetch anything."""
    pages = []

    def write_and_open(*arguments, **options):
        if pages:
            pages[-1].check_quiet()
        path = tmp_path / f"page{len(pages)}.html"
        weft("view", "-o", path, *arguments, **options)
        pages.append(Page(browser, path))
        return pages[-1]

    yield write_and_open
    if pages:
        pages[-1].check_quiet()


def nanoseconds(seconds):
    return round(float(seconds.removesuffix(" s")) * 1e9)


def number(text):
    return int(text.replace(",", ""))


def call_counts(page):
    return {row[0]: number(row[1]) for row in page.table("calls")}


def reported_counts(trace):
    calls = json.loads(weft("report", "--json", trace).stdout)["syscalls"]
    return {call["name"]: call["count"] for call in calls}


def has_colour(page, colour, selector="#plot", containing=""):
    box = page.box(selector, containing)
    return colour in page.pixels(box["y"], int(box["height"]))


def test_tracks_and_the_details_of_what_is_clicked(story, show):
    page = show(story.trace)
    page.browser.press("Escape", "0")
    titles = page.each("#labels .title")
    assert {"CPUs", "story", "holder", "story:fetch"} <= set(titles)
    assert any(re.fullmatch(r"CPU \d+", title) for title in titles)
    assert has_colour(page, RUNNING, "#labels .track", "</script>")

    # Down the main thread: its state, the outer span, the inner one, and the call in that.
    start, end = story.period("story:request")
    x, top = page.x((start + end) / 2), page.box("#labels .track", "story")["y"]
    seen = []
    for y in [5, 17, 32, 46]:
        page.browser.click(x, top + y)
        seen.append((page.text("#content h2"), page.details()))
    assert [title for title, _ in seen] == ["blocked", "story:request", "story:locking", "futex"]
    request = seen[1][1]
    assert nanoseconds(request["start"]) == start and f"({end - start:,} ns)" in request["duration"]
    assert request["number"] == "777"
    assert seen[0][1]["woken by"].startswith("holder ")
    assert "request" in page.text("#content .stack")


def test_zoom_and_pan_by_mouse_and_keys(story, show):
    page = show(story.trace)
    page.browser.press("Escape", "0")
    whole = page.view()
    assert whole == [0, story.facts["end"] - story.facts["start"]]
    x, y = round(page.x(whole[1] / 3)), page.box("#plot")["y"] + 10
    page.browser.turn_wheel(x, y, -300)
    wait_until(lambda: page.view() != whole, "the wheel")
    start, end = page.view()
    assert end - start < whole[1] / 2 and page.x(whole[1] / 3) == pytest.approx(x, abs=2)
    page.browser.drag((x, y), (x - 100, y))
    assert page.x(whole[1] / 3) == pytest.approx(x - 100, abs=2)
    start, end = page.view()
    page.browser.press("d")
    assert page.view()[0] > start
    page.browser.press("ArrowLeft", "w")
    assert start < page.view()[0] < page.view()[1] < end
    page.browser.press(*"s" * 8)
    assert page.view() == whole


def test_a_range_gives_its_calls_and_flame_graphs(story, show):
    page = show(story.trace)
    page.browser.press("Escape", "0")
    assert call_counts(page) == reported_counts(story.trace)
    page.click("#tab-on-cpu")
    samples = story.facts["counts"]["sample"]
    assert page.each(".flames div", "element.title")[0] == f"all: {samples:,} samples, 100.0%"

    # From the middle of the stall to the middle of the first job's sleep.
    start, end = sum(story.period("story:request")) / 2, sum(story.period("story:fetch")) / 2
    page.select(start, end)
    inside = [e for e in events(story.trace) if start <= e["ts"] - story.facts["start"] < end]
    entries = [e["event"].removeprefix("syscall_entry_") for e in inside if "_entry_" in e["event"]]
    assert page.each(".flames div", "element.title")[0].startswith(
        f"all: {len(named(inside, 'sample')):,} samples")
    assert call_counts(page) == {name: entries.count(name) for name in entries}
    assert "1 ENOENT" in [row[5] for row in page.table("calls") if row[0] == "openat"]

    page.click("#labels .track", "holder")
    page.click("#tab-off-cpu")
    wait = next(e for e in named(inside, "wait") if "doze" in str(e["stack"]))
    title = next(t for t in page.each(".flames div", "element.title") if t.startswith("doze:"))
    expected = (wait["ts"] - story.facts["start"] - start) / 1e6
    assert float(re.match(r"doze: ([\d.]+) ms", title)[1]) == pytest.approx(expected, rel=0.03)
    assert "story" not in page.each(".flames div")


def test_the_slowest_span_has_its_critical_path(story, show):
    answer = json.loads(weft("why", "--json", "--span", "request", story.trace).stdout)
    page = show("--span", "request", story.trace)
    page.browser.press("Escape", "0")
    assert not has_colour(page, PATH)
    page.click(".spans button")
    assert page.text(".answer h2").startswith("story:request took")
    assert answer["cause"]["comm"] == "holder"
    assert re.search("gate.*holder", page.each(".answer > details > summary")[0])
    start, end = story.period("story:request")
    assert page.view()[0] < start < end < page.view()[1]
    holder = page.box("#labels .track", "holder")
    assert PATH in page.pixels(holder["y"], 12)
    page.click(".answer summary")
    assert "doze" in page.text(".answer details[open] .stack")


def test_search_flows_and_counters(story, show):
    page = show(story.trace)
    assert page.find("number=777") == "1 of 1"
    assert page.text("#content h2") == "story:request"
    assert page.find("no such thing") == "0 found"
    page.find("story:render")
    page.click("#content .link", "story:fetch")
    assert page.details()["span_id"] == "1" and page.details()["needed by"] == "story:render"
    rows = [page.box("#labels .track", name) for name in ["story:fetch", "story:render"]]
    between = page.pixels(rows[1]["y"] - 2, 2)
    assert any(all(abs(a - b) < 25 for a, b in zip(colour, ACCENT)) for colour in between)

    page.browser.press("0")
    page.find("story:served")
    box = page.box("#labels .track", "story:served")
    page.browser.click(page.x(story.period("story:render")[0]), box["y"] + box["height"] / 2)
    assert page.details()["value"] == "42"

    # A level that was set before --from still holds.
    start, end = story.period("story:render")
    part = show("--from", f"{start}ns", story.trace)
    box = part.box("#labels .track", "story:served")
    part.browser.click(part.x(end), box["y"] + box["height"] / 2)
    assert part.view()[0] == start and part.details()["value"] == "42"


def test_hostile_names_stay_text(story, show, tmp_path):
    renamed = tmp_path / "<img onerror=alert(2) src=x>.weft"
    renamed.write_bytes(story.trace.read_bytes())
    page = show(renamed)
    assert b"onerror" not in page.path.read_bytes()
    assert page.text("#title").endswith(renamed.name)
    assert {"</script><img x", f"{HOSTILE} / <b>"} <= set(page.each("#labels .title"))
    page.find("onerror")
    assert page.details()["filename"] == f'"{HOSTILE}\\x1b\\xff"'
    page.click("#tab-on-cpu")
    assert HOSTILE in page.each(".flames div")
    assert page.each("img, script", "element.tagName") == ["SCRIPT"]
    page.check_quiet()

    weft("flame", "-o", tmp_path / "flame.svg", story.trace)
    page.path = tmp_path / "flame.svg"
    page.browser.open(page.path)
    assert {HOSTILE, "</script><img x"} <= set(page.each("#frames text"))
    assert page.each("img, script", "element.tagName") == ["script"]


def test_a_wake_up_has_an_arrow_from_its_waker(story, show):
    page = show(story.trace)
    page.find("number=777")
    start, end = story.period("story:locking")
    wake = [e for e in named(events(story.trace), "sched_waking")
            if e["comm"] == "holder" and start < e["ts"] - story.facts["start"] < end][-1]
    top = page.box("#labels .track", "story")["y"]
    border = page.box("#labels .track", "holder")["y"] - 1
    assert wake["fields"]["context"] == "thread"
    page.browser.click(page.x((start + end) / 2), top + 46)
    assert page.details()["woken by"] == f"holder {wake['pid']}/{wake['tid']}"
    assert min(map(sum, page.pixels(border, 1))) < 480


def test_a_probed_function_is_a_span(program, trace, show):
    binary = program("view/story.c", *STATIC)
    weft("record", "-o", trace, "--only", "none", "--probe", f"{binary}:doze%return", "--", binary,
         cwd=trace.parent)
    page = show(trace)
    assert page.find("probe:doze") == "1 of 1"
    duration = named(events(trace), "probe:doze:return")[0]["fields"]["dur"]
    assert f"({duration:,} ns)" in page.details()["duration"]


def test_requests_overlap_and_show_their_queued_part(planted, show):
    ms = 1_000_000
    planted.attach(1)
    for number in range(40):
        planted.request(1, "GET /quick", number * ms, (number + 20) * ms, failed=number < 3)
    planted.add(70 * ms, 1, "throttled", duration=9 * ms, cgroup="/shop")
    planted.request(1, HOSTILE, 30 * ms, 90 * ms, queued=40 * ms)
    planted.request(1, "INCR", 80 * ms, 100 * ms, role="client", answered=False)
    page = show(planted.write())
    assert page.table("requests") == [
        ["GET /quick", "served", "task1", "40", "3", "0", "800 ms", *["20.0 ms"] * 4, "0 ns"],
        [HOSTILE, "served", "task1", "1", "0", "0", *["60.0 ms"] * 5, "40.0 ms"],
        ["INCR", "made", "task1", "0", "0", "1", *["–"] * 6]]
    assert has_colour(page, QUEUED) and has_colour(page, THROTTLED)
    # The slow one has a row to itself, under the ten that the others fill.
    page.browser.click(page.x(50 * ms), page.box(".track", "requests served")["y"] + 2 + 10.5 * 14)
    assert page.text("#content h2") == HOSTILE and page.details()["queued"] == "40.0 ms"
    assert page.find("status=500") == "1 of 3" and page.find("unanswered") == "1 of 1"
    assert page.find("throttled") == "1 of 1" and page.details()["by the CPU quota of"] == "/shop"


def test_light_and_dark_are_remembered(story, show):
    page = show(story.trace)
    paper = "getComputedStyle(document.body).backgroundColor"
    assert page.ask(paper) == "rgb(255, 255, 255)"
    page.click("#theme")
    assert page.ask(paper) == "rgb(20, 23, 30)" and has_colour(page, [0x1C, 0x20, 0x2A])
    page = show(story.trace)
    assert page.ask(paper) == "rgb(20, 23, 30)"
    page.click("#theme")
    assert show(story.trace).ask(paper) == "rgb(255, 255, 255)"


def test_a_large_trace_is_summarised_with_exact_counts(program, show, tmp_path):
    large = Story(program, tmp_path, 60000)
    page = show("--max-size", "256K", large.trace)
    assert page.path.stat().st_size <= 256 << 10
    assert "Summarised" in page.text("#notices")
    assert call_counts(page) == reported_counts(large.trace)
    assert "6,001 EBADF" in [row[5] for row in page.table("calls") if row[0] == "close"]
    assert page.find("number=777") == "1 of 1 or more"
    assert page.find("close error=EBADF").endswith(" of 6,001")
    assert page.find("left=nothing") == "0 found outside summaries"

    # A summary says how to see what it stands for.
    start, end = large.period("story:step", 30000)
    page.browser.press("0")
    page.browser.click(page.x(start), page.box("#labels .track", "story")["y"] + 17)
    assert "summary of" in page.details()
    part = show(*page.details()["to see each"].split()[2:], large.trace)
    assert part.text("#notices") == ""
    assert number(part.find("story:step").split()[-1]) > 1 and "left" in part.details()


def test_many_short_threads_share_a_track_and_are_all_counted(program, trace, show):
    weft("record", "-o", trace, "--buffer", "64M", "--", program("view/many_threads.c"))
    page = show("--max-size", "256K", trace)
    assert "threads share one track" in page.text("#notices")
    assert "left out" not in page.text("#notices")
    assert "other threads" in page.each("#labels .title")
    counts = call_counts(page)
    assert counts["getppid"] == 1500 and counts == reported_counts(trace)


def test_losses_are_visible(program, spawn, start_recording, trace, show):
    target = spawn("sh", "-c", f"read go; exec {program('view/story.c', *STATIC)} 20000",
                   stdin=subprocess.PIPE, cwd=trace.parent)
    recorder = start_recording("--only", "syscalls,sched", "--buffer", "64K", "-p", target.pid)
    freeze(recorder)
    target.communicate(b"go\n")
    recorder.send_signal(signal.SIGCONT)
    assert recorder.wait(60) == 0
    page = show(trace)
    assert f"{info(trace)['lost']:,} events lost" in page.text("#notices")
    page.click("#notices button")
    assert page.text("#content h2") == "lost events" and number(page.details()["count"]) > 0
    assert has_colour(page, LOSS)


def test_a_thread_that_never_runs_has_a_track_and_a_stack(spawn, trace, show):
    target = spawn("cat", stdin=subprocess.PIPE)
    wait_until(lambda: "pipe" in Path(f"/proc/{target.pid}/wchan").read_text(), "it to read")
    weft("record", "-o", trace, "--only", "sched,waits", "-d", "20ms", "-p", target.pid)
    page = show(trace)
    page.browser.click(page.x(sum(page.view()) / 2), page.box("#labels .track", "cat")["y"] + 6)
    assert page.text("#content h2") == "blocked" and "read" in page.text("#content .stack")


def test_the_threads_of_a_path_are_gathered_if_they_lie_far_apart(trace, show):
    script = "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do (:); done; ended=$(exec sleep 0.2)"
    weft("record", "-o", trace, "--without", "counters", "--", "nice", "-n-20", "sh", "-c", script)
    page = show("--span", "read", trace)
    before = page.each("#labels .title")
    page.click(".spans button")
    assert page.each("#labels .title")[:3] == ["On the path", "sh", "sleep"]
    page.browser.press("Escape")
    assert page.each("#labels .title")[:3] == before[:3]


def test_a_pipe_that_is_cut_short(story, show):
    data = story.trace.read_bytes()
    page = show("-", input=data[:-100], text=False, status=3)
    assert "cut short" in page.text("#notices") and call_counts(page)


def test_mistakes_are_explained_and_leave_no_file(story, tmp_path):
    for arguments, status, message in [
        (["-o", story.trace], 2, "would overwrite the trace"),
        (["--max-size", "1K"], 2, "between 256K and 256M"),
        (["--from", "1h"], 1, "past the end"),
        (["--span", "nothing"], 1, "story:request"),
        (["-o", tmp_path / "missing" / "page.html"], 1, "No such file"),
    ]:
        assert message in weft("view", *arguments, story.trace, status=status, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []
    weft("view", story.trace, cwd=tmp_path)
    assert (tmp_path / "trace.html").stat().st_mode & 0o777 == 0o600

"""Getting from one thing to the next on the page of weft view, in Chromium and in Firefox."""

import json
import urllib.parse

import pytest
from browser import Browser
from export_support import RUNNABLE, SLEEPING, planted_fixture  # noqa: F401
from firefox import Firefox
from harness import events, named, wait_until, weft
from page_data import PageData
from view_page import Page

MS = 1_000_000
HOSTILE = '<img src=x onerror=alert(1)>&tab=calls#"%'
LAPTOP = (1366, 650)  # what a browser leaves of 1366x768
CALLERS = [f"level{depth}" for depth in range(60)]
slow = pytest.mark.slow


@pytest.fixture(scope="module", params=[Browser, pytest.param(Firefox, marks=slow)])
def browser(request, tmp_path_factory):
    browser = request.param(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def server(planted):
    """Thread 1 serves a request in each 10 ms, and thread 2 is sampled in deep stacks."""
    planted.attach(1, 2)
    planted.switch(1, 0, RUNNABLE, 1)
    for number in range(40):
        start = (10 * number + 1) * MS
        length = (8 * MS if number == 27 else 2 * MS) + number * 10_000
        planted.add(start + 1000, 1, "syscall_entry_writev", fd=number)
        planted.switch(start + 2000, 1, SLEEPING, 0)
        planted.wake(start + length - 5000, 0, 1)
        planted.switch(start + length - 4000, 0, RUNNABLE, 1)
        if number == 27:
            planted.add(start + length - 3000, 1, "wait", duration=length - 6000, state=SLEEPING,
                        stack=["take_table", "main"])
        planted.add(start + length - 1000, 1, "syscall_exit_writev", ret=-2 if number < 4 else 0)
        planted.request(1, HOSTILE if number % 2 else "GET /", start, start + length)
        leaf = ["hot", *CALLERS[:30]] if number % 4 else ["tall", *CALLERS]
        planted.add(start + 9 * MS, 2, "sample", cpu=1, stack=leaf)
    planted.add(401 * MS, 1, "syscall_entry_pause")
    planted.add(402 * MS, 1, "syscall_exit_pause", ret=-514)
    return planted.write()


@pytest.fixture
def show(browser, tmp_path):
    def write_and_open(trace, size=LAPTOP, fragment=""):
        weft("view", "-o", tmp_path / "page.html", trace)
        return Page(browser, tmp_path / "page.html", size, fragment=fragment)

    yield write_and_open
    assert browser.complaints == []


def is_in_view(page, selector, containing, frame):
    box, outer = page.box(selector, containing), page.box(frame)
    return outer["top"] - 1 <= box["top"] < box["bottom"] <= outer["bottom"] + 1


def test_a_row_leads_to_its_calls(server, show):
    page = show(server)
    rows = page.table("calls")
    assert [(row[0], row[1], row[5]) for row in rows] == [
        ("writev", "40", "4 ENOENT"), ("pause", "1", "")]
    page.click("th button", "Call")
    assert [row[0] for row in page.rows()] == ["pause", "writev"]
    page.click("tbody tr", "writev")
    assert [row[4].split()[0] for row in page.rows()[:3]] == ["fd=27", "fd=39", "fd=38"]
    page.click("tbody button")
    assert page.details()["fd"] == "27" and page.view()[0] < 271 * MS < page.view()[1] < 300 * MS
    page.ask("document.querySelector('.table').scrollTo(0, 1e4)")
    assert is_in_view(page, "th", "Duration", ".table")

    page.browser.press("0")
    page.select(100 * MS, 200 * MS)
    assert [row[4].split()[0] for row in page.rows()] == [f"fd={n}" for n in range(19, 9, -1)]
    page.browser.press("Escape")
    assert [row[:2] for row in page.rows()] == [["writev", "10"]]


def test_the_address_keeps_the_view_and_stays_text(server, show):
    page = show(server)
    page.select(100 * MS, 300 * MS)
    page.click("#tab-requests")
    page.click("tbody button", HOSTILE)
    page.click("th button", "Start")
    page.click("tbody button")
    page.browser.press("/", *HOSTILE, "Enter")
    page.click("#tab-requests")

    def seen(page):
        return (page.rows(), page.text("#scope"), page.text(".side"),
                page.each("#search", "element.value"), [round(time) for time in page.view()])

    def address():
        return dict(urllib.parse.parse_qsl(page.ask("location.hash")[1:]))

    before = seen(page)
    assert len(before[0]) == 10 and page.text(".answer h2").startswith(HOSTILE)
    latest = {("search", HOSTILE), ("tab", "requests")}
    wait_until(lambda: address().items() >= latest, "the address")
    again = show(server, fragment=page.ask("location.hash"))
    after = seen(again)
    assert again.text("#found") == "10 found in the range"
    assert after == before
    assert again.each("img") == []

    nonsense = "#view=9_x&range=1e99_&item=-1&path=length&thread=99&tab=%&sort=-&within=x"
    broken = show(server, fragment=nonsense)
    assert broken.view() == [0, 402 * MS] and broken.text("[aria-selected=true]") == "Slowest spans"


@slow
def test_each_request_has_the_path_that_why_gives(server, show):
    page = show(server)
    page.click("#tab-requests")
    page.click("tbody button", "GET /")
    page.click("th button", "Duration")
    rows = page.rows()
    assert len(rows) == 20 and rows[0][:2] == ["0.001000 s", "2.00 ms"]
    answer = json.loads(weft("why", "--json", "--span", "GET /", "--to", "5ms", server).stdout)
    assert rows[0][3] == answer["cause"]["text"] and all(row[3] != "–" for row in rows)
    page.click("tbody button")
    assert page.text(".answer h2").startswith("GET / took 2.00 ms")


def test_a_page_has_paths_for_as_many_requests_as_fit(planted, tmp_path):
    planted.attach(1)
    planted.request(1, "GET /rare", 1000, 2000)
    for number in range(1, 1000):
        planted.request(1, "GET /", number * MS, number * MS + 10_000 + number)
    weft("view", "--max-size", "256K", "-o", tmp_path / "page.html", planted.write())
    paths = PageData(tmp_path / "page.html").facts["paths"]
    lengths = sorted(path["to"] - path["from"] for path in paths)
    assert 20 < len(paths) < 1000 and lengths == [1000, *range(11_001 - len(paths), 11_000)]


def test_search_finds_what_details_shows(server, show):
    page = show(server)
    # The wait in take_table is part of a call and of two states, and is the cause of a request.
    for query, found in [("error=ENOENT", "1 of 4"), (" pause ", "1 of 1"),
                         ("take_table", "1 of 4"), ("fd=27 take_table", "1 of 1"),
                         ("task1 fd=27 writev", "1 of 1"), ("task2 writev", "0 found"),
                         ('"GET /"', "1 of 20")]:
        assert (query, page.find(query)) == (query, found)
    page.browser.press("0")
    page.select(20 * MS, 100 * MS)
    assert page.find("error=ENOENT") == "1 of 2 in the range"


@slow
def test_f_goes_to_the_latest_choice_and_enter_keeps_the_focus(server, show):
    page = show(server)
    page.find("fd=3")
    page.click("#tab-slowest")
    page.click(".spans button")
    page.browser.press("0", "f")
    assert 269 * MS < page.view()[0] < page.view()[1] < 281 * MS

    page.browser.press("Escape")
    page.click("#labels .group", "CPUs")
    page.browser.press("Enter")
    assert page.each("#labels :focus", "element.ariaExpanded") == ["true"]
    page.click("#tab-calls")
    page.click("th button", "Count")
    page.browser.press("Enter")
    assert page.each("th:focus-within", "element.ariaSort") == ["ascending"]


@slow
def test_a_flame_graph_opens_on_what_is_hot_and_keeps_its_zoom(server, show):
    page = show(server)
    page.select(95 * MS, 295 * MS)
    assert page.text(".hot") == "hot" and is_in_view(page, ".hot", "", ".scrolling")
    page.click(".hot")
    page.click("#tab-calls")
    page.click("#tab-on-cpu")
    assert page.text(".caption b") == "Zoomed to hot: 75.0%"
    assert "tall" not in page.each(".flames div")
    page.browser.press("Escape")
    assert "tall" in page.each(".flames div") and "all the time" not in page.text("#scope")

    top = page.box("#panel")["top"]
    page.browser.drag((683, top), (683, top - 100))
    assert page.box("#panel")["top"] == pytest.approx(top - 100, abs=2)


@slow
def test_a_search_in_a_zoomed_svg_shows_its_match(server, browser, tmp_path):
    path = tmp_path / "flame.svg"
    weft("flame", "-o", path, server)
    browser.open(path, (1366, 400))

    def box(name):
        return browser.evaluate(f"""[...document.querySelectorAll("#frames > svg")]
            .find((frame) => frame.lastChild.textContent === "{name}")
            .querySelector("rect").getBoundingClientRect().toJSON()""")

    assert 0 < box("all")["top"] < 400
    browser.click(box("level29")["x"] + 5, box("level29")["y"] + 5)
    browser.press("/", *"^hot")
    assert box("level59")["width"] == 0 and 0 < box("hot")["top"] < 400
    assert 0 <= browser.evaluate("document.activeElement.getBoundingClientRect().top") < 60


@slow
@pytest.mark.parametrize("width", [800, 640])
def test_a_narrow_window_cuts_no_text(server, show, width):
    page = show(server, (width, 700))
    page.click(".spans button")
    assert page.box(".answer summary span")["width"] > 200
    page.click("#tab-calls")
    fits = "element.scrollWidth <= element.clientWidth && element.getBoundingClientRect().right"
    assert all(0 < right <= width for right in page.each("header > :not(output), nav > *", fits))


@slow
def test_a_process_has_its_command_line_lifetime_and_parent(trace, show):
    weft("record", "-o", trace, "--only", "sched", "--", "sh", "-c", "sleep 0.05; /bin/echo b; :")
    recorded = events(trace)
    shell, sleep, _ = (event["pid"] for event in named(recorded, "sched_process_exec"))
    born = named(recorded, "sched_process_fork")[0]["ts"]
    ended = named(recorded, "sched_process_exit")[0]["ts"]
    page = show(trace)
    page.find(f"sleep {sleep} parent")
    details = page.details()
    assert details["command"] == "sleep 0.05" and details["parent"].split()[-1] == str(shell)
    seconds = [float(details[key].split()[0]) for key in ("began", "ended")]
    assert round((seconds[1] - seconds[0]) * 1e9) == ended - born
    page.click("#content dd .link")
    assert page.details()["command"].startswith("sh -c sleep 0.05;")
    assert len(page.each("#content .link")) == 2

    heading = page.box("#labels .group", "sleep")
    page.browser.click(page.x(seconds[0] * 1e9 + 25 * MS), heading["y"] + 10)
    assert page.details() == details

"""weft view on a trace of ten million events, and its page in headless Chromium."""

import runpy
import statistics
from pathlib import Path
from typing import Any

from harness import BUILD, ROOT, WEFT, Bench, Invalid, lossless, run, wait_until

EVENTS = 10_000_000
ROUNDS = 82_000
WINDOW = (1920, 1080)

FIRST_PICTURE = "performance.getEntriesByName('first picture')[0]?.startTime"
# The page draws in the frame after a key, between these two callbacks. Reading a pixel waits for
# the canvas to be filled in.
REDRAW = """new Promise((resolve) => {
    let start;
    requestAnimationFrame(() => (start = performance.now()));
    dispatchEvent(new KeyboardEvent("keydown", { key: "%s" }));
    requestAnimationFrame(() => {
        document.getElementById("plot").getContext("2d").getImageData(0, 0, 1, 1);
        resolve(performance.now() - start);
    });
})"""


def record(bench: Bench) -> tuple[Path, int]:
    library = BUILD / "src" / "libweft-trace" / "libweft-trace.a"
    program = bench.compile("relay.c", f"-I{ROOT / 'include'}", library, "-pthread")
    trace = bench.folder / "relay.weft"
    run(WEFT, "record", "-o", trace, "--buffer", "256M", "--", program, ROUNDS)
    count: int = lossless(trace)["events"]
    if count < EVENTS:
        raise Invalid(f"the trace has only {count:,} events")
    return trace, count


def first_picture(browser: Any, page: Path) -> float:
    browser.open(page, WINDOW)
    wait_until(lambda: browser.evaluate(FIRST_PICTURE), "the first picture")
    return float(browser.evaluate(FIRST_PICTURE)) / 1000


def slowest_redraw(browser: Any, rounds: int) -> float:
    """Zooms in from the whole trace, step by step. The median of the step that takes longest."""
    browser.press("Escape")
    keys = "0" + "w" * 24
    runs = [[float(browser.evaluate(REDRAW % key)) for key in keys] for _ in range(max(rounds, 3))]
    return float(max(statistics.median(step) for step in zip(*runs)))


def measure(bench: Bench) -> None:
    trace, count = record(bench)
    page = bench.folder / "relay.html"
    bench.heading(f"weft view, of {count:,} events on 8 threads")
    seconds = bench.in_turn({"view": lambda: run(WEFT, "view", "-o", page, trace).seconds})["view"]
    bench.judge("Writing the page", f"{seconds:.1f} s", "10 s", seconds <= 10)
    size = page.stat().st_size / 1e6
    bench.judge("Its size", f"{size:.1f} MB", "30 MB", size <= 30)

    driver = runpy.run_path(str(ROOT / "tests" / "support" / "browser.py"))
    browser = driver["Browser"](bench.folder / "browser")
    try:
        seconds = bench.in_turn({"open": lambda: first_picture(browser, page)})["open"]
        bench.judge("First picture", f"{seconds:.2f} s", "2 s", seconds <= 2)
        redraw = slowest_redraw(browser, bench.rounds)
        bench.judge("Slowest redraw, 1920x1080, no GPU", f"{redraw:.1f} ms", "33 ms", redraw <= 33)
        notice = browser.evaluate("document.getElementById('notices').textContent")
        bench.judge("The page says that it is summarised", notice.split(",")[0].split(": ")[-1],
                    "it does", "Summarised" in notice)
    finally:
        browser.close()

"""The page that `weft view` writes, as a user sees it and works it."""

from browser import SHIFT
from harness import wait_until


class Page:
    def __init__(self, browser, path, size=(1280, 900), scale=1, fragment=""):
        self.browser = browser
        self.path = path
        browser.open(path, size, scale, fragment)
        loading = "document.getElementById('loading')?.textContent ?? ''"
        wait_until(lambda: not browser.evaluate(loading).startswith("Loading"), "the page", 90)
        assert browser.evaluate(loading) == ""

    def ask(self, script):
        """Once what is due has been drawn."""
        return self.browser.evaluate(f"new Promise(requestAnimationFrame).then(() => {script})")

    def each(self, selector, what="element.textContent"):
        return self.ask(f"[...document.querySelectorAll({selector!r})].map((element) => {what})")

    def text(self, selector):
        return "".join(self.each(selector))

    def box(self, selector, containing=""):
        found = f"""[...document.querySelectorAll({selector!r})]
            .find((element) => element.textContent.includes({containing!r}))"""
        return self.ask(f"{found}.getBoundingClientRect().toJSON()")

    def click(self, selector, containing=""):
        box = self.box(selector, containing)
        self.browser.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def view(self):
        """The times at the plot's edges, from the trace's start."""
        return self.each("#plot", "[+element.dataset.from, +element.dataset.to]")[0]

    def x(self, time):
        (start, end), box = self.view(), self.box("#plot")
        return box["x"] + (time - start) / (end - start) * box["width"]

    def select(self, start, end):
        y = self.box("#plot")["y"] + 10
        self.browser.drag((self.x(start), y), (self.x(end), y), SHIFT)

    def find(self, query):
        """Goes to the first match, and leaves the search box."""
        self.browser.press("/", *query, "Enter")
        found = self.text("#found")
        self.browser.press("Escape")
        return found

    def details(self):
        return dict(zip(self.each("#content dt"), self.each("#content dd")))

    def table(self, tab):
        self.click(f"#tab-{tab}")
        return self.rows()

    def rows(self):
        return self.each("#content tbody tr", "[...element.cells].map((cell) => cell.textContent)")

    def pixels(self, top, height):
        """The colours in a stretch of the plot, as [red, green, blue]."""
        return self.each("#plot", f"""{{
            const copy = new OffscreenCanvas(element.width, {height}).getContext("2d");
            copy.drawImage(element, 0, element.getBoundingClientRect().top - {top});
            const image = copy.getImageData(0, 0, element.width, {height});
            const words = new Uint32Array(image.data.buffer).filter((word) => word >>> 24 > 100);
            return [...new Set(words)].map((word) => [0, 8, 16].map((bit) => word >> bit & 255));
        }}""")[0]

    def check_quiet(self):
        self.ask("null")
        assert self.browser.complaints == []
        assert self.browser.requests in (None, [self.path.as_uri()])

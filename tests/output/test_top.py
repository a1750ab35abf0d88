"""`weft top`: its figures against those of `weft report`, and its screen in tmux."""

import json
import re
import subprocess

import pytest
import weft_format
from harness import ROOT, WEFT, events, named, wait_until, weft

FIRST = ROOT / "tests" / "traces" / "format-1.weft"


class Terminal:
    """A shell in a tmux server of its own."""

    def __init__(self, folder):
        self.folder = folder
        shell = "env LANG=C.UTF-8 LINES=5 COLUMNS=20 sh"  # An exported size is often stale.
        self.tmux("new-session", "-d", "-x", "100", "-y", "40", shell)

    def tmux(self, *arguments):
        command = ["tmux", "-f", "/dev/null", "-S", self.folder / "socket", *arguments]
        return subprocess.check_output(command, text=True, cwd=self.folder, timeout=60)

    def start(self, command):
        line = f'trap : INT; stty -g >before; {command}; s=$?; stty -g >after; echo "status=$s."'
        (self.folder / "script").write_text(line)
        self.press("sh script", "Enter")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def see(self, pattern):
        def look():
            self.screen = self.tmux("capture-pane", "-p")
            return re.search(pattern, self.screen, re.MULTILINE)

        self.screen = ""
        try:
            return wait_until(look, pattern)
        except AssertionError:
            pytest.fail(f"no {pattern} in:\n{self.screen}")

    def see_the_end(self, status):
        assert self.see(r"status=(\d+)\.")[1] == str(status), self.screen
        assert (self.folder / "before").read_text() == (self.folder / "after").read_text()
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"


@pytest.fixture
def terminal(tmp_path):
    opened = Terminal(tmp_path)
    yield opened
    opened.tmux("kill-server")


@pytest.fixture(scope="module")
def stored(tmp_path_factory, program):
    path = tmp_path_factory.mktemp("top") / "split.weft"
    script = f"{program('reports/split.c')} 150 60 30 && {program('record/calls.c')} 25 1 4000"
    path.write_bytes(weft("record", "-o", "-", "--", "sh", "-c", script, text=False).stdout)
    return path


def row(text, table, name):
    """A name may be in several tables: a call is a function too."""
    pattern = rf"^{table} .*\n(?: .*\n)*? {re.escape(name)}  +(.*)"
    return re.search(pattern, text, re.MULTILINE)[1].replace(",", "").split()


def test_the_totals_are_those_of_the_report(stored):
    text = weft("top", "--refresh", "100ms", stored).stdout
    report = json.loads(weft("report", "--json", stored).stdout)
    length = report["end"] - report["start"]
    assert f"{report['events']:,} events, none lost" in text

    busiest = report["threads"][0]
    figures = row(text, "Threads", f"{busiest['comm']} {busiest['pid']}")
    assert figures[:2] == [f"{busiest[state] / length:.1%}" for state in ("running", "runnable")]
    assert figures[-2:] == [str(busiest["switches"]), str(busiest["samples"])]
    traced = sum(map(int, re.findall(r"(\d+)% traced", text)))
    running = sum(thread["running"] for thread in report["threads"])
    assert traced == pytest.approx(100 * running / length, abs=text.count("% traced"))

    hottest = report["functions"][0]
    shares = [f"{hottest[key] / report['samples']:.1%}" for key in ("self", "total")]
    assert row(text, "Functions", hottest["function"])[1:] == [*shares, str(hottest["self"])]
    sleeps = next(call for call in report["syscalls"] if call["name"] == "clock_nanosleep")
    assert row(text, "Calls", "clock_nanosleep")[-2:] == [str(sleeps["count"]), "0"]
    readings = [event["fields"] for event in named(events(stored), "counter")]
    faults = sum(each["value"] for each in readings if each["name"] == "process.minor_faults")
    assert row(text, "Counters", "process.minor_faults")[-1] == str(faults)


def test_losses_are_shown_and_hostile_names_are_harmless():
    text = weft("top", FIRST).stdout
    lost = sum(event["fields"]["count"] for event in named(events(FIRST), "lost"))
    assert f"{lost:,} lost" in text and "\nLosses" in text and "\x1b" not in text


def test_ended_threads_are_forgotten_but_their_calls_are_not(trace):
    script = "import threading as t, os\nfor _ in range(6000): (x := t.Thread(target=os.getppid))"
    weft("record", "-o", trace, "--only", "syscalls,sched", "-s", "getppid", "--",
         "/usr/bin/python3", "-Sc", f"{script}.start(); x.join()")
    text = weft("top", "--refresh", "100ms", trace).stdout
    assert 2048 <= int(re.search(r"Threads 1-\d+ of (\d+)", text)[1]) <= 4097
    assert row(text, "Calls", "getppid")[-2] == "6000"


def test_a_file_is_sorted_zoomed_resized_and_stepped_through(terminal, stored):
    terminal.start(f"{WEFT} top --refresh 100ms {stored}")
    terminal.see(r"split\.weft.* ended\n(.*\n)+Threads(.*\n)+Functions(.*\n)+Calls(.*\n)+Counters")
    terminal.press("Tab", "Tab", "Enter", "s", "s", "s")

    def is_sorted():
        terminal.see(r"\nCalls .*\*count")
        counts = re.findall(r"^ .* ([\d,]+) +[\d,]+$", terminal.screen, re.MULTILINE)
        counts = [int(count.replace(",", "")) for count in counts]
        return len(counts) > 10 and counts == sorted(counts, reverse=True)

    # The heading reaches the terminal before the rows below it.
    wait_until(is_sorted, "the rows in the order of their counts")
    assert "Threads" not in terminal.screen
    terminal.press("r")
    terminal.see(r"\^count.*\n .* 1 +\d+$")

    terminal.press("Enter")
    for width, height, pattern in ((170, 30, r"^Threads.*Calls"), (1, 1, r"\A.?\n\Z"),
                                   (30, 8, r"^Counters.*\nq quit")):
        terminal.tmux("resize-window", "-x", str(width), "-y", str(height))
        terminal.see(pattern)
    terminal.tmux("resize-window", "-x", "100", "-y", "40")

    recorded = events(stored)
    start = json.loads(weft("info", "--json", stored).stdout)["start"]
    for period in range(3):
        terminal.press("Right")
        count = sum((event["ts"] - start) // 10**8 == period for event in recorded)
        terminal.see(rf"^0\.{period} s to 0\.{period + 1} s \(held\), {count:,} events")
    terminal.press("t", "?")
    terminal.see(r"^all .*\n(.*\n)*.*reverse the order")
    terminal.press("q")
    terminal.see_the_end(0)


def test_a_live_command_keeps_its_output_and_its_status(terminal):
    script = "echo from the $0; while [ ! -e go ]; do sleep 0.05; done; exit 7"
    terminal.start(f"{WEFT} top --refresh 200ms -- sh -c '{script}' command")
    terminal.see(r" live\n.* s to .*\ncpu0 \[(.*\n)+ sleep \d+ (.*\n)+ clock_nanosleep .* ms")
    assert "from the command" not in terminal.screen
    terminal.tmux("resize-window", "-y", "90")
    (terminal.folder / "go").touch()
    terminal.see_the_end(7)
    terminal.see(r"^from the command\n(.*\n)+Threads")


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_time_passes_for_a_silent_process_which_is_left_alone(terminal, spawn, key):
    target = spawn("sleep", "100")
    terminal.start(f"{WEFT} top --refresh 100ms --only sched -p {target.pid}")
    terminal.see(r"^\S+ s to \S+ s, 0 events")
    terminal.press(key)
    terminal.see_the_end(0)
    assert target.poll() is None


def test_a_pipe_is_shown_as_it_comes_and_a_cut_is_told(terminal, stored):
    data = stored.read_bytes()
    (terminal.folder / "part").write_bytes(data[: list(weft_format.chunks(data))[-3].offset + 9])
    feed = "cat part; while [ ! -e go ]; do sleep 0.05; done"
    terminal.start(f"({feed}) | {WEFT} top --refresh 100ms -")
    terminal.see(r"^standard input.*(live|no data for \d+ s)\n\S+ s to ")
    (terminal.folder / "go").touch()
    terminal.see(r"cut short or damaged\nall ")
    terminal.press("q")
    terminal.see_the_end(3)


def test_what_the_sender_writes_to_the_terminal_is_painted_over(terminal, stored):
    stray = "while [ ! -e go ]; do sleep 0.05; done; seq -f stray%g 60 >&2; touch went"
    terminal.start(f"(cat {stored}; {stray}) | {WEFT} top -")
    terminal.see(r"^standard input")
    (terminal.folder / "go").touch()
    wait_until((terminal.folder / "went").exists, "the stray lines")
    terminal.see(r"\A(?![\s\S]*stray)standard input.* ended\nall (.*\n)+q quit")


def test_being_terminated_restores_the_terminal(terminal, stored):
    terminal.start(f"sh -c 'echo $$ >pid; exec {WEFT} top {stored}'")
    terminal.see("ended$")
    subprocess.run(["kill", (terminal.folder / "pid").read_text().strip()], check=True)
    terminal.see_the_end(143)


def test_mistakes_show_before_the_command_runs(terminal):
    assert "100ms" in weft("top", "--refresh", "1ms", FIRST, status=2).stderr
    assert "put -- before it" in weft("top", "--only", "sched", "ls", status=2).stderr
    terminal.start(f"TERM=dumb {WEFT} top -- touch ran")
    terminal.see_the_end(125)
    assert "'dumb'" in terminal.screen and not (terminal.folder / "ran").exists()

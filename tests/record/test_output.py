"""A recording's file: no other takes its name meanwhile, and an older one is kept."""

import subprocess

import pytest
from harness import WEFT, events, named, wait_until, weft

BRIEF = ("--only", "none")
MANNERS = {"plain": (), "ring": ("--ring", "1M"), "rotate": ("--rotate", "1M")}


def program_of(trace):
    return named(events(trace), "sched_process_exec")[0]["fields"]["filename"]


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def begin(spawn, trace):
    """Starts a recording that lasts until its input is closed."""

    def start(*options):
        command = (WEFT, "record", "-o", trace, *BRIEF, *options, "--", "/bin/cat")
        return spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    return start


def wait_for_command(recorder):
    recorder.stdin.write(b"\n")
    assert recorder.stdout.readline() == b"\n"


@pytest.mark.parametrize("manner", MANNERS)
def test_the_second_recording_into_a_name_refuses(manner, begin, trace, tmp_path_factory):
    first = begin(*MANNERS[manner])
    wait_for_command(first)
    link = tmp_path_factory.mktemp("elsewhere") / "link"
    link.symlink_to(trace)
    others = [("record", "-o", trace, *options) for options in MANNERS.values()]
    for other in (*others, ("record", "-o", link), ("trace", "-o", trace)):
        result = weft(*other, *BRIEF, "--", "echo", "ran", status=None)
        assert result.returncode and not result.stdout
        assert "another weft is writing to it" in result.stderr
    weft("record", "-o", link.with_name(trace.name), *BRIEF, "--", "true")
    first.stdin.close()
    assert first.wait() == 0
    (written,) = trace.parent.iterdir()
    assert program_of(written) == "/bin/cat"


def test_of_recordings_that_start_together_one_goes_on(begin, trace):
    recorders = [begin() for _ in range(4)]
    wait_until(lambda: sum(each.poll() is None for each in recorders) <= 1, "the refusals")
    for recorder in recorders:
        recorder.stdin.close()
    assert sorted(recorder.wait() for recorder in recorders) == [0, 125, 125, 125]
    assert listing(trace.parent) == [trace.name]


def test_a_killed_recording_leaves_the_name_free(begin, trace):
    first = begin()
    wait_for_command(first)
    first.kill()
    first.wait()
    weft("record", "-o", trace, *BRIEF, "--", "true")


@pytest.mark.parametrize("manner", ["plain", "ring"])
def test_the_previous_trace_is_kept(manner, trace):
    def record(command, status=0):
        weft("record", "-o", trace, *BRIEF, *MANNERS[manner], "--", command, status=status)

    old = trace.with_name("trace.weft.old")
    trace.touch()
    record("/bin/pwd")
    assert not old.exists()
    record("/bin/echo")
    record("/bin/true")
    record("/nowhere", status=127)
    assert (program_of(old), program_of(trace)) == ("/bin/echo", "/bin/true")
    assert listing(trace.parent) == [trace.name, old.name]


def test_a_trace_that_cannot_be_kept_is_not_replaced(trace):
    trace.write_text("precious")
    trace.with_name("trace.weft.old").mkdir()
    result = weft("record", "-o", trace, *BRIEF, "--", "echo", "ran", status=125)
    assert "cannot keep" in result.stderr and not result.stdout
    assert trace.read_text() == "precious"

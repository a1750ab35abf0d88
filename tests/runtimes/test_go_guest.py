"""Go's two stacks and its goroutines on older kernels, whose verifiers differ."""

import pytest
from go_programs import STRIPPED, build_go
from guest import LINUX_6_1, in_guests
from harness import events, named


@pytest.mark.slow
@in_guests(LINUX_6_1)
def test_a_waker_is_seen_through_the_system_stack(guest, tmp_path):
    parks = build_go(tmp_path, "parks", STRIPPED)
    result = guest.run("weft record -o parks.weft --goroutines -g -- parks channel", tmp_path,
                       programs=[parks])
    wakeups = named(events(result.folder / "parks.weft"), "goroutine_wakeup")
    assert any({"runtime.systemstack", "main.produce", "runtime.goexit"}
               <= {frame["function"] for frame in wakeup["stack"]} for wakeup in wakeups)

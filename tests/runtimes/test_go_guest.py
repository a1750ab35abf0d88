"""Go's two stacks and its goroutines on older kernels, whose verifiers differ."""

import pytest
from go_programs import STRIPPED, build_go
from guest import LINUX_6_1, in_guests
from harness import events, named


@pytest.mark.slow
@in_guests(LINUX_6_1)
def test_stacks_go_on_from_the_system_stack(guest, tmp_path):
    parks = build_go(tmp_path, "parks", STRIPPED)
    result = guest.run("weft record -o parks.weft --only samples --goroutines -- parks channel",
                       tmp_path, programs=[parks])
    recorded = events(result.folder / "parks.weft")
    for name, crossing in ("goroutine_wakeup", "runtime.systemstack"), ("sample", "clock_gettime"):
        assert any({crossing, "main.produce", "runtime.goexit"}
                   <= {frame["function"] for frame in event["stack"]}
                   for event in named(recorded, name)), name

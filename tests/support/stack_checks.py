"""What the tests of stacks share."""

from harness import named

# What each shape of programs/stacks/shapes.c has above `leaf`, of that program's own functions.
CALLERS = {
    "plain": ["plain", "main"],
    "deep": ["descend"] * 200 + ["deep", "main"],
    "large": ["large", "main"],
    "variable": ["variable", "main"],
    "signalled": ["handler", "signalled", "main"],
    "alternate": ["handler", "alternate", "main"],
    "forked": ["forked", "main"],
}
CALLERS |= {f"t:{name}": [*callers[:-1], "thread_main"] for name, callers in CALLERS.items()}
OWN_FUNCTIONS = {name for callers in CALLERS.values() for name in callers} | {"leaf"}


def user_frames(event):
    frames = event.get("stack", [])
    return [frame for frame in frames if frame["module"] != "[kernel]" and "inlined" not in frame]


def functions(event):
    return [frame["function"] for frame in user_frames(event)]


def kernel_functions(event):
    frames = event.get("stack", [])
    return [frame["function"] for frame in frames if frame["module"] == "[kernel]"]


def is_complete(event):
    return "stack_incomplete" not in event


def within(all_events, function, *names):
    """The events of these names whose stack holds the function."""
    return [event for event in named(all_events, *names) if function in functions(event)]


def check_wakers_on_sockets(all_events):
    """Of `waiter sockets`."""
    def wakers(function):
        waits = [event["fields"] for event in within(all_events, function, "wait")]
        return {wait.get("waker_comm") for wait in waits if wait["state"] == "sleeping"}

    assert wakers("time_out") == {None}
    assert "sender" in wakers("await_packet")


def check_shapes(all_events, shapes):
    for shape in shapes:
        for name in ("sample", "wait"):
            found = [event for event in within(all_events, "leaf", name) if event["comm"] == shape]
            assert found, (shape, name)
            for event in found:
                own = [function for function in functions(event) if function in OWN_FUNCTIONS]
                assert own == ["leaf", *CALLERS[shape]], (shape, event)
                assert is_complete(event), (shape, event)

"""Stacks, waits and mappings on the other kernels, and what may be tried only in a guest."""

from guest_jobs import Job, guest_job
from harness import events, named
from stack_checks import (
    check_shapes, check_wakers_on_sockets, functions, is_complete, kernel_functions, within,
)

SHAPES = ("deep", "large", "signalled", "alternate", "t:large")
SCRIPT = f"""
weft record -o shapes.weft --only samples,waits -F 250 -- shapes {" ".join(SHAPES)}
weft record -o libraries.weft --only waits --wait-threshold 10us -- \\
    loader churn open:/first.so run run run close open:/other.so run run run close
weft record -o wakers.weft --only waits -- sh -c 'waiter pipe; waiter crowd; waiter sockets'

STAY=1 shapes plain >staying &
until [ -s staying ]; do sleep 0.1; done
echo 0 >/sys/devices/system/cpu/cpu1/online
weft record -o system.weft --only samples,waits -F 100 -a &
recorder=$!
until [ -e system.weft ]; do sleep 0.1; done
for state in 1 0 1; do echo $state >/sys/devices/system/cpu/cpu1/online; done
sleep 1
taskset 2 split
kill -TERM $recorder
wait $recorder

uname -r >release
mount -t tmpfs none /sys/bus/event_source/devices
weft record -o unprobed.weft --only waits -- waiter pipe 2>warning

echo 100 >/proc/sys/kernel/perf_event_max_sample_rate
weft record -o none.weft -F 101 -- true 2>refusal || true
"""


@guest_job()
def results(guest, folder):
    libraries = {}
    for name in ("first", "other"):
        library = guest.compile("stacks/named.c", folder, f"-DNAME={name}", "-shared", "-fPIC")
        libraries[f"/{name}.so"] = library.read_bytes()
    names = ("shapes", "loader", "waiter", "split")
    programs = [guest.compile(f"stacks/{name}.c", folder) for name in names]
    return Job(SCRIPT, programs, libraries)


def test_every_shape_reaches_the_root(results):
    check_shapes(events(results / "shapes.weft"), SHAPES)


def test_another_library_at_the_same_address(results):
    found = events(results / "libraries.weft")
    unloads = named(found, "lib:unload")
    assert [event["fields"]["path"] for event in unloads] == ["/first.so", "/other.so"]
    first, other = within(found, "first", "wait"), within(found, "other", "wait")
    assert first[-1]["ts"] < unloads[0]["ts"] < other[0]["ts"]
    assert all(map(is_complete, first + other))


def test_wakers(results):
    found = events(results / "wakers.weft")
    assert "writer" in {e["fields"].get("waker_comm") for e in within(found, "read_pipe", "wait")}
    naps = within(found, "nap", "wait")
    assert all("schedule" in kernel_functions(event)[0] for event in naps)
    assert naps and not any("waker_tid" in event["fields"] for event in naps)
    check_wakers_on_sockets(found)


def test_the_whole_system_with_a_cpu_that_comes_online(results):
    found = events(results / "system.weft")
    assert {event["cpu"] for event in within(found, "sixty", "sample")} == {1}
    (staying,) = within(found, "leaf", "wait")
    assert staying["fields"]["open"] and is_complete(staying) and "main" in functions(staying)
    workers = [event for event in named(found, "wait") if event["comm"].startswith("kworker")]
    assert any("worker_thread" in kernel_functions(event) for event in workers)
    assert not any(map(functions, workers))


def test_a_rate_above_the_limit(results):
    assert "at most 100 times a second" in (results / "refusal").read_text()


def test_without_kprobes_waits_have_user_frames_on_new_kernels_only(results):
    waits = named(events(results / "unprobed.weft"), "wait")
    reading = [event for event in waits if "vfs_read" in kernel_functions(event)]
    assert "writer" in {event["fields"].get("waker_comm") for event in reading}
    has_tracepoint = not (results / "release").read_text().startswith(("6.1.", "6.12."))
    assert any(map(functions, waits)) == any(map(is_complete, reading)) == has_tracepoint
    assert ("no user stacks" in (results / "warning").read_text()) != has_tracepoint

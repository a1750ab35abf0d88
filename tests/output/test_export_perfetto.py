"""weft export --format perfetto, decoded by Google's library and played as Perfetto would."""

from collections import Counter, defaultdict

from export_support import (  # noqa: F401
    RUNNABLE, export, planted_fixture, timed_fixture,
)
from harness import ROOT, events, named
from perfetto_reader import INSTANT, decode_fixture  # noqa: F401


def test_slices_are_the_calls_spans_and_waits(timed, decode, tmp_path):
    played = decode(export("perfetto", timed.trace, tmp_path))
    expected, entries = Counter(), {}
    for event in timed.events:
        name, tid, ts, fields = event["event"], event["tid"], event["ts"], event["fields"]
        if name.startswith("syscall_entry_"):
            entries[tid] = ts
        elif name.startswith("syscall_exit_") and tid in entries:
            expected[name[13:], tid, entries[tid], ts - entries.pop(tid)] += 1
        elif name in ("timed:nap", "wait"):
            duration = fields.get("dur", fields.get("duration"))
            expected[name, tid, ts - duration, duration] += 1
    assert expected == Counter(
        (item.name, played.tracks.get(item.track.parent_uuid, item.track).thread.tid, item.ts,
         item.dur) for item in played.slices)

    by_name = {item.name: item for item in played.slices + played.instants}
    assert by_name["nanosleep"].parent == "timed:nap"
    assert by_name["nanosleep"].arguments["rqtp"] == {"tv_sec": 0, "tv_nsec": 3_000_000}
    assert by_name["timed:nap"].arguments["length"] == 3_000_000
    assert by_name["epoll_wait"].arguments["fds"][0]["data_union"]["u64"] == 0x500000007
    assert "anon_inode:[eventpoll]" in by_name["epoll_wait"].arguments.values()
    assert by_name["timed:halfway"].arguments == {"text": "so far", "share": 0.5}
    assert "done" in by_name and by_name["exit_group"].raw.type == INSTANT
    assert any("nap" in item.stack for item in played.slices if item.name == "wait")
    assert {(t.thread.pid, t.thread.tid) for t in played.tracks.values()
            if t.thread.thread_name == "napper"} == {
        (event["pid"], event["tid"]) for event in named(timed.events, "timed:nap")}


def test_switches_samples_and_counters(timed, decode, tmp_path):
    played = decode(export("perfetto", timed.trace, tmp_path))
    ours = {event["tid"] for event in named(timed.events, "sched_process_exit")}
    states = {"runnable": 0, "sleeping": 1, "uninterruptible": 2, "stopped": 4, "traced": 8,
              "dead": 16, "idle": 128}
    assert sorted((ts, cpu, s.prev_pid, s.prev_state, s.next_pid, s.next_comm, s.next_prio)
                  for ts, cpu, s in played.kernel("sched_switch")) == sorted(
        (e["ts"], e["cpu"], e["tid"] * (e["tid"] in ours), states[f["prev_state"]],
         f["next_tid"] * (f["next_tid"] in ours), f["next_comm"], f["next_prio"] + 100)
        for e in named(timed.events, "sched_switch") for f in [e["fields"]])
    assert sorted((ts, waking.pid) for ts, _, waking in played.kernel("sched_waking")) == sorted(
        (event["ts"], event["fields"]["tid"]) for event in named(timed.events, "sched_waking"))
    assert [task.clone_flags for _, _, task in played.kernel("task_newtask")] == [0x10000] * 2

    samples = named(timed.events, "sample")
    assert len(samples) == len(played.samples) > 10
    for event, (*place, stack) in zip(samples, played.samples):
        assert place == [event["ts"], event["cpu"], event["pid"], event["tid"]]
        assert (stack[0] == "[incomplete]") == ("stack_incomplete" in event)
        assert all(frame["function"] in (None, name)
                   for frame, name in zip(event["stack"], reversed(stack)))
    assert Counter((item.track.name, item.ts, item.raw.double_counter_value)
                   for item in played.counters) == Counter(
        (f.get("name", "timed:level") + f" cpu{e['cpu']}" * ("name" in f and e["cpu"] is not None),
         e["ts"] - f.get("period", 0), f["value"])
        for e in named(timed.events, "counter", "timed:level") for f in [e["fields"]])


def test_spans_that_cross_keep_their_lengths(planted, decode, tmp_path):
    planted.annotate(10, 1, "p:a:begin", "begin")
    planted.annotate(20, 1, "p:b:begin", "begin")
    planted.annotate(30, 1, "p:a", "end", dur=20)
    planted.annotate(40, 1, "p:b", "end", dur=20)
    planted.add(55, 1, "probe:inner:return", dur=5)
    planted.add(60, 1, "probe:outer:return", dur=10)
    planted.annotate(100, 1, "p:long:begin", "begin")
    for start in range(110, 10_000, 10):
        planted.call(1, "read", start, start + 5)
    planted.annotate(20_000, 1, "p:long", "end", dur=19_900)
    planted.annotate(20_001, 1, "p:endless:begin", "begin")
    played = decode(export("perfetto", planted.write(), tmp_path))
    assert {times for times in played.times() if times[0] != "read"} == {
        ("p:a", 10, 20), ("p:b", 20, 20), ("inner", 50, 5), ("outer", 50, 10),
        ("p:long", 100, 19_900)}
    assert {(item.dur, item.parent) for item in played.slices if item.name == "read"} == {
        (5, "p:long")}
    assert [item.name for item in played.instants] == ["p:endless"]


def test_jobs_flows_channels_and_deltas(planted, decode, tmp_path):
    planted.pids = {2: 1}
    planted.annotate(10, 1, "p:job:begin", "begin", span_id=1, size=3)
    planted.annotate(11, 1, "p:needs", "flow", **{"from": 1, "to": 2})
    planted.annotate(15, 1, "p:job:begin", "begin", span_id=2)
    planted.annotate(20, 2, "p:job", "end", dur=10, span_id=1)
    planted.annotate(50, 2, "p:job", "end", dur=35, span_id=2)
    planted.annotate(70, 2, "p:job", "end", dur=10, span_id=3)
    planted.annotate(71, 1, "p:needs", "flow", **{"from": 1, "to": 3})
    planted.annotate(80, 1, "p:channel:begin", "begin", group="disk", channel="log", text="sync")
    planted.annotate(90, 2, "p:channel", "end", dur=10, group="disk", channel="log")
    for ts in (91, 92):
        planted.add(ts, 1, "p:sold", attributes={"annotation": "counter", "kind": "delta"}, value=4)
    played = decode(export("perfetto", planted.write(), tmp_path))
    first, second, third, channel = played.slices
    assert played.times() == {("p:job", 10, 10), ("p:job", 15, 35), ("p:job", 60, 10),
                              ("sync", 80, 10)}
    assert first.arguments["size"] == 3 and played.tracks[first.track.parent_uuid].process.pid == 1
    assert (played.tracks[channel.track.parent_uuid].name, channel.track.name) == ("disk", "log")
    arrows = defaultdict(list)
    for item in played.instants:
        for id in (*item.raw.flow_ids, *item.raw.terminating_flow_ids):
            arrows[id].append((item.track.uuid, item.ts, bool(item.raw.flow_ids)))
    assert list(arrows.values()) == [
        [(first.track.uuid, 15, True), (second.track.uuid, 15, False)],
        [(first.track.uuid, 20, True), (third.track.uuid, 60, False)]]
    assert [item.raw.double_counter_value for item in played.counters] == [4, 8]


def test_no_slice_spans_a_loss(planted, decode, tmp_path):
    planted.attach(1)
    planted.switch(5, 9, RUNNABLE, 1)
    planted.add(10, 1, "syscall_entry_read", fd=3)
    planted.lose(20, 30)
    planted.add(60, 1, "syscall_exit_read", ret=0)
    planted.add(61, 1, "irq:softirq_entry", vec=3)
    planted.add(70, 1, "syscall_entry_pause")
    played = decode(export("perfetto", planted.write(), tmp_path))
    assert played.times() == {("lost", 20, 30), ("pause", 70, None)}
    assert [item.name for item in played.instants][1:] == ["read", "syscall_exit_read"]
    assert [(ts, s.prev_pid, s.next_pid) for ts, _, s in played.kernel("sched_switch")] == [
        (5, 0, 1), (20, 1, 0)]
    assert played.lossy_cpus == {0} and played.kernel("softirq_entry")[0][2].vec == 3


def test_every_kind_of_value(decode, tmp_path):
    trace = ROOT / "tests" / "traces" / "format-1.weft"
    played = decode(export("perfetto", trace, tmp_path))
    first = next(item for item in played.instants if item.name == "shop:scalars")
    fields = named(events(trace), "shop:scalars")[0]["fields"]
    assert first.arguments == fields | {"text": 'café "\\n', "data": "\\0\\xff\\x01"}


def test_a_thread_that_is_blocked_in_no_known_way_has_no_two_states(planted, decode, tmp_path):
    """Without root, a switch says only that the thread is not runnable."""
    blocked, sleeping_or_uninterruptible = 3, 0b11
    planted.attach(1)
    planted.switch(10, 1, blocked, 0)
    ((_, _, switch),) = decode(export("perfetto", planted.write(), tmp_path)).kernel("sched_switch")
    assert switch.prev_state and not switch.prev_state & sleeping_or_uninterruptible

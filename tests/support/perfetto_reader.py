"""A Perfetto trace, decoded by Google's library and played as Perfetto would."""

import subprocess
from collections import defaultdict
from types import SimpleNamespace

import pytest
from google.protobuf import descriptor_pb2, message_factory
from harness import PROGRAMS

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4


@pytest.fixture(scope="module", name="decode")
def decode_fixture():
    command = ["protoc", "-o/dev/stdout", "perfetto.proto"]
    schema = subprocess.check_output(command, cwd=PROGRAMS / "exports")
    classes = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(schema).file)

    def run(path):
        trace = classes["perfetto.protos.Trace"].FromString(path.read_bytes())
        size = trace.ByteSize()
        trace.DiscardUnknownFields()
        assert trace.ByteSize() == size, "a field has a number or a type that Perfetto's has not"
        return Played(trace.packet)

    return run


class Played:
    """Looks up what is interned in the order of the file, and then goes by time."""

    def __init__(self, packets):
        self.tables, self.tracks = defaultdict(dict), {}
        self.slices, self.instants, self.counters, self.samples = [], [], [], []
        self.ftrace, self.lossy_cpus, timed = [], set(), []
        assert packets[0].sequence_flags == 1
        for packet in packets:
            assert packet.trusted_packet_sequence_id == packets[0].trusted_packet_sequence_id != 0
            for table, entries in packet.interned_data.ListFields():
                for entry in entries:
                    assert self.tables[table.name].setdefault(entry.iid, entry) is entry
            if packet.HasField("track_descriptor"):
                track = packet.track_descriptor
                assert not track.parent_uuid or track.parent_uuid in self.tracks
                self.tracks[track.uuid] = track
            elif packet.HasField("track_event"):
                timed.append(self.resolve(packet.timestamp, packet.track_event))
            elif packet.HasField("perf_sample"):
                sample = packet.perf_sample
                self.samples.append((packet.timestamp, sample.cpu, sample.pid, sample.tid,
                                     self.stack(sample.callstack_iid)))
            elif packet.HasField("ftrace_events"):
                bundle = packet.ftrace_events
                self.ftrace += [(event.timestamp, bundle.cpu, event) for event in bundle.event]
                self.lossy_cpus |= {bundle.cpu} if bundle.lost_events else set()
        self.ftrace.sort(key=lambda item: item[0])
        self.play(sorted(timed, key=lambda event: event.ts))

    def stack(self, iid):
        frames = [self.tables["frames"][id] for id in self.tables["callstacks"][iid].frame_ids]
        for mapping in (self.tables["mappings"][frame.mapping_id] for frame in frames):
            assert mapping.build_id in self.tables["build_ids"]
            assert self.tables["mapping_paths"][mapping.path_string_ids[0]].str
        return [self.tables["function_names"][f.function_name_id].str.decode() for f in frames]

    def arguments(self, annotations):
        names = self.tables["debug_annotation_names"]
        return {names[item.name_iid].name: self.value(item) for item in annotations}

    def value(self, item):
        kind = item.WhichOneof("value")
        if kind == "string_value_iid":
            return self.tables["debug_annotation_string_values"][item.string_value_iid].str.decode()
        return (getattr(item, kind) if kind else self.arguments(item.dict_entries)
                or [self.value(element) for element in item.array_values])

    def resolve(self, ts, event):
        name = self.tables["event_names"][event.name_iid].name if event.name_iid else event.name
        return SimpleNamespace(
            ts=ts, name=name, track=self.tracks[event.track_uuid], raw=event, dur=None,
            arguments=self.arguments(event.debug_annotations),
            stack=self.stack(event.callstack_iid) if event.callstack_iid else None)

    def play(self, timed):
        open_slices = defaultdict(list)
        for event in timed:
            stack = open_slices[event.track.uuid]
            assert event.track.HasField("counter") == (event.raw.type == COUNTER)
            if event.raw.type == BEGIN:
                event.parent = stack[-1].name if stack else None
                stack.append(event)
                self.slices.append(event)
            elif event.raw.type == END:
                begun = stack.pop()
                begun.dur = event.ts - begun.ts
                begun.arguments |= event.arguments
            else:
                (self.instants if event.raw.type == INSTANT else self.counters).append(event)

    def kernel(self, name):
        return [(ts, cpu, getattr(event, name)) for ts, cpu, event in self.ftrace
                if event.WhichOneof("event") == name]

    def times(self):
        return {(item.name, item.ts, item.dur) for item in self.slices}

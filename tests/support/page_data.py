"""The data in a page that `weft view` wrote, read without a browser."""

import base64
import json
import re
import zlib
from types import SimpleNamespace

LANES = ("states", "calls", "spans", "marks", "samples", "waits", "wakes", "runs", "losses",
         "flows", "levels", "requests", "throttling", "lives")
THREAD_TRACK = 2


class PageData:
    def __init__(self, path):
        packed = max(re.findall(rb"[A-Za-z0-9+/]{40,}={0,2}", path.read_bytes()), key=len)
        self.data, self.place = zlib.decompress(base64.b64decode(packed)), 0
        self.facts = json.loads(self.take(self.number()))
        self.names, self.details, self.frames = self.texts(), self.texts(), self.texts()
        count = self.number()
        self.callers, self.node_frames = self.numbers(count), self.numbers(count)
        self.tracks = [self.track() for _ in range(self.number())]
        self.read_items([each for track in self.tracks for each in track.lanes.items()])

    def take(self, size):
        self.place += size
        return self.data[self.place - size : self.place]

    def number(self):
        value = shift = 0
        while (byte := self.take(1)[0]) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    def signed(self):
        value = self.number()
        return value >> 1 ^ -(value & 1)

    def numbers(self, count):
        return [self.number() for _ in range(count)]

    def texts(self):
        """They are numbered from 1."""
        return ["", *(self.take(size).decode() for size in self.numbers(self.number()))]

    def track(self):
        kind, pid, tid, name, _ = (self.number(), self.signed(), self.signed(), self.number(),
                                   self.signed())
        lanes = {lane: [SimpleNamespace() for _ in range(self.number())] for lane in LANES}
        return SimpleNamespace(kind=kind, pid=pid, tid=tid, name=self.names[name], lanes=lanes)

    def read_items(self, lanes):
        for column in ("key", "detail", "stack"):
            for item in (item for _, lane in lanes for item in lane):
                setattr(item, column, self.number())
        for _, lane in lanes:
            start = 0
            for item in lane:
                item.start = start = start + self.signed()
                item.duration = self.number()
        for name, lane in lanes:
            for item in lane:
                assert self.number() == 1, "the items are summarised"
                self.take(8 if name == "levels" else 0)
                item.queued = self.number() if name == "requests" else None

    def items(self, lane):
        return [(track, item) for track in self.tracks for item in track.lanes[lane]]

    def stack(self, node):
        """From the root, after the name that its thread had."""
        names = []
        while node:
            names.append(self.frames[self.node_frames[node]].split("\t")[0])
            node = self.callers[node]
        return (names[0], *reversed(names[1:]))

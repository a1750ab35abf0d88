"""Small perf.data files and CTF traces, in forms that the tools on this machine cannot write."""

import struct

import zstandard

IP, TID, TIME, CALLCHAIN, ID, CPU, PERIOD = 1, 2, 4, 32, 64, 128, 256
LOST, COMM, SAMPLE, MMAP2, LOST_SAMPLES, SWITCH, CPU_SWITCH = 2, 3, 9, 10, 13, 14, 15
ATTR, ROUND, AUXTRACE, COMPRESSED, COMPRESSED2 = 64, 68, 71, 81, 83
EXCLUDE_KERNEL, SAMPLE_ID_ALL, EXCLUDE_GUEST = 5, 18, 20
USER, USER_CONTEXT = 2, 2**64 - 512


class Perf:
    """A recording of cpu-clock (id 1) and page-faults (id 2). `order` is "<" or ">"."""

    def __init__(self, order="<", attr_size=128):
        self.order, self.attr_size = order, attr_size

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def record(self, kind, body, misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def attr(self, config):
        bits = [SAMPLE_ID_ALL, EXCLUDE_GUEST]
        flags = sum(1 << (bit if self.order == "<" else 63 - bit) for bit in bits)
        parts = IP | TID | TIME | ID | CPU | PERIOD | CALLCHAIN
        attr = self.pack("II5Q", 1, self.attr_size, config, 1000, parts, 0, flags)
        return attr.ljust(self.attr_size, b"\0")

    def side(self, kind, body, ts, tid=7, cpu=0, misc=0):
        return self.record(kind, body + self.pack("IIQQII", tid, tid, ts, 1, cpu, 0), misc)

    def comm(self, name, ts=0, tid=7):
        return self.side(COMM, self.pack("II", tid, tid) + name.ljust(16, b"\0"), ts, tid)

    def mapping(self, path, start, size, offset=0, build_id=b"", tid=7):
        identity = bytes([len(build_id), 0, 0, 0]) + build_id.ljust(20, b"\0")
        body = self.pack("II3Q", tid, tid, start, size, offset) + identity + self.pack("II", 5, 2)
        path = path.ljust(len(path) // 8 * 8 + 8, b"\0")
        return self.side(MMAP2, body + path, 0, tid, misc=USER | bool(build_id) << 14)

    def sample(self, ts, chain=(0x1234,), tid=7, cpu=0, counter=1, period=1000):
        body = self.pack("QIIQQIIQ", chain[0], tid, tid, ts, counter, cpu, 0, period)
        body += self.pack(f"{len(chain) + 2}Q", len(chain) + 1, USER_CONTEXT, *chain)
        return self.record(SAMPLE, body, USER)

    def lost(self, count, ts, cpu=0):
        return self.side(LOST, self.pack("QQ", 1, count), ts, cpu=cpu)

    def compressed(self, records, kind, piece=100):
        """One frame that never ends, cut with no regard for the records in it."""
        stream = zstandard.ZstdCompressor().compressobj()
        data = stream.compress(records) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        pieces = [data[at:at + piece] for at in range(0, len(data), piece)]
        if kind == COMPRESSED2:
            pieces = [self.pack("Q", len(part)) + part + bytes(-len(part) % 8) for part in pieces]
        return b"".join(self.record(kind, part) for part in pieces)

    def magic(self):
        return b"PERFILE2" if self.order == "<" else b"2ELIFREP"

    def pipe(self, records):
        attrs = [self.attr(config) + self.pack("Q", id) for id, config in [(1, 0), (2, 2)]]
        head = b"".join(self.record(ATTR, attr) for attr in attrs)
        return self.magic() + self.pack("Q", 16) + head + records

    def file(self, records):
        attrs = self.attr(0) + self.pack("QQ", 104, 8) + self.attr(2) + self.pack("QQ", 112, 8)
        start = 120 + len(attrs)
        host = self.pack("I", 8) + b"board\0\0\0"
        sections = [120, len(attrs), start, len(records), 0, 0]
        header = self.magic() + self.pack("12Q", 104, self.attr_size + 16, *sections, 8, 0, 0, 0)
        table = self.pack("QQ", start + len(records) + 16, len(host))
        return header + self.pack("QQ", 1, 2) + attrs + records + table + host


CTF_PREAMBLE = """/* CTF 1.8 */
typealias integer { size = 8; } := u8;
typealias integer { size = 32; align = 8; } := unsigned int;
typealias integer { size = 64; align = 8; signed = true; } := s64;
typealias integer { size = 64; align = 8; } := u64;
trace {
    major = 1; minor = 8; byte_order = ORDER; uuid = "2a6422d0-6cee-11e0-8c08-cb07d7b3a564";
    packet.header := struct { unsigned int magic; u8 stream_id; u8 stream_instance_id; };
};
env { hostname = "board"; domain = "kernel"; kernel_release = "RELEASE"; };
clock { name = ticks; freq = FREQUENCY; offset_s = 5; offset = 7; };
typealias integer { size = 64; align = 8; map = clock.ticks.value; } := stamp;
stream {
    id = 0;
    packet.context := struct {
        stamp timestamp_begin; stamp timestamp_end; u64 content_size; u64 packet_size;
        u64 packet_seq_num; unsigned int events_discarded; unsigned int cpu_id;
    };
    event.header := struct {
        u8 id; integer { size = 32; align = 8; map = clock.ticks.value; } timestamp;
    };
};
"""


class Ctf:
    """`events` maps each name to the TSDL of its fields."""

    def __init__(self, events, order="<", frequency=10**9, release="6.1.0"):
        self.order, self.ids = order, {name: id for id, name in enumerate(events)}
        text = CTF_PREAMBLE.replace("ORDER", "le" if order == "<" else "be")
        self.metadata = text.replace("FREQUENCY", str(frequency)).replace("RELEASE", release)
        for name, fields in events.items():
            self.metadata += f'event {{ name = "{name}"; id = {self.ids[name]}; stream_id = 0;\n'
            self.metadata += f"    fields := struct {{ {fields} }}; }};\n"

    def pack(self, *values):
        """Numbers of 64 bits, strings, and bytes as they are."""
        return b"".join(
            struct.pack(self.order + "q", value) if isinstance(value, int)
            else value.encode() + b"\0" if isinstance(value, str) else value
            for value in values
        )

    def packet(self, events, cpu=0, sequence=0, discarded=0):
        """Each event is a time, a name and values."""
        body = b"".join(
            struct.pack(self.order + "BI", self.ids[name], ts % 2**32) + self.pack(*values)
            for ts, name, *values in events
        )
        bits = 8 * (54 + len(body))
        times = events[0][0], events[-1][0]
        numbers = 0xC1FC1FC1, 0, cpu, *times, bits, bits + 24, sequence, discarded, cpu
        return struct.pack(self.order + "IBB5QII", *numbers) + body + bytes(3)

    def write(self, folder, **streams):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "metadata").write_text(self.metadata)
        for name, data in streams.items():
            (folder / name).write_bytes(data)
        return folder


EVERY_KIND = """
    integer { size = 3; signed = true; } _small; integer { size = 64; align = 1; } wide;
    integer { size = 5; base = hex; } rest;
    floating_point { exp_dig = 8; mant_dig = 24; } single;
    floating_point { exp_dig = 11; mant_dig = 53; byte_order = network; } twice;
    enum : u8 { number, "text" = 2 ... 4, pair } tag;
    variant <tag> { s64 number; string text; struct { u8 a, b; } pair; } choice;
    u8 __length; struct { u8 row[2][__length]; string name; } nested;
    integer { size = 8; encoding = UTF8; } chars[event.fields.__length];
    typedef struct { } nothing; nothing empty;
"""


def every_kind(ctf, ts, tag):
    choice = ctf.pack(-5) if tag == 0 else b"\1\2" if tag == 5 else b"a \"b\"\0"
    numbers = struct.pack(ctf.order + "f", 1.5) + struct.pack(">d", -2.25)
    tail = b"\3abcdefx\0hi\0"
    return ts, "kinds", bytes(range(0xE5, 0xEE)), numbers, bytes([tag]), choice, tail

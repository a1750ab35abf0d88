"""Made-up recordings in each layout, and the smaller public ones where they are at hand."""

import foreign_writers as made
from reference_readers import SHARED


def seeds():
    for perf in (made.Perf("<"), made.Perf(">")):
        records = perf.comm(b"app") + perf.mapping(b"/gone", 0x1000, 0x1000, build_id=b"id")
        records += perf.sample(2, (0x1010, 0x1020)) + perf.lost(3, 9) + perf.sample(1, counter=2)
        records += perf.side(made.SWITCH, b"", 5, misc=1 << 13) + perf.side(made.SWITCH, b"", 10**7)
        yield perf.file(records)
        yield perf.pipe(records + perf.record(made.ROUND, b""))
        yield perf.pipe(perf.compressed(records, made.COMPRESSED2))
    for path in sorted(SHARED.glob("perfdata/*")):
        if path.stat().st_size < 20000:
            yield path.read_bytes()

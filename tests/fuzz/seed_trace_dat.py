"""A few records of every kind, in each version and byte order."""

from trace_dat_files import Machine, sample


def seeds():
    for machine in (Machine("<", 8), Machine(">", 4)):
        trace = sample(machine, rounds=2)
        trace.options.append((12, machine.pack("QIII6Q", 1, 1, 1, 2, 5, 9, 1, 2, 1, 1)))
        yield from (trace.version_6(), trace.version_7(), trace.version_7(b"zlib"))

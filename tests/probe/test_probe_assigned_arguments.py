"""An argument shows what was passed, or null, and never what the function then assigns to it."""

import pytest


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_what_was_passed_or_null(record, program, compiler):
    binary = program("variables/assigned.c", compiler=compiler)
    names = ("adds", "copies", "leaves", "replaces")
    probes = [word for name in names for word in ("--probe", f"{binary}:{name} $args")]
    hits = {event["event"]: event["fields"]
            for event in record("--only", "waits", *probes, "--", binary)
            if event["event"].startswith("probe:")}
    assert len(hits) == len(names)
    for fields in hits.values():
        assert fields["first"] in (1, None) and fields["second"] in (2, None), hits
    assert hits["probe:leaves"] == {"first": 1, "second": 2}
    assert hits["probe:adds"]["second"] == 2

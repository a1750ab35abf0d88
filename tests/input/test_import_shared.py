"""Public traces of perf and LTTng, against their reference readers."""

import pytest

from harness import events, info
from reference_readers import (
    SHARED, assert_same_events, babeltrace, expected_counts, manifest, perf_samples,
)


def assert_as_listed(row):
    summary = info(SHARED / row["path"])
    summary["counts"].pop("lost", None)
    assert summary["complete"]
    assert summary["counts"] == expected_counts(row)
    assert summary["start"] == int(row["first timestamp ns"])
    assert summary["end"] == int(row["last timestamp ns"])
    return summary


@pytest.mark.parametrize("row", manifest("ctf"))
def test_ctf_equals_babeltrace(row):
    theirs, discarded = babeltrace(SHARED / row["path"])
    assert assert_as_listed(row)["lost"] == discarded
    assert_same_events(events(SHARED / row["path"]), theirs)


@pytest.mark.parametrize("row", manifest("perfdata"))
def test_perf_data_equals_perf_script(row):
    path = SHARED / row["path"]
    if row["events"]:
        assert_as_listed(row)
        assert_same_events(events(path), perf_samples(path))
    else:  # too new for the perf at hand
        samples = events(path)
        assert samples and all(sample["event"].startswith("cycles") for sample in samples)
        assert samples[-1]["comm"] == "sleep"

"""Asks weft why, and checks what must hold for every answer."""

import json

from harness import weft


def why(trace, *arguments, status=0):
    answer = json.loads(weft("why", "--json", *arguments, trace, status=status).stdout)
    edge = answer["ts"]
    for segment in answer["segments"]:
        assert segment["ts"] == edge and segment["dur"] > 0
        assert {"tid", "comm", "state", "stack"} <= set(segment)
        edge += segment["dur"]
    assert edge == answer["ts"] + answer["dur"]
    assert sum(share["dur"] for share in answer["shares"]) == answer["dur"]
    assert answer["cause"]["dur"] == max(share["dur"] for share in answer["shares"])
    return answer


def own_cause(answer):
    """The cause, were it not for the machine's other work, which nice does not keep away."""
    return next(share for share in answer["shares"] if share["state"] != "runnable")


def functions(owner):
    return [frame["function"] for frame in owner["stack"]]

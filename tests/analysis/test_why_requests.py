"""weft why on requests: it must choose the slow one and follow it, and never a bystander."""

import json
import re
import sys

import pytest
from export_support import RUNNABLE, SLEEPING, planted_fixture  # noqa: F401
from harness import ROOT, weft
from why_answers import own_cause, why

STALL = 400_000_000


@pytest.fixture
def tell(trace, tmp_path):
    def run(story, *options):
        weft("record", "-o", trace, "--without", "counters", *options, "--", sys.executable,
             ROOT / "tests/programs/why/services.py", story, cwd=tmp_path)
        return trace

    return run


def about(trace, name):
    return why(trace, "--span", name, "--where", 'comm == "front"')


def blamed(answer):
    return {share["comm"] for share in answer["shares"] if share["dur"] > STALL / 10}


def test_a_request_is_followed_through_a_proxy_that_serves_others(tell):
    answer = why(tell("proxy"))
    cause = own_cause(answer)
    assert (answer["span"], answer["comm"], answer["role"]) == ("GET /slow", "front", "server")
    assert (cause["comm"], cause["state"], cause["request"]) == ("backend", "timer", "GET /slow")
    assert cause["dur"] >= STALL * 0.9 and not answer["unsure"]
    assert cause["text"].startswith("waiting for GET /slow in backend (")
    assert "bystander" not in blamed(answer)


def test_without_requests_the_other_clients_of_a_proxy_are_not_blamed(tell):
    trace = tell("proxy", "--without", "requests")
    answer = why(trace, "--span", "recvfrom", "--where", 'comm == "client"')
    assert answer["dur"] >= STALL and "bystander" not in blamed(answer)
    assert answer["unsure"]


def test_overlapping_requests_each_lead_to_their_own_upstream(tell):
    trace = tell("two_upstreams")
    causes = {"GET /slow": ("sleeper", "timer"), "GET /heavy": ("worker", "running")}
    for name, expected in causes.items():
        answer = about(trace, name)
        assert (own_cause(answer)["comm"], own_cause(answer)["state"]) == expected
        assert blamed(answer) <= {expected[0], "front"}


def test_where_upstream_requests_cannot_be_told_apart_no_one_is_blamed(tell):
    trace = tell("batch")
    answer = about(trace, "GET /slow")
    assert answer["unsure"] and own_cause(answer)["state"] == "unknown"
    assert blamed(answer) == {"front"}
    assert "cannot tell" in weft("why", trace).stdout


def test_a_blocked_loop_is_the_culprits_own_time_and_a_queue_for_the_others(tell):
    trace = tell("blocked_loop")
    assert own_cause(about(trace, "GET /slow"))["state"] == "timer"
    cause = own_cause(about(trace, "GET /fast"))
    assert (cause["comm"], cause["state"], cause["instead"]) == ("front", "queued", "timer")
    assert cause.get("behind", "GET /slow") == "GET /slow" and cause["dur"] > STALL / 2


@pytest.mark.parametrize("story, comm", [
    ("timer", "front"), ("worker", "worker"), ("child", "sleep"),
])
def test_what_an_event_loop_awaits_for_a_request(tell, story, comm):
    answer = why(tell(story))
    cause = own_cause(answer)
    assert (answer["span"], cause["comm"], cause["state"]) == ("GET /slow", comm, "timer")
    assert cause["dur"] > STALL * 0.75 and not answer["unsure"]


def test_a_child_of_the_upstream_is_not_said_to_serve_the_request(tell):
    text = own_cause(about(tell("upstream_child"), "GET /slow"))["text"]
    assert re.match(r"waiting for GET /slow in backend \(\d+\), .*waiting for sleep \(", text), text


@pytest.mark.parametrize("story, name, comm", [
    ("signalled_parent", "GET /slow", "sleep"), ("one_poll", "GET /page", "backend"),
    ("unheard_reply", "GET /page", "backend"),
])
def test_a_light_recording_tells_what_ended_a_wait(tell, story, name, comm):
    cause = own_cause(about(tell(story, "--light"), name))
    assert (cause["comm"], cause["state"]) == (comm, "timer") and cause["dur"] > STALL * 0.75


def test_work_between_a_read_and_the_next_poll_may_be_anothers(tell):
    answer = about(tell("callback"), "GET /slow")
    assert answer["dur"] >= STALL and answer["unsure"]


def test_of_two_that_were_read_together_the_first_to_be_answered_held_the_other_up(tell):
    trace = tell("read_together")
    assert own_cause(about(trace, "GET /slow"))["state"] == "timer"
    cause = own_cause(about(trace, "GET /other"))
    assert (cause["state"], cause["behind"]) == ("queued", "GET /slow")


def test_a_wait_that_nothing_explains_is_said_to_be_unsure(tell):
    answer = why(tell("untold"))
    assert (answer["span"], answer["unsure"]) == ("GET /slow", True)
    assert own_cause(answer)["state"] == "unknown" and "bystander" not in blamed(answer)


def test_a_loop_that_is_never_idle_is_not_taken_for_the_cause(tell):
    """It polls without a timeout, so nothing shows the timer that the request awaits."""
    answer = about(tell("saturated"), "GET /slow")
    assert answer["dur"] >= STALL and answer["unsure"]


def test_the_choice_is_what_is_furthest_above_its_kind(tell):
    answer = why(tell("decoys"))
    assert (answer["span"], answer["count"]) == ("GET /item/*", 20)


def test_a_lost_packet_is_the_networks_fault_and_not_the_servers(tell):
    cause = own_cause(why(tell("lost_packet")))
    assert (cause["comm"], cause["state"], cause["request"]) == ("front", "network", "GET /stock")
    assert cause["retransmissions"] >= 1 and "TCP retransmission" in cause["text"]
    assert cause["dur"] >= STALL / 2


def test_the_holder_of_a_file_lock(tell, tmp_path):
    cause = own_cause(why(tell("file_lock")))
    assert (cause["comm"], cause["state"]) == ("holder", "timer")
    assert cause["lock"] == str(tmp_path / "ledger") and "held by holder" in cause["text"]


def test_the_tail_ranks_causes_by_what_they_cost_beyond_the_typical(tell):
    trace = tell("tail")
    answer = json.loads(weft("why", "--json", "--tail", "5%", trace).stdout)
    assert (answer["span"], answer["count"], answer["tail"]["count"]) == ("GET /item/*", 200, 10)
    assert sum(share["dur"] for share in answer["shares"]) == answer["dur"]

    def total(key, comm, call):
        return sum(share[key] for share in answer["shares"]
                   if (share["comm"], share.get("syscall")) == (comm, call))

    assert (answer["cause"]["comm"], answer["cause"]["syscall"]) == ("front", "pselect6")
    assert total("cost", "front", "pselect6") >= 6 * STALL / 2 * 0.99
    assert 4 * STALL / 2 > total("cost", "backend", "clock_nanosleep") >= 4 * STALL / 4 * 0.99
    usual = total("dur", "front", "clock_nanosleep")
    assert usual >= 10 * 2_000_000 * 0.9 and total("cost", "front", "clock_nanosleep") < usual * 0.6
    assert weft("why", "--tail", "5", trace).stdout.startswith("The slowest 5%, 10 of 200 GET")


@pytest.mark.parametrize("percent", ["0", "101%", "1%%", "some", "nan", ""])
def test_a_tail_is_a_percentage(percent):
    assert "is not a percentage" in weft("why", "--tail", percent, "none.weft", status=2).stderr


def test_a_command_that_ran_to_its_end_is_explained_whole(trace):
    script = "for i in $(seq 150); do date; done >/dev/null; sync /etc/passwd; sleep 0.1"
    weft("record", "-o", trace, "--without", "counters", "--", "sh", "-c", script)
    answer = why(trace)
    assert (answer["span"], answer["comm"]) == (None, "sh")
    dates = [share for share in answer["shares"] if share["process"] == "date"]
    summed = max(dates, key=lambda share: share.get("threads", 1))
    assert summed["threads"] > 100 and f"{summed['threads']} x date" in summed["text"]
    sentences = [share["text"] for share in answer["shares"]]
    assert len(set(sentences)) == len(sentences)
    assert max(len(line) for line in weft("why", trace).stdout.splitlines()) <= 100


def test_a_preemption_between_two_replies_does_not_tell_whose_upstream_was_whose(planted):
    planted.attach(1)
    planted.switch(1, 0, RUNNABLE, 1)
    planted.add(1200, 1, "syscall_entry_recvfrom")
    planted.switch(1210, 1, SLEEPING, 0)
    planted.wake(STALL, 0, 1)
    planted.switch(STALL + 10, 0, RUNNABLE, 1)
    planted.add(STALL + 20, 1, "syscall_exit_recvfrom", ret=40)
    planted.request(1, "GET /left", 1100, STALL + 30, role="client")
    planted.request(1, "GET /right", 1110, STALL + 40, role="client")
    planted.request(1, "GET /first", 1000, STALL + 50)
    planted.switch(STALL + 60, 1, RUNNABLE, 2)
    planted.switch(STALL + 1_000_000, 2, RUNNABLE, 1)
    planted.request(1, "GET /second", 1010, STALL + 1_000_010)
    trace = planted.write()
    for name in ("GET /first", "GET /second"):
        answer = why(trace, "--span", name)
        assert answer["unsure"] and "cannot tell" in answer["cause"]["text"]

"""Stalls inside one application: its handlers, its event loop, its workers and its locks."""

import time

from causes.services import ANY_PAGE, CHECKOUT, application, browse
from causes.stage import Stage
from causes.truth import Answer


def stall_checkout(stage: Stage, runtime: str, fault: str, report: bool = False) -> int:
    """Records one checkout that meets the fault. Returns the server's pid."""
    server = application(stage, runtime)
    client = browse(stage, server, report)
    with stage.recording():
        stage.timed(client, f"/checkout/500?{fault}")
    return server.pid


def stall_others(stage: Stage, runtime: str, job: str) -> int:
    """Records a job that a quick request starts and that is no request itself."""
    server = application(stage, runtime)
    client = browse(stage, server)
    with stage.recording():
        client.ask(f"/checkout/500?{job}")
        time.sleep(0.4)
    return server.pid


def case_python_sleep(stage: Stage) -> list[Answer]:
    """A handler sleeps, beside a report that is always slower."""
    pid = stall_checkout(stage, "python", "sleep", report=True)
    return [Answer([CHECKOUT], pid, ["timer"], functions=["meet"])]


def case_python_lock(stage: Stage) -> list[Answer]:
    """Checkouts wait for a threading.Lock whose holder, a background thread, sleeps."""
    pid = stall_others(stage, "python", "hold-lock")
    return [Answer([CHECKOUT], pid, ["timer"], functions=["reload_prices"])]


def case_java_sleep(stage: Stage) -> list[Answer]:
    """A handler in a thread pool sleeps, beside a report that is always slower."""
    pid = stall_checkout(stage, "java", "sleep", report=True)
    return [Answer([CHECKOUT], pid, ["timer"], functions=["Server.sleep"])]


def case_java_monitor(stage: Stage) -> list[Answer]:
    """Checkouts wait for a monitor whose holder, a background thread, computes."""
    pid = stall_others(stage, "java", "hold-lock")
    return [Answer([CHECKOUT], pid, ["running"], functions=["Server.reloadPrices"])]


def case_go_sleep_by_threads(stage: Stage) -> list[Answer]:
    """A handler's goroutine sleeps, and the recording knows only threads."""
    return [Answer([CHECKOUT], stall_checkout(stage, "go", "sleep"), ["timer"])]


def case_go_mutex_by_threads(stage: Stage) -> list[Answer]:
    """A sync.Mutex's holder computes, and the recording knows only threads."""
    pid = stall_others(stage, "go", "hold-lock")
    return [Answer([CHECKOUT], pid, ["running"], functions=["reloadPrices"])]


def case_go_sleep(stage: Stage) -> list[Answer]:
    """A handler's goroutine sleeps."""
    stage.options.append("--goroutines")
    pid = stall_checkout(stage, "go", "sleep")
    return [Answer([CHECKOUT], pid, ["timer"], functions=["handle"])]


def case_go_mutex(stage: Stage) -> list[Answer]:
    """Checkouts wait for a sync.Mutex whose holder, a background goroutine, computes."""
    stage.options.append("--goroutines")
    pid = stall_others(stage, "go", "hold-lock")
    return [Answer([CHECKOUT], pid, ["running"], functions=["reloadPrices"])]


def case_node_blocked(stage: Stage) -> list[Answer]:
    """A handler computes on the event loop, and other requests lie in their sockets."""
    pid = stall_checkout(stage, "node", "block")
    return [Answer([CHECKOUT], pid, ["running"], pid, ["compute"]),
            Answer(ANY_PAGE, pid, ["queued"], pid, ["compute"])]


def case_node_victim(stage: Stage) -> list[Answer]:
    """A timer's callback computes on the event loop, so the only slow requests are victims."""
    pid = stall_others(stage, "node", "block-later")
    return [Answer(ANY_PAGE, pid, ["queued"], pid, ["compute"])]


def case_node_timer(stage: Stage) -> list[Answer]:
    """A handler awaits a timer, while the loop serves others."""
    return [Answer([CHECKOUT], stall_checkout(stage, "node", "sleep"), ["timer"])]


def case_node_pool(stage: Stage) -> list[Answer]:
    """A handler awaits a password hash, which a thread of libuv's pool computes."""
    return [Answer([CHECKOUT], stall_checkout(stage, "node", "hand-off"), ["running"])]


def case_asyncio_blocked(stage: Stage) -> list[Answer]:
    """A handler calls time.sleep() on the event loop, and other requests lie in their sockets."""
    pid = stall_checkout(stage, "asyncio", "block")
    return [Answer([CHECKOUT], pid, ["timer"], pid, ["handle"]),
            Answer(ANY_PAGE, pid, ["queued"], pid, ["handle"])]


def case_asyncio_victim(stage: Stage) -> list[Answer]:
    """A callback computes on the event loop, so the only slow requests are victims."""
    pid = stall_others(stage, "asyncio", "block-later")
    return [Answer(ANY_PAGE, pid, ["queued"], pid, ["compute"])]


def case_asyncio_timer(stage: Stage) -> list[Answer]:
    """A handler awaits asyncio.sleep(), beside a report that is always slower."""
    return [Answer([CHECKOUT], stall_checkout(stage, "asyncio", "sleep", report=True), ["timer"])]


def case_asyncio_executor(stage: Stage) -> list[Answer]:
    """A handler awaits run_in_executor(), whose thread computes a password hash."""
    pid = stall_checkout(stage, "asyncio", "hand-off")
    return [Answer([CHECKOUT], pid, ["running"], functions=["compute"])]

"""Stalls that are seen in one service and caused in another."""

from functools import partial

from causes.cases_redis import LUA_LOOP
from causes.clients import RedisClient
from causes.services import ANY_PAGE, CHECKOUT, application, browse, nginx, shop
from causes.stage import Stage
from causes.truth import UNTRACED_PEER, Answer


def case_shop_sleep(stage: Stage) -> list[Answer]:
    """A handler of examples/app.py sleeps, behind nginx. A BLPOP waits in Redis by design."""
    front, app, store = shop(stage)
    client = browse(stage, front)
    stage.traffic(partial(RedisClient, store.port), "BLPOP|jobs|0.5", clients=1)
    with stage.recording():
        stage.timed(client, "/checkout/4242")
    return [Answer([CHECKOUT], app.pid, ["timer"])]


def case_shop_redis(stage: Stage) -> list[Answer]:
    """Another client's Lua loop holds up Redis, and so app.py and nginx."""
    front, _, store = shop(stage)
    browse(stage, front)
    other = stage.keep(RedisClient(store.port))
    with stage.recording():
        stage.timed(other, LUA_LOOP)
    return [Answer(["EVAL"], store.pid, ["running"]),
            Answer([*ANY_PAGE, "INCR"], store.pid, ["queued"])]


def case_nginx_upstream(stage: Stage) -> list[Answer]:
    """One of nginx's two upstreams computes for a checkout, while the other stays fast."""
    items, checkouts = application(stage, "go"), application(stage, "python")
    client = browse(stage, nginx(stage, {"/": items, "/checkout": checkouts}))
    with stage.recording():
        stage.timed(client, "/checkout/500?compute")
    return [Answer([CHECKOUT], checkouts.pid, ["running"])]


def case_nginx_untraced(stage: Stage) -> list[Answer]:
    """An upstream of nginx that is not traced is slow, while a traced one stays fast."""
    items, checkouts = application(stage, "python"), application(stage, "python", traced=False)
    front = nginx(stage, {"/": items, "/checkout": checkouts})
    client = browse(stage, front)
    with stage.recording():
        stage.timed(client, "/checkout/500?sleep")
    return [Answer([CHECKOUT], front.pid, UNTRACED_PEER),
            Answer([CHECKOUT], checkouts.pid, ["outside"])]


def slow_upstream(stage: Stage, runtime: str) -> list[Answer]:
    upstream = application(stage, "python")
    client = browse(stage, application(stage, runtime, upstream))
    with stage.recording():
        stage.timed(client, "/checkout/500?sleep")
    return [Answer([CHECKOUT, "GET /stock/*"], upstream.pid, ["timer"])]


def case_node_upstream(stage: Stage) -> list[Answer]:
    """Each request to Node makes one to an upstream, and one of those sleeps."""
    return slow_upstream(stage, "node")


def case_asyncio_upstream(stage: Stage) -> list[Answer]:
    """Each request to asyncio makes one to an upstream on a new connection, and one sleeps."""
    return slow_upstream(stage, "asyncio")

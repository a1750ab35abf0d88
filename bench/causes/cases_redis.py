"""One client's slow command holds up all the other clients of Redis."""

from functools import partial

from causes.clients import RedisClient
from causes.services import redis
from causes.stage import Service, Stage
from causes.truth import Answer

LUA_LOOP = ("EVAL|local function now() local t = redis.call('TIME') return t[1] + t[2] / 1e6 end "
            "local stop = now() + 0.3 while now() < stop do for i = 1, 1e4 do end end|0")


def slow_command(stage: Stage, store: Service, command: str) -> list[Answer]:
    connect = partial(RedisClient, store.port)
    stage.traffic(connect, "GET|key:{}", clients=3)
    stage.traffic(connect, "SET|key:{}|value")
    stage.traffic(connect, "GET|key:{}", clients=1, think=0.7)
    other = stage.keep(connect())
    with stage.recording():
        stage.timed(other, command)
    return [Answer([command.split("|")[0]], store.pid, ["running"]),
            Answer(["GET", "SET"], store.pid, ["queued"])]


def case_redis_keys(stage: Stage) -> list[Answer]:
    """A KEYS goes through 600,000 long keys."""
    store = redis(stage)
    stage.keep(RedisClient(store.port)).ask(f"DEBUG|POPULATE|600000|{'session:' * 8}")
    return slow_command(stage, store, "KEYS|*:nobody:*")


def case_redis_lua(stage: Stage) -> list[Answer]:
    """A Lua script loops. A BLPOP waits for longer, by design."""
    store = redis(stage)
    stage.threads.submit(stage.keep(RedisClient(store.port)).ask, "BLPOP|never|2")
    return slow_command(stage, store, LUA_LOOP)

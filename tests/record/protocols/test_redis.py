"""Redis, with its own clients."""

import pytest
from real_servers import SECRET, Client, free_port, record_client, serving, shell


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    port = free_port()
    with serving(port, "redis-server", "--port", port, "--bind", "127.0.0.1", "--save", "",
                 "--loglevel", "warning", cwd=tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.mark.parametrize("version", ["-2", "-3"])
def test_a_connection_that_was_open(redis, spawn, trace, version):
    client = Client(spawn, "redis-cli", version, "-p", redis.port)
    assert client.ask("FLUSHALL") == "OK"
    recording = record_client(trace, redis, client, f"""
        set {SECRET} {SECRET * 9000}
        get {SECRET}
        lpop {SECRET}
        {SECRET}
        multi
        hset h {SECRET} 1
        hgetall h
        exec
        config get *
        command docs
        ping
    """)
    recording.expect("redis", {
        ("LPOP", "WRONGTYPE"): 1, (None, "ERR"): 1,
        **{(name, "OK"): 1 for name in (
            "SET", "GET", "MULTI", "HSET", "HGETALL", "EXEC", "CONFIG GET", "COMMAND DOCS",
            "PING")},
    })


@pytest.mark.parametrize("shape", ["-c 4 -P 16 -d 200", "-c 1 -P 800 -d 20"])
def test_pipelines(redis, spawn, trace, shape):
    recording = record_client(trace, redis, shell(spawn), f"""
        redis-benchmark -q -p {redis.port} -n 1600 {shape} -t ping_inline,set,get
    """)
    recording.expect("redis", {
        ("CONFIG GET", "OK"): 2, ("PING", "OK"): 1600, ("SET", "OK"): 1600, ("GET", "OK"): 1600,
    })


@pytest.mark.parametrize("version", ["-2", "-3"])
def test_published_messages_answer_nothing(redis, spawn, trace, version):
    recording = record_client(trace, redis, shell(spawn), f"""
        exec 3< <(exec redis-cli {version} -p {redis.port} subscribe a b)
        skip() {{ for _ in $(seq $1); do read -r <&3; done; }}
        skip 6
        redis-cli -p {redis.port} -r 5 publish a hello
        skip 15
        kill $!
    """)
    hello = {("HELLO", "OK"): 1} if version == "-3" else {}
    recording.expect("redis", {("SUBSCRIBE", "OK"): 1, ("PUBLISH", "OK"): 5, **hello})

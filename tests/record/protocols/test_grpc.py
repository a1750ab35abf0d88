"""gRPC, between a client and a server of its C library."""

import sys

import pytest
from harness import PROGRAMS
from real_servers import SECRET, Client, free_port, record_client, serving

pytestmark = pytest.mark.slow

SHOP = (sys.executable, PROGRAMS / "protocols" / "grpc_shop.py")


@pytest.fixture(scope="module")
def shop():
    port = free_port()
    with serving(port, *SHOP, "serve", port) as server:
        yield server


def test_calls(shop, spawn, trace):
    script = f"Echo {SECRET}\nRefuse {SECRET}\nRepeat {SECRET}\n" * 20
    recording = record_client(trace, shop, Client(spawn, *SHOP, "call", shop.port), script)
    assert recording.output == "1\nNOT_FOUND\n5\n" * 20
    recording.expect("http2", {
        ("POST /shop.v1.Cart/Echo", "OK"): 20, ("POST /shop.v1.Cart/Repeat", "OK"): 20,
        ("POST /shop.v1.Cart/Refuse", "NOT_FOUND"): 20,
    })


def test_headers_from_before_the_recording_stay_unknown(shop, spawn, trace):
    client = Client(spawn, *SHOP, "call", shop.port)
    assert client.ask("Echo a") == "1"
    recording = record_client(trace, shop, client, "Echo a\nRefuse a\n" * 10)
    recording.expect("http2", {(None, None): 10, ("POST /shop.v1.Cart/Refuse", "NOT_FOUND"): 10})

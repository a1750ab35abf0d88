"""`grpc_shop.py serve PORT`, or `call PORT`, which calls the method on each line of its input."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

METHODS = {
    "Echo": grpc.unary_unary_rpc_method_handler(lambda request, context: request),
    "Refuse": grpc.unary_unary_rpc_method_handler(
        lambda request, context: context.abort(grpc.StatusCode.NOT_FOUND, request.decode())),
    "Repeat": grpc.unary_stream_rpc_method_handler(lambda request, context: iter([request] * 5)),
}
address = f"127.0.0.1:{sys.argv[2]}"

if sys.argv[1] == "serve":
    handlers = [grpc.method_handlers_generic_handler("shop.v1.Cart", METHODS)]
    server = grpc.server(ThreadPoolExecutor(2), handlers)
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()
else:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        for line in sys.stdin:
            method, text = line.split()
            call = channel.unary_stream(f"/shop.v1.Cart/{method}")
            try:
                print(len(list(call(text.encode(), metadata=[("token", text[:20])]))), flush=True)
            except grpc.RpcError as error:
                print(error.code().name, flush=True)

import struct

SQL = b"SELECT -1.5e3, E'a\\'', $x$b$x$ /* c */ FROM \"t\" WHERE a IN (1, $1); -- d"


def postgres(kind, body=b""):
    return kind + struct.pack(">I", len(body) + 4) + body


def mysql(*bodies, first=1):
    return b"".join(
        struct.pack("<I", len(body) | number << 24) + body
        for number, body in enumerate(bodies, first)
    )


def frame(kind, flags, stream, body):
    return struct.pack(">IBI", len(body) << 8 | kind, flags, stream) + body


def dialogues():
    """Each is what the client and the server say by turns."""
    chunks = b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
    yield [
        b"PUT http://a:b@c/v1/token/getUser;x/12?y HTTP/1.1\r\nExpect: 100-continue\r\n" + chunks,
        b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\n" + chunks,
        b"HEAD / HTTP/1.1\r\n\r\nCONNECT a:1 HTTP/1.1\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.1 204 No\r\n\r\nHTTP/1.0 200 OK\r\n\r\n",
        b"\x16\3\3\0\1a\x14\3\3\0\1a\x17\3\3\0\1a\x17\3\3\0\1a", b"\x17\3\3\0\1a",
    ]
    yield [
        b"*3\r\n$6\r\nCLIENT\r\n$5\r\nREPLY\r\n$2\r\nON\r\nSUBSCRIBE a\r\nJSON.GET a\r\n",
        b"+OK\r\n*3\r\n$9\r\nsubscribe\r\n$1\r\na\r\n:1\r\n>1\r\n_\r\n|1\r\n#t\r\n,1\r\n"
        b"!3\r\nERR\r\n",
    ]
    ready, done = postgres(b"Z", b"I"), postgres(b"C", b"SELECT 1\0")
    run = postgres(b"B", b"\0s\0") + postgres(b"E", b"\0")
    yield [
        postgres(b"", b"\x04\xd2\x16\x2f"), b"N", postgres(b"", b"\0\3\0\0\0"), ready,
        postgres(b"Q", SQL + b"\0"), postgres(b"G") + done + ready,
        postgres(b"P", b"s\0" + SQL + b"\0") + postgres(b"H") + run + run + postgres(b"S"),
        postgres(b"1") + postgres(b"E", b"VFATAL\0C57P01\0\0") + ready,
    ]
    ok, eof = b"\0\0\0\2\0\0\0", b"\xfe\0\0\2\0"
    yield [
        b"", mysql(b"\x0a8.0.1\0" + b"x" * 40, first=0), mysql(b"\0\2\0\0"), mysql(ok),
        mysql(b"\x16INSERT INTO `t` VALUES (1), (2) # a", first=0),
        mysql(b"\0\1\0\0\0\1\0\0\0\0\0\0", b"\3def", eof),
        mysql(b"\x17\1\0\0\0\0\1\0\0\0", first=0), mysql(b"\1", b"\3def", eof, b"\0", eof),
        mysql(b"\3CREATE USER a IDENTIFIED BY 'b'", first=0), mysql(b"\xff\1\1#HY000"),
    ]
    request = frame(1, 4, 3, b"\x83\x44\2/a") + frame(0, 1, 3, b"hi")
    reply = frame(1, 4, 3, b"\x88\x5c\x012") + frame(1, 5, 3, b"\x40\x0bgrpc-status\x015")
    yield [request, reply, frame(1, 5, 5, b"\x83\xbe"), frame(3, 0, 5, bytes(4))]
    yield [request, frame(1, 8, 3, b"")]  # padded, but with no room for the padding's length
    yield [
        b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 101 Go\r\nUpgrade: h2c\r\n\r\n" + frame(4, 0, 0, b""),
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + request, reply + frame(0, 1, 1, b""),
    ]


def seeds():
    for turns in dialogues():
        for is_client in (0, 1):
            yield bytes([2 * is_client]) + b"".join(
                struct.pack("<BBH", (number + is_client) % 2, 0, len(said)) + said
                for number, said in enumerate(turns)
            )

from streamline_client import every_kind, handshake


def seeds():
    for piece, version in (0, 3), (6, 4), (255, 5):
        messages = every_kind(lambda step: 1000 * step, version)
        yield bytes([piece]) + handshake(version) + b"".join(messages)

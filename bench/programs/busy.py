"""Computes for a few minutes, some 30 frames deep. Writes a byte for each unit of work."""

import json
import os
import re
import time

ORDERS = [{"id": number, "note": f"item {number} of 40"} for number in range(40)]


def price(depth: int) -> int:
    if depth:
        return price(depth - 1)
    orders = sorted(json.loads(json.dumps(ORDERS, indent=1)), key=lambda order: -int(order["id"]))
    return sum(len(re.findall(r"\d+", order["note"])) for order in orders)


stop = time.monotonic() + 600
while time.monotonic() < stop:
    price(25)
    os.write(1, b".")

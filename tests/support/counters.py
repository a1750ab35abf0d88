"""What the tests of counters share."""

from harness import named


def readings(all_events, name, **where):
    """The counter's events, with these values of `cpu`, `pid` or `comm`."""
    return [
        event
        for event in named(all_events, "counter")
        if event["fields"]["name"] == name and where.items() <= event.items()
    ]


def values(all_events, name, **where):
    return [event["fields"]["value"] for event in readings(all_events, name, **where)]


def total(all_events, name, **where):
    amounts = values(all_events, name, **where)
    assert amounts, f"no reading of {name}"
    return sum(amounts)


def names(all_events):
    return {event["fields"]["name"] for event in named(all_events, "counter")}

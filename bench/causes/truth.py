"""What is true of a planted stall, and whether an answer of `weft why --json` agrees."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

# A traced thread that waits for an untraced one over loopback is rightly in either state.
UNTRACED_PEER = ("network", "outside")


def plain(name: str | None) -> str | None:
    """Neither the case nor the spacing of a name is judged."""
    return name and "".join(name.lower().split())


@dataclass
class Answer:
    """
    One right answer. A request of None is the whole run; a tid of None is any thread.

    With `functions`, the cause's sentence must name one of them, as in "reload_prices() at".
    """

    requests: Sequence[str | None]
    pid: int
    states: Sequence[str]
    tid: int | None = None
    functions: Sequence[str] = ()

    def matches(self, why: dict[str, Any]) -> bool:
        cause = why.get("cause") or {}
        return (plain(why.get("span")) in map(plain, self.requests)
                and cause.get("pid") == self.pid
                and cause.get("state") in self.states
                and self.tid in (None, cause.get("tid"))
                and self.is_named_in(cause.get("text") or ""))

    def is_named_in(self, sentence: str) -> bool:
        """A name may have its class or package before it."""
        return not self.functions or any(
            re.search(rf"(?<![\w$]){re.escape(name)}\(", sentence) for name in self.functions)

    def __str__(self) -> str:
        requests = " or ".join(name or "the whole run" for name in self.requests)
        thread = f", thread {self.tid}" if self.tid else ""
        place = f", in {' or '.join(self.functions)}" if self.functions else ""
        return f"{requests}: {' or '.join(self.states)} in process {self.pid}{thread}{place}"


@dataclass
class Truth:
    story: str
    seconds: float
    answers: list[Answer]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2) + "\n")

    @staticmethod
    def load(path: Path) -> "Truth":
        fields = json.loads(path.read_text())
        answers = [Answer(**answer) for answer in fields["answers"]]
        return Truth(fields["story"], fields["seconds"], answers)

    def verdict(self, why: dict[str, Any]) -> str:
        """An answer that says it is unsure is not counted as right, even if it is."""
        if why.get("unsure") is True:
            return "unsure"
        return "right" if any(answer.matches(why) for answer in self.answers) else "wrong"

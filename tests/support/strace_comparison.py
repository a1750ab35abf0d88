"""
Compares Weft's decoding of calls with strace's, argument by argument.

strace runs with `-X verbose`, which gives each constant as a number and its name in a comment.
An argument is a *gap* if strace shows what it points to and Weft only the pointer, or if strace has
a name in it that Weft's text lacks. Numbers and strings that both show must be equal.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from harness import events, weft
from syscall_checks import ENTRY, EXIT, by_thread

STRING = r'"(?:\\.|[^"\\])*"'
COMMENT = r"/\*.*?\*/"
NUMBER = r"-?(?:0x[0-9a-f]+|\d+)"
LOWEST_ADDRESS = 1 << 24
NUMBERS = rf"{NUMBER}(?:\|{NUMBER})*"

# Names for no bits at all, which strace prints in every terminal's modes and for every interface.
NAMES_OF_ZERO = {"NL0", "CR0", "TAB0", "BS0", "VT0", "FF0", "ARPHRD_NETROM",
                 "AT_STATX_SYNC_AS_STAT"}
# Weft has these as two names, or under another name, or as a member.
SPELLINGS = {
    "RLIM64_INFINITY": ["RLIM_INFINITY"], "FASYNC": ["O_ASYNC"], "WIFEXITED": ["exit_code"],
    "WEXITSTATUS": ["exit_code"], "WIFSIGNALED": ["signal"], "WTERMSIG": ["signal"],
    "SO_RCVTIMEO_OLD": ["SO_RCVTIMEO"], "SO_SNDTIMEO_OLD": ["SO_SNDTIMEO"], "NULL": [],
}
# The upper byte of a netlink message's flags is a member of its own.
UPPER_FLAGS = "new_flags", "get_flags", "ack_flags"


def strace_command(folder):
    return ["strace", "-ff", "-X", "verbose", "-e", "signal=none", "-o", folder / "strace"]


def split_arguments(text):
    arguments, depth, start = [], 0, 0
    for token in re.finditer(rf"{STRING}|{COMMENT}|[][{{}}(),]", text):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if token[0] == "," and not depth:
            arguments.append(text[start:token.start()].strip())
            start = token.end()
    return [*arguments, text[start:].strip()] if text else []


def strace_calls(folder):
    """By thread: the name, the arguments and the result of each call."""
    line = re.compile(r"^(\w+)\((.*)\) += (.*)$", re.MULTILINE)
    return {int(path.suffix[1:]): [(name, split_arguments(arguments), result)
                                   for name, arguments, result in line.findall(path.read_text())]
            for path in folder.glob("strace.*")}


def texts_by_thread(trace):
    texts = defaultdict(list)
    printed = weft("print", "--where", 'comm != "strace" || event == "syscall_entry_execve"', trace)
    for tid, rest in re.findall(r"^ *\S+ \[.\d*\] .*? (?:\d+/)?(\d+) +(<\.\.\. .*|\w+\(.*)",
                                printed.stdout, re.MULTILINE):
        if rest.startswith("<... ") and texts[int(tid)]:
            texts[int(tid)][-1] += rest.partition(" resumed>")[2]
        else:
            texts[int(tid)].append(rest)
    return texts


def to_number(text):
    total = 0
    for part in text.split("|"):
        total |= int(part, 8 if re.fullmatch(r"0\d+", part) else 0)
    return total


def is_same_number(theirs, ours):
    """One may have a sign where the other has not."""
    return theirs == ours or abs(theirs - ours) in (1 << 32, 1 << 64)


def constants(text):
    """Where strace cannot tell which name a number has, it gives `A or B`. Those are left out."""
    text = re.sub(rf"{STRING}|\w+ or |\w*\?\?\?", "", text)
    return set(re.findall(r"\b_?[A-Z][A-Z0-9_]+\b", text)) - NAMES_OF_ZERO


def is_named(constant, words):
    if constant in words or f"SIG{constant}" in words:
        return True
    if futex := re.fullmatch(r"(FUTEX_\w+)_PRIVATE", constant):
        return {futex[1], "FUTEX_PRIVATE_FLAG"} <= words
    return constant in SPELLINGS and set(SPELLINGS[constant]) <= words


def their_members(argument):
    """Pairs of a member's or a netlink attribute's name, and a number or a whole plain string."""
    # strace shows the zeros after the last netlink message as one more.
    text = re.sub(r"{nlmsg_len=0,.*?}", "", argument)
    text = re.sub(r"nla_type=\w+ /\* (\w+) \*/}, ", r"\1=", text)
    text = re.sub(r'(?<==)"[^"]*" /\* (?:htons|inet_addr)\((.*?)\) \*/', r"\1", text)
    text = re.sub(rf"({STRING})| ?{COMMENT}", lambda match: match[1] or "", text)
    for name, number, string in re.findall(
            rf'{STRING}|(\w+)=(?:({NUMBERS})|"([^"\\]*)")(?=[],}}]|$)', text):
        if name:
            yield name, to_number(number) if number else string


def our_members(value, found):
    if isinstance(value, list):
        for item in value:
            our_members(item, found)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name == "nlmsg_flags":
                item |= sum(value.get(upper, 0) for upper in UPPER_FLAGS)
            if name in ("effective", "permitted", "inheritable"):  # strace's number has one half
                item &= 0xffffffff
            found[name].append(item)
            our_members(item, found)
    return found


@dataclass
class Comparison:
    decoded: int = 0  # arguments in which strace shows more than a number
    values: int = 0
    members: Counter = field(default_factory=Counter)  # by whether Weft has them
    gaps: dict = field(default_factory=dict)  # an example of each
    gap_count: int = 0
    has_failed: bool = False  # the call in hand
    wrong: dict = field(default_factory=dict)
    names: dict = field(default_factory=lambda: defaultdict(set))  # that both gave, by call

    def check(self, where, theirs, candidates, example):
        """An enumeration's value is its name in JSON, and names are compared apart."""
        same_kind = [ours for ours in candidates if type(ours) is type(theirs)]
        if len(same_kind) < len(candidates) and not any(map(theirs.__eq__, same_kind)):
            return
        self.values += 1
        if not any(ours == theirs or type(ours) is int and is_same_number(theirs, ours)
                   for ours in same_kind):
            self.wrong[where] = theirs, candidates[:5], example

    def add_argument(self, call, name, argument, sides, members, words):
        values = [side[name] for side in sides if side.get(name) is not None]
        plain = re.sub(rf" ?{COMMENT}", "", argument)
        where = f"{call}.{name}"
        missing = {constant for constant in constants(argument) if not is_named(constant, words)}
        if "~[" in argument:  # all signals but these
            missing -= constants("".join(re.findall(r"~\[.*?]", argument)))
        self.names[call] |= constants(argument) & words
        number = re.fullmatch(rf"({NUMBERS})|\[({NUMBER})]", plain)
        is_number = values and all(type(value) is int for value in values)
        # A set of signals is a number in JSON, and what the kernel wrote may be one too.
        is_set = re.match(r"({sigmask=)?~?\[(\d+ /\* \w+ \*/ ?)*]", argument)
        is_bare = is_number and name not in sides[1] and values[0] >= LOWEST_ADDRESS
        if plain[:1] in ("{", "[", '"') and plain != "[NULL]" and is_bare and not is_set:
            missing.add("the memory")
        elif number and not is_set and (is_number or number[2] and "value" in members):
            ours = values if is_number else members["value"]
            self.check(where, to_number(number[1] or number[2]), ours, argument)
        for member, theirs in their_members(argument):
            self.members[member in members] += 1
            if member in members:
                self.check(f"{call}.{member}", theirs, members[member], argument[:300])
        if plain[:1] in ("{", "[", '"') or constants(argument) - {"NULL"}:
            self.decoded += 1
            self.gap_count += bool(missing)
        if missing:
            self.gaps[where + " of a failed call" * self.has_failed] = missing, argument[:200]

    def add_call(self, theirs, entry, exit_, text, parameters):
        call, arguments, result = theirs
        self.has_failed = result.startswith(("-1", "?"))
        sides = entry["fields"], exit_["fields"] if exit_ else {}
        members = our_members(list(sides), defaultdict(list))
        words = set(re.findall(r"\w+", text))
        names = [name for name in parameters if name in sides[0] or name in sides[1]]
        # strace gives some calls' arguments by name, and leaves out some that Weft shows.
        if any(re.match(r"\w+=", argument) for argument in arguments):
            names = []
        for index, argument in enumerate(arguments):
            name = names[index] if index < len(names) else f"#{index}"
            self.add_argument(call, name, argument, sides, members, words)
            if count := re.search(r"/\* (\d+) entries \*/", argument):
                self.check(f"{call}.entries", int(count[1]), [sides[1]["entries"]], argument)
        number, _, rest = result.partition(" ")
        if number not in ("-1", "?"):
            self.check(f"{call}.ret", to_number(number), [sides[1]["ret"]], result)
        self.add_argument(call, "result", re.sub(r" \([A-Z][a-z].*|\(left .*", "", f"={rest}"),
                          ({}, {}), members, words)


def parameters_of(*options):
    lines = weft("list", "syscalls", *options).stdout.splitlines()
    return {line.split()[0]: re.findall(r"\w+", line.partition("(")[2]) for line in lines}


def compare(trace, folder):
    """For a trace of strace itself, so that both saw the very same run."""
    comparison = Comparison()
    parameters = parameters_of("--32-bit") | parameters_of()
    ours, texts = by_thread(events(trace)), texts_by_thread(trace)
    for tid, theirs in strace_calls(folder).items():
        calls = []
        for event in ours[tid]:
            if event["event"].startswith(ENTRY):
                calls.append([event, None])
            elif calls:
                calls[-1][1] = event
        # strace starts to look only at its child's exec.
        calls, lines = calls[-len(theirs):], texts[tid][-len(theirs):]
        assert [entry["event"] for entry, _ in calls] == [ENTRY + call[0] for call in theirs]
        for call, (entry, exit_), text in zip(theirs, calls, lines, strict=True):
            assert text.startswith(call[0]) and (not exit_ or exit_["event"] == EXIT + call[0])
            comparison.add_call(call, entry, exit_, text, parameters[call[0]])
    return comparison

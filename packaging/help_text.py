"""Reads weft's own --help, from which the manual pages and the completions are made."""

import re
import subprocess
from dataclasses import dataclass, field

OPTION = re.compile(r"  (?:-(\w), | {4})--([\w-]+)(?: (\S+))?  +(.*)")
COMMAND = re.compile(r"  (\S+(?: \S+)?)  +(.*)")


@dataclass
class Option:
    letter: str | None
    name: str
    argument: str | None
    help: str

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}", f"--{self.name}"] if self.letter else [f"--{self.name}"]


@dataclass
class Command:
    words: list[str]  # none for weft itself
    summary: str
    usage: str = ""
    description: list[str] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    subcommands: list["Command"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return " ".join(["weft", *self.words])

    @property
    def page(self) -> str:
        return self.name.replace(" ", "-")


def run(weft: str, *arguments: str) -> str:
    return subprocess.run([weft, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def parse_options(lines: list[str]) -> list[Option]:
    options: list[Option] = []
    for line in filter(None, lines):
        if match := OPTION.fullmatch(line):
            options.append(Option(match[1], match[2], match[3], match[4]))
        elif options and line.startswith(" " * 8):
            options[-1].help += " " + line.strip()
        else:
            raise ValueError(f"not an option: {line!r}")
    return options


def read_command(weft: str, words: list[str], summary: str) -> Command:
    command = Command(words, summary)
    first, *lines = run(weft, *words, "--help").splitlines()
    command.usage = first.removeprefix(f"Usage: {command.name}").strip()
    sections: dict[str, list[str]] = {"Options:": [], "Commands:": [], "Examples:": []}
    current = command.description
    for line in lines:
        if line in sections:
            current = sections[line]
        else:
            current.append(line)
    command.options = parse_options(sections["Options:"])
    command.examples = [line.removeprefix("  ") for line in sections["Examples:"]]
    for line in filter(None, sections["Commands:"]):
        if not (match := COMMAND.fullmatch(line)):
            raise ValueError(f"not a command: {line!r}")
        command.subcommands.append(read_command(weft, match[1].split(), match[2]))
    return command


def read_all(weft: str) -> Command:
    return read_command(weft, [], "trace and profile a program and the kernel under it")

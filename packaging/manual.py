"""Manual pages, in roff's man macros."""

from help_text import Command, Option

EXIT_STATUSES = {
    "0": "Done.",
    "1": "Failed.",
    "2": "Bad usage.",
    "3": "The input was cut short or damaged. The output holds all that could be read.",
}
COMMAND_STATUS = (
    "Given a command to run, record and trace return that command's status (128+N for a signal), "
    "125 for a failure of their own, and 126 or 127 if it cannot be run."
)
# What roff would interpret, or turn into characters that a shell does not accept.
ESCAPES = str.maketrans(
    {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "^": r"\(ha", "~": r"\(ti", '"': r"\(dq"}
)


def escape(text: str) -> str:
    return r"\&" * text.startswith(".") + text.translate(ESCAPES)


def bold(text: str) -> str:
    return rf"\fB{escape(text)}\fR"


def paragraphs(lines: list[str]) -> list[str]:
    """Prose is filled; indented lines are tables or examples, and stay as they are."""
    roff: list[str] = []
    for block in "\n".join(lines).strip("\n").split("\n\n"):
        roff += [".PP"] if roff else []
        is_verbatim = False
        for line in block.splitlines():
            if line.startswith(" ") != is_verbatim:
                is_verbatim = not is_verbatim
                roff.append(".nf" if is_verbatim else ".fi")
            roff.append(escape(line))
        roff += [".fi"] if is_verbatim else []
    return roff


def option_entry(option: Option) -> list[str]:
    argument = rf" \fI{escape(option.argument)}\fR" if option.argument else ""
    return [".TP", ", ".join(map(bold, option.spellings)) + argument, escape(option.help)]


def page(command: Command, version: str) -> str:
    roff = [f'.TH {command.page.upper()} 1 "" "{version}" "Weft manual"', ".nh", ".ad l"]
    roff += [".SH NAME", escape(f"{command.page} - {command.summary}")]
    roff += [".SH SYNOPSIS", f"{bold(command.name)} {escape(command.usage)}"]
    roff += [".SH DESCRIPTION", *paragraphs(command.description)]
    roff += [".SH OPTIONS"] if command.options else []
    for option in command.options:
        roff += option_entry(option)
    if command.subcommands:
        roff.append(".SH COMMANDS")
        for subcommand in command.subcommands:
            roff += [".TP", f"{bold(subcommand.page)}(1)", escape(subcommand.summary)]
        roff.append(".SH EXIT STATUS")
        for status, meaning in EXIT_STATUSES.items():
            roff += [".TP", bold(status), meaning]
        roff += [".PP", escape(COMMAND_STATUS)]
    roff += [".SH EXAMPLES", ".nf", *map(escape, command.examples), ".fi"]
    if command.words:
        roff += [".SH SEE ALSO", f"{bold('weft')}(1)"]
    return "\n".join(roff) + "\n"

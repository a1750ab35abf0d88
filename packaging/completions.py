"""Completions for bash, zsh and fish."""

import re
import shlex
from dataclasses import dataclass

from help_text import Command, Option

FILE_ARGUMENTS = {"FILE", "SVG", "HTML", "OUT", "OTHER", "SO", "TEXT", "PATH", "DIR"}

# Each prints one candidate a line, and is valid in all three shells.
LIST_COUNTERS = (
    "weft list counters 2>/dev/null | "
    "awk 'NR > 1 && $2 != \"missing:\" { print $1; sub(/[.].*/, \"\"); print $1 }' | sort -u"
)
LIST_SYSCALLS = "weft list syscalls 2>/dev/null | sed -n 's/^\\([a-z_][a-z0-9_]*\\).*/\\1/p'"
LISTERS = {
    "PIDS": "command ls /proc | grep '^[0-9]'",
    "TRACEPOINT": "weft list tracepoints 2>/dev/null | cut -d ' ' -f 1",
    "USER": "cut -d : -f 1 /etc/passwd",
}


@dataclass
class Values:
    """An argument can be a file, or a comma-separated list of what `lister` prints."""

    files: bool = False
    lister: str | None = None


def one_of(words: list[str]) -> Values:
    return Values(lister=f"printf '%s\\n' {shlex.join(words)}")


def values_of(command: Command, option: Option) -> Values:
    argument = option.argument or ""
    if option.name == "counters":
        return Values(lister=LIST_COUNTERS)
    if option.name == "syscalls":
        return Values(lister=LIST_SYSCALLS)
    if argument in LISTERS:
        return Values(lister=LISTERS[argument])
    if argument == "FORMAT":
        return one_of(re.split(r", | or ", option.help))
    if argument == "SOURCES":
        only = next(other for other in command.options if other.name == "only")
        return one_of(re.findall(r"(\w+)(?=[,;]|$)", only.help.partition(":")[2]))
    return Values(files=argument in FILE_ARGUMENTS)


def runs_command(command: Command) -> bool:
    """Even without "--". Where an operand may be a trace instead, a command must follow that."""
    return "COMMAND" in command.usage and "FILE" not in command.usage


def next_words(weft: Command) -> dict[str, dict[str, str]]:
    """For "" and for "list", the words that may follow, with their summaries."""
    table: dict[str, dict[str, str]] = {"": {}}
    for command in weft.subcommands:
        *group, last = command.words
        table.setdefault("".join(group), {})[last] = command.summary
        for word in group:
            table[""][word] = f"{word} what can be recorded"
    return table


BASH = """\
_weft_list() {
    mapfile -t COMPREPLY < <(compgen -P "${current%"${current##*,}"}" -W "$1" -- "${current##*,}")
}

_weft_files() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$current")
}

_weft() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} options i
    COMPREPLY=()
    # An equals sign is a word of its own.
    [[ $current == = ]] && current=
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        elif ((i + 1 == COMP_CWORD)); then
            mapfile -t COMPREPLY < <(compgen -c -- "$current")
        else
            _weft_files
        fi
        return
    done
    case "${COMP_WORDS[*]:1:COMP_CWORD-1} " in
@CASES@
    *) return ;;
    esac
    if [[ $current == -* ]]; then _weft_list "$options"; else _weft_files; fi
}

complete -F _weft weft
"""


def bash(weft: Command) -> str:
    lines = []
    for group, words in next_words(weft).items():
        extra = "" if group else " --help --version"
        lines.append(f'    "{group} ") _weft_list "{" ".join(words)}{extra}"; return ;;')
    for command in weft.subcommands:
        spellings = " ".join(word for option in command.options for word in option.spellings)
        lines += [f'    "{" ".join(command.words)} "*)', f'        options="{spellings}"']
        lines.append("        case $previous in")
        for option in filter(lambda option: option.argument, command.options):
            values = values_of(command, option)
            action = "_weft_files; " if values.files else ""
            action += f'_weft_list "$({values.lister})"; ' if values.lister else ""
            lines.append(f"        {' | '.join(option.spellings)}) {action}return ;;")
        lines += ["        esac", "        ;;"]
    return BASH.replace("@CASES@", "\n".join(lines))


ZSH_START = """\
#compdef weft

local -a choices
local dashes=${words[(i)--]}
if (( dashes < CURRENT )); then
    shift $dashes words
    (( CURRENT -= dashes ))
    _normal
    return
fi
case "${words[2,CURRENT-1]} " in"""


def zsh_specifications(command: Command, option: Option) -> list[str]:
    values = values_of(command, option)
    action = "_files" if values.files else " "
    if values.lister:
        action = "{_sequence compadd - $(" + values.lister.replace(":", r"\:") + ")}"
    text = re.sub(r"([][\\:])", r"\\\1", option.help)
    if not option.argument:
        return [f"{spelling}[{text}]" for spelling in option.spellings]
    return [
        f"*{spelling}{'=' if spelling.startswith('--') else '+'}[{text}]:{option.argument}:{action}"
        for spelling in option.spellings
    ]


def zsh(weft: Command) -> str:
    lines = [ZSH_START]
    for group, words in next_words(weft).items():
        choices = shlex.join(f"{word}:{summary}" for word, summary in words.items())
        lines += [f'"{group} ")', f"    choices=({choices})", "    _describe command choices ;;"]
    for command in weft.subcommands:
        count = len(command.words)
        lines += [f'"{" ".join(command.words)} "*)', f"    shift {count} words"]
        lines += [f"    (( CURRENT -= {count} ))", "    _arguments -s -S \\"]
        for option in command.options:
            lines += [f"        {shlex.quote(s)} \\" for s in zsh_specifications(command, option)]
        rest = "*:::command:_normal" if runs_command(command) else "*:file:_files"
        lines.append(f"        '{rest}' ;;")
    return "\n".join([*lines, "esac"]) + "\n"


FISH = """\
# True if the words after `weft` begin with the arguments, and none of them is `--`.
function __weft_is
    set -l words (commandline -opc)
    not contains -- -- $words; and string match -q -- "$argv *" "$words[2..] "
end

function __weft_is_exactly
    set -l words (commandline -opc)
    test "$words[2..]" = "$argv"
end

function __weft_list
    set -l before (commandline -ct | string replace -r -- '^--[a-z-]*=' '' | string match -r '.*,')
    printf "%s\\n" "$before"(eval $argv)
end

function __weft_command
    set -l words (commandline -opc) (commandline -ct)
    complete -C (string join -- ' ' $words[(math (contains -i -- -- $words) + 1)..])
end

complete -c weft -n 'contains -- -- (commandline -opc)' -f -a '(__weft_command)'
"""


def fish_quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def fish(weft: Command) -> str:
    lines = [FISH]
    for group, words in next_words(weft).items():
        start = f"complete -c weft -n '__weft_is_exactly {group}' -f"
        lines += [f"{start} -a {word} -d {fish_quote(summary)}" for word, summary in words.items()]
    for command in weft.subcommands:
        for option in command.options:
            values = values_of(command, option)
            line = f"complete -c weft -n '__weft_is {' '.join(command.words)}' -l {option.name}"
            line += f" -s {option.letter}" if option.letter else ""
            line += (" -r" if values.files else " -x") if option.argument else ""
            if values.lister:
                line += " -a " + fish_quote(f"(__weft_list {fish_quote(values.lister)})")
            lines.append(f"{line} -d {fish_quote(option.help)}")
    return "\n".join(lines) + "\n"

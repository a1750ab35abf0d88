"""What `meson install` installs: programs, libraries, manual pages and completions."""

import os
import pty
import re
import select
import shlex
import subprocess

import pytest
from harness import BUILD, ROOT, weft


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def destination(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", folder)
    return folder


@pytest.fixture(scope="module")
def prefix(destination):
    return next(destination.rglob("bin/weft")).parent.parent


@pytest.fixture(scope="module")
def commands():
    """From the sources, so that a command that the overview omits is noticed."""
    sources = "".join(path.read_text() for path in (ROOT / "src" / "cli").glob("*.c"))
    found = re.findall(r'const struct command \w+ = {\s*\.name = "([^"]+)"', sources)
    assert {"record", "print", "list counters"} <= set(found)
    return found


def test_every_command_has_help_with_examples(commands):
    overview = weft("--help").stdout
    for command in commands:
        assert f"\n  {command}  " in overview
        text = weft(*command.split(), "--help").stdout
        assert text.startswith(f"Usage: weft {command}")
        assert f"weft {command}" in text.partition("\nExamples:\n")[2]


def test_the_installed_program_runs(prefix):
    assert output(prefix / "bin" / "weft", "--version") == weft("--version").stdout


@pytest.mark.parametrize("library, header", [("weft", "weft.h"), ("weft-trace", "trace.h")])
def test_a_program_builds_with_pkg_config(library, header, destination, prefix, tmp_path):
    description = next(prefix.rglob(f"pkgconfig/{library}.pc"))
    search = {"PKG_CONFIG_LIBDIR": description.parent, "PKG_CONFIG_SYSROOT_DIR": destination}
    flags = output("pkg-config", "--cflags", "--libs", library, env=os.environ | search).split()
    (tmp_path / "user.c").write_text(f"#include <weft/{header}>\nint main(void) {{ return 0; }}\n")
    output("gcc", "-Wall", "-Werror", "user.c", "-Wl,--no-as-needed", *flags, cwd=tmp_path)
    dynamic = output("readelf", "--dynamic", tmp_path / "a.out")
    assert (description.parent.parent / re.search(rf"lib{library}\.so\.\d+", dynamic)[0]).exists()


def test_manual_pages_say_all_that_the_help_does(prefix, commands):
    for command in ["", *commands]:
        page = prefix / "share/man/man1" / f"{'-'.join(['weft', *command.split()])}.1"
        complaints = subprocess.run(["mandoc", "-Tlint", "-Wwarning", page], capture_output=True)
        # A date would make the build irreproducible.
        assert [line for line in complaints.stdout.splitlines() if b" date" not in line] == []
        shown = re.sub(".\b", "", output("mandoc", "-Tascii", "-Owidth=200", page))
        said = weft(*command.split(), "--help").stdout
        headings = {"Usage:", "Options:", "Commands:", "Examples:"}
        wanted = set(said.split()) - headings
        if not command:
            wanted -= {word for name in commands for word in name.split()}
        assert wanted <= set(shown.split())


def complete_in_bash(prefix, line, **options):
    words = shlex.join(line.split(" "))
    script = f"""
        source {prefix}/share/bash-completion/completions/weft
        COMP_WORDS=({words}); COMP_CWORD={line.count(" ")}
        _weft; printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    return output("bash", "-c", script, **options)


def complete_in_fish(prefix, line, **options):
    script = f"source {prefix}/share/fish/vendor_completions.d/weft.fish; complete -C '{line}'"
    return re.sub("\t.*", "", output("fish", "--no-config", "-c", script, **options))


def complete_in_zsh(prefix, line, **options):
    """It completes only at a terminal. After the tab, ^X prints what the line has become."""
    setup = f"""
        fpath=({prefix}/share/zsh/site-functions $fpath); autoload compinit; compinit -uD
        show() {{ print -r -- "<""<$BUFFER>"">" }}; zle -N show; bindkey -e; bindkey ^X show
    """
    (options["cwd"] / ".zshrc").write_text(setup)
    ours, theirs = pty.openpty()
    with subprocess.Popen(["zsh", "-di"], stdin=theirs, stdout=theirs, **options) as shell:
        try:
            seen = b""
            os.write(ours, f"{line}\t\x18".encode())
            while not (match := re.search(rb"<<(.*)>>", seen)):
                assert select.select([ours], [], [], 60)[0], seen
                seen += os.read(ours, 4096)
        finally:
            shell.kill()
            os.close(ours)
            os.close(theirs)
    return match[1].decode().split()[-1].rstrip(",=")


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish, complete_in_zsh])
def test_completion(complete, prefix, tmp_path):
    (tmp_path / "some.weft").touch()
    environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": tmp_path, "TERM": "xterm"}
    for line, word in [
        ("weft rec", "record"),
        ("weft list cou", "counters"),
        ("weft record --inter", "--interval"),
        ("weft record --only sched,sysc", "sched,syscalls"),
        ("weft record --counters process.resi", "process.resident"),
        ("weft record -s epoll_ct", "epoll_ctl"),
        ("weft record -- sha256s", "sha256sum"),
        ("weft print --json som", "some.weft"),
        ("weft flame --diff som", "some.weft"),
    ]:
        assert word in complete(prefix, line, cwd=tmp_path, env=environment).split(), line

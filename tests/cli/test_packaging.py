"""`meson install`, the package and the static binary; manual pages and completions."""

import json
import os
import pty
import re
import select
import shlex
import shutil
import subprocess

import pytest
from harness import BUILD, IS_SANITIZED, ROOT, weft

not_sanitized = pytest.mark.skipif(IS_SANITIZED, reason="nobody ships a build with sanitizers")


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=1200, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(script):
    """Returns what the script made. Two runs of ninja in one folder must not overlap."""
    return output("flock", BUILD, ROOT / "scripts" / script, BUILD).strip()


def do_the_main_job(*command, folder):
    """Records a program, and has each kind of reader say what it did."""
    def run(*arguments):
        return output(*command, *arguments, cwd=folder, env={"PATH": "/usr/bin:/bin"})

    assert run("--version") == weft("--version").stdout
    run("record", "-o", "job.weft", "--", "/bin/sleep", "0.05")
    calls = json.loads(run("report", "--json", "job.weft"))["syscalls"]
    assert [c["count"] for c in calls if c["name"] == "clock_nanosleep"] == [1]
    assert "nanosleep" in run("flame", "--folded", "--off-cpu", "job.weft")
    assert "timer" in run("why", "--span", "clock_nanosleep", "job.weft")
    assert run("view", "-o", "-", "job.weft").startswith("<!doctype html>")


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


def preloaded_by(program):
    command = "record", "--only", "app", "--lttng", "*", "-o", "/dev/null", "printenv", "LD_PRELOAD"
    return output(program, *command).strip()


def test_the_installed_program_does_the_main_job(prefix, tmp_path):
    do_the_main_job(prefix / "bin" / "weft", folder=tmp_path)
    assert preloaded_by(prefix / "bin" / "weft") == str(next(prefix.rglob("libweft-lttng.so")))


@not_sanitized
def test_the_package(tmp_path):
    package = build("build-deb")
    depends = output("dpkg-deb", "--field", package, "Depends")
    assert "libbpf1" in depends and "weft" not in depends
    listing = output("dpkg-deb", "--contents", package).splitlines()
    assert {line.split()[1] for line in listing} == {"root/root"}
    output("dpkg-deb", "--raw-extract", package, tmp_path / "root")
    output("md5sum", "--check", "DEBIAN/md5sums", cwd=tmp_path / "root")
    usr = tmp_path / "root" / "usr"
    assert {path.name for path in usr.iterdir()} == {"bin", "include", "lib", "share"}
    assert next(usr.rglob("weft-trace.pc")).read_text().startswith("prefix=/usr\n")
    assert (usr / "share/man/man1/weft-view.1.gz").exists()
    assert (usr / "share/zsh/vendor-completions/_weft").exists()
    do_the_main_job(usr / "bin" / "weft", folder=tmp_path)
    assert preloaded_by(usr / "bin" / "weft") == str(next(usr.rglob("libweft-lttng.so")))


@not_sanitized
def test_the_static_binary(tmp_path):
    copy = shutil.copy(build("build-static"), tmp_path / "weft")
    do_the_main_job(copy, folder=tmp_path)
    # In a root that holds nothing else.
    alone = output(shutil.which("chroot"), tmp_path, "/weft", "report", "--json", "job.weft")
    assert alone == weft("report", "--json", tmp_path / "job.weft").stdout
    as_nobody = ["record", "--user", "nobody", "-o", tmp_path / "id.weft", "--", "id", "-un"]
    assert output(copy, *as_nobody) == "nobody\n"
    assert re.search(r"^  --probe +works", output(copy, "doctor"), re.MULTILINE)
    refused = subprocess.run([copy, "print", "--plugin", "any.so", tmp_path / "job.weft"],
                             capture_output=True, text=True)
    assert refused.returncode == 1 and "static binary" in refused.stderr
    refused = subprocess.run([copy, "record", "--lttng", "*", "true"], cwd=tmp_path,
                             capture_output=True, text=True)
    assert refused.returncode == 125 and "which this static binary lacks" in refused.stderr


@pytest.mark.slow
@not_sanitized
def test_a_build_from_a_fresh_clone(tmp_path):
    clone = tmp_path / "clone"
    output("git", "-c", "safe.directory=*", "clone", "--quiet", ROOT, clone)
    output(clone / "scripts" / "build")
    shutil.move(clone / "build" / "weft", tmp_path)
    shutil.rmtree(clone)
    do_the_main_job(tmp_path / "weft", folder=tmp_path)


@not_sanitized
def test_a_bpftool_that_does_not_run_is_named(tmp_path):
    wrapper = tmp_path / "bpftool"
    wrapper.write_text("#!/bin/sh\nexit 2\n")
    wrapper.chmod(0o755)
    result = subprocess.run(
        ["meson", "setup", tmp_path / "build", ROOT], capture_output=True, text=True,
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
    )
    assert result.returncode == 1 and f"{wrapper} does not run" in result.stdout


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
        ("weft profile -- sha256s", "sha256sum"),
        ("weft profile som", "some.weft"),
        ("weft record --user nobo", "nobody"),
        ("weft view --max-s", "--max-size"),
        ("weft list func", "functions"),
        ("weft export --format perfe", "perfetto"),
    ]:
        assert word in complete(prefix, line, cwd=tmp_path, env=environment).split(), line

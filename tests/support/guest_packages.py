"""Debian's kernels and libraries for guests, unpacked into a cache and never installed."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness import ROOT

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft-guests"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def run(*command, **options):
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    assert result.returncode == 0, f"{' '.join(map(str, command))}\n{result.stdout}"
    return result.stdout


@contextmanager
def locked(name):
    """Tests run in parallel, and checkouts share the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def mirror(label):
    """Where this system gets the packages of the archive "Debian" or "Debian-Security"."""
    found = run("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}").split()
    return found[0] if found else None


def sources_of(suite):
    assert mirror("Debian"), "this system has no package source for Debian; run apt-get update"
    suites = {mirror("Debian"): suite}
    if "-" not in suite and suite != "sid" and mirror("Debian-Security"):
        suites[mirror("Debian-Security")] = f"{suite}-security"
    return "".join(f"deb [signed-by={KEYRING}] {uri} {name} main\n" for uri, name in suites.items())


class Apt:
    """A suite of Debian, or else the system's own, as seen by an empty system."""

    def __init__(self, architecture, suite, folder):
        self.archives = folder / "archives"
        (folder / "lists" / "partial").mkdir(parents=True)
        (self.archives / "partial").mkdir(parents=True)
        (folder / "status").touch()
        settings = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
            "Dir::State": folder,
            "Dir::State::status": folder / "status",
            "Dir::Cache": folder,
        }
        if suite:
            (folder / "sources.list").write_text(sources_of(suite))
            settings["Dir::Etc::SourceList"] = folder / "sources.list"
            settings["Dir::Etc::SourceParts"] = "-"
        self.options = [f"-o{key}={value}" for key, value in settings.items()]
        # An unreachable third-party source fails this; what matters fails later, by name.
        subprocess.run(["apt-get", *self.options, "-qq", "update"], stdin=subprocess.DEVNULL)

    def run(self, tool, *arguments):
        english = os.environ | {"LC_ALL": "C"}
        return run(tool, *self.options, *arguments, cwd=self.archives, env=english)

    def unpack(self, folder):
        for package in self.archives.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)


def cached(name, architecture, make, suite=None):
    """The cache's entry of this name, which make(apt, scratch) returns if there is none."""
    entry = CACHE / name
    with locked(name):
        if not entry.exists():
            scratch = CACHE / f"{name}.partial"
            shutil.rmtree(scratch, ignore_errors=True)
            make(Apt(architecture, suite, scratch / "apt"), scratch / "files").rename(entry)
            shutil.rmtree(scratch)
    return entry


def kernel_image(suite, metapackage, architecture):
    def make(apt, folder):
        # Newer suites keep the kernel in linux-binary-*, on which linux-image-* depends.
        package = metapackage
        while found := re.search(
            r"Depends: (linux-(image|binary)\S+)", apt.run("apt-cache", "depends", package)
        ):
            package = found[1]
        apt.run("apt-get", "download", package)
        apt.unpack(folder)
        return next(path for path in folder.rglob("vmlinuz*") if not path.is_symlink())

    return cached(f"{suite}-{metapackage}", architecture, make, suite)


def build_libraries():
    lines = (line.split() for line in (ROOT / "scripts" / "packages").read_text().splitlines())
    words = (word for line in lines if line[:1] == ["build"] for word in line)
    return sorted(word for word in words if word.endswith("-dev"))


def sysroot(architecture):
    """The libraries that weft is built with, and busybox, for another architecture."""
    packages = ["busybox-static", *build_libraries()]

    def make(apt, folder):
        apt.run("apt-get", "--yes", "--download-only", "install", *packages)
        apt.unpack(folder)
        for name in ("bin", "lib"):  # since Debian 13, packages put all under /usr
            if not (folder / name).exists():
                (folder / name).symlink_to(f"usr/{name}")
        for link in folder.rglob("*"):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(folder / target.relative_to("/"), link.parent))
        return folder

    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    return cached(f"sysroot-{architecture}-{digest}", architecture, make)


def debug_vmlinux(suite, metapackage, architecture):
    """The vmlinux, with its DWARF, of the very kernel that kernel_image() gives."""
    image = kernel_image(suite, metapackage, architecture).read_bytes()
    release = re.search(rb"(\d+\.\d+\S+) \(debian-kernel@", image)[1].decode()

    def make(apt, folder):
        apt.run("apt-get", "download", f"linux-image-{release}-dbg")
        apt.unpack(folder)
        # With its relocations it would fill a guest's memory.
        original = folder / f"usr/lib/debug/boot/vmlinux-{release}"
        run("objcopy", "--remove-relocations=*", original, folder / "vmlinux")
        return folder / "vmlinux"

    return cached(f"vmlinux-{release}", architecture, make, suite)


def unpacked_clang(name, suite, choose):
    """A script that runs the clang of a suite whose version is choose(versions).

    It runs on that suite's own libraries, down to the C library, whatever this system has.
    """
    def make(apt, folder):
        offered = apt.run("apt-cache", "search", "--names-only", "^clang-[0-9]+$")
        version = choose(map(int, re.findall(r"^clang-(\d+)", offered, re.M)))
        apt.run("apt-get", "--yes", "--download-only", "install", f"clang-{version}")
        apt.unpack(folder)
        llvm = folder / f"usr/lib/llvm-{version}"
        loader = next(folder.glob("**/x86_64-linux-gnu/ld-linux-x86-64.so.2"))
        headers = next(llvm.glob("lib/clang/*/include"))
        script = f"""#!/bin/sh
root=$(dirname "$0")
exec {loader} --library-path {loader.parent}:{folder}/usr/lib/x86_64-linux-gnu:{llvm}/lib \\
    {llvm}/bin/clang -fintegrated-cc1 -resource-dir {headers.parent} "$@"
"""
        (folder / "clang").write_text(script.replace(str(folder), '"$root"'))
        (folder / "clang").chmod(0o755)
        return folder

    return cached(f"clang-{name}", "amd64", make, suite) / "clang"


def unpacked_programs(suite, *packages):
    """A folder with the packages, whose script `run` starts a program of theirs.

    That too runs on the suite's own libraries.
    """
    def make(apt, folder):
        apt.run("apt-get", "--yes", "--download-only", "install", *packages)
        apt.unpack(folder)
        (folder / "run").write_text("""#!/bin/sh
root=$(dirname "$0") program=$1
shift
case $program in /*) ;; *) program=$root/usr/bin/$program ;; esac
libraries=$root/usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$program" "$@"
""")
        (folder / "run").chmod(0o755)
        return folder

    return cached(f"{suite}-{'-'.join(packages)}", "amd64", make, suite)

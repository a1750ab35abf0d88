"""Runs a shell script, with weft, as root in a QEMU guest.

    @each_guest
    def test_something(guest, tmp_path):
        worker = guest.compile("area/worker.c", tmp_path)
        result = guest.run("weft record -o one.weft -- worker", tmp_path, programs=[worker])
        assert named(events(result.folder / "one.weft"), "sample")

Emulation is slow, and a boot takes seconds. guest_jobs.py lets the scripts of many tests share one.
"""

import functools
import platform
import re
import shutil
import stat
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pytest
from guest_packages import kernel_image, locked, run, sysroot
from harness import BUILD, IS_SANITIZED, PROGRAMS, ROOT

DISK_SIZE = 1 << 30
BOOT_SECONDS = 300
KERNEL_TROUBLE = re.compile(r"BUG:|Oops|Kernel panic|WARNING: (CPU|.*, CPU#)")
# With a thread for each CPU, QEMU before 8.1 can keep its translation of code that another CPU is
# patching. Turning a tracepoint on or off then kills the kernel, on a breakpoint that is gone.
ACCELERATOR = "tcg,thread=single"


@dataclass(frozen=True)
class Architecture:
    debian_name: str
    family: str
    console: str
    machine: tuple

    @property
    def triplet(self):
        return f"{self.family}-linux-gnu"

    @property
    def is_native(self):
        return self.family == platform.machine()

    @functools.cached_property
    def root(self):
        return Path("/") if self.is_native else sysroot(self.debian_name)

    @functools.cached_property
    def build(self):
        """The folder with an up-to-date weft for this architecture."""
        if self.is_native:
            return BUILD
        return self.build_in(ROOT / f"build-{self.debian_name}")

    def build_in(self, folder, clang="clang", targets=()):
        """Builds with this compiler for the kernel programs, and returns the folder."""
        files = {"native": f"[binaries]\nclang = '{clang}'\n"}
        options = ["-Dwerror=true"]
        if not self.is_native:
            files["cross"] = self.describe_for_meson()
            options.append("-Ddebug=false")
        # Meson reads those files only when it sets a folder up.
        stamp, wanted = folder / "set-up-with", "".join(files.values())
        with locked(folder.name):
            if not stamp.exists() or stamp.read_text() != wanted:
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                for kind, text in files.items():
                    (folder / f"{kind}.ini").write_text(text)
                    options.append(f"--{kind}-file={folder / kind}.ini")
                run("meson", "setup", folder, ROOT, *options)
                stamp.write_text(wanted)
            run("ninja", "-C", folder, *targets)
        return folder

    def describe_for_meson(self):
        libraries = self.root / "usr" / "lib" / self.triplet
        cache = "'ccache', " if shutil.which("ccache") else ""
        return f"""
[binaries]
c = [{cache}'{self.triplet}-gcc', '--sysroot={self.root}']
ar = '{self.triplet}-ar'
strip = '{self.triplet}-strip'
pkgconfig = 'pkg-config'

[properties]
sys_root = '{self.root}'
pkg_config_libdir = ['{libraries}/pkgconfig', '{self.root}/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = '{self.family}'
cpu = '{self.family}'
endian = 'little'
"""

    def find_library(self, name):
        folders = [self.root / prefix / self.triplet for prefix in ("lib", "usr/lib")]
        found = [folder / name for folder in folders if (folder / name).exists()]
        found = list(self.build.rglob(name)) or found
        assert found, f"no {name} for {self.debian_name}"
        return found[0]

    def add_libraries(self, program, files):
        """Adds what the program needs to `files`, a map from paths in the guest to contents."""
        if not program.read_bytes().startswith(b"\x7fELF"):
            return
        headers = run("readelf", "--wide", "--program-headers", "--dynamic", program)
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", headers)
        paths = [f"/lib/{self.triplet}/{name}" for name in needed]
        for path in paths + re.findall(r"interpreter: (.*)\]", headers):
            if path not in files:
                library = self.find_library(PurePosixPath(path).name)
                files[path] = library.read_bytes()
                self.add_libraries(library, files)


AMD64 = Architecture("amd64", "x86_64", "ttyS0", ("-machine", "q35", "-cpu", "Nehalem"))
ARM64 = Architecture("arm64", "aarch64", "ttyAMA0", ("-machine", "virt", "-cpu", "cortex-a72"))


def write_initramfs(path, files):
    """In cpio's "newc" format, which is all that the kernel reads."""
    folders = sorted({str(folder) for name in files for folder in PurePosixPath(name).parents})
    entries = [(folder, stat.S_IFDIR, b"") for folder in folders]
    entries += [(name, stat.S_IFREG, data) for name, data in files.items()]
    with open(path, "wb") as archive:
        for inode, (name, kind, data) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
            name = name.encode() + b"\0"
            fields = (inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
            for part in (b"070701" + b"".join(b"%08x" % field for field in fields) + name, data):
                archive.write(part + bytes(-len(part) % 4))


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    folder: Path  # the files that the script left in its working folder
    console: str


@dataclass(frozen=True)
class Guest:
    version: str
    architecture: Architecture
    suite: str  # of Debian
    package: str
    is_slow: bool = False  # if so, its tests run with scripts/test --all only
    kernel_arguments: str = ""

    def __str__(self):
        return f"{self.version}-{self.architecture.debian_name}"

    @property
    def kernel(self):
        return kernel_image(self.suite, self.package, self.architecture.debian_name)

    @property
    def marks(self):
        marks = [
            pytest.mark.guest,
            pytest.mark.skipif(IS_SANITIZED, reason="guests run the plain build only"),
        ]
        return [*marks, pytest.mark.slow] if self.is_slow else marks

    def compile(self, source, folder, *flags):
        """Compiles a file of tests/programs for this guest, into the folder."""
        output = folder / Path(source).stem
        compiler = f"{self.architecture.triplet}-gcc"
        common = ["-O2", "-g", "-pthread", "-D_GNU_SOURCE", "-I", ROOT / "include"]
        run(compiler, *common, "-o", output, PROGRAMS / source, *flags)
        return output

    def run(
        self, script, folder, programs=(), files=None, status=0, timeout=120, cpus=2, memory=1536
    ):
        """Runs the script under busybox's `sh -e`, and checks its status unless that is None.

        Weft and `programs` are on its PATH. `files` maps further paths in the guest to contents.
        `memory` is in MiB. The results go into a new folder within `folder`.
        """
        scratch = Path(tempfile.mkdtemp(prefix="guest-", dir=folder))
        write_initramfs(scratch / "initramfs", self.gather(script, programs) | (files or {}))
        console = self.boot(scratch, timeout, cpus, memory)
        with tarfile.open(scratch / "disk") as archive:
            archive.extractall(scratch)
        for name in ("initramfs", "disk"):
            (scratch / name).unlink()
        outcome = scratch / "outcome"
        assert outcome.exists(), f"the guest returned nothing; its console:\n{console}"
        code, stdout, stderr = (
            (outcome / name).read_text(errors="replace") for name in ("status", "stdout", "stderr")
        )
        assert not KERNEL_TROUBLE.search(console), console
        assert status in (None, int(code)), f"status {code}{stdout}\n{stderr}\n{console}"
        return Result(int(code), stdout, stderr, scratch / "work", console)

    def gather(self, script, programs):
        architecture = self.architecture
        files = {
            "/init": (ROOT / "tests" / "support" / "guest_init.sh").read_bytes(),
            "/script": script.encode(),
            "/bin/busybox": (architecture.root / "bin" / "busybox").read_bytes(),
        }
        for program in (architecture.build / "weft", *map(Path, programs)):
            files[f"/usr/bin/{program.name}"] = program.read_bytes()
            architecture.add_libraries(program, files)
        # glibc opens it by itself, for pthread_exit and backtrace.
        unwinder = architecture.find_library("libgcc_s.so.1")
        files[f"/lib/{architecture.triplet}/{unwinder.name}"] = unwinder.read_bytes()
        return files

    def boot(self, scratch, timeout, cpus, memory):
        """Returns what the console showed."""
        architecture = self.architecture
        with open(scratch / "disk", "wb") as disk:
            disk.truncate(DISK_SIZE)
        # Without no_timer_check, a busy host makes the kernel give up on its timer.
        arguments = f"console={architecture.console} loglevel=5 panic=-1 seconds={timeout}"
        arguments += " mitigations=off cryptomgr.notests no_timer_check softlockup_panic=1"
        command = [
            f"qemu-system-{architecture.family}", *architecture.machine,
            "-accel", ACCELERATOR, "-smp", str(cpus), "-m", str(memory),
            "-nodefaults", "-display", "none", "-nic", "none", "-no-reboot",
            "-serial", "file:console",
            "-kernel", self.kernel,
            "-initrd", "initramfs", "-append", f"{arguments} {self.kernel_arguments}",
            "-drive", "file=disk,format=raw,cache=unsafe,if=none,id=results",
            "-device", "nvme,drive=results,serial=results",
        ]  # fmt: skip
        try:
            run(*command, cwd=scratch, timeout=BOOT_SECONDS + timeout)
        except subprocess.TimeoutExpired:
            console = (scratch / "console").read_text(errors="replace")
            pytest.fail(f"the guest hung; its console:\n{console}")
        return (scratch / "console").read_text(errors="replace")


LINUX_6_1 = Guest("6.1", AMD64, "bookworm", "linux-image-cloud-amd64")
LINUX_6_12 = Guest("6.12", AMD64, "bookworm", "linux-image-6.12-cloud-amd64")
LINUX_6_1_ARM64 = Guest("6.1", ARM64, "bookworm", "linux-image-cloud-arm64", is_slow=True)
LINUX_7 = Guest(
    "7", AMD64, "trixie-backports", "linux-image-cloud-amd64",
    is_slow=True, kernel_arguments="preempt=full",
)
# Those that run weft's kernel programs.
GUESTS = (LINUX_6_1, LINUX_6_12, LINUX_6_1_ARM64, LINUX_7)
# Too old for them, so a test has to ask for it by name.
LINUX_5_10 = Guest("5.10", AMD64, "bullseye", "linux-image-cloud-amd64", is_slow=True)


def parameters(*guests):
    """For a fixture's `params`, so that several tests share one boot."""
    return [pytest.param(guest, id=str(guest), marks=guest.marks) for guest in guests]


def in_guests(*guests):
    """Decorates a test that takes `guest`."""
    return pytest.mark.parametrize("guest", parameters(*guests))


each_guest = in_guests(*GUESTS)

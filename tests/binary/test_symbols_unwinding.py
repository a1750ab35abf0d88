"""Unwinds at every instruction of a program, against the calls that it was seen to make."""

import re

import pytest
from guest import LINUX_6_1_ARM64, in_guests
from symbol_tools import functions, library_flags, run, split

NO_EH_FRAME = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
FRAME_POINTERS_ONLY = ("-g0", *NO_EH_FRAME, "-fno-omit-frame-pointer")


def check_steps(output, binary):
    """No stack is wrong, and only those in the C runtime's stubs, which lack CFI, are short."""
    *reports, total = output.splitlines()
    steps, short, wrong = map(int, total.split()[1:])
    assert steps > 3000 and wrong == 0 and short < 60, output
    own = [range(start, start + size) for start, size in functions(binary).values()]
    for report in reports:
        module, address = re.search(r":([^:]*):(\w+)$", report).groups()
        assert module == binary.name and not any(int(address, 16) in span for span in own), report


@pytest.fixture
def stepper(program):
    return program("symbols/stepper.c", *library_flags())


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ()),
        ("gcc", ("-fuse-ld=lld", "-no-pie", "-O0")),
        ("gcc", ("-static",)),
        ("gcc", ("-fcf-protection", "-Wl,-z,ibtplt")),
        ("gcc", (*NO_EH_FRAME, "-gz")),
        ("clang", ("-no-pie",)),
        ("clang", ("-fuse-ld=lld",)),
        ("clang", ("-fuse-ld=lld", "-static")),
        ("clang", FRAME_POINTERS_ONLY),
    ],
    ids=lambda value: value if isinstance(value, str) else "".join(value),
)
def test_every_instruction(stepper, program, compiler, flags):
    binary = program("symbols/shapes.c", *flags, compiler=compiler)
    check_steps(run(stepper, binary), binary)


@pytest.mark.parametrize("flags", [(), pytest.param(("-static",), marks=pytest.mark.slow)])
def test_every_instruction_of_musl(stepper, program, flags):
    binary = program("symbols/shapes.c", *flags, compiler="musl-gcc")
    *_, total = (output := run(stepper, binary)).splitlines()
    steps, short, wrong = map(int, total.split()[1:])
    assert steps > 3000 and wrong == 0 and short < 10, output


def test_every_instruction_of_the_loader(stepper, program):
    binary = program("symbols/shapes.c")
    check_steps(run(stepper, "--all", binary, env={}), binary)


def test_debug_frame_in_a_separate_file(stepper, program, tmp_path):
    binary, stripped = program("symbols/shapes.c", *NO_EH_FRAME, "-gz"), tmp_path / "shapes"
    split(binary, stripped, tmp_path / "shapes.debug", link=True)
    check_steps(run(stepper, stripped), binary)


@in_guests(LINUX_6_1_ARM64)
def test_every_instruction_on_arm64(guest, tmp_path):
    architecture = guest.architecture
    flags = [f"--sysroot={architecture.root}", *library_flags(architecture.build)]
    stepper = guest.compile("symbols/stepper.c", tmp_path, *flags)
    # Steps are slow here, and one lazy binding, that of __libc_start_main, is enough.
    flags = ["-mbranch-protection=standard", "-fno-plt"]
    binary = guest.compile("symbols/shapes.c", tmp_path, *flags)
    result = guest.run("stepper /usr/bin/shapes", tmp_path, [stepper, binary], timeout=300, cpus=1)
    check_steps(result.stdout, binary)

"""libweft's binary interface only grows. To add to the stored list, run this file as a program."""

import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, WEFT
from library_support import HEADER, LIBRARY, STRICT, output, symbols

STORED = ROOT / "src" / "libweft" / "libweft.abi"


def exported():
    names = symbols(LIBRARY, "--defined-only")
    return dict(name.split("@@") for name in names if not name.startswith("WEFT_"))


def prototypes(folder):
    """As the compiler normalises them, by name."""
    output("gcc", "-xc", "-fsyntax-only", "-aux-info", folder / "prototypes", HEADER)
    found = re.findall(r"extern (.*\b(weft_\w+) \(.*\));", (folder / "prototypes").read_text())
    return {name: prototype for prototype, name in found}


def layouts(folder):
    """Each enumerator's value, and each member's offset, size and type."""
    source = re.sub(r"^#.*", "", output("gcc", "-E", "-xc", HEADER), flags=re.MULTILINE)
    lines = [f'printf("{name} %d\\n", {name});' for name in re.findall(r"(WEFT_\w+) =", source)]
    for tag, body in re.findall(r"^((?:struct|union) weft_\w+) {(.*?)^};", source, re.S | re.M):
        for member in re.findall(r"\s*((?:[^;{]|{[^}]*})+);", body):
            name = re.search(r"\(\*(\w+)\)|(\w+)(?:\[\d+\])?$", member)
            name = name[1] or name[2]
            lines.append(
                f'printf("{tag} at %zu size %zu: {" ".join(member.split())}\\n",'
                f"offsetof({tag}, {name}), sizeof((({tag} *)0)->{name}));"
            )
    (folder / "layouts.c").write_text(f'#include "{HEADER}"\nint main() {{ {"".join(lines)} }}')
    output("gcc", "-o", folder / "layouts", folder / "layouts.c")
    return output(folder / "layouts").splitlines()


def interface(folder):
    declared = prototypes(folder)
    functions = [f"{version} {declared[name]}" for name, version in sorted(exported().items())]
    return functions + layouts(folder)


def test_the_interface_is_the_stored_one(tmp_path):
    stored, present = set(STORED.read_text().splitlines()), set(interface(tmp_path))
    assert not stored - present, "a released function, member or constant has changed"
    assert not present - stored, f"add to {STORED.name} with: python3 tests/{Path(__file__).name}"


def test_exactly_the_functions_of_the_header_are_exported(tmp_path):
    declared = set(prototypes(tmp_path))
    assert set(exported()) == declared
    assert declared <= symbols(WEFT, "--defined-only")


@pytest.mark.parametrize("language", [("gcc", "-xc", "-std=c99"), ("g++", "-xc++", "-std=c++11")])
def test_the_header_stands_alone(language):
    subprocess.run([*language, *STRICT, "-fsyntax-only", HEADER], check=True)


@pytest.mark.parametrize("members, warning", [
    ("{sizeof hooks, 0, 0, 0}", "missing-field-initializers"),
    ("{.event = (void (*)(void))0}", "incompatible-pointer-types"),
])
def test_the_header_leaves_its_includers_warnings_alone(members, warning):
    source = f'#include "{HEADER}"\nstruct weft_hooks hooks = {members};'
    command = ["gcc", *STRICT, "-fsyntax-only", "-xc", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 1 and f"{warning}]" in result.stderr


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, STORED.open("a") as additions:
        known = STORED.read_text().splitlines()
        additions.writelines(f"{line}\n" for line in interface(Path(scratch)) if line not in known)

"""Called by the build: writes the manual pages and completions. Usage: generate.py WEFT FOLDER"""

import shutil
import sys
from pathlib import Path

import completions
import help_text
import manual


def main(program: str, folder: Path) -> None:
    weft = help_text.read_all(program)
    version = help_text.run(program, "--version").strip()
    pages = folder / "man1"
    shutil.rmtree(pages, ignore_errors=True)
    pages.mkdir()
    for command in (weft, *weft.subcommands):
        (pages / f"{command.page}.1").write_text(manual.page(command, version))
    (folder / "weft").write_text(completions.bash(weft))
    (folder / "_weft").write_text(completions.zsh(weft))
    (folder / "weft.fish").write_text(completions.fish(weft))


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).absolute()), Path(sys.argv[2]))

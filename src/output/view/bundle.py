"""Called by the build: joins the page into a C header. Usage: bundle.py FOLDER HEADER DEPFILE

A page on file:// cannot import modules, so each becomes a function that returns its exports. Only
`import { a, b } from "./file.js";` and `export` before a declaration are understood.
"""

import base64
import hashlib
import re
import sys
from pathlib import Path

IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)


def join_module(folder: Path, name: str, joined: dict[str, str], importers: list[str]) -> None:
    """Adds the module to `joined`, after those that it imports."""
    if name in importers:
        sys.exit(f"{name}.js imports itself, through {', '.join(importers)}")
    if name in joined:
        return
    text = (folder / f"{name}.js").read_text(encoding="utf-8")
    for _, imported in IMPORT.findall(text):
        join_module(folder, imported, joined, [*importers, name])
    exports = ", ".join(exported for _, exported in EXPORT.findall(text))
    text = EXPORT.sub(r"\1", IMPORT.sub(r"const \1 = \2_js;", text))
    if odd := re.search(r"^(import|export)\b.*|</script|<!--| as \w+.*\} = \w+_js;", text, re.M):
        sys.exit(f"{name}.js: cannot join {odd[0]!r}")
    joined[name] = f"const {name}_js = (() => {{\n{text}return {{ {exports} }};\n}})();\n"


def policy_hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def c_array(name: str, text: str) -> str:
    return f"static const unsigned char {name}[] = {{{','.join(map(str, text.encode()))}}};\n"


def main(folder: Path, header: Path, depfile: Path) -> None:
    modules: dict[str, str] = {}
    join_module(folder, "main", modules, [])
    parts = {
        "SCRIPT": '"use strict";\n' + "".join(modules.values()),
        "STYLE": (folder / "page.css").read_text(encoding="utf-8"),
    }
    parts |= {f"{name}_HASH": policy_hash(text) for name, text in parts.items()}
    before, after = (folder / "page.html").read_text(encoding="utf-8").split("@DATA@")
    before = re.sub(r"@(\w+)@", lambda match: parts[match[1]], before)
    header.write_text(c_array("page_before_data", before) + c_array("page_after_data", after))
    sources = ["page.html", "page.css", *(f"{name}.js" for name in modules)]
    paths = (str(folder / source).replace(" ", "\\ ") for source in sources)
    depfile.write_text(f"{header}: {' '.join(paths)}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]))

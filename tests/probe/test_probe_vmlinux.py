"""A kernel's lines and locals, from a vmlinux that is too large to fetch for every run."""

import os
import re

import pytest
from guest import LINUX_6_1, in_guests
from harness import events, named, weft
from symbol_tools import run

VMLINUX = os.environ.get("WEFT_VMLINUX")


@pytest.mark.slow
@pytest.mark.skipif(not VMLINUX, reason="WEFT_VMLINUX does not name the 6.1 guest's debug vmlinux")
@in_guests(LINUX_6_1)
def test_kernel_lines_locals_and_globals(guest, tmp_path):
    listing = weft("list", "variables", "--vmlinux", VMLINUX, "kernel:vfs_read").stdout
    last = int(re.search(r" ret .*lives at .*?(\d+)$", listing, re.M)[1])
    line = weft("list", "variables", "--vmlinux", VMLINUX, f"kernel:read_write.c:{last}").stdout
    assert line.startswith("vfs_read at")
    spec = f"kernel:read_write.c:{last} ret init_task.comm cpu_number if ret == 11"
    script = f"""
        echo 0123456789 > file
        weft record -o one.weft --only none --vmlinux /vmlinux --probe '{spec}' -- dd if=file of=b
    """
    # With its relocations it would fill the guest's memory.
    run("objcopy", "--remove-relocations=*", VMLINUX, tmp_path / "vmlinux", timeout=600)
    files = {"/vmlinux": (tmp_path / "vmlinux").read_bytes()}
    (tmp_path / "vmlinux").unlink()
    result = guest.run(script, tmp_path, files=files, timeout=600)
    [hit] = named(events(result.folder / "one.weft"), "probe:vfs_read")
    assert hit["fields"] == {"ret": 11, "init_task.comm": "swapper/0", "cpu_number": None}

"""A kernel's lines and locals, from a vmlinux that is too large to fetch for every run."""

import re

import pytest
from guest import LINUX_6_1, in_guests
from guest_packages import debug_vmlinux
from harness import events, named, weft


@pytest.mark.slow
@in_guests(LINUX_6_1)
def test_kernel_lines_locals_and_globals(guest, tmp_path):
    vmlinux = debug_vmlinux(guest.suite, guest.package, guest.architecture.debian_name)
    listing = weft("list", "variables", "--vmlinux", vmlinux, "kernel:vfs_read").stdout
    last = int(re.search(r" ret .*lives at .*?(\d+)$", listing, re.M)[1])
    line = weft("list", "variables", "--vmlinux", vmlinux, f"kernel:read_write.c:{last}").stdout
    assert line.startswith("vfs_read at")
    spec = f"kernel:read_write.c:{last} ret init_task.comm cpu_number if ret == 11"
    script = f"""
        echo 0123456789 > file
        weft record -o one.weft --only none --vmlinux /vmlinux --probe '{spec}' -- dd if=file of=b
    """
    result = guest.run(script, tmp_path, files={"/vmlinux": vmlinux.read_bytes()}, timeout=600)
    [hit] = named(events(result.folder / "one.weft"), "probe:vfs_read")
    assert hit["fields"] == {"ret": 11, "init_task.comm": "swapper/0", "cpu_number": None}

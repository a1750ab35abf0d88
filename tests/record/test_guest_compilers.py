"""Every kernel's verifier accepts the kernel programs from the oldest and the newest clang.

What a verifier can prove depends on the very instructions, which differ from one clang to the next.
"""

import functools

import pytest
from guest import each_guest
from guest_packages import unpacked_clang
from harness import ROOT, events, named

# Older suites have clang 11 and 9, which lack the atomic instructions. Debian 13's own is 19.
COMPILERS = {"oldest": ("bookworm", min), "19": ("bookworm", lambda _: 19), "newest": ("sid", max)}

# Between them, these load every kernel program that weft would choose on this kernel.
SCRIPT = """
record() { name=$1; shift; $within weft record -o $name.weft "$@" 2>$name.said || true; }
record plain -- everything
record more --data 16 --counters '*' --stacks 'syscalls,probe:vfs_read,sched:sched_process_exec' \\
    -e 'sched:sched_process_exec if filename ~ "*thing"' -e sched:sched_process_free \\
    --probe kernel:vfs_read -- everything
mkdir /sys/fs/cgroup/group
sh -c 'echo $$ >/sys/fs/cgroup/group/cgroup.procs; exec bystander' &
record cgroup --cgroup /sys/fs/cgroup/group -d 2s -s %file,%net --without samples \\
    --probe '/usr/bin/bystander:triple%return number' -g
record all -a -d 500ms --without syscalls
record light --light --app '*' -- everything
within='unshare -pf --mount-proc'
record inside --only syscalls -- true
"""
EXPECTED = {
    "plain": ["syscall_entry_openat", "sched_switch", "sample", "wait", "sched_process_fork"],
    "more": ["sched:sched_process_exec", "probe:vfs_read", "wait"],
    "cgroup": ["probe:triple:return", "sched_switch"],
    "all": ["sched_process_attach", "sched_switch"],
    "light": ["wait", "sched_process_fork"],
    "inside": ["syscall_entry_exit_group"],
}


@functools.cache
def built_with(compiler, architecture):
    folder = ROOT / f"build-{architecture.debian_name}-clang-{compiler}"
    clang = unpacked_clang(compiler, *COMPILERS[compiler])
    return architecture.build_in(folder, clang, ["weft"]) / "weft"


@pytest.mark.slow
@each_guest
@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_kernel_programs_load(compiler, guest, tmp_path):
    library = guest.architecture.build / "src" / "libweft-trace" / "libweft-trace.a"
    programs = [
        # It takes the place of the usual weft.
        built_with(compiler, guest.architecture),
        guest.compile("guest/everything.c", tmp_path, library),
        guest.compile("guest/bystander.c", tmp_path),
    ]
    result = guest.run(SCRIPT, tmp_path, programs, timeout=600)
    for run, names in EXPECTED.items():
        # A source whose programs are refused is left out, with a message.
        said = (result.folder / f"{run}.said").read_text()
        assert (result.folder / f"{run}.weft").exists() and "refused" not in said, said
        recorded = events(result.folder / f"{run}.weft")
        assert [name for name in names if not named(recorded, name)] == [], said

"""
Real programs under both strace and Weft. With `pytest -s --extent all`, each test prints the share
of strace's decoding that Weft has.
"""

import platform
import re
import shlex
import subprocess
from collections import defaultdict
from pathlib import Path
from pprint import pformat

import pytest
from harness import WEFT, events, info, named, weft
from real_servers import folder_of
from strace_comparison import compare, strace_command
from syscall_checks import ENTRY, EXIT, I386
from users import AS_NOBODY, each_back_end  # noqa: F401

ON_TERMINAL = """
import os, pty, subprocess
_, terminal = pty.openpty()
subprocess.run("stty -a; stty -echo 9600 rows 30; ls /", shell=True,
               stdin=terminal, stdout=terminal)
"""
WITH_SOCKETS = """
import socket, subprocess
server = socket.create_server(("127.0.0.1", 0))
client, pair = socket.create_connection(server.getsockname()), socket.socketpair()
subprocess.run(["ss", "-tuxanemi"], check=True)
socket.getaddrinfo("localhost", 80), socket.if_nameindex(), socket.if_nametoindex("lo")
"""
NGINX = """
daemon off; pid nginx.pid; error_log stderr; user nobody nogroup;
events {}
http { access_log access; sendfile on; tcp_nopush on; server { listen 127.0.0.1:80; root /etc; } }
"""
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default="")

# Each runs in a network namespace of its own, which has only its loopback.
SCRIPTS = {
    "ip": """
        ip addr add 10.9.0.1/24 dev lo; ip route add 10.8.0.0/16 dev lo mtu 1400
        ip -s link; ip addr; ip route; ip -6 route show table all; ip neigh; ip rule
        ip route del 10.7.0.0/16 || true""",
    "ss": f"/usr/bin/python3 -IS -c {shlex.quote(WITH_SOCKETS)}",
    "stty": f"/usr/bin/python3 -IS -c {shlex.quote(ON_TERMINAL)}",
    "ls-tar": "mkdir a; cp /etc/passwd a; ln -s passwd a/l; ls -lR a; tar czf t a; tar xf t; df .",
    "git": """
        git init -q work; cd work; echo a >a; git add a
        git -c user.name=a -c user.email=a@b commit -qm a
        git log -p; git status; git gc -q""",
    "nginx-curl": f"""
        echo {shlex.quote(NGINX)} >conf; /usr/sbin/nginx -e stderr -p . -c conf &
        curl -s --noproxy '*' --retry 60 --retry-delay 1 --retry-connrefused localhost/passwd
        kill -QUIT $!; wait""",
    "postgresql": f"""
        PATH={POSTGRES}:$PATH; export PGHOST=127.0.0.1
        pg_ctl -D data -o '-k .' -l log -w -t 120 start
        psql -c 'create table t as select 1' postgres; pg_dump postgres; pg_isready
        pg_ctl -D data -w -t 120 stop""",
}
QUICK = {"ip", "stty"}
# Random bytes are a secret, even with --data. The mask that sigreturn restores is no argument. And
# of room for the kernel to fill, Weft shows what was written, and not how large it was.
KNOWN_GAPS = re.compile(r"getrandom\.ubuf|(rt_)?sigreturn\.#0.*"
                        r"|(get\w+name\.\w+_len|getsockopt\.optlen|recvmsg\.msg) of a failed call")


def isolated(*command):
    return ["unshare", "-n", "sh", "-ec", 'ip link set lo up; exec "$@"', "-", *map(str, command)]


def under_both(folder, *command):
    trace = folder / "trace.weft"
    recorder = [WEFT, "record", "-o", trace, "--only", "syscalls", "--data", 32, "--"]
    subprocess.run(isolated(*recorder, *strace_command(folder), *command), cwd=folder, check=True,
                   stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, timeout=600)
    assert not info(trace)["lost"]
    found = compare(trace, folder)
    print(f"{found.decoded - found.gap_count} of {found.decoded} arguments,",
          f"{found.members[True]} of {found.members.total()} members, {found.values} values;",
          "gaps:", *found.gaps)
    gaps = {key: example for key, example in found.gaps.items() if not KNOWN_GAPS.fullmatch(key)}
    # strace takes the padding of a 32-bit program's tv_nsec for part of it. The kernel does not.
    found.wrong.pop("clock_nanosleep_time64.tv_nsec", None)
    assert not gaps and not found.wrong, pformat((gaps, found.wrong), width=200)
    assert found.decoded > 50 and found.values > 200
    return found


@pytest.mark.parametrize("name", [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in SCRIPTS])
def test_what_strace_decodes_is_decoded_alike(name):
    with folder_of("nobody") as folder:
        prefix = AS_NOBODY if name == "postgresql" else []
        if prefix:
            subprocess.run([*prefix, POSTGRES / "initdb", "-N", "-A", "trust", "data"], cwd=folder,
                           check=True, stdout=subprocess.DEVNULL)
        under_both(folder, *prefix, "sh", "-ec", SCRIPTS[name])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for i386")
@pytest.mark.parametrize("flags", [
    [], pytest.param(["-D_FILE_OFFSET_BITS=64", "-D_TIME_BITS=64"], marks=pytest.mark.slow)])
def test_a_32_bit_program_is_decoded_as_strace_does(program, tmp_path, flags):
    found = under_both(tmp_path, program("syscalls/many_layouts.c", *I386, *flags))
    assert {"SOCK_STREAM", "O_RDONLY"} <= found.names["socket"] | found.names["openat"]
    assert not named(events(tmp_path / "trace.weft"), ENTRY + "unknown")


def test_the_tracer_decodes_what_the_kernel_programs_do(program, user):
    """Two tracers cannot hold one process, so here the oracle is what the program itself knows."""
    script = "ip -o addr show lo; ip link show nonesuch; ls -a /etc/apt >list"
    all_events = user.record("--only", "syscalls", "--data", 1, "--", "sh", "-c", script)
    messages = [message for event in all_events for message in event["fields"].get("netlink", [])]
    bodies = defaultdict(list)
    for message in messages:
        bodies[message["nlmsg_type"]].append(message)
    (link, *_) = [m["link"] for m in bodies["RTM_NEWLINK"] if "IFLA_MTU" in m["link"]]
    assert link["IFLA_IFNAME"] == "lo" and link["ifi_type"] == "ARPHRD_LOOPBACK"
    assert link["IFLA_MTU"] == int(Path("/sys/class/net/lo/mtu").read_text())
    assert "127.0.0.1" in [m["address"].get("IFA_LOCAL") for m in bodies["RTM_NEWADDR"]]
    assert "ENODEV" in [m.get("error_name") for m in bodies["NLMSG_ERROR"]]
    counts = [event["fields"]["entries"] for event in named(all_events, EXIT + "getdents64")]
    assert counts == [len((user.folder / "list").read_text().splitlines()), 0]


def test_netlink_messages_are_contents(user):
    all_events = user.record("--only", "syscalls", "--", "ip", "link", "show", "lo")
    assert named(all_events, EXIT + "recvmsg")
    assert not re.search("nlmsg|IFLA", weft("print", user.trace).stdout)

"""What a descriptor stands for: as recorded, as stored, and as worked out for a format 1 trace."""

import json

import weft_format
from harness import ROOT, events, weft
from users import each_back_end  # noqa: F401
from weft_format import Descriptor

SECOND = ROOT / "tests" / "traces" / "format-2.weft"
STORED = {
    "": Descriptor("unknown"),
    "/var/log/shop.log": Descriptor("file"),
    "pipe:[11]": Descriptor("pipe", 11),
    "tcp:192.0.2.1:80->192.0.2.200:50000":
        Descriptor("tcp", 12, 0, ("192.0.2.1", 80), ("192.0.2.200", 50000)),
    "udp:[2001:db8::1]:53": Descriptor("udp", 13, 0, ("2001:db8::1", 53)),
    "tcp:[2001:db8::1]:443->[2001:db8::ff]:65535":
        Descriptor("tcp", 1 << 40, 0, ("2001:db8::1", 443), ("2001:db8::ff", 65535)),
    "unix:/run/shop.sock->[15]": Descriptor("unix", 14, 15),
    "netlink:[16]": Descriptor("other socket", 16),
    "anon_inode:[eventfd]": Descriptor("eventfd"),
    "anon_inode:[eventpoll]": Descriptor("epoll"),
    "anon_inode:[timerfd]": Descriptor("timerfd"),
    "anon_inode:[signalfd]": Descriptor("signalfd"),
    "anon_inode:[pidfd]": Descriptor("pidfd"),
    "anon_inode:inotify": Descriptor("inotify"),
    "anon_inode:[io_uring]": Descriptor("io_uring"),
    "net:[17]": Descriptor("other"),
}

# Names each descriptor in a call of fsync, and prints what it must be.
OPENER = """
import json, os, select, socket
def show(fd, kind, *rest):
    fd = fd if isinstance(fd, int) else fd.fileno()
    try:
        os.fsync(fd)
    except OSError:
        pass
    print(json.dumps([kind, os.fstat(fd).st_ino if rest else 0, *rest]))
listener = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(listener.getsockname())
show(listener, "tcp", 0, listener.getsockname())
show(client, "tcp", 0, client.getsockname(), client.getpeername())
show(unbound := socket.socket(type=socket.SOCK_DGRAM), "udp", 0)
door, guest = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
door.bind("door"), door.listen(), guest.connect("door")
host = door.accept()[0]
show(guest, "unix", os.fstat(host.fileno()).st_ino)
show(host, "unix", os.fstat(guest.fileno()).st_ino)
show(netlink := socket.socket(socket.AF_NETLINK, socket.SOCK_RAW), "other socket", 0)
show(os.pipe()[0], "pipe", 0)
show(os.open("/dev/null", 0), "file")
show(os.memfd_create("cache"), "file")
show(os.eventfd(0), "eventfd")
show(poller := select.epoll(), "epoll")
show(os.pidfd_open(os.getpid()), "pidfd")
show(os.open("/proc/self/ns/net", 0), "other")
"""


def as_weft_reads_them(source, folder):
    weft("export", "--format", "weft", "-o", folder / "copy.weft", source)
    found = weft_format.descriptors((folder / "copy.weft").read_bytes())
    return {name: descriptor for name, (descriptor,) in found.items()}


def test_format_2_opens_for_ever(tmp_path):
    lines = SECOND.with_suffix(".jsonl").read_text().splitlines()
    assert events(SECOND) == weft_format.events(SECOND.read_bytes()) == list(map(json.loads, lines))
    assert weft_format.descriptors(SECOND.read_bytes()) == {k: {v} for k, v in STORED.items()}
    assert as_weft_reads_them(SECOND, tmp_path) == STORED


def test_format_1_gets_what_its_names_tell(trace, tmp_path):
    # A reader of format 1 ignores what follows the names.
    chunks = weft_format.chunks(SECOND.read_bytes())
    trace.write_bytes(b"".join(weft_format.seal(chunk._replace(version=1)) for chunk in chunks))
    assert as_weft_reads_them(trace, tmp_path) == {
        name: told._replace(identity=0) if told.local or told.peer else told
        for name, told in STORED.items()}


def test_a_recording_has_what_the_program_knows(user):
    options = "--only", "syscalls", "-s", "fsync"
    output = user.run("record", *options, "--", "/usr/bin/python3", "-SIc", OPENER).stdout
    wanted = [{Descriptor(*(tuple(item) if isinstance(item, list) else item for item in row))}
              for row in map(json.loads, output.splitlines())]
    found = weft_format.descriptors(user.trace.read_bytes())
    names = [name for event in events(user.trace) for name in event.get("files", {}).values()]
    assert [found[name] for name in names] == wanted

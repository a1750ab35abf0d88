"""Compressed traces and archives, made by the usual tools, read like the plain ones."""

import gzip
import io
import json
import os
import random
import re
import shutil
import subprocess
import tarfile
import zipfile

import pytest
from foreign_writers import Perf
from harness import WEFT, events, info, wait_until, weft
from library_support import FIRST_TRACE, output
from trace_dat_files import Machine, sample

# Each packs "$1" into "$2". bsdtar is macOS's tar, and Windows's too.
OF_ONE_FILE = {
    "gz": 'gzip <"$1" >"$2"',
    "gz in parts": '(head -c 99 "$1" | gzip; tail -c +100 "$1" | gzip) >"$2"',
    "xz": 'xz -1 <"$1" >"$2"',
    "zst": 'zstd -q <"$1" >"$2"',
    "pzstd": 'pzstd -q -p 1 <"$1" >"$2"',
    "bz2": 'bzip2 <"$1" >"$2"',
}
OF_ANYTHING = {
    "tar": 'tar cf "$2" "$1"',
    "tgz": 'tar czf "$2" "./$1"',
    "padded tgz": 'bsdtar czf - "$1" | cat >"$2"',
    "tar.zst": 'tar --zstd -cf "$2" "$1"',
    "zip": 'zip -qr "$2" "$1"',
    "streamed zip": 'zip -qr0 - "$1" | cat >"$2"',
    "tgz in a zip": 'tar czf "$2.tgz" "$1" && zip -qj "$2" "$2.tgz"',
}
SINGLE, FOLDERS = ["weft", "perf.data", "trace.dat"], ["ctf", "threads"]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    shutil.copy(FIRST_TRACE, folder / "weft")
    perf, chance = Perf(), random.Random(1)
    samples = (perf.sample(n + 1, period=chance.getrandbits(40)) for n in range(3000))
    (folder / "perf.data").write_bytes(perf.file(b"".join(samples)))
    (folder / "trace.dat").write_bytes(sample(Machine(), rounds=1).version_7())
    weft("export", "--format", "ctf", "-o", folder / "ctf", FIRST_TRACE)
    output("perf", "record", "-qN", "--no-bpf-event", "--threads", "-e", "page-faults", "-c", "1",
           "-o", folder / "threads", "true")
    return folder


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Weft's temporary folder, in which nothing may ever stay."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def pack(plain, tmp_path):
    def run(how, name):
        path = tmp_path / "packed.bin"
        output("sh", "-c", (OF_ONE_FILE | OF_ANYTHING)[how], "sh", name, path, cwd=plain)
        return path

    return run


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def write_tar(path, members):
    """A member is its bytes, or the type and the target of a link."""
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                (entry.type, entry.linkname), data = data, b""
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


def files_of(folder, prefix=""):
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {f"{prefix}{path.relative_to(folder)}": path.read_bytes() for path in paths}


@pytest.mark.parametrize("how, name", [
    *((how, name) for how in OF_ONE_FILE for name in SINGLE),
    *((how, name) for how in OF_ANYTHING for name in SINGLE + FOLDERS),
])
def test_a_packed_trace_reads_like_the_plain_one(plain, pack, how, name):
    expected = weft("print", "--json", plain / name, text=False).stdout
    path = pack(how, name)
    assert expected and weft("print", "--json", path, text=False).stdout == expected
    assert weft("print", "--json", "-", input=path.read_bytes(), text=False).stdout == expected
    assert info(path) == info(plain / name)


def test_commands_that_seek_merge_or_read_twice(plain, pack):
    path = pack("zip", "weft")
    assert events(path, "--from", "1ms") == events(FIRST_TRACE, "--from", "1ms") != events(path)
    assert events(path, plain / "ctf") == events(FIRST_TRACE, plain / "ctf")
    why = ("why", "--json", "--tid", "41", "-")
    answers = [weft(*why, input=file.read_bytes(), text=False) for file in (path, FIRST_TRACE)]
    assert json.loads(answers[0].stdout) == json.loads(answers[1].stdout)


@pytest.mark.parametrize("write", [write_zip, write_tar])
@pytest.mark.parametrize("name", ["weft", "ctf"])
def test_what_macos_and_windows_add_is_left_out(plain, tmp_path, write, name):
    top = "Café 痕跡/"
    single = {top + "t": FIRST_TRACE.read_bytes()}
    members = files_of(plain / name, top) if name == "ctf" else single
    for path in list(members):
        folder, leaf = path.rsplit("/", 1)
        extras = [f"{folder}/._{leaf}", f"__MACOSX/{folder}/._{leaf}", f"{folder}/.DS_Store",
                  f"{folder}/Thumbs.db", f"{folder}/desktop.ini", f"{path}:Zone.Identifier"]
        members |= dict.fromkeys(extras, b"\0\5\x16\7 of no use here")
    members |= {"README.txt": b"slow since Monday", "log.gz": gzip.compress(b"a log")}
    assert events(write(tmp_path / "mac", members)) == events(plain / name)
    members = {path.replace("/", "\\"): data for path, data in members.items()}
    assert events(write(tmp_path / "windows", members)) == events(plain / name)


def test_no_name_in_an_archive_reaches_the_file_system(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    members = {"link": (tarfile.SYMTYPE, str(outside)), "link/planted": b"x", "../up": b"x",
               f"{outside}/absolute": b"x", "../../t.weft": FIRST_TRACE.read_bytes()}
    result = weft("info", "--json", write_tar(tmp_path / "archive", members), cwd=outside)
    assert json.loads(result.stdout) == info(FIRST_TRACE)
    assert {path.name for path in tmp_path.rglob("*")} == {"archive", "outside", "scratch"}


def test_links_are_followed_only_within_the_archive(plain, tmp_path):
    members = files_of(plain / "ctf")
    first, second, *_ = (path for path in members if "channel" in path)
    members |= {"kept/first": members[first], first: (tarfile.SYMTYPE, "../kept/first"),
                "kept/second": members[second], second: (tarfile.LNKTYPE, "kept/second")}
    assert events(write_tar(tmp_path / "inside", members)) == events(plain / "ctf")
    away = write_tar(tmp_path / "away", {"t.weft": (tarfile.SYMTYPE, str(FIRST_TRACE))})
    assert "holds no trace" in weft("info", away, status=1).stderr
    members[first] = (tarfile.SYMTYPE, str(plain / "ctf" / first))
    assert f"{first} in" in weft("info", write_tar(tmp_path / "partly", members)).stderr


def test_an_archive_without_exactly_one_trace_is_refused(plain, tmp_path):
    two = {name: (plain / name).read_bytes() for name in ("perf.data", "weft")}
    for members, cause in [(two, "several traces: perf.data, weft"), ({}, "holds no trace"),
                           ({"a": b"text", "b": b"more"}, "holds no trace")]:
        assert cause in weft("info", write_zip(tmp_path / "archive", members), status=1).stderr
    output("zip", "-qj", "-P", "word", tmp_path / "locked.zip", FIRST_TRACE)
    assert "is encrypted" in weft("info", tmp_path / "locked.zip", status=1).stderr


@pytest.mark.parametrize("how", ["gz", "xz", "zst", "tar", "tgz", "zip"])
def test_a_cut_gives_what_came_before_it(plain, pack, how):
    path, whole = pack(how, "perf.data"), events(plain / "perf.data")
    data = path.read_bytes()
    path.write_bytes(data[:len(data) * 9 // 10])
    found = events(path, status=3)
    assert len(found) > 1000 and found == whole[:len(found)]
    assert not info(path, status=3)["complete"]
    path.write_bytes(data[:300 if how == "tar" else 30])
    weft("info", path, status=3)


def test_a_tar_that_is_cut_between_two_files_is_incomplete(pack):
    path = pack("tar", "ctf")
    with tarfile.open(path) as archive:
        last = archive.getmembers()[-1].offset
    os.truncate(path, last)
    assert "files may be missing" in weft("info", path, status=3).stderr


def test_a_changed_value_shows_by_the_checksum(plain, tmp_path):
    data = (plain / "perf.data").read_bytes()
    with zipfile.ZipFile(tmp_path / "zip", "w") as archive:
        archive.writestr("perf.data", data)
    period = events(plain / "perf.data")[9]["fields"]["period"].to_bytes(8, "little")
    for packed in (gzip.compress(data, 0), (tmp_path / "zip").read_bytes()):
        (tmp_path / "changed").write_bytes(packed.replace(period, bytes(8)))
        assert not info(tmp_path / "changed", status=3)["complete"]


def test_limits(tmp_path):
    def refusal(data):
        return weft("info", "-", input=data, text=False, status=1).stderr.decode()

    def zstd(data):
        return subprocess.check_output(["zstd", "-q"], input=data)

    zeroes = zstd(bytes(16 << 20)) * 1000
    assert "over 200 times its size" in refusal(zstd(FIRST_TRACE.read_bytes()) + zeroes)
    assert "what it holds is not a trace" in refusal(zeroes)
    huge = tarfile.TarInfo("t.weft")
    huge.size = 65 << 30
    assert "the limit of 64" in refusal(huge.tobuf() + bytes(1024))
    nested = FIRST_TRACE.read_bytes()
    for _ in range(7):
        nested = gzip.compress(nested)
    assert "6 layers" in refusal(nested)


def test_half_of_the_free_space_is_left(tmp_path, scratch):
    path = tmp_path / "large.gz"
    path.write_bytes(gzip.compress(FIRST_TRACE.read_bytes() + b"x" * (600 << 10)))
    script = 'mount -t tmpfs -o size=1M none "$TMPDIR" && "$@" 2>&1'
    shown = output("unshare", "-m", "sh", "-c", script, "sh", WEFT, "info", path, status=1)
    assert f"half of the free space in {scratch}" in shown


def test_nothing_stays_after_a_kill(pack, scratch, spawn):
    reader = spawn(WEFT, "info", "-", stdin=subprocess.PIPE)
    reader.stdin.write(pack("tar", "ctf").read_bytes()[:2000])
    reader.stdin.flush()

    def is_unpacking():
        listing = subprocess.run(["ls", "-l", f"/proc/{reader.pid}/fd"], capture_output=True)
        return re.search(rf"{scratch}/\S+ \(deleted\)", listing.stdout.decode())

    wait_until(is_unpacking, "its temporary file")
    reader.kill()
    reader.wait()
    assert not list(scratch.iterdir())


def test_libarchive_is_not_loaded_at_the_start():
    assert "libarchive" not in output("ldd", WEFT)

"""--bpf: a user's own functions at probes, and their maps in the trace."""

import re
import shutil
import signal
import subprocess

import pytest

from bpf_objects import compile_object, reported_maps
from guest import LINUX_6_1, LINUX_6_12, LINUX_7
from guest_jobs import Job, guest_job
from harness import ROOT, WEFT, events, info, named, wait_until, weft
from probe_hits import SUBJECT, column, compile_subject


@pytest.fixture
def subject(program, tmp_path):
    return shutil.copy(program(SUBJECT), tmp_path)


@pytest.fixture
def own(tmp_path, subject):
    """own(text, flags...) compiles an object whose text starts at line 2."""

    def build(text, *flags):
        (tmp_path / "own.bpf.c").write_text("#include <weft/bpf.h>\n" + text)
        return compile_object(tmp_path / "own.bpf.c", tmp_path, *flags)

    return build


def run(path, *mode, **options):
    return weft("record", "--only", "none", "--bpf", path, "--", "./subject", *mode,
                cwd=path.parent, **options)


def refusal(path):
    message = run(path, "count", "1", status=2).stderr
    assert not (path.parent / "trace.weft").exists()
    return message


@pytest.fixture(scope="module")
def values(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("values")
    shutil.copy(program(SUBJECT), folder)
    run(compile_object("values.bpf.c", folder), "all")
    return folder / "trace.weft"


def check_values(trace):
    assert info(trace)["lost"] == 0
    maps = reported_maps(trace)
    assert maps["numbers"] == {
        6: {"missing": 0, "a": 6, "b": -7, "c": -1},
        **{6 + i: {"missing": 0, "a": 6 + i, "b": 0, "c": -1 - i} for i in (1, 2, 3)},
        -1: {"missing": 0b010, "a": -1, "b": 0, "c": 0},
    }
    assert maps["names"] == {"Ada": 1, "": 3, "x" * 255: 1}
    assert (maps["debts"], maps["first_name"]) == (93, "Ada")
    assert sorted(maps["sales"]) == [-1, 6, 7]
    sale = maps["sales"][6]
    assert sale["cart"].pop("owner")
    assert sale == {"name": "Ada", "id": 6, "big": 2**64 - 1, "rate": 0.25, "global": 77, "cart": {
        "counts": [1, -2, 3], "ready": 1, "debt": -7, "colour": "GREEN", "total": 2.5}}
    assert maps["results"] == {1: 1, 2: 1, 3: 2, 4: 3}
    assert maps["calls"] == {0: 2, 1: 3, 2: 2, 3: 1, 4: 1, 15: 1}
    assert (maps["unseen_results"], maps["goods"], maps["marks"]) == (1, {"tea": -11}, 20)
    assert "least" not in maps and "weft_lost_updates" not in maps


def test_functions_get_their_values(values):
    check_values(values)


def test_the_result_chooses_the_hits_that_are_recorded(values):
    found = events(values)
    hits = [(e["event"], list(e["fields"].values())[:2]) for e in found if "probe:" in e["event"]]
    assert hits == [("probe:checkout", [8, 0]), ("probe:checkout", [9, 0]),
                    ("probe:fibonacci:return", [4, 3])]
    for entry in named(found, "map:calls"):
        assert sum(entry["fields"]["per_cpu"]) == entry["fields"]["value"] > 0


def test_the_report_shows_the_largest_values_first(values):
    text = weft("report", values).stdout
    assert re.search(r'Map names +3 entries\n  "" +3\n  "Ada" +1\n', text), text
    assert re.search(r"Map results +4 entries other than zero\n  1 +1\n  2 +1\n  3 +2\n", text)
    assert re.search(r"\n  debts +93\n", text)


COUNTER = """
WEFT_COUNTS(counts, long, ROOM);
WEFT_PROBE("./subject:callee n") int f(void *context, int missing, long n)
{ weft_add(&counts, &n, 1); return 0; }
"""


def test_threads_and_children_are_counted_without_events(own, trace):
    run(own(COUNTER, "-DROOM=1000"), "family")
    expected = {n: 3 + (n < 3) for n in range(500)} | {-1: 1, -2: 1}
    assert reported_maps(trace)["counts"] == expected
    assert "probe:callee" not in info(trace)["counts"]


def test_a_full_map_is_no_silent_loss(own, trace):
    assert "the map 'counts' is full" in run(own(COUNTER, "-DROOM=10"), "count", "25").stderr
    assert info(trace)["lost"] == 15


def test_each_snapshot_has_the_maps(own, spawn, tmp_path):
    recorder = spawn(WEFT, "record", "--only", "none", "--ring", "1M", "--bpf",
                     own(COUNTER, "-DROOM=10"), "--", "./subject", "serve", cwd=tmp_path,
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    for number in (1, 2):
        recorder.stdin.write(b"7\n")
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGUSR1)
        snapshot = tmp_path / f"trace-00{number}.weft"
        wait_until(snapshot.exists, "the snapshot")
        assert column(events(snapshot), "map:counts", "key", "value") == [(7, number)]
    recorder.communicate(b"8\n")
    assert reported_maps(tmp_path / "trace.weft")["counts"] == {7: 2, 8: 1}


LARGE = """
WEFT_COUNTS(counts, __u32, 60000);
static long fill(__u32 i, void *unused)
{ weft_add(&counts, &i, bpf_get_prandom_u32()); return 0; }
WEFT_PROBE("./subject:callee") int f(void *context) { bpf_loop(50000, fill, 0, 0); return 1; }
"""


def test_a_map_larger_than_the_ring_pushes_nothing_out(own, trace):
    weft("record", "--only", "none", "--ring", "128K", "--bpf", own(LARGE), "--", "./subject",
         "count", "1", cwd=trace.parent)
    counts = info(trace)["counts"]
    assert (counts["probe:callee"], counts["bpf_map"], counts["map:counts"]) == (1, 1, 50000)
    assert "only a part" not in weft("report", trace).stdout
    trace.write_bytes(trace.read_bytes()[:trace.stat().st_size * 3 // 4])
    assert "only a part" in weft("report", trace, status=3).stdout


PERF = """
static __noinline int is_big(long n) { return n > 7; }
SEC("exec=./subject;sale=checkout cart->debt:s32 number=id cart->owner->name")
int f(void *context, int err, long debt, long id, char *name)
{
    char first = 0;
    bpf_probe_read_user(&first, 1, name);
    return err ? err == 1 && id < 0 : is_big(id) && first == 'x';
}
char LICENSE[] SEC("license") = "GPL";
"""


@pytest.mark.parametrize("flag", ["-g", "-g0"])
def test_perfs_form_works_with_and_without_types(own, trace, flag):
    run(own(PERF, flag), "all")
    assert column(events(trace), "probe:checkout", "id") == [9, -1]


def test_a_large_frame_fits(subject, tmp_path, trace):
    run(compile_object("large_frame.bpf.c", tmp_path), "family")
    assert reported_maps(trace) == {"calls": 1505, "spoiled": 0}


def test_the_examples_work(tmp_path):
    objects = [word for name in ("malloc_sizes", "failed_opens") for word in
               ("--bpf", compile_object(ROOT / "examples" / f"{name}.bpf.c", tmp_path))]
    text = weft("trace", *objects, "--", "dd", "if=/dev/null", "of=/no/such", status=1).stdout
    assert re.search(r'probe:open.*"/no/such".*=-1 ', text), text
    assert re.search(r'map:nanoseconds +key="/dev/null" value=\d+', text)
    assert re.search(r"map:sizes +key=\d+ value=\d+", text)


AT = 'WEFT_PROBE("./subject:checkout %s") int f(void *context, int missing%s)\n'
REFUSED = {
    "null": (
        "WEFT_COUNTS(m, long, 1);\nstatic __noinline int inner(long n) {\n"
        "    return *(long *)bpf_map_lookup_elem(&m, &n) > 1;\n}\n"
        + AT % ("id", ", long a") + "{ return inner(a); }",
        r"own.bpf.c:4: .* inner\(\) .*\n.* return \*\(long \*\)bpf_map_lookup_elem.*\n.*_or_null"),
    "address": (AT % ("cart", ", long *a") + "{\n    return *a > 1;\n}",
                r"own.bpf.c:4: (.|\n)*bpf_probe_read_user"),
    "member": (
        "struct task_struct { int absent; } __attribute__((preserve_access_index));\n"
        + AT % ("", "")
        + "{\n    return ((struct task_struct *)bpf_get_current_task_btf())->absent;\n}",
        r"own.bpf.c:5: (.|\n)*kernel lacks"),
    "frame": (  # the newest kernels allow 2 KiB
        "".join(f"static __noinline int g{i}(void) {{ char b[500]; bpf_get_current_comm(b, 500); "
                f"return {f'g{i - 1}()' if i else 0} + b[0]; }}" for i in range(5))
        + "\n" + AT % ("", "") + "{ return g4(); }", r"own.bpf.c:[34]: (.|\n)*large variables"),
    "signal": (AT % ("", "") + "{ return bpf_send_signal(0); }", r"f\(\) calls bpf_send_signal"),
    "name": (AT % ("nothing", "") + "{ return 0; }", r"f\(\): .*'nothing'"),
    "struct": (AT % ("*cart", ", long a") + "{ return 0; }", r"'a' cannot take the value '\*cart'"),
    "too few": ("struct v { WEFT_VALUES; int a, b; };\n" + AT % ("id", ", struct v *v")
                + "{ return v->b; }", "no value for the member 'b'"),
    "filter": (AT % ("id if ts > 5", "") + "{ return 0; }", "cannot decide"),
    "void": ('WEFT_PROBE("./subject:main") void f(void *context) {}', "must return a number"),
    "section": ('SEC("kprobe/vfs_read") int f(void *context) { return 0; }', "names no probe"),
    "none": ("int x;", "no function to call"),
    "memory": ("WEFT_COUNTS(m, long, 4000000000);" + AT % ("", "") + "{ return 0; }",
               "quarter of the memory"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_its_cause(own, case):
    text, pattern = REFUSED[case]
    message = refusal(own(text))
    assert re.search(pattern, message), message


def test_a_bad_file_is_refused(own, subject, tmp_path):
    whole = own(COUNTER, "-DROOM=1").read_bytes()
    bad = tmp_path / "bad.o"
    assert "bad.o: cannot read it: No such file" in refusal(bad)
    types = whole.index(b"\x9f\xeb\x01\x00\x18") + 24  # the first begins with its name's offset
    for contents, words in [
        (whole[:types] + b"\xff" * 4 + whole[types + 4:], "damaged"),
        (b"", "empty"), (whole[:20], "cut short"), (whole[:-1], "cut short"),
        (COUNTER.encode(), "no object file"), ((tmp_path / "subject").read_bytes(), "not compiled"),
    ]:
        bad.write_bytes(contents)
        assert re.search(f"bad.o: it .*{words}", refusal(bad))


@guest_job(LINUX_6_1, LINUX_6_12)
def in_guest(guest, scratch):
    files = {f"/bpf/{name}.o": compile_object(f"{name}.bpf.c", scratch).read_bytes()
             for name in ("values", "kernel")}
    files["/bpf/subject"] = compile_subject(guest, scratch).read_bytes()
    script = """
        echo 0123456789 > file
        stat -c %i file > inode
        cp /bpf/subject subject
        weft record -o values.weft --only none --bpf /bpf/values.o -- ./subject all
        weft record -o kernel.weft --only none --bpf /bpf/kernel.o -- ./subject read file
    """
    return Job(script, files=files)


def test_other_kernels_give_the_same_values(in_guest):
    check_values(in_guest / "values.weft")


def test_functions_of_the_kernel(in_guest):
    assert reported_maps(in_guest / "kernel.weft") == {
        "asked": {"file": 48}, "given": {41: 111, 7: 100},
        "inode": int((in_guest / "inode").read_text())}
    assert column(events(in_guest / "kernel.weft"), "probe:ksys_read", "fd", "count") == [(3, 7)]


@guest_job(LINUX_7)
def large_frames(guest, scratch):
    large = compile_object("large_frame.bpf.c", scratch, '-DPLACE="frames:main"')
    script = """
        frames >plain
        weft record -o frames.weft --only none --bpf /bpf/large.o -- sleep 100 &
        until [ -e frames.weft ]; do sleep 0.1; done
        frames $(sed -n 's/^prog_id://p' /proc/$!/fdinfo/* | sort -u) >ours
        kill $!
        wait $! || true
    """
    return Job(script, [guest.compile("probing/frames.c", scratch)],
               {"/bpf/large.o": large.read_bytes()})


def test_a_large_frame_stays_on_the_threads_stack(large_frames):
    if (large_frames / "plain").read_text() == "thread\n":
        pytest.skip("this kernel gives no uprobe's program a frame of the CPU")
    assert set((large_frames / "ours").read_text().split()) == {"thread"}

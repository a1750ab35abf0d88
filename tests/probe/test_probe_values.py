"""What probes read, against the values that the programs are written to pass and return."""

import pytest
from harness import events, weft
from probe_tools import build, line_of, under_gdb
from symbol_tools import run

CART = {
    "next": 0,
    "state": "FAILED",
    "small": 5,
    "negative": -9,
    "wide": 0xFEDCBA9876,
    "paid": True,
    "code": 0x201,
    "halves": [1, 2],
    "corners": [{"x": 1, "y": 2}, {"x": 3, "y": -4}],
    "grid": [[1, 2, 3], [4, 5, 6]],
}
WIDTHS = dict(zip("abcdefghij", [-1, 255, -300, 65535, -70000, 4000000000, 1 - 2**63, 2**64 - 1]))
WIDTHS["j"] = "BUSY"  # Optimising clang describes `i`, a bool on the stack, only once it is loaded.
PAIRS = {"a": 1, "b": 2, "c": 3, "last": 8}
PAIRS |= {"fits": {"first": 4, "second": 5}, "spills": {"first": -6, "second": 7}}
MIX = {"scale": 0.5, "mixed": {"weight": 3, "count": 9}, "floats": {"a": 1.25, "b": 2, "c": 4}}
ENLARGE = {"by": 1, "large": {"words": [1, 2, 3, 4, 5]}, "packed": {"tag": 10, "value": 100}}
HALVE = {"value": 5, "precise": 0.25, "turn": {"real": 1, "imag": -3}}
CHECKOUT = {
    "cart->owner->name": "Ada",
    "*cart->owner": {"initials": "AL", "name": "Ada"},
    "cart->next->owner->name": None,
    "((cart_t*)cart)->paid": True,
    "cart->corners[1].y": -4,
    "cart->grid[1][2]": 6,
    "(u8)cart->negative": 247,
    "((short*)&cart->corners)[4]": 3,
    "at": {"x": 4, "y": -1},
    "rate": 2.5,
    "id": 8,
    "served": 41,
    "squares[id]": 64,
    "per_thread": -77,
} | {f"cart->{name}": value for name, value in CART.items()}
STRINGS = {
    "text": "x" * 255,
    "none": None,
    "wild": None,
    "((struct cart *)raw)->state": "FAILED",
    "squares": [i * i for i in range(64)],
    "text[index]": ord("x"),
}

# For each place, the fields of its events in order. They name the expressions too.
VALUES = {
    "checkout": [CHECKOUT],
    "checkout%return": [{"$retval": 17, "id": 8, "at.y": -1, "rate": 2.5, "served": 41}],
    line_of("values.c", "brief is known"): [{"brief": 3}],
    "widths": [WIDTHS],
    "widths%return": [WIDTHS | {"$retval": -2}],
    "pairs": [PAIRS],
    "pairs%return": [PAIRS | {"$retval": {"first": -2, "second": 12}}],
    "mix": [MIX],
    "mix%return": [MIX | {"$retval": {"weight": 8.75, "count": 10}}],
    "enlarge": [ENLARGE],
    "enlarge%return": [ENLARGE | {"$retval.words[4]": 116}],
    "halve": [HALVE],
    "halve%return": [HALVE | {"$retval": 0.75}],
    "addressed": [{"value": 33, "point": {"x": 1, "y": 2}}],
    "factorial": [{"n": n, "(int)$arg1": n} for n in (3, 2, 1)],
    "factorial%return": [{"n": 1, "$retval": 1}, {"n": 2, "$retval": 2}, {"n": 3, "$retval": 6}],
    line_of("values.c", "only the entry knew"): [{"early": 17}],
    "bump": [{"amount": 5}, {"amount": 6}],
    line_of("values.c", "in the inlined function"): [{"amount": 105}, {"amount": 106}],
    "advance": [{"step": 4}],
    "inner_wrapper": [{"code": 12}],
    "cloned": [{"constant": 6}],
    "cloned%return": [{"$retval": 42}],
    line_of("values.c", "in the loop"): [{"count": 3}] * 3,
    "strings": [STRINGS],
}
CLASSES = {
    "shop::Cart::add(int)": [{"price": 30, "name": "basket", "size": "large", "this->count": 1}],
    "add(shop::Counted const&, long&&)": [{"other": {"count": 5}, "extra": 7, "sum": 30}],
    "Cart::add%return": [{"$retval": 30}, {"$retval": 42}],
    "twice<long>": [{"value": -4, "opened": 11, "other::opened": 22, "Cart::limit": 99}],
    "twice%return": [{"$retval": 42, "value": 21}, {"$retval": -8, "value": -4}],
    "transfer%return": [{"from.owner.id": 500, "fee": 3, "$retval": {"id": 497}}],
    line_of("classes.cpp", "in the lambda"): [{"moved": 102}],
}


def given_by(name, expected):
    """Optimising clang describes neither all of `floats` nor what was passed to `bump`, and
    describes a constant that is passed to `cloned` just as it would one that is assigned."""
    if expected is CLASSES or not name.startswith("clang") or "-O0" in name:
        return expected
    mix = {"scale": MIX["scale"], "mixed": MIX["mixed"], "floats.c": 4}
    result = {"$retval": expected["mix%return"][0]["$retval"]}
    rest = {place: hits for place, hits in expected.items() if place != "bump"}
    cloned = {"cloned": [{"constant": None}]} if "cloned" in expected else {}
    if int(run("clang", "-dumpversion").split(".")[0]) >= 19:  # which gives `by` no location
        for place in {"enlarge", "enlarge%return"} & set(rest):
            rest[place] = [{key: value for key, value in rest[place][0].items() if key != "by"}]
    return rest | cloned | {"mix": [mix], "mix%return": [mix | result]}


def check(expected, observe):
    """Probes of one function are told apart by a constant field."""
    specs = [f"{place} {i} {' '.join(hits[0])}" for i, (place, hits) in enumerate(expected.items())]
    seen = [event["fields"] for event in observe(specs) if event["event"].startswith("probe:")]
    observed = {
        place: [{name: fields[name] for name in hits[0]} for fields in seen if str(i) in fields]
        for i, (place, hits) in enumerate(expected.items())
    }
    assert observed == expected


def in_kernel(binary, trace):
    def observe(specs):
        options = [word for spec in specs for word in ("--probe", f"{binary}:{spec}")]
        weft("record", "-o", trace, "--only", "none", *options, "--", binary)
        return events(trace)

    return observe


@pytest.mark.parametrize("name", ["gcc -O0", "gcc -O2", "clang -O0", "clang -O2"])
@pytest.mark.parametrize("source, expected", [("values.c", VALUES), ("classes.cpp", CLASSES)])
def test_values(program, trace, source, expected, name):
    check(given_by(name, expected), in_kernel(build(program, source, *name.split()), trace))


@pytest.mark.parametrize(
    "name",
    ["gcc-arm64 -O2", "clang-arm64 -O0", pytest.param("gcc-arm64 -O0", marks=pytest.mark.slow)],
)
def test_values_on_arm64(program, tmp_path, name):
    """gdb cannot see the thread pointer there, and no register keeps a large result's address."""
    expected = VALUES | {
        "checkout": [{name: value for name, value in CHECKOUT.items() if name != "per_thread"}],
        "enlarge%return": [ENLARGE | {"$retval": None}],
    }
    command = [build(program, "values.c", *name.split())]
    check(expected, lambda specs: under_gdb(program, tmp_path, command, arm64=True, specs=specs))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "gcc -O1",
        "gcc -O3",
        "gcc -Os",
        "gcc -Og",
        "gcc -O2 -gdwarf-4 -fdebug-types-section",
        "gcc -O2 -no-pie -fstack-protector-all -fcf-protection -gz",
        "gcc -O0 -fstack-protector-all -fomit-frame-pointer",
        "gcc -O2 -fno-asynchronous-unwind-tables",
        "clang -O1 -fno-omit-frame-pointer",
        "clang -O0 -fomit-frame-pointer -fstack-protector-all",
        "clang -O2 -ffunction-sections -fuse-ld=lld -Wl,--gc-sections",
    ],
)
def test_values_with_other_flags(program, trace, name):
    """With some, gcc omits a clone's constant, or gives two inlined copies' lines one address."""
    omitted = "cloned", line_of("values.c", "in the inlined function")
    expected = {place: hits for place, hits in VALUES.items() if place not in omitted}
    check(given_by(name, expected), in_kernel(build(program, "values.c", *name.split()), trace))


def fields_of(binary, trace, specs):
    hits = in_kernel(binary, trace)(specs)
    return [(e["event"][6:], e["fields"]) for e in hits if e["event"].startswith("probe:")]


def is_true_or_null(seen, true):
    if isinstance(seen, dict):
        return all(is_true_or_null(seen[name], value) for name, value in true.items())
    return seen is None or seen == true


@pytest.mark.parametrize("name", ["gcc -O0", "gcc -O2", "clang -O0", "clang -O2"])
def test_what_compilers_misdescribe_is_right_or_null(program, trace, name):
    true = {
        "wide:return": {"number": {"low": 1, "high": 9}, "$retval": {"low": 2, "high": 9}},
        "on_stack:return": {"aligned.inner": 8, "after": 9},
        "parse": {"*header": {"version": 6, "class": 0xAB, "flow": 3}},
        "foreign:return": {"first": 4, "second": 5, "$retval": {"first": 4, "second": 5}},
        "unprototyped": {"ratio": 2.5},
        "overwrites": {"pair": {"first": 6, "second": 7}, "ratio": 2.5},
        "skips": {"text": "abc"},
        "unnamed:return": {"padded": {"ratio": 1.5}, "after": 4},
        "in_clone": {"pair": {"first": 6, "second": 7}},
    }
    specs = ["wide%return $args $retval", "on_stack%return aligned.inner after", "parse *header"]
    specs += ["foreign%return $args $retval", "unprototyped $args", "overwrites $args"]
    specs += ["skips text", "unnamed%return $args", "in_clone $args"]
    seen = dict(fields_of(build(program, "corners.c", *name.split(), "-w"), trace, specs))
    assert is_true_or_null(seen, true), seen
    assert seen["wide:return"]["$retval"] == true["wide:return"]["$retval"]
    assert seen["on_stack:return"]["aligned.inner"] == 8 and seen["parse"]["*header"]["flow"] == 3
    if name.startswith("gcc"):
        assert seen["wide:return"]["number"] == true["wide:return"]["number"]
        assert all(seen[event] == true[event] for event in ("parse", "overwrites", "skips"))


@pytest.mark.parametrize("name", ["gcc -O0", "clang -O0"])
def test_a_local_is_null_until_it_is_declared(program, trace, name):
    lines = [line_of("corners.c", f"{word} the inner one") for word in ("before", "after")]
    specs = ["shadows level", *(f"{line} level late" for line in lines)]
    seen = fields_of(build(program, "corners.c", *name.split(), "-w"), trace, specs)
    assert [fields for _, fields in seen] == [
        {"level": None},
        {"level": 1, "late": None},
        {"level": 2, "late": 3},
    ]


@pytest.mark.parametrize("name", ["gcc -O0", "clang -O0"])
def test_corners_of_cpp(program, trace, name):
    specs = ["shift%return by $retval", "*visit* step", "checked%return $retval"]
    visit, shift, checked = fields_of(build(program, "passing.cpp", *name.split()), trace, specs)
    assert visit == ("Both::visit", {"step": 4})
    assert is_true_or_null(shift[1], {"by": 2, "$retval": {"value": 11}})
    assert checked[1]["$retval"] == 3

"""weft why on a trace of ten million events."""

import json

from harness import BUILD, MEBIBYTE, ROOT, WEFT, Bench, Command, Invalid, lossless, peak_memory, run


def measure(bench: Bench) -> None:
    program = bench.compile("stalls.c", "-pthread", f"-I{ROOT / 'include'}",
                            BUILD / "src" / "libweft-trace" / "libweft-trace.a")
    trace = bench.folder / "stalls.weft"
    run(WEFT, "record", "-o", trace, "--buffer", "64M", "--", program, 1_000_000)
    bench.heading(f"weft why, on {lossless(trace)['events']:,} events")
    answer = json.loads(run(WEFT, "why", "--json", trace).output)
    if answer["cause"].get("lock") != "table_lock":
        raise Invalid(f"the cause is not the planted one: {answer['cause']['text']}")

    questions: dict[str, Command] = {
        "the worst outlier": [],
        "a thread's whole life": ["--tid", answer["tid"]],
    }
    for name, arguments in questions.items():
        command: Command = [WEFT, "why", *arguments, trace]
        seconds = bench.in_turn({name: lambda: run(*command).seconds})[name]
        bench.judge(name, f"{seconds:.2f} s", "2 s", seconds <= 2)
        memory = peak_memory(*command)[0]
        bench.judge("  its memory", f"{memory / MEBIBYTE:.0f} MiB", "512 MB", memory <= 512e6)

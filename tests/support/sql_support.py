"""Asks `weft sql` and DuckDB the same questions."""

import json
import re
import subprocess

from harness import ROOT, weft

TABLES = ("events", "processes", "threads", "states", "calls", "spans", "requests", "samples",
          "waits", "frames", "counters", "losses")


def sql(query, *traces, **options):
    output = weft("sql", "--json", query, *traces, **options).stdout
    return [json.loads(line) for line in output.split("\n") if line]


def tuples(query, *traces, **options):
    return [tuple(row.values()) for row in sql(query, *traces, **options)]


def queries_of(page):
    """The first block of SQL under each heading of a page of the manual."""
    sections = re.split(r"^#+ (.*)\n", (ROOT / "docs" / page).read_text(), flags=re.M)[1:]
    blocks = (re.search(r"```sql\n(.*?)```", text, re.S) for text in sections[1::2])
    return {title: block[1] for title, block in zip(sections[::2], blocks) if block}


def duckdb(folder, *queries):
    """The rows of each query over `folder`/fleet, with the manual's views and macros."""
    subprocess.run([ROOT / "scripts" / "install-node-packages"], check=True)
    texts = [queries_of("parquet.md")["Weft's functions in DuckDB"], *queries]
    output = subprocess.run(["node", ROOT / "tests" / "support" / "duckdb.mjs"], cwd=folder,
                            input=json.dumps(texts), stdout=subprocess.PIPE, text=True, check=True)
    results = [json.loads(line) for line in output.stdout.split("\n")[1:-1]]
    return [[dict(zip(each["columns"], row)) for row in each["rows"]] for each in results]


def add_to_fleet(folder, *arguments, **options):
    return weft("export", "--format", "parquet", "-o", folder / "fleet", *arguments, **options)

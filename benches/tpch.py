"""TPC-H questions and their traces, in iql and in DuckDB. Every result and pool is checked equal."""

import datetime
import json
import math
import re
import subprocess
import tomllib
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import duckdb

from harness import SHOWN, best_times, print_header, print_row, run_iql

Case = dict[str, Any]
Row = tuple[Any, ...]
Pools = dict[str, tuple[int, list[int]]]
"""Each table's count of rows in the pool, and the first of their positions."""


def generate(cache: Path, scale: str) -> Path:
    folder = cache / f"tpch-{scale}"
    if not folder.exists():
        unfinished = cache / "tpch-unfinished"
        subprocess.run(["tpchgen-cli", "parquet", "-s", scale, "--output-dir", str(unfinished)], check=True)
        unfinished.rename(folder)
    return folder


def fill(template: str, row: Row, quote: Callable[[str], str]) -> str:
    """The template with `$n` replaced by that part of the row."""

    def part(match: re.Match[str]) -> str:
        value = row[int(match[1])]
        return quote(value) if isinstance(value, str) else str(value)

    return re.sub(r"\$(\d)", part, template)


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def duck(case: Case, data: Path, traced: bool) -> tuple[list[Row], Pools]:
    """Answers on a new connection. The trace joins once, then counts each pool and fetches its first rows."""
    files = {table: f"read_parquet({sql_text(str(data / f'{table}.parquet'))})" for table in case["from"]}
    join = "from " + ", ".join(f"{file} {table}" for table, file in files.items()) + f" where {case['where']}"
    pools = {}
    with duckdb.connect() as connection:
        rows = connection.execute(f"select {case['select']} {join} {case['rest']}").fetchall()
        if traced:
            numbers = ", ".join(f"{table}.file_row_number as {table}" for table in files)
            connection.execute(
                f"create table hits as select {numbers} {join} and {fill(case['traced'], rows[0], sql_text)}"
            )
            for table, file in files.items():
                # One table's rows are distinct without asking.
                hits = f"(select {'distinct' if len(files) > 1 else ''} {table} as n from hits)"
                [(count, first)] = connection.execute(f"select count(*), min(n, {SHOWN}) from {hits}").fetchall()
                connection.execute(
                    f"select * from {file} where file_row_number in ({', '.join(map(str, first))})"
                ).fetchall()
                pools[table] = (count, [number + 1 for number in first])
    return rows, pools


def script(case: Case, data: Path, traced: Row | None) -> str:
    sources = "".join(f"source {table} from {json.dumps(str(data / f'{table}.parquet'))};\n" for table in case["from"])
    trace = f"trace affect {fill(case['pattern'], traced, json.dumps)} in report;" if traced else ""
    return f"{sources}{case['iql']}report;\n{trace}"


def same(ours: object, theirs: object) -> bool:
    if isinstance(theirs, tuple):
        parts = ours if isinstance(ours, list) else [ours]
        return all(same(a, b) for a, b in zip(parts, theirs, strict=True))
    if isinstance(theirs, Decimal | float) and isinstance(ours, int | float):
        return math.isclose(ours, theirs, rel_tol=1e-12)
    return ours == (theirs.isoformat() if isinstance(theirs, datetime.date) else theirs)


def measure(binary: Path, cache: Path, scale: str, rounds: int) -> None:
    data = generate(cache, scale)
    cases = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    print_header(
        f"TPC-H, scale {scale}", "Query: iql ms", "DuckDB ms", "Ratio", "With a trace: iql ms", "DuckDB ms", "Ratio"
    )
    ratios = []
    for name, case in cases.items():
        rows, pools = duck(case, data, traced=True)
        result, trace = run_iql(binary, script(case, data, rows[0]))
        found = {pool["source"]: (pool["count"], pool["rows"]) for pool in trace["pools"] if pool["source"]}
        if not same(result["value"], tuple(rows)) or found != pools:
            raise SystemExit(f"{name}: iql and DuckDB disagree")
        rivals: list[Callable[[], object]] = [
            partial(run_iql, binary, script(case, data, None)),
            partial(duck, case, data, traced=False),
            partial(run_iql, binary, script(case, data, rows[0])),
            partial(duck, case, data, traced=True),
        ]
        ours, theirs, ours_traced, theirs_traced = best_times(rivals, rounds)
        ratios.append((ours / theirs, ours_traced / theirs_traced))
        print_row(
            name,
            round(ours),
            round(theirs),
            f"{ratios[-1][0]:.2f}",
            round(ours_traced),
            round(theirs_traced),
            f"{ratios[-1][1]:.2f}",
        )
    query, traced = (f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    print_row("Geometric mean", "", "", query, "", "", traced)

"""A workload's queries and traces beside DuckDB's, in time and in memory. Every result and pool is checked equal."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import cycle, islice
from statistics import fmean

from duckdb import DuckDBPyConnection

import duck
from agree import check, check_pools, check_rows
from cases import Case, Row
from harness import (
    SHOWN,
    Bench,
    Pairs,
    Result,
    best_times,
    iql_command,
    least,
    parse,
    peak_megabytes,
    repl,
    run_iql,
    timed,
)

TRACES = 10
"""How many traces of one view follow each other."""

WARMING = 2
"""How many of them are not counted."""


def compare(
    bench: Bench, title: str, columns: list[tuple[str, str]], cases: list[Case], row: Callable[[Case], Pairs]
) -> None:
    if cases:
        title = f"{title}: {cases[0].workload}, scale {cases[0].scale}"
        bench.compare(title, columns, {case.name: partial(row, case) for case in cases})


def checked(bench: Bench, case: Case, *flags: str) -> str:
    """The script that answers the query and traces its first row, once it is seen to agree with DuckDB."""
    rows = duck.answer(case, limit=None)
    check_rows(run_iql(bench.binary, case.script(), *flags, limit="all")[0], rows)
    script = case.script(rows[:1])
    result, trace = run_iql(bench.binary, script, *flags)
    check_rows(result, rows[:SHOWN])
    check_pools(trace, duck.answer_and_trace(case))
    return script


def first(bench: Bench, cases: list[Case]) -> None:
    """From the files: a new process against a new connection."""

    def row(case: Case) -> Pairs:
        return bench.race(
            partial(bench.run_cold, case.script()),
            partial(duck.answer, case),
            partial(bench.run_cold, checked(bench, case)),
            partial(duck.answer_and_trace, case),
        )

    compare(bench, "From files", [("Query: iql ms", "DuckDB ms"), ("With a trace: iql ms", "DuckDB ms")], cases, row)


def further(bench: Bench, cases: list[Case]) -> None:
    """The mean time of the later traces of one view, which go through its first rows, against tables in memory."""

    @cache
    def loaded() -> DuckDBPyConnection:
        return duck.connect(cases[0].data.iterdir(), loaded=True)

    def later(trace: Callable[[Row], object], rows: list[Row]) -> float:
        return fmean([timed(partial(trace, row)) for row in rows][WARMING:])

    def row(case: Case) -> Pairs:
        rows = list(islice(cycle(duck.fetch(loaded(), case.sections["query"])), TRACES))
        in_duckdb = partial(duck.trace, loaded(), case)
        expected = list(map(in_duckdb, rows))

        def in_script() -> float:
            _, *traces = run_iql(bench.binary, case.script(rows))
            for trace, pools in zip(traces, expected, strict=True):
                check_pools(trace, pools)
            return fmean(trace["ms"] for trace in traces[WARMING:])

        def in_repl() -> float:
            lines = []
            with repl(bench.binary) as ask:
                ask(case.script())
                elapsed = later(lambda row: lines.append(ask(case.trace(row))), rows)
            for line, pools in zip(lines, expected, strict=True):
                check_pools(parse(line), pools)
            return elapsed

        script, typed, other = least([in_script, in_repl, partial(later, in_duckdb, rows)], bench.rounds)
        return [(script, other), (typed, other)]

    compare(bench, "Further traces", [("Script ms", "DuckDB ms"), ("REPL ms", "DuckDB ms")], cases, row)


def pairs(bench: Bench, cases: list[Case]) -> None:
    """The queries that are also written over attribute pairs, against their form over records."""

    def row(case: Case) -> Pairs:
        paired = replace(case, suffix=".pairs.iql")
        check_rows(run_iql(bench.binary, paired.script(), limit="all")[0], duck.answer(case, limit=None))
        scripts = [paired.script(), case.script(), paired.script(duck.answer(case)[:1]), checked(bench, case)]
        check(
            "rows in the pools", *(positions(run_iql(bench.binary, script, limit="all")[1]) for script in scripts[2:])
        )
        cold = bench.race(*(partial(bench.run_cold, script) for script in scripts))
        run_iql(bench.binary, scripts[0])
        return cold + bench.race(*(partial(run_iql, bench.binary, script) for script in scripts[:2]))

    def positions(trace: Result) -> set[tuple[str, int]]:
        """Each attribute has a pool of its own, so only their union is that of the records."""
        return {(pool["source"], row) for pool in trace["pools"] if pool["source"] for row in pool["rows"]}

    columns = [(f"{title}: pairs ms", "Records ms") for title in ("Query", "With a trace", "Keys checked before")]
    compare(bench, "Attribute pairs", columns, [case for case in cases if case.file(".pairs.iql").exists()], row)


def memory(bench: Bench, cases: list[Case]) -> None:
    """The peak of a query and a trace. DuckDB's is without that of a Python that has only imported it."""
    python = peak_megabytes(sys.executable, duck.__file__)

    def row(case: Case) -> Pairs:
        own = peak_megabytes(*iql_command(bench.binary), given=case.script(duck.answer(case)[:1]))
        other = peak_megabytes(sys.executable, duck.__file__, case.workload, case.name, str(case.data), case.scale)
        return [(own, other - python)]

    compare(bench, "Peak memory", [("iql MiB", f"DuckDB MiB, less Python's {python}")], cases, row)


def budget(bench: Bench, cases: list[Case], mebibytes: int) -> None:
    """The peak and the time of a query and a trace under `--memory`."""
    flags = ("--memory", f"{mebibytes}M")

    def row(case: Case) -> Pairs:
        script = checked(bench, case, *flags)
        peak = peak_megabytes(*iql_command(bench.binary, *flags), given=script)
        bound, free = best_times([partial(run_iql, bench.binary, script, *given) for given in (flags, ())], 1)
        return [(peak, mebibytes), (bound, free)]

    compare(
        bench, f"Under `{' '.join(flags)}`", [("Peak MiB", "Budget MiB"), ("ms", "Without a budget ms")], cases, row
    )

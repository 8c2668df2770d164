"""The language's other features, through the command line, the REPL and the library."""

import subprocess
import tempfile
import tomllib
from collections.abc import Callable
from functools import partial

import duck
from agree import check
from cases import WORKLOADS, declarations, generate, iql_text, load, sql_text
from harness import Bench, Pairs, Result, least, output, repl, run_iql, timed
from interfaces import COLUMNS, in_duckdb, in_library, through_each

FEATURES = tomllib.loads((WORKLOADS / "shop" / "features.toml").read_text())
EXAMPLE = WORKLOADS.parent.parent / "examples" / "shop"

BESIDE_DUCKDB = [("iql ms", "DuckDB ms")]


def shown(result: Result) -> tuple[int, object]:
    """How many rows a statement found, and those that it shows."""
    match result:
        case {"pools": [{"count": count, "values": rows}, *_]} | {"reasons": [{"dropped": count, "sample": rows}, *_]}:
            return count, rows
        case {"failures": rows} | {"count": _, "value": rows}:
            return len(rows), rows
    return 1, [result.get("value")]


def measure(bench: Bench, scales: list[str]) -> None:
    for scale in scales:
        measure_at(bench, scale)


def measure_at(bench: Bench, scale: str) -> None:
    data = generate(bench.cache, "shop", scale)
    files = list(data.iterdir())
    declared = declarations("shop", data, scale)

    def beside_duckdb(iql: str, sql: str) -> Pairs:
        sql = duck.over(files, sql)

        rows = duck.ask(sql)
        counts = [row.pop("_count", len(rows)) for row in rows]
        check("result", shown(run_iql(bench.binary, declared + iql)[0]), (max(counts, default=0), rows))
        return through_each(bench, declared, iql, partial(in_duckdb, sql))

    def correlated(iql: str, joined: str) -> Pairs:
        runs = [partial(run_iql, bench.binary, declared + query) for query in (iql, joined)]
        check("result", *(shown(run()[0]) for run in runs))
        return bench.race(*runs)

    def printing(form: str, copied_as: str) -> Pairs:
        with tempfile.TemporaryDirectory(dir=bench.cache) as folder:
            copy = f"copy ({duck.over(files, 'from orders order by id')}) to {sql_text(f'{folder}/orders.{copied_as}')}"
            command = [str(bench.binary), "run", "-e", declared + "orders;", "--format", form]
            with open(f"{folder}/printed", "w") as file:
                return bench.race(partial(subprocess.run, command, stdout=file, check=True), partial(duck.ask, copy))

    def rows(group: str, row: Callable[..., Pairs]) -> dict[str, Callable[[], Pairs]]:
        return {name: partial(row, **texts) for name, texts in FEATURES[group].items()}

    size = f"{float(scale) * 1e6:,.0f} rows"
    bench.compare(f"Features, {size}", COLUMNS, rows("beside-duckdb", beside_duckdb))
    bench.compare(f"Subqueries, {size}", [("Correlated ms", "Joined by hand ms")], rows("correlated", correlated))
    formats = {"csv": "csv", "json": "json", "table": "csv"}
    prints = {f"`{form}`, beside `COPY` as {copy}": partial(printing, form, copy) for form, copy in formats.items()}
    bench.compare(f"Printing, {size}", BESIDE_DUCKDB, prints)


def start_up(bench: Bench) -> None:
    """Work so small that starting is most of it."""
    orders, payments = files = [EXAMPLE / "orders.csv", EXAMPLE / "payments.csv"]
    small = f"""source orders from {iql_text(str(orders))}; source payments from {iql_text(str(payments))};
        gc sum [(o.country, p.amount) | o <- orders; p <- payments; p.order_id = o.id];"""
    small_sql = "select country, sum(amount) from orders o, payments where order_id = o.id group by all order by all"
    widest = max(load(bench.cache, "tpch", "0.1"), key=lambda case: len(case.files))
    script = bench.cache / "checked.iql"
    script.write_text(widest.script())

    def in_repl(statements: str) -> None:
        with repl(bench.binary) as ask:
            ask(statements)

    def row(statements: str, sql: str) -> Pairs:
        runs: list[Callable[[], object]] = [
            partial(bench.run_cold, statements),
            partial(in_repl, statements),
            partial(duck.ask, sql),
        ]
        called = partial(in_library, bench, "", statements)
        new, typed, other, own = least([*(partial(timed, run) for run in runs), called], bench.rounds)
        return [(new, other), (typed, other), (own, other)]

    def checking() -> Pairs:
        describe = partial(duck.ask, "describe " + duck.over(widest.files, widest.sections["query"]))
        runs = [partial(timed, partial(output, [bench.binary, "check", script])), partial(timed, describe)]
        new, other, own = least([*runs, partial(in_library, bench, "", widest.script(), "check")], bench.rounds)
        return [(new, other), (own, other)]

    process, typed, session = [(f"New {it} ms", "New connection ms") for it in ("process", "REPL", "session")]
    rows = {
        "A constant": partial(row, "1;", "select 1"),
        "A join of two small CSV files": partial(row, small, duck.over(files, small_sql)),
    }
    bench.compare("Start-up", [process, typed, session], rows)
    bench.compare("`check`, beside `DESCRIBE`", [process, session], {f"TPC-H {widest.name}": checking})

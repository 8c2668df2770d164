"""The language's other features, through the command line and the REPL."""

import subprocess
import tempfile
import tomllib
from collections.abc import Callable
from functools import partial

import duck
from agree import check
from cases import WORKLOADS, declarations, generate, iql_text, load, sql_text
from harness import Bench, Pairs, Result, least, output, repl, run_iql, timed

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

        def in_repl() -> float:
            with repl(bench.binary) as ask:
                ask(declared + "0;")
                return timed(partial(ask, iql))

        def connected() -> float:
            with duck.connect() as connection:
                return timed(partial(duck.fetch, connection, sql))

        rows = duck.ask(sql)
        counts = [row.pop("_count", len(rows)) for row in rows]
        command = partial(run_iql, bench.binary, declared + iql)
        check("result", shown(command()[0]), (max(counts, default=0), rows))
        own, other = least([in_repl, connected], bench.rounds)
        return [*bench.race(command, partial(duck.ask, sql)), (own, other)]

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
    columns = [("New process ms", "New connection ms"), ("REPL ms", "Open connection ms")]
    bench.compare(f"Features, {size}", columns, rows("beside-duckdb", beside_duckdb))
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

    def in_repl() -> None:
        with repl(bench.binary) as ask:
            ask("1;")

    run = bench.run_cold
    rivals: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "A constant": (partial(run, "1;"), partial(duck.ask, "select 1")),
        "A constant in a new REPL": (in_repl, partial(duck.ask, "select 1")),
        "A join of two small CSV files": (partial(run, small), partial(duck.ask, duck.over(files, small_sql))),
        f"`check` of TPC-H {widest.name}, beside `DESCRIBE`": (
            partial(output, [bench.binary, "check", script]),
            partial(duck.ask, "describe " + duck.over(widest.files, widest.sections["query"])),
        ),
    }
    bench.compare("Start-up", BESIDE_DUCKDB, {name: partial(bench.race, *pair) for name, pair in rivals.items()})

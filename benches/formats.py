"""Each reader and each export, on a small and a large table, through each interface."""

import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

from lxml import etree
from python_calamine import CalamineWorkbook

import duck
from agree import check
from cases import generate, iql_text, sql_text
from harness import Bench, Pairs, output, run_iql
from interfaces import COLUMNS, Peer, in_duckdb, through_each
from loads import server

TABLE = "create table orders (id bigint primary key, customer bigint, amount bigint, status text)"

IN_DUCKDB = {"csv": "csv", "jsonl": "jsonl", "json": "json", "parquet": "parquet", "arrow": "parquet", "xlsx": "csv"}
"""What iql exports, and the nearest format that DuckDB has without an extension."""


def in_workbook(file: Path) -> object:
    return sum(
        row[2]
        for row in CalamineWorkbook.from_path(file).get_sheet_by_index(0).to_python()
        if isinstance(row[2], float)
    )


def in_xml(file: Path) -> object:
    return etree.parse(file).xpath("sum(/orders/order/amount)")


def in_sqlite(file: Path) -> object:
    with closing(sqlite3.connect(file)) as database:
        return database.execute("select sum(amount) from orders").fetchone()


def write_others(folder: Path, source: Path) -> None:
    """The files that iql does not export."""
    rows = duck.connect().execute(f"from {sql_text(str(source))}").fetchall()
    with closing(sqlite3.connect(folder / "orders.sqlite")) as database, database:
        database.execute(TABLE).executemany("insert into orders values (?, ?, ?, ?)", rows)
    element = "<order><id>{}</id><customer>{}</customer><amount>{}</amount><status>{}</status></order>\n"
    (folder / "orders.xml").write_text(f"<orders>\n{''.join(element.format(*row) for row in rows)}</orders>")


def measure(bench: Bench, scales: list[str]) -> None:
    for scale in scales:
        with tempfile.TemporaryDirectory(dir=bench.cache) as folder, server() as (url, psql):
            measure_at(bench, scale, Path(folder), url, psql)


def measure_at(bench: Bench, scale: str, folder: Path, url: str, psql: Path) -> None:
    source, size = generate(bench.cache, "shop", scale) / "orders.parquet", f"{float(scale) * 1e6:,.0f} rows"
    declared = f"source orders from {iql_text(str(source))};"

    def file(extension: str) -> Path:
        return folder / f"orders.{extension}"

    def export(extension: str) -> str:
        return f"export orders to {iql_text(str(file(extension)))};"

    def exporting(extension: str) -> Pairs:
        copy = f"copy (from {sql_text(str(source))}) to {sql_text(f'{folder}/copy.{IN_DUCKDB[extension]}')}"
        return through_each(bench, declared, export(extension) + "0;", partial(in_duckdb, copy))

    def reading(location: str | Path, peer: Peer, options: str = "") -> Pairs:
        statements = f"source t from {iql_text(str(location))}{options}; sum [r.amount | r <- t];"
        [total] = duck.ask(f"select sum(amount) as n from {sql_text(str(source))}")
        check("sum", run_iql(bench.binary, statements)[0]["value"], total["n"])
        return through_each(bench, "", statements, peer)

    def summing(extension: str) -> Peer:
        return partial(in_duckdb, f"select sum(amount) from {sql_text(str(file(extension)))}")

    def calling(work: Callable[[], object]) -> Peer:
        return lambda: nullcontext(work)

    run_iql(bench.binary, declared + "".join(map(export, IN_DUCKDB)))
    write_others(folder, source)
    output(
        [psql, url, "-Xc", TABLE, "-c", f"\\copy orders from {sql_text(str(file('csv')))} csv header", "-c", "vacuum"]
    )
    copy_out = partial(output, [psql, url, "-Xc", "copy orders (amount) to stdout"])
    table = ' with {table: "orders"}'
    readers = {
        f"`.{own}`, beside DuckDB's `.{other}`": partial(reading, file(own), summing(other))
        for own, other in IN_DUCKDB.items()
        if own != "xlsx"
    } | {
        "`.xlsx`, beside calamine": partial(reading, file("xlsx"), calling(partial(in_workbook, file("xlsx")))),
        "`.xml`, beside lxml": partial(reading, file("xml"), calling(partial(in_xml, file("xml")))),
        "SQLite, beside its own sum": partial(
            reading, file("sqlite"), calling(partial(in_sqlite, file("sqlite"))), table
        ),
        "PostgreSQL, beside `COPY`": partial(reading, url, calling(copy_out), table),
    }
    bench.compare(f"Sum of a column, {size}", COLUMNS, readers)
    exports = {f"`.{own}`, beside DuckDB's `.{other}`": partial(exporting, own) for own, other in IN_DUCKDB.items()}
    bench.compare(f"Export, {size}", COLUMNS, exports)

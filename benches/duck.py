"""DuckDB's side of a case. As a program, it answers one case and traces its first row."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from cases import Case, Row, sql_text
from harness import SHOWN

Pools = dict[str, tuple[int, list[int], list[Row]]]
"""For each table that has rows in the pool: their count, and the first ones' positions and values."""


def connect(files: Iterable[Path] = (), loaded: bool = False) -> Connection:
    """A new connection, with a table of each file or a view of each Parquet file. Both have a `rowid`."""
    kind, number = ("table", "") if loaded else ("view", ", file_row_number as rowid")
    made = (f"create {kind} {file.stem} as select *{number} from {sql_text(str(file))};" for file in files)
    return duckdb.connect().execute("set parquet_metadata_cache = true;" + "".join(made))


def over(files: Iterable[Path], sql: str) -> str:
    """The query with the files for its tables. Views would make DuckDB sniff a CSV file twice."""
    tables = ", ".join(f"{file.stem} as not materialized (from {sql_text(str(file))})" for file in files)
    return f"with {tables} {re.sub('^with', ',', sql)}"


def fetch(connection: Connection, sql: str, limit: int | None = SHOWN) -> list[Row]:
    connection.execute(sql)
    names = [column[0] for column in connection.description]
    rows = connection.fetchall() if limit is None else connection.fetchmany(limit)
    return [dict(zip(names, row, strict=True)) for row in rows]


def trace(connection: Connection, case: Case, row: Row) -> Pools:
    """Counts each pool, and fetches its first rows."""
    connection.begin()
    if "trace" in case.sections:
        connection.execute(case.sql_for("trace", row))
    counts = " union all ".join(
        f"select '{table}', count(*), min(n, {SHOWN}) from ({case.sql_for(table, row)}) pool(n)" for table in case.pools
    )
    pools = {}
    for table, count, first in connection.execute(counts).fetchall():
        if count:
            # Unlike a list of constants, a subquery lets DuckDB read only those rows of a table.
            wanted = f"rowid in (select unnest({first}))"
            values = fetch(
                connection, f"select columns(lambda c: c <> 'rowid') from {table} where {wanted} order by rowid"
            )
            pools[table] = (count, [number + 1 for number in first], values)
    connection.rollback()
    return pools


def ask(sql: str, limit: int | None = SHOWN) -> list[Row]:
    with connect() as connection:
        return fetch(connection, sql, limit)


def answer(case: Case, limit: int | None = SHOWN) -> list[Row]:
    return ask(over(case.files, case.sections["query"]), limit)


def answer_and_trace(case: Case) -> Pools:
    """Text is loaded first, which numbers its rows and is faster than parsing it for each statement."""
    with connect(case.files, loaded=case.files[0].suffix == ".csv") as connection:
        return trace(connection, case, fetch(connection, case.sections["query"])[0])


if __name__ == "__main__" and len(sys.argv) > 1:
    workload, name, data, scale = sys.argv[1:]
    answer_and_trace(Case(workload, name, Path(data), scale))

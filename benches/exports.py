"""Exports TPC-H's lineitem from Parquet, beside DuckDB's COPY, and checks each file's contents through DuckDB."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

from cases import generate, sql_text
from harness import best_times, print_header, print_row, run_iql

READERS = {"csv": "read_csv", "jsonl": "read_json", "parquet": "read_parquet"}


def copy(source: Path, file: Path) -> None:
    with duckdb.connect() as connection:
        connection.execute(f"copy (from read_parquet({sql_text(str(source))})) to {sql_text(str(file))}")


def digest(reader: str, file: Path, types: dict[str, str]) -> object:
    """The number of rows, and a sum of their hashes that does not depend on their order."""
    declared = "" if reader == "read_parquet" else f", columns = {types}"
    row = ", ".join(f"{column}::{ty}" for column, ty in types.items())
    return duckdb.execute(
        f"select count(*), sum(hash({row})) from {reader}({sql_text(str(file))}{declared})"
    ).fetchall()


def measure(binary: Path, cache: Path, scale: str, rounds: int) -> None:
    source = generate(cache, "tpch", scale) / "lineitem.parquet"
    table = duckdb.read_parquet(str(source))
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    expected = digest("read_parquet", source, types)
    print_header(f"Export of lineitem, scale {scale}", "iql ms", "DuckDB ms", "Ratio", "iql MB", "DuckDB MB")
    for extension, reader in READERS.items():
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            ours, theirs = (Path(folder) / f"{name}.{extension}" for name in ("iql", "duckdb"))
            options = ' with {formulas: "keep"}' if extension == "csv" else ""
            script = f"source t from {json.dumps(str(source))}; export t to {json.dumps(str(ours))}{options};"
            rivals: list[Callable[[], object]] = [partial(run_iql, binary, script), partial(copy, source, theirs)]
            own, duck = best_times(rivals, rounds)
            if digest(reader, ours, types) != expected:
                raise SystemExit(f"{ours.name} does not hold the rows of lineitem")
            sizes = (round(file.stat().st_size / 1e6) for file in (ours, theirs))
            print_row(f"`.{extension}`", round(own), round(duck), f"{own / duck:.2f}", *sizes)

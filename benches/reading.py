"""Reading about 1 GB of text to sum one column, in iql and in DuckDB with its default settings."""

import json
import math
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import duckdb

from cases import sql_text
from harness import best_times, peak_megabytes, print_header, print_row, run_iql

LINE_ITEMS = """select i // 4 as orderkey, hash(i, 1) % 200000 as partkey, hash(i, 2) % 10000 as suppkey,
    i % 4 + 1 as linenumber, hash(i, 3) % 50 + 1 as quantity, (hash(i, 4) % 10000000)::decimal(12, 0) * 0.01 as price,
    (hash(i, 5) % 11)::int * 0.01 as discount, (hash(i, 6) % 9)::int * 0.01 as tax,
    ['A', 'N', 'R'][(hash(i, 7) % 3)::int + 1] as returnflag, ['F', 'O'][i % 2 + 1] as linestatus,
    date '1992-01-02' + (hash(i, 8) % 2500)::int as shipdate, shipdate + 30 as commitdate, shipdate + 9 as receiptdate,
    ['DELIVER IN PERSON', 'COLLECT COD', 'NONE'][(hash(i, 9) % 3)::int + 1] as shipinstruct,
    ['AIR', 'TRUCK', 'MAIL', 'SHIP'][(hash(i, 10) % 4)::int + 1] as shipmode,
    substr('slow boxes wait, the even accounts sleep beside a final pallet of quiet deposits',
        (hash(i, 11) % 36)::int + 1, (hash(i, 12) % 34)::int + 10) as comment
    from range(8300000) t(i)"""

REVIEWS = """select i as id, 'Müller, ' || hash(i, 1) % 9999 as author,
    repeat('It said "soon", then came late.' || chr(10) || 'Très bien, all the same; would order again. ',
        (hash(i, 2) % 6)::int + 1) as body,
    (hash(i, 3) % 100000)::int * 0.01 as price, date '2020-01-01' + i::int % 1500 as written
    from range(3100000) t(i)"""

ORDERS = """select i as id, hash(i, 1) % 1000000 as customer, date '2020-01-01' + (hash(i, 2) % 1500)::int as day,
    ['new', 'paid', 'shipped'][(hash(i, 3) % 3)::int + 1] as status, (hash(i, 4) % 100000)::int * 0.01 as price,
    hash(i, 5) % 2 = 0 as gift, 'note ' || substr(md5(i::varchar), 1, (hash(i, 6) % 30)::int) as note,
    {city: 'City ' || hash(i, 7) % 500, zip: (10000 + hash(i, 8) % 80000)::varchar} as address,
    ['gift', 'rush', 'bulk'][:(hash(i, 9) % 4)::int] as tags
    from range(5200000) t(i)"""

FILES = {
    "CSV of line items": ("items.csv", LINE_ITEMS),
    "CSV of quoted text with line ends": ("reviews.csv", REVIEWS),
    "JSON Lines of line items": ("items.jsonl", f"{LINE_ITEMS} limit 2900000"),
    "JSON Lines with nested values": ("orders.jsonl", ORDERS),
}
"""Each file's name, from which DuckDB takes its format, and its rows. All have a column `price`."""


def generate(file: Path, rows: str) -> Path:
    if not file.exists():
        unfinished = file.with_stem("unfinished")
        duckdb.execute(f"copy ({rows}) to {sql_text(str(unfinished))}")
        unfinished.rename(file)
    return file


def duck(query: str) -> float:
    with duckdb.connect() as connection:
        return float(connection.execute(query).fetchall()[0][0])


def with_cold_cache(binary: Path, script: str, schemas: Path) -> float:
    shutil.rmtree(schemas, ignore_errors=True)
    return float(run_iql(binary, script)[0]["value"])


def measure(binary: Path, cache: Path, rounds: int) -> None:
    schemas, script_file = cache / "schemas", cache / "sum.iql"
    os.environ["XDG_CACHE_HOME"] = str(schemas.resolve())
    print_header("Sum of a column", "MB", "iql ms", "DuckDB ms", "Ratio", "`check` again ms", "iql MiB", "DuckDB MiB")
    for title, (name, rows) in FILES.items():
        file = generate(cache / name, rows)
        script = f"source t from {json.dumps(str(file.resolve()))}; sum [r.price | r <- t];"
        query = f"select sum(price) from {sql_text(str(file))}"
        rivals = [partial(with_cold_cache, binary, script, schemas), partial(duck, query)]
        # DuckDB sums floats.
        if not math.isclose(rivals[0](), rivals[1](), rel_tol=1e-11):
            raise SystemExit(f"{title}: the two sums disagree")
        own, other = best_times(rivals, rounds)
        script_file.write_text(script)
        [check] = best_times([partial(subprocess.run, [binary, "check", script_file], check=True)], rounds)
        shutil.rmtree(schemas)
        peaks = [
            peak_megabytes(str(binary), "run", str(script_file)),
            peak_megabytes(sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1]).fetchall()", query),
        ]
        size = file.stat().st_size // 1_000_000
        print_row(title, size, round(own), round(other), f"{own / other:.2f}", round(check), *peaks)

"""What a correlated subquery costs beside its join, and each further kind of trace beside a plain one."""

import json
from functools import partial
from pathlib import Path

import duckdb

from cases import sql_text
from harness import best_times, print_header, print_row, run_iql

ROWS = 1_000_000

TABLES = {
    "customers": f"select i as id, 'c' || i % 50 as country, i % 1000 as budget from range({ROWS}) t(i)",
    "orders": f"""select i as id, (hash(i) % {ROWS})::bigint as customer, (hash(i, 1) % 1000)::bigint as amount,
        if(i % 10 = 0, 'returned', 'shipped') as status from range({ROWS}) t(i)""",
}

CORRELATED = {
    "A sum for each row": (
        "count [c | c <- customers; sum [o.amount | o <- orders; o.customer = c.id] > c.budget]",
        """count [c | c <- customers; (id, total) <- gc sum [(o.customer, o.amount) | o <- orders];
            id = c.id; total > c.budget]""",
    ),
    "A sum that also compares with the row": (
        "count [c | c <- customers; sum [o.amount | o <- orders; o.customer = c.id; o.amount > c.budget] > 900]",
        """count [id | (id, total) <- gc sum [(c.id, o.amount) | c <- customers; o <- orders;
            o.customer = c.id; o.amount > c.budget]; total > 900]""",
    ),
    "A bag for each row": (
        "sum [a | c <- customers; a <- [o.amount | o <- orders; o.customer = c.id; o.amount > c.budget]]",
        "sum [o.amount | c <- customers; o <- orders; o.customer = c.id; o.amount > c.budget]",
    ),
    "A `member` for each row": (
        "count [c | c <- customers; member [o.amount | o <- orders; o.customer = c.id] c.budget]",
        "count (distinct [c.id | c <- customers; o <- orders; o.customer = c.id; o.amount = c.budget])",
    ),
}

REPORT = """
let totals = gc (sum, count) [(c.country, (o.amount, 1))
  | c <- customers; o <- orders; o.customer = c.id; o.status != "returned"; c.country != "c8"];
let report = [{country, revenue, sales} | (country, (revenue, sales)) <- totals];
"""

PLAIN = 'trace origin {country: "c7"} in report'
TRACES = {
    "on": f"{PLAIN} on revenue",
    "impact": "trace impact {id: 4242} in orders",
    "missing": 'trace missing {country: "c8"} in report',
}


def sources(cache: Path) -> str:
    declarations = ""
    for table, query in TABLES.items():
        file = cache / f"{table}.parquet"
        if not file.exists():
            duckdb.execute(f"copy ({query}) to {sql_text(str(file))}")
        declarations += f"source {table} from {json.dumps(str(file))};\n"
    return declarations


def measure(binary: Path, cache: Path, rounds: int) -> None:
    declared = sources(cache)
    print_header("1,000,000 by 1,000,000 rows", "Correlated ms", "Joined by hand ms", "Ratio")
    for name, queries in CORRELATED.items():
        runs = [partial(run_iql, binary, declared + query) for query in queries]
        if len({run()[0]["value"] for run in runs}) > 1:
            raise SystemExit(f"{name}: the two queries disagree")
        correlated, joined = best_times(runs, rounds)
        print_row(name, round(correlated), round(joined), f"{correlated / joined:.2f}")

    print_header("Trace", "ms", "Plain `origin` ms", "Ratio")
    for name, trace in TRACES.items():
        own, plain = best_times([partial(run_iql, binary, declared + REPORT + each) for each in (trace, PLAIN)], rounds)
        print_row(f"`{name}`", round(own), round(plain), f"{own / plain:.2f}")

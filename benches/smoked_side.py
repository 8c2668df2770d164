"""Answers a query in SmokedDuck, traces its first row, and prints the time and the tables reached."""

import json
import sys
import time
from pathlib import Path

import smokedduck  # type: ignore[import-not-found]

query, *files = sys.argv[1:]
connection = smokedduck.prov_connect()
for file in files:
    connection.duckdb_conn.read_parquet(file).create(Path(file).stem)
# The first query imports pandas.
connection.execute("select 1").fetchall()

started = time.perf_counter()
rows = connection.execute(query, capture_lineage="lineage").fetchall()
# `backward` fails on an aggregate without groups, whose one row has all the lineage anyway.
lineage = (connection.lineage() if len(rows) == 1 else connection.backward([0])).df()
elapsed = (time.perf_counter() - started) * 1000

tables = [column.split("_")[0] for column, count in lineage.count().items() if count]
print("\n" + json.dumps({"ms": elapsed, "tables": tables}))

"""Times iql beside DuckDB, and prints Markdown tables. `benches/run` sets up what it needs."""

import argparse
import json
from functools import partial
from pathlib import Path

import duckdb

import exports
import lineage
import reading
import tpch
from harness import best_times, print_header, print_row, run_iql


def small_script(binary: Path, rounds: int) -> None:
    shop = Path(__file__).resolve().parent.parent / "examples" / "shop"
    script = f"""
        source orders key (id) from {json.dumps(str(shop / "orders.csv"))};
        source payments from {json.dumps(str(shop / "payments.csv"))};
        let revenue = gc sum [(o.country, p.amount) | o <- orders; p <- payments; p.order_id = o.id];
        revenue;
        trace origin ("FR", _) in revenue;
    """
    print_header("Small script", "iql ms")
    [elapsed] = best_times([partial(run_iql, binary, script)], 4 * rounds)
    print_row("A new process reads two CSV files, joins, sums and traces", f"{elapsed:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of iql")
    parser.add_argument("cache", type=Path, help="a folder for the generated data")
    parser.add_argument("--scale", default="1", help="the TPC-H scale factor")
    parser.add_argument("--rounds", type=int, default=5, help="how many runs each best time is taken from")
    arguments = parser.parse_args()
    print(f"DuckDB {duckdb.__version__}. A ratio is iql's time over DuckDB's.")
    tpch.measure(arguments.binary, arguments.cache, arguments.scale, arguments.rounds)
    lineage.measure(arguments.binary, arguments.cache, arguments.rounds)
    exports.measure(arguments.binary, arguments.cache, arguments.scale, arguments.rounds)
    reading.measure(arguments.binary, arguments.cache, arguments.rounds)
    small_script(arguments.binary, arguments.rounds)


if __name__ == "__main__":
    main()

"""Times iql beside DuckDB, and prints Markdown tables. `benches/run` sets up what it needs."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

import capture
import cases
import cluster
import editor
import explorer
import exports
import features
import formats
import graph
import live
import loads
import queries
import reading
import server
import smoked
import standard
import steps
import stylesheets
from harness import Bench, print_header, print_row

WORKLOADS = ["tpch", "text", "skewed"]
SCALES = ["0.1", "1", "10"]


def parts(bench: Bench, options: argparse.Namespace) -> dict[str, Callable[[], None]]:
    """Each part, with the workloads and scales that it takes unless others are asked for."""

    def each(
        measure: Callable[[Bench, list[cases.Case]], None], workloads: list[str], scales: list[str]
    ) -> Callable[[], None]:
        def run() -> None:
            for workload in options.workloads or workloads:
                for scale in options.scales or (scales if workload == "tpch" else ["1"]):
                    measure(bench, cases.load(bench.cache, workload, scale))

        return run

    return {
        "first": each(queries.first, WORKLOADS, SCALES),
        "further": each(queries.further, WORKLOADS, SCALES),
        "smoked": each(smoked.measure, ["tpch"], ["0.1"]),
        "pairs": each(queries.pairs, ["tpch"], ["1"]),
        "sql": each(standard.measure, ["tpch"], ["1"]),
        "cluster": each(cluster.measure, ["tpch"], ["1"]),
        "steps": partial(steps.measure, bench),
        "graph": partial(graph.measure, bench),
        "editor": partial(editor.measure, bench),
        "memory": each(queries.memory, WORKLOADS, SCALES),
        "budget": each(partial(queries.budget, mebibytes=options.budget), ["tpch"], ["10"]),
        "features": partial(features.measure, bench, options.scales or ["0.001", "1"]),
        "formats": partial(formats.measure, bench, options.scales or ["0.001", "1"]),
        "start-up": partial(features.start_up, bench),
        "exports": lambda: exports.measure(bench.binary, bench.cache, (options.scales or ["1"])[0], bench.rounds),
        "postgres": partial(loads.postgres, bench, (options.scales or ["1"])[0]),
        "rejects": partial(loads.rejects, bench, (options.scales or ["1"])[0]),
        "xslt": partial(stylesheets.measure, bench),
        "server": partial(server.measure, bench, (options.scales or ["1"])[0]),
        "capture": partial(capture.measure, bench, (options.scales or ["1"])[0]),
        "live": partial(live.measure, bench, (options.scales or ["1"])[0]),
        "explorer": partial(explorer.measure, bench, (options.scales or ["1"])[0]),
        "reading": lambda: reading.measure(bench.binary, bench.cache, bench.rounds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--parts", nargs="+", metavar="PART", help="the parts to run; benches/README.md lists them")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, help="the workloads to run them on")
    parser.add_argument("--scales", nargs="+", metavar="SCALE", help="the scale factors of the data")
    parser.add_argument("--only", nargs="+", default=[], metavar="TEXT", help="the rows whose names hold one of these")
    parser.add_argument("--rounds", type=int, default=5, help="how many runs each best time is taken from")
    parser.add_argument("--budget", type=int, default=2048, metavar="MIB", help="the memory for the part `budget`")
    options = parser.parse_args()
    bench = Bench(options.binary.resolve(), options.cache.resolve(), options.rounds, options.only)
    known = parts(bench, options)
    if not known.keys() >= set(options.parts or ()):
        parser.error(f"the parts are {', '.join(known)}")

    print(f"DuckDB {duckdb.__version__}. A ratio is the first figure over the second, so less is better.")
    for part in options.parts or [part for part in known if part != "cluster"]:
        known[part]()
    if bench.summary:
        print_header("Summary", "Ratio", "Rows", "Geometric mean", "Worst")
    for row in bench.summary:
        print_row(*row)
    if bench.faults:
        raise SystemExit("\n".join(bench.faults))


if __name__ == "__main__":
    main()

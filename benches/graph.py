"""The graph, metrics and column lineage of a long load, beside SQLGlot's column lineage of the same in SQL."""

import json
from functools import partial

from sqlglot.lineage import lineage

from agree import check
from harness import Bench, Pairs, best_times, output

ACTIVITIES = 1000
COLUMNS = [f"c{number}" for number in range(50)]
COMMANDS = {
    "`graph`": ["graph", "--format", "json"],
    "`metrics`": ["metrics", "--format", "json"],
    "OpenLineage": ["graph", "--format", "openlineage"],
}

SHAPES = {"1 column in 50 computed": 50, "1 column in 5 computed": 5, "Every column computed": 1}
"""How far apart the columns are that an activity computes. It copies the others, and filters by one."""


def parts(number: int, stride: int) -> tuple[list[tuple[str, str]], str]:
    """An activity's columns and its condition, in a spelling that both languages take."""

    def read(index: int) -> str:
        return f"r.{COLUMNS[index % len(COLUMNS)]}"

    def value(index: int) -> str:
        return read(index) if (index - number) % stride else f"{read(index)} + {read(index + 7)}"

    return [(column, value(index)) for index, column in enumerate(COLUMNS)], f"{read(3 * number)} > 0"


def script(stride: int) -> str:
    lines = [f"source v0({', '.join(f'{column}: int' for column in COLUMNS)}) = [];"]
    for number in range(ACTIVITIES):
        columns, condition = parts(number, stride)
        head = ", ".join(f"{column}: {value}" for column, value in columns)
        lines.append(f"activity v{number + 1}(input = v{number}) = [{{{head}}} | r <- input; {condition}];")
    return "\n".join([*lines, f'target loaded = v{ACTIVITIES} to "loaded.csv";'])


def statements(stride: int) -> list[str]:
    def select(number: int) -> str:
        columns, condition = parts(number, stride)
        head = ", ".join(f"{value} AS {column}" for column, value in columns)
        return f"SELECT {head} FROM v{number} AS r WHERE {condition}"

    return [select(number) for number in range(ACTIVITIES)]


def sqlglot_lineage(selects: list[str]) -> dict[str, set[str]]:
    """The source's columns behind each of the last view's, by one call a view with the fastest settings."""
    behind = {column: {column} for column in COLUMNS}
    for number, select in enumerate(selects):
        schema = {f"v{number}": dict.fromkeys(COLUMNS, "int")}
        behind = {
            column: set().union(*(behind[read.name.rpartition(".")[2]] for read in node.downstream))
            for column, node in lineage(None, select, schema, trim_selects=False, copy=False).items()
        }
    return behind


def measure(bench: Bench) -> None:
    def row(stride: int) -> Pairs:
        file, selects = bench.cache / "load.iql", statements(stride)
        file.write_text(script(stride))
        runs = [partial(output, [bench.binary, *command, file]) for command in COMMANDS.values()]
        fields = json.loads(runs[-1]())["outputs"][0]["facets"]["columnLineage"]["fields"]
        found = [sorted(field["field"] for field in fields[column]["inputFields"]) for column in COLUMNS]
        check("lineage", found, [sorted(behind) for behind in sqlglot_lineage(selects).values()])
        *own, rival = best_times([*runs, partial(sqlglot_lineage, selects)], bench.rounds)
        return [(time, rival) for time in own]

    columns = [(f"{name} ms", "SQLGlot ms") for name in COMMANDS]
    title = f"{ACTIVITIES:,} activities of {len(COLUMNS)} attributes"
    bench.compare(title, columns, {name: partial(row, stride) for name, stride in SHAPES.items()})

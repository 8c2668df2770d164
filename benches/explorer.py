"""What a click in `iql ui` takes on TPC-H's `lineitem`, beside the same in DuckDB from the same files."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

import duckdb

import cases
from agree import check
from harness import Bench, Fault, Pairs, Result, least, timed

SIZE = 50
VIEWS = """
let lines = [{..l, net: net l} | l <- lineitem];
let revenue = gc sum [((o.o_orderpriority, l.l_shipmode), net l)
  | l <- lineitem; o <- orders; o.o_orderkey = l.l_orderkey];
"""
LINES = "(from lineitem select *, l_extendedprice * (1 - l_discount) as net)"
JOINED = "lineitem join orders on o_orderkey = l_orderkey"
REVENUE = f"from {JOINED} select o_orderpriority, l_shipmode, sum(l_extendedprice * (1 - l_discount)) group by all"
POOL = f"from {JOINED} select lineitem.* where o_orderpriority = '1-URGENT' and l_shipmode = 'AIR'"

Ask = Callable[[Result], Result]


@contextmanager
def explorer(binary: Path, script: Path) -> Iterator[Ask]:
    """A new explorer, as a function from the page's questions to their answers."""
    with subprocess.Popen([binary, "ui", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        address, _, token = process.stdout.readline().decode().strip().partition("?token=")

        def ask(question: Result) -> Result:
            body = json.dumps({"for": "rows", "size": SIZE} | question).encode()
            with urlopen(Request(f"{address}ask", body, {"Authorization": f"Bearer {token}"})) as response:
                answer: Result = json.load(response)
            if "problem" in answer:
                raise Fault(answer["problem"])
            return answer

        try:
            yield ask
        finally:
            process.terminate()


def measure(bench: Bench, scale: str) -> None:
    data, script = cases.generate(bench.cache, "tpch", scale), bench.cache / "explored.iql"
    script.write_text(cases.declarations("tpch", data, scale) + VIEWS)
    duck = duckdb.connect()
    for table in ("lineitem", "orders"):
        duck.execute(f"create view {table} as from {cases.sql_text(str(data / f'{table}.parquet'))}")
    [(count,)] = duck.execute("select count(*) from lineitem").fetchall()
    with explorer(bench.binary, script) as ask:
        keys = [row["key"] for row in ask({"view": "revenue"})["table"]["rows"]]

    def row(before: list[Result], question: Result, sql: str) -> Pairs:
        """The time of a question that follows some others, and that of a page and a count of the SQL's rows."""
        counting, counts = f"select count(*) from ({sql.partition(' order by ')[0]})", set()

        def own() -> float:
            with explorer(bench.binary, script) as ask:
                answers = list(map(ask, before))
                time = timed(lambda: answers.append(ask(question)))
            counts.add(answers[-1].get("stops", [answers[-1].get("table")])[-1]["count"])
            return time

        page = f"{sql} limit {SIZE} offset {question.get('start', 0)}"
        rival = partial(timed, lambda: [duck.execute(query).fetchall() for query in (page, counting)])
        own_time, rival_time = least([own, rival], bench.rounds)
        check("count", [(found,) for found in counts], duck.execute(counting).fetchall())
        return [(own_time, rival_time)]

    rows: dict[str, Callable[[], Pairs]] = {}
    for name, view, table, order in [
        ("Source", "lineitem", "lineitem", ""),
        ("View", "lines", LINES, " order by all"),
    ]:
        first: Result = {"view": view}
        sort, by_price = first | {"sort": "l_extendedprice"}, f"from {table} order by l_extendedprice"
        fond = f"from {table} where contains(lower(l_comment), 'fond')"
        rows |= {
            f"{name}: first page": partial(row, [], first, f"from {table}{order}"),
            f"{name}: sort": partial(row, [first], sort, by_price),
            f"{name}: filter by text": partial(row, [first], first | {"filters": {"l_comment": "fond"}}, fond + order),
            f"{name}: last page, sorted": partial(row, [sort], sort | {"start": count - SIZE}, by_price),
            f"{name}: middle page, sorted": partial(row, [sort], sort | {"start": count // 2}, by_price),
        }
    traces = [{"for": "trace", "view": "revenue", "row": key, "cell": "2", "mode": "origin"} for key in keys[:3]]
    listed: Result = {"view": "revenue"}
    rows |= {
        "Totals of a join": partial(row, [], listed, REVENUE),
        "First trace of a total": partial(row, [listed], traces[0], POOL),
        "Second trace": partial(row, [listed, traces[1]], traces[0], POOL),
        "Third trace": partial(row, [listed, *traces[1:]], traces[0], POOL),
    }
    bench.compare(f"The explorer on {count:,} rows", [("iql ms", "DuckDB ms")], rows)

"""Loads: a PostgreSQL target beside psql's \\copy, and activities with their rejects beside plain views."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

import duckdb

from cases import generate, sql_text
from harness import Bench, Fault, Pairs, least, output, run_iql, timed

NOBODY = 65534
"""PostgreSQL refuses to run as root."""

ORDERS = """o_orderkey bigint, o_custkey bigint, o_orderstatus text, o_totalprice numeric(15, 2), o_orderdate date,
    o_orderpriority text, o_clerk text, o_shippriority int, o_comment text"""

STEPS = {
    "Valid": (
        "lineitem",
        """[l | l <- {input}; {require} l.l_quantity < 50{why}; {require} l.l_shipdate > date "1992-02-01"{why}]""",
    ),
    "Keyed": (
        "Valid",
        """[{{order: l.l_orderkey, line: l.l_linenumber, brand: p.p_brand, supplier: l.l_suppkey, day: l.l_shipdate,
            price: l.l_extendedprice * (1 - l.l_discount), mode: l.l_shipmode, comment: l.l_comment}}
            | l <- {input}; p <- known; {require} p.p_partkey = l.l_partkey{why}]""",
    ),
    "Placed": (
        "Keyed",
        "[{{..r, nation: s.s_nationkey}} | r <- {input}; s <- supplier; {require} s.s_suppkey = r.supplier{why}]",
    ),
    "Summary": ("Placed", "gc sum [((r.brand, r.nation), r.price) | r <- {input}]"),
}
"""Each step's input and query. The first two reject about 2 rows in 100 each."""


@contextmanager
def server(options: str = "") -> Iterator[tuple[str, Path]]:
    """A server with default settings, but for these options, on a socket of its own: its URL, and psql."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        raise SystemExit("the part `postgres` needs PostgreSQL's programs on the PATH")
    programs, user = Path(found).resolve().parent, NOBODY if os.getuid() == 0 else None
    # A script on standard input records its sources in the current folder.
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.chown(folder, user or -1, -1)
        run = partial(subprocess.run, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)
        run([programs / "initdb", *"-D data -U bench -A trust -E UTF8 --locale C --no-sync".split()])
        run([programs / "pg_ctl", *"start -D data -l log -o".split(), f"-k {folder} -h '' {options}"])
        try:
            yield f"postgres://bench@{quote(folder, safe='')}/postgres", programs / "psql"
        finally:
            run([programs / "pg_ctl", *"stop -D data -m immediate".split()])


def as_csv(bench: Bench, scale: str, table: str) -> Path:
    source = generate(bench.cache, "tpch", scale) / f"{table}.parquet"
    file = bench.cache / f"{table}-{scale}.csv"
    if not file.exists():
        # iql trims text that is not in quotes, and PostgreSQL does not.
        rows, quoted = f"from read_parquet({sql_text(str(source))})", f"force_quote ({table[0]}_comment)"
        duckdb.execute(f"copy ({rows}) to {sql_text(str(file))} ({quoted})")
    return file


def postgres(bench: Bench, scale: str) -> None:
    file = as_csv(bench, scale, "orders")
    copy = f"\\copy t from {sql_text(str(file))} csv header"
    with server() as (url, psql):

        def sql(*commands: str) -> str:
            return output([psql, url, "-XAtq1", "-v", "ON_ERROR_STOP=1", *(f"--command={it}" for it in commands)])

        def row(key: str, mode: str, *rival: str) -> Pairs:
            script = f"""source orders from {json.dumps(str(file))};
                target T = orders to "{url}" with {{table: "t", mode: "{mode}"}};"""
            digests = set()

            def trial(load: Callable[[], object]) -> float:
                sql("drop table if exists t", f"create table t ({ORDERS}{key})", *([copy] if rival else []))
                sql("checkpoint")
                time = timed(load)
                digests.add(sql("select count(*), sum(hashtext(t::text)) from t"))
                return time

            loads: list[Callable[[], object]] = [partial(bench.run_cold, script), partial(sql, *rival, copy)]
            own, other = least([partial(trial, load) for load in loads], bench.rounds)
            if len(digests) > 1:
                raise Fault("the tables differ")
            return [(own, other)]

        rows: dict[str, Callable[[], Pairs]] = {
            "An empty table": partial(row, "", "append"),
            "An empty table with a primary key": partial(row, ", primary key (o_orderkey)", "append"),
            "Replacing, against `DELETE`": partial(row, "", "replace", "delete from t"),
            "Replacing, against `TRUNCATE`": partial(row, "", "replace", "truncate t"),
        }
        bench.compare(f"Orders from CSV into PostgreSQL, scale {scale}", [("iql ms", "psql ms")], rows)


def script(bench: Bench, scale: str, extension: str, is_tracked: bool, kept: str | None, out: str) -> str:
    """`kept` is what a target keeps of each rejected row, if there is one."""
    data = generate(bench.cache, "tpch", scale)
    lineitem = as_csv(bench, scale, "lineitem") if extension == "csv" else data / "lineitem.parquet"
    files = {"lineitem": lineitem, "part": data / "part.parquet", "supplier": data / "supplier.parquet"}
    lines = [f"source {name} from {json.dumps(str(file))};" for name, file in files.items()]
    lines.append("let known = [p | p <- part; p.p_size < 50];")
    for name, (provider, query) in STEPS.items():
        if is_tracked:
            body = query.format(input="input", require="require", why=f' else "{name}"')
            lines.append(f"activity {name}(input = {provider}) = {body};")
        else:
            lines.append(f"let {name} = {query.format(input=provider, require='', why='')};")
    targets = {"FACTS": "Placed", "TOTALS": "Summary"}
    if is_tracked and kept:
        targets["REJECTED"] = f"[{kept} | (why, l) <- reasons Valid ++ reasons Keyed]"
    lines += [f"target {name} = {rows} to {json.dumps(f'{out}/{name}.{extension}')};" for name, rows in targets.items()]
    return "\n".join(lines)


def rejects(bench: Bench, scale: str) -> None:
    def row(extension: str, kept: str | None) -> Pairs:
        with tempfile.TemporaryDirectory(dir=bench.cache) as out:
            scripts = [script(bench, scale, extension, is_tracked, kept, out) for is_tracked in (True, False)]
            times = bench.race(*(partial(run_iql, bench.binary, text) for text in scripts))
            if not kept:
                return times
            files = [f"{out}/{name}.{extension}" for name in ("FACTS", "REJECTED")]
            files.append(str(generate(bench.cache, "tpch", scale) / "lineitem.parquet"))
            facts, rejected, given = (
                duckdb.execute(f"select count(*) from {sql_text(it)}").fetchall()[0][0] for it in files
            )
        if facts + rejected != given:
            raise Fault(f"{facts} rows are loaded and {rejected} rejected, of {given}")
        return times

    kinds = {
        "counted": None,
        "keys written": "{order: l.l_orderkey, line: l.l_linenumber, why}",
        "written whole": "{..l, why}",
    }
    rows: dict[str, Callable[[], Pairs]] = {
        f"`.{it}`, {kind}": partial(row, it, kept) for it in ("csv", "parquet") for kind, kept in kinds.items()
    }
    bench.compare(f"A load of lineitem, scale {scale}", [("With rejects ms", "Without ms")], rows)

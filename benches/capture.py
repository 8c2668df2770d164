"""PostgreSQL's changes through `iql serve` beside Debezium's embedded engine, and a snapshot beside a plain COPY."""

import json
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from time import perf_counter

from harness import Bench, Fault, Pairs, least, output, own_python, timed
from loads import server
from server import peak, served

HERE = Path(__file__).resolve().parent

TABLE = """drop table if exists accounts, iql_applied;
    create table accounts (id bigint primary key, branch int, balance numeric(12, 2), holder text, opened date)"""
FIELDS = "{id: int, branch: int, balance: decimal(2), holder: string, opened: date} key (id)"
ROWS = """insert into accounts
    select n, n % 100, n % 9973 + 0.25, 'Holder of account ' || n, date '2020-01-01' + n % 2000
    from generate_series({}, {}) n"""
DIGEST = "select count(*), sum(hashtext(a::text)) from accounts a"

CHANGES = f"""do $$ begin for k in 0..{{}} / 250 - 1 loop
    {ROWS.format("100 * k + 1", "100 * k + 100")}; commit;
    update accounts set balance = balance + 1 where id between 100 * k + 1 and 100 * k + 100; commit;
    delete from accounts where id between 100 * k + 1 and 100 * k + 50; commit;
end loop; end $$"""
"""Transactions of 100 inserts, 100 updates and 50 deletes, in turn."""

PROGRESS = "create table iql_applied (name text primary key, progress text)"
APPLIED = """do $$ declare seq bigint; begin for n in 1..60000 loop
    select progress::json ->> 'seq' into seq from iql_applied; exit when seq >= {}; perform pg_sleep(0.01); commit;
end loop; end $$"""


@dataclass
class Databases:
    """The source `shop` and the destination `copy`, on one server."""

    psql: Path
    port: int

    def url(self, database: str) -> str:
        return f"postgres://bench@127.0.0.1:{self.port}/{database}"

    def command(self, database: str, *statements: str) -> list[str | Path]:
        return [self.psql, self.url(database), "-XAtq", "-vON_ERROR_STOP=1", *(f"--command={it}" for it in statements)]

    def sql(self, database: str, *statements: str) -> str:
        return output(self.command(database, *statements))

    def empty(self, database: str) -> None:
        self.sql(database, "drop publication if exists debezium", TABLE, "alter table accounts replica identity full")

    def drop_slots(self) -> None:
        idle = "do $$ begin while exists (select from pg_replication_slots where active) loop end loop; end $$"
        self.sql("shop", idle, "select pg_drop_replication_slot(slot_name) from pg_replication_slots", "checkpoint")

    def change(self, count: int) -> None:
        self.sql("shop", "set synchronous_commit = off", CHANGES.format(count), "checkpoint")

    def expect_equal(self) -> None:
        if self.sql("shop", DIGEST) != self.sql("copy", DIGEST):
            raise Fault("the tables differ")

    def script(self, is_copied: bool) -> str:
        table = 'schema accounts = table "accounts";'
        crm = f'at "{self.url("copy")}" {{ {table} }}' if is_copied else f"{{ schema accounts = {FIELDS}; }}"
        return f'system shop at "{self.url("shop")}" {{ {table} }} system crm {crm} dependency d = forward(shop, crm);'


def through_iql(bench: Bench, databases: Databases, count: int, is_copied: bool) -> tuple[float, float]:
    """Microseconds a change and megabytes, for a backlog that has built up while it was not running, with its start."""
    started = 0.0

    def fall_behind(folder: Path) -> None:
        output([bench.binary, "run", folder / "hub.iql", "--store", folder / "store"])
        databases.sql("copy", PROGRESS)
        databases.change(count)
        nonlocal started
        started = perf_counter()

    databases.empty("shop")
    databases.empty("copy")
    with served(bench, databases.script(is_copied), ["crm"], before=fall_behind) as (connect, process):
        if is_copied:
            databases.sql("copy", APPLIED.format(count))
        else:
            sum(map(len, connect("crm").receive(count)))
        figures = (perf_counter() - started) * 1e6 / count, peak(process)
    if is_copied:
        databases.expect_equal()
    databases.drop_slots()
    return figures


def through_debezium(bench: Bench, databases: Databases, count: int) -> tuple[float, float]:
    python = own_python(bench.cache / "debezium", HERE / "debezium-requirements.txt")
    databases.empty("shop")
    slot = "select pg_create_logical_replication_slot('debezium', 'pgoutput')"
    databases.sql("shop", "create publication debezium for table accounts", slot)
    databases.change(count)
    lines = output([python, "-B", HERE / "debezium_side.py", str(databases.port), str(count)]).splitlines()
    databases.drop_slots()
    found = json.loads(next(line for line in lines if line.startswith('{"seconds"')))
    return found["seconds"] * 1e6 / count, found["megabytes"]


def snapshot(bench: Bench, databases: Databases, count: int) -> Pairs:
    def own() -> float:
        databases.sql("copy", PROGRESS)
        started = perf_counter()
        with served(bench, databases.script(is_copied=True), []):
            databases.sql("copy", APPLIED.format(count))
            return (perf_counter() - started) * 1000

    def copy() -> None:
        reading = databases.command("shop", "copy accounts to stdout")
        with subprocess.Popen(reading, stdout=subprocess.PIPE) as reader:
            subprocess.run(databases.command("copy", "copy accounts from stdin"), stdin=reader.stdout, check=True)

    def trial(work: Callable[[], float]) -> float:
        databases.empty("copy")
        databases.drop_slots()
        time = work()
        databases.expect_equal()
        return time

    databases.empty("shop")
    databases.sql("shop", ROWS.format(1, count), "vacuum analyze accounts")
    first, second = least([partial(trial, own), partial(trial, partial(timed, copy))], bench.rounds)
    return [(first, second)]


def measure(bench: Bench, scale: str) -> None:
    count = round(4000 * float(scale)) * 250
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with server(f"-h 127.0.0.1 -p {port} -c wal_level=logical") as (_, psql):
        databases = Databases(psql, port)
        databases.sql("postgres", "create database shop", "create database copy")

        def best(trial: Callable[[], tuple[float, float]]) -> tuple[float, float]:
            return min(trial() for _ in range(bench.rounds))

        rival = cache(partial(best, partial(through_debezium, bench, databases, count)))

        def row(is_copied: bool) -> Pairs:
            return list(zip(best(partial(through_iql, bench, databases, count, is_copied)), rival(), strict=True))

        bench.compare(
            f"{count:,} changes",
            [("iql µs a change", "Debezium µs a change"), ("iql MB", "Debezium MB")],
            {"To a consumer": partial(row, False), "To PostgreSQL": partial(row, True)},
        )
        rows = {"Snapshot to PostgreSQL": partial(snapshot, bench, databases, count)}
        bench.compare(f"{count:,} rows", [("iql ms", "COPY ms")], rows)

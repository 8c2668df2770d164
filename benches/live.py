"""One changed row under a published join and sum, beside DuckDB computing the view again."""

import json
import random
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import median

import duckdb

from harness import Bench, Fault, Pairs, best_times, timed
from server import Client, peak, served

ROWS = 6_000_000
ORDERS_A_CUSTOMER = 40
BATCH = 50_000
CHANGES = 400
# Syncing a file there costs nothing.
MEMORY = Path("/dev/shm")

SCRIPT = """
system shop {
  schema customers = {id: int, country: string} key (id);
  schema orders = {id: int, customer: int, amount: decimal(2)} key (id);
}
system dw { schema revenue = {country: string, total: decimal(2)} key (country); }
source customers from shop.customers;
source orders from shop.orders;
let sales = [(c.country, o.amount) | o <- orders; c <- customers; o.customer = c.id];
publish [{country, total} | (country, total) <- gc sum sales] to dw.revenue;"""

TABLES = """
create table customers as select range id, 'country ' || hash(range) % 25 country from range({customers});
create table orders as
  select range id, (hash(range) % {customers})::bigint customer, (hash(-range) % 100000 / 100)::decimal(15, 2) amount
  from range({orders})"""

VIEW = "select country, sum(amount) from orders o join customers c on o.customer = c.id group by country"


@dataclass
class Figures:
    """Times are in milliseconds."""

    in_hub: float
    round_trip: float
    recomputing: float
    loading: float
    megabytes: float


def inserts(db: duckdb.DuckDBPyConnection, table: str, count: int) -> Iterator[bytes]:
    line = f"to_json({{schema: '{table}', action: 'insert', body: {table}}})"
    sql = f"select string_agg({line}, chr(10) order by id) from {table} where id >= ? and id < ?"
    return (db.execute(sql, [first, first + BATCH]).fetchall()[0][0].encode() for first in range(0, count, BATCH))


def ask(client: Client, path: str) -> str:
    client.connection.request("GET", path, headers={"Authorization": f"Bearer {client.token}"})
    return client.finish().decode()


def commit_seconds(admin: Client) -> float:
    return float(re.findall(r"iql_commit_seconds_sum (\S+)", ask(admin, "/metrics"))[0])


def totals(dw: Client) -> dict[str, float]:
    """What the destination has once it has applied its queue."""
    found: dict[str, float] = {}
    while lines := ask(dw, "/systems/dw/messages?max=50000").splitlines():
        messages = list(map(json.loads, lines))
        found |= {message["body"]["country"]: message["body"]["total"] for message in messages}
        dw.post("ack", b'{"seq":%d}' % messages[-1]["seq"])
    return found


def figures(bench: Bench, orders: int) -> Figures:
    """The orders' customers are random, and so are the orders that change. Each moves to another customer."""
    customers, chance = orders // ORDERS_A_CUSTOMER, random.Random(orders)
    with duckdb.connect() as db, served(bench, SCRIPT, ["shop", "dw", "--admin"], MEMORY) as (connect, process):
        db.execute(TABLES.format(customers=customers, orders=orders))
        shop, bodies = connect("shop"), [*inserts(db, "customers", customers), *inserts(db, "orders", orders)]
        loading = timed(partial(shop.send, bodies))
        changed = [
            {"id": number, "customer": chance.randrange(customers), "amount": chance.randrange(1000)}
            for number in chance.sample(range(orders), CHANGES * bench.rounds)
        ]
        lines = [json.dumps({"schema": "orders", "action": "update", "body": body}).encode() for body in changed]
        # The log is swept of the load first.
        time.sleep(2)
        before = commit_seconds(connect("--admin"))
        trips = [timed(partial(shop.post, "messages", line)) for line in lines]
        in_hub = (commit_seconds(connect("--admin")) - before) * 1000 / len(lines)
        update = (
            "update orders set customer = c.customer, amount = c.amount from (select unnest(?, recursive := true)) c"
        )
        db.execute(f"{update} where orders.id = c.id", [changed])
        if totals(connect("dw")) != {country: float(total) for country, total in db.execute(VIEW).fetchall()}:
            raise Fault("the destination's totals are not DuckDB's")
        [recomputing] = best_times([lambda: db.execute(VIEW).fetchall()], bench.rounds)
        return Figures(in_hub, median(trips), recomputing, loading, peak(process))


def measure(bench: Bench, scale: str) -> None:
    orders, of = int(ROWS * float(scale)), cache(partial(figures, bench))

    def change() -> Pairs:
        large, small = of(orders), of(orders // 10)
        return [(large.in_hub, large.recomputing), (large.round_trip, large.recomputing), (large.in_hub, small.in_hub)]

    def load() -> Pairs:
        large, small = of(orders), of(orders // 10)
        return [(large.loading * 1000 / orders, small.loading * 10_000 / orders), (large.megabytes, small.megabytes)]

    columns = [
        ("Mean ms in the hub", "DuckDB ms"),
        ("Median ms over HTTP", "DuckDB ms"),
        ("In the hub", "Over a tenth"),
    ]
    bench.compare("A live view, one changed row", columns, {f"{orders:,} orders": change})
    columns = [("µs a row", "For a tenth"), ("Peak MB", "For a tenth")]
    bench.compare("A live view, loading", columns, {f"{orders:,} orders": load})

"""Parses, transforms and serialises XML beside libxslt, each on one thread and with its stylesheet compiled once."""

import json
import random
from functools import partial
from pathlib import Path

import duckdb
from lxml import etree

from cases import sql_text
from harness import Bench, Fault, Pairs, least, run_iql, timed

FOLDER = Path(__file__).parent.resolve() / "workloads" / "xml"


def order(number: int, rng: random.Random) -> str:
    lines = "".join(
        f'    <line part="P{rng.randrange(20)}" unit="box">\n      <quantity>{rng.randrange(40)}</quantity>\n'
        f"      <price>{rng.randrange(100, 99999) / 100}</price>\n    </line>\n"
        for _ in range(7)
    )
    return (
        f'  <order id="{number}" channel="web">\n    <placed>2024-03-{rng.randrange(10, 29)}T09:30:00</placed>\n'
        f"    <customer>\n      <name>Customer {rng.randrange(10**6)} &amp; Co</name>\n"
        f"      <city>City {rng.randrange(50)}</city>\n    </customer>\n{lines}"
        "    <note>Leave at the gate, and ring twice.</note>\n  </order>\n"
    )


def documents(count: int, orders: int) -> list[str]:
    rng = random.Random(orders)
    return [f"<orders>\n{''.join(order(number, rng) for number in range(orders))}</orders>\n" for _ in range(count)]


def stored(bench: Bench, texts: list[str]) -> Path:
    """A Parquet file with a row for each document."""
    file = bench.cache / f"documents-{len(texts)}-{len(texts[0])}.parquet"
    copy = f"copy (select unnest(?) as text) to {sql_text(str(file))} (compression uncompressed)"
    duckdb.execute(copy, [texts])
    return file


def transform(bench: Bench, sheet: str, file: Path, query: str) -> tuple[float, object]:
    """The time and the value of a query over the bag `results`."""
    results = f"[xslt {json.dumps(str(FOLDER / sheet))} d.text | d <- documents]"
    setting = f"allow {json.dumps(str(FOLDER))}; source documents from {json.dumps(str(file))};"
    [result] = run_iql(bench.binary, f"{setting} let results = {results}; {query};", "--threads", "1")
    return float(result["ms"]), result["value"]


def beside_libxslt(bench: Bench, sheet: str, texts: list[str], file: Path) -> Pairs:
    compiled, inputs = etree.XSLT(etree.parse(FOLDER / sheet)), [text.encode() for text in texts]

    def theirs() -> list[bytes]:
        return [bytes(compiled(etree.fromstring(text))) for text in inputs]

    if transform(bench, sheet, file, "max results")[1] != max(theirs()).decode():
        raise Fault("the results differ")
    ours = partial(transform, bench, sheet, file, "sum (map length results)")
    own, other = least([lambda: ours()[0], partial(timed, theirs)], bench.rounds)
    return [(own, other)]


def growth(bench: Bench) -> Pairs:
    files = [stored(bench, documents(1, orders)) for orders in (50_000, 5000)]
    rivals = [partial(transform, bench, "join.xsl", file, "sum (map length results)") for file in files]
    large, small = least([lambda: rivals[0]()[0], lambda: rivals[1]()[0]], bench.rounds)
    return [(large, small)]


def measure(bench: Bench) -> None:
    for title, count, orders in [("20,000 messages of 1 KB", 20_000, 1), ("3 documents of 10 MB", 3, 10_000)]:
        texts = documents(count, orders)
        file = stored(bench, texts)
        rows = {
            name: partial(beside_libxslt, bench, f"{name}.xsl", texts, file)
            for name in ("reshape", "copy", "group", "pick")
        }
        bench.compare(title, [("iql ms", "libxslt ms")], rows)
    bench.compare("Look-ups for each element", [("50 MB, ms", "5 MB, ms")], {"join": partial(growth, bench)})

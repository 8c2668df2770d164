"""Checks iql's answers against DuckDB's."""

import datetime
import math
from decimal import Decimal

from cases import Row
from duck import Pools
from harness import Fault, Result


def check(what: str, ours: object, theirs: object) -> None:
    """Only floats may differ, in their last digits."""
    match ours, theirs:
        case dict(), dict() if ours.keys() == theirs.keys():
            for key, value in theirs.items():
                check(f"{what}, {key}", ours[key], value)
        case list() | tuple(), list() | tuple() if len(ours) == len(theirs):
            for place, (own, other) in enumerate(zip(ours, theirs, strict=True), 1):
                check(f"{what}, part {place}", own, other)
        case int() | Decimal(), float() if math.isclose(ours, theirs, rel_tol=1e-12):
            pass
        case _ if ours != (theirs.isoformat() if isinstance(theirs, datetime.date) else theirs):
            raise Fault(f"{what}: {ours!s:.200} against {theirs!s:.200}")


def check_rows(result: Result, rows: list[Row]) -> None:
    check("result", result["value"] if "count" in result else [result["value"]], rows)


def check_pools(trace: Result, pools: Pools) -> None:
    """SQL has no rows for a constant bag, so its pool is left out."""
    ours = {pool["source"]: (pool["count"], pool["rows"], pool["values"]) for pool in trace["pools"] if pool["source"]}
    check("sizes of the pools", *({table: pool[0] for table, pool in side.items()} for side in (ours, pools)))
    check("pool", ours, pools)

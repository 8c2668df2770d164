"""TPC-H's queries in their standard SQL against the same in IQL, and at scale 1 against the official answers."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial
from pathlib import Path

import duck
from agree import check
from cases import WORKLOADS, Case, declarations
from harness import Bench, Fault, Pairs, Result, output, run_iql
from queries import compare


@cache
def published(file: str) -> list[str]:
    """The 22 texts in a source file of the `tpchgen` crate."""
    manifest = Path(__file__).resolve().parent.parent / "Cargo.toml"
    packages = json.loads(output(["cargo", "metadata", "--format-version", "1", "--manifest-path", manifest]))
    crate = next(Path(it["manifest_path"]).parent for it in packages["packages"] if it["name"] == "tpchgen")
    return re.findall(r'r#"(.*?)"#;', (crate / "src/q_and_a" / file).read_text(), flags=re.DOTALL)


@dataclass(frozen=True)
class Standard:
    case: Case

    @property
    def index(self) -> int:
        return int(self.case.name[1:]) - 1

    def script(self) -> str:
        limit, *values = (WORKLOADS / "tpch/validation.txt").read_text().splitlines()[1 + self.index].split("|")
        sql = published("queries.rs")[self.index].replace(":s", "0")
        sql = re.sub(r":(\d+)", lambda match: values[int(match[1]) - 1], sql)
        sql = sql if limit == "all" else f"{sql.rstrip().removesuffix(';')} limit {limit}"
        return f'{declarations("tpch", self.case.data, self.case.scale)}let report = sql """{sql}""";\nreport;\n'

    def check_official(self, result: Result) -> None:
        """The answers round their numbers, and the specification allows sums of money to be off by 100."""
        lines = published("answers_sf1.rs")[self.index].strip().splitlines()[1:]
        check("rows of the official answer", len(result["value"]), len(lines))
        for row, line in zip(result["value"], lines, strict=True):
            for (name, value), cell in zip(row.items(), map(str.strip, line.split("|")), strict=True):
                if isinstance(value, Decimal):
                    agrees = abs(value - Decimal(cell)) <= (100 if value > 100_000 else Decimal("0.005"))
                elif name == "ps_partkey":
                    # The crate's copy of this answer lacks the last two digits of each key.
                    agrees = value // 100 == int(cell or 0)
                else:
                    agrees = str(value).strip() == cell
                if not agrees:
                    raise Fault(f"{name} is {value}, and {cell} in the official answer")


def measure(bench: Bench, cases: list[Case]) -> None:
    def row(case: Case) -> Pairs:
        script, first = Standard(case).script(), duck.answer(case)[:1]
        scripts = [script, case.script(), script + "".join(map(case.trace, first)), case.script(first)]
        (result, trace), (_, expected) = (run_iql(bench.binary, it, limit="all") for it in scripts[2:])
        check("pools", pools(trace), pools(expected))
        if Decimal(case.scale) == 1:
            Standard(case).check_official(result)
        return bench.race(*(partial(bench.run_cold, it) for it in scripts))

    def pools(trace: Result) -> dict[str, list[int]]:
        return {pool["source"]: pool["rows"] for pool in trace["pools"] if pool["source"]}

    compare(bench, "Standard SQL", [("Query: SQL ms", "IQL ms"), ("With a trace: SQL ms", "IQL ms")], cases, row)

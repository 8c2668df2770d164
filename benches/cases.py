"""The workloads: their data, and each query in IQL and SQL. README.md describes their files."""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import Template
from typing import Any

import duckdb

WORKLOADS = Path(__file__).resolve().parent / "workloads"

Row = dict[str, Any]


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def iql_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def generate(cache: Path, workload: str, scale: str) -> Path:
    """The folder of a workload's data, which is made at the first call."""
    folder = cache.resolve() / f"{workload}-{scale}"
    if not folder.exists():
        unfinished = cache / f"{folder.name}-unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        if workload == "tpch":
            subprocess.run(["tpchgen-cli", "parquet", "-s", scale, "--output-dir", unfinished], check=True)
        else:
            recipe = Template((WORKLOADS / workload / "generate.sql").read_text())
            duckdb.connect().execute(recipe.substitute(scale=scale, data=str(unfinished).replace("'", "''")))
        unfinished.rename(folder)
    return folder


def declarations(workload: str, data: Path, scale: str) -> str:
    """A workload's `tables.iql` with its parameters filled in, since the REPL takes no `--param`."""
    values = {"data": iql_text(str(data)), "scale": scale}
    text = (WORKLOADS / workload / "tables.iql").read_text()
    return re.sub(r"param (\w+) = .*;", lambda match: f"param {match[1]} = {values[match[1]]};", text)


@dataclass(frozen=True)
class Case:
    """A query of a workload, on the data of one scale."""

    workload: str
    name: str
    data: Path
    scale: str
    suffix: str = ".iql"

    def file(self, suffix: str) -> Path:
        return WORKLOADS / self.workload / f"{self.name}{suffix}"

    @cached_property
    def sql(self) -> str:
        return self.file(".sql").read_text().replace("$scale", self.scale)

    @cached_property
    def sections(self) -> dict[str, str]:
        """The SQL under each heading: `query`, `trace`, or the name of a pool's table."""
        _, *parts = re.split(r"^-- (?:pool )?(\w+).*\n", self.sql, flags=re.MULTILINE)
        return {heading: sql.strip().removesuffix(";") for heading, sql in zip(parts[::2], parts[1::2], strict=True)}

    @cached_property
    def pools(self) -> list[str]:
        return [heading for heading in self.sections if heading not in ("query", "trace")]

    @cached_property
    def files(self) -> list[Path]:
        """Those whose tables the SQL names."""
        return [file for file in sorted(self.data.iterdir()) if re.search(rf"\b{file.stem}\b", self.sql)]

    @cached_property
    def keys(self) -> list[str]:
        """The columns that pick the row to trace."""
        return Template(self.sql).get_identifiers()

    def sql_for(self, section: str, row: Mapping[str, object]) -> str:
        literals = {key: sql_text(value) if isinstance(value := row[key], str) else value for key in self.keys}
        return Template(self.sections[section]).substitute(literals)

    def trace(self, row: Row) -> str:
        fields = (f"{key}: {iql_text(row[key]) if isinstance(row[key], str) else row[key]}" for key in self.keys)
        pattern = "{" + ", ".join(fields) + "}" if self.keys else "_"
        return f"trace origin {pattern} in report;\n"

    def script(self, traced: Sequence[Row] = ()) -> str:
        """Prints the report, and then traces each of those rows."""
        query = (
            self.file(self.suffix)
            .read_text()
            .replace('import "tables.iql";', declarations(self.workload, self.data, self.scale))
        )
        return query + "".join(map(self.trace, traced))


def load(cache: Path, workload: str, scale: str) -> list[Case]:
    data = generate(cache, workload, scale)
    names = sorted(file.stem for file in (WORKLOADS / workload).glob("*.sql") if file.stem != "generate")
    return [Case(workload, name, data, scale) for name in names]

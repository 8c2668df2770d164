"""What the benchmarks share: running iql, timing rivals in turn, and printing tables."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

SHOWN = 20
"""How many rows of each result and pool are fetched."""

FLAGS = ("--format", "json", "--timing")

PEAK = """import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""

Result = dict[str, Any]
"""What iql prints for a statement."""

Pairs = Sequence[tuple[float, float]]
"""For each comparison in a row of a table, a figure and the one that it is measured against."""


class Fault(Exception):
    """A run that failed, or answers that disagree."""


class Unmeasured(Exception):
    """Why a rival has no figure."""


def output(command: Sequence[str | Path], given: str = "") -> str:
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stderr, end="", file=sys.stderr)
        raise Fault(f"{Path(command[0]).name} ended with status {done.returncode}")
    return done.stdout


def own_python(folder: Path, requirements: Path) -> Path:
    """A Python with a rival's packages."""
    python = folder / "bin" / "python"
    if not python.exists():
        output([sys.executable, "-m", "venv", folder])
    output([python, "-m", "pip", "install", "--quiet", "--requirement", requirements])
    return python


def parse(line: str) -> Result:
    result: Result = json.loads(line, parse_float=Decimal)
    return result


def iql_command(binary: Path, *flags: str, limit: int | str = SHOWN) -> list[str]:
    """Runs the script on standard input."""
    return [str(binary), "run", "-", *FLAGS, "--limit", str(limit), *flags]


def run_iql(binary: Path, script: str, *flags: str, limit: int | str = SHOWN) -> list[Result]:
    """Runs a script in a new process, and gives the result of each statement."""
    return [parse(line) for line in output(iql_command(binary, *flags, limit=limit), script).splitlines()]


@contextmanager
def repl(binary: Path, limit: int | str = SHOWN) -> Iterator[Callable[[str], str]]:
    """A REPL on a pipe, as a function from entries that print one result to its line."""
    command = [str(binary), *FLAGS, "--limit", str(limit)]
    # Errors share the pipe, so that a failed entry is not waited for.
    pipe, joined = subprocess.PIPE, subprocess.STDOUT
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=joined, text=True) as process:

        def ask(entries: str) -> str:
            assert process.stdin and process.stdout
            print(entries, file=process.stdin, flush=True)
            line: str = process.stdout.readline()
            if not line.startswith("{"):
                raise Fault(f"the REPL said {line.strip()!r}")
            return line

        yield ask


def timed(work: Callable[[], object]) -> float:
    """Wall time in milliseconds."""
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def least(rivals: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """Each rival's least figure. They take turns, so that noise meets them alike."""
    return [min(figures) for figures in zip(*([rival() for rival in rivals] for _ in range(rounds)), strict=True)]


def best_times(rivals: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    return least([partial(timed, rival) for rival in rivals], rounds)


def peak_megabytes(*command: str, given: str = "") -> int:
    """A child's peak starts from its parent's, so a small process starts it."""
    return int(output([sys.executable, "-c", PEAK, *command], given)) >> (20 if sys.platform == "darwin" else 10)


def print_row(*cells: object) -> None:
    """Prints one row of a Markdown table."""
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


@dataclass
class Bench:
    """The options of a run, and what it has found so far."""

    binary: Path
    cache: Path
    rounds: int
    only: Sequence[str]
    summary: list[tuple[str, ...]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        os.environ["XDG_CACHE_HOME"] = str(self.cache / "schemas")

    def run_cold(self, script: str, *flags: str) -> list[Result]:
        """Runs a script with nothing remembered of its files."""
        shutil.rmtree(self.cache / "schemas", ignore_errors=True)
        return run_iql(self.binary, script, *flags)

    def race(self, *rivals: Callable[[], object]) -> list[tuple[float, float]]:
        """The best times of the rivals, two by two."""
        times = best_times(rivals, self.rounds)
        return list(zip(times[::2], times[1::2], strict=True))

    def compare(self, title: str, columns: Sequence[tuple[str, str]], rows: Mapping[str, Callable[[], Pairs]]) -> None:
        """Prints a table of the chosen rows, with a ratio for each pair of columns. A fault costs only its row."""
        chosen = {name: row for name, row in rows.items() if not self.only or any(part in name for part in self.only)}
        if not chosen:
            return
        print_header(title, *(cell for pair in columns for cell in (*pair, "Ratio")))
        ratios = {}
        for name, row in chosen.items():
            try:
                pairs = row()
            except Fault as fault:
                self.faults.append(f"{title}: {name}: {fault}")
                print_row(name, f"Failed: {fault}")
                continue
            except Unmeasured as reason:
                print_row(name, reason)
                continue
            print_row(name, *(figure(cell) for own, other in pairs for cell in (own, other, own / other)))
            ratios[name] = [own / other for own, other in pairs]
        if not ratios:
            return
        means = [figure(geometric_mean(column)) for column in zip(*ratios.values(), strict=True)]
        print_row("Geometric mean", *(cell for mean in means for cell in ("", "", mean)))
        for index, (own_title, other_title) in enumerate(columns):
            worst, name = max((ratio[index], name) for name, ratio in ratios.items())
            measured = f"{len(ratios)} of {len(chosen)}"
            self.summary.append(
                (title, f"{own_title} / {other_title}", measured, means[index], f"{figure(worst)} ({name})")
            )

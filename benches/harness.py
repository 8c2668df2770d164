"""What the benchmarks share: running a script, and timing rivals in turn."""

import json
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

SHOWN = 20
"""How many rows of each result and pool are fetched."""


def run_iql(binary: Path, script: str) -> list[dict[str, Any]]:
    """Runs a script in a new process, and gives the result of each statement."""
    command = [str(binary), "run", "-e", script, "--format", "json", "--limit", str(SHOWN), "--timing"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def best_times(rivals: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Each rival's best wall time in milliseconds. They take turns, so that noise meets them alike."""
    best = [float("inf")] * len(rivals)
    for _ in range(rounds):
        for index, rival in enumerate(rivals):
            started = time.perf_counter()
            rival()
            best[index] = min(best[index], (time.perf_counter() - started) * 1000)
    return best


def print_row(*cells: object) -> None:
    """Prints one row of a Markdown table."""
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")

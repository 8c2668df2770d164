"""A workload's queries and traces on a scheduler and its workers, against one process."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import duck
from agree import check
from cases import Case
from harness import Bench, Pairs, run_iql
from queries import compare


@contextmanager
def started(binary: Path, *arguments: str) -> Iterator[tuple[int, str]]:
    """A process of a cluster, as its id and its address."""
    command = [str(binary), "cluster", *arguments, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.pid, process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def written(processes: list[int]) -> int:
    """The bytes that they have written to files."""
    lines = (line for process in processes for line in Path(f"/proc/{process}/io").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("write_bytes"))


def row(bench: Bench, url: str, workers: list[int], case: Case) -> Pairs:
    script, away = case.script(duck.answer(case)[:1]), ("--cluster", url)
    alone = ("--threads", str(min(len(workers), os.cpu_count() or 1)))
    before = written(workers)
    found, expected = ([it | {"ms": 0} for it in run_iql(bench.binary, script, *flags)] for flags in (away, alone))
    shuffled, stored = written(workers) - before, sum(file.stat().st_size for file in case.data.iterdir())
    check("rows and pools", found, expected)
    runs = (partial(bench.run_cold, it, *flags) for it in (case.script(), script) for flags in (away, alone))
    return [*bench.race(*runs), (max(shuffled, 1) / 1e6, stored / 1e6)]


def measure(bench: Bench, cases: list[Case]) -> None:
    columns = [("Query: cluster ms", "Alone ms"), ("With a trace: cluster ms", "Alone ms"), ("Shuffled MB", "Data MB")]
    for count in (1, 2, 4):
        with ExitStack() as stack:
            _, url = stack.enter_context(started(bench.binary, "scheduler"))
            worker = partial(started, bench.binary, "worker", "--scheduler", url, "--threads", "1")
            workers = [stack.enter_context(worker())[0] for _ in range(count)]
            compare(bench, f"Workers: {count}", columns, cases, partial(row, bench, url, workers))

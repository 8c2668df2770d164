"""A query and its first trace beside SmokedDuck, which needs a Python of its own."""

import json
from functools import partial
from pathlib import Path

import duck
from cases import Case
from harness import Bench, Fault, Pairs, Unmeasured, least, output, own_python, timed
from queries import checked, compare

HERE = Path(__file__).resolve().parent


def measure(bench: Bench, cases: list[Case]) -> None:
    """iql starts from the files. SmokedDuck starts from tables in memory, and gives only row numbers."""
    try:
        python = own_python(bench.cache / "smoked", HERE / "smoked-requirements.txt")
    except Fault:
        print("\nSmokedDuck could not be installed, so it is not timed.")
        return

    def row(case: Case) -> Pairs:
        needed = duck.answer_and_trace(case).keys()

        def smoked() -> float:
            try:
                lines = output([python, HERE / "smoked_side.py", case.sections["query"], *case.files]).splitlines()
            except Fault as fault:
                raise Unmeasured("SmokedDuck fails") from fault
            found = json.loads(next(line for line in lines if line.startswith("{")))
            # Its rules for subqueries differ from ours, so its pools need not be equal.
            if lacking := needed - set(found["tables"]):
                raise Unmeasured(f"SmokedDuck finds no row of {', '.join(sorted(lacking))}")
            return float(found["ms"])

        own, other = least([partial(timed, partial(bench.run_cold, checked(bench, case))), smoked], bench.rounds)
        return [(own, other)]

    compare(bench, "Query and first trace", [("iql ms", "SmokedDuck ms")], cases, row)

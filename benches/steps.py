"""How the time grows with the number of steps between a source and a result."""

from collections.abc import Callable
from functools import partial

from agree import check
from cases import declarations, generate
from harness import SHOWN, Bench, Pairs, output, run_iql

LENGTHS = (1000, 100)
SCALE = "0.001"

CHAINS: dict[str, tuple[str, Callable[[int], int]]] = {
    "Maps": (r"map (\(k, x) -> (k, x + 1)) {0}", lambda x: x + 1),
    "Aggregates": ("gc sum [(k, x + 1) | (k, x) <- {0}]", lambda x: x + 1),
    "Views that are each used twice": (
        "[(k, mod (x + y) 1009) | (k, x) <- {0}; (j, y) <- {0}; j = k]",
        lambda x: (x + x) % 1009,
    ),
}
"""A step over the pairs of the view before it, and what it does to each value."""


def measure(bench: Bench) -> None:
    declared = declarations("shop", generate(bench.cache, "shop", SCALE), SCALE)

    def scripts(step: str, effect: Callable[[int], int], length: int) -> list[Callable[[], object]]:
        views = "".join(f"let v{n + 1} = {step.format(f'v{n}')};\n" for n in range(length))
        query = f"{declared}let v0 = [(c.id, c.id) | c <- customers];\n{views}v{length};\n"
        traced = f"{query}trace origin (7, _) in v{length};\n"
        values = list(range(SHOWN))
        for _ in range(length):
            values = list(map(effect, values))
        result, trace = run_iql(bench.binary, traced)
        check("result", result["value"], list(enumerate(values)))
        check("pools", [(pool["source"], pool["rows"]) for pool in trace["pools"]], [("customers", [8])])
        file = bench.cache / f"chain-{length}.iql"
        file.write_text(traced)
        run = partial(run_iql, bench.binary)
        return [partial(run, query), partial(run, traced), partial(output, [bench.binary, "check", file])]

    def row(step: str, effect: Callable[[int], int]) -> Pairs:
        long, short = (scripts(step, effect, length) for length in LENGTHS)
        return bench.race(*(run for pair in zip(long, short, strict=True) for run in pair))

    columns = [
        (f"{work}: {LENGTHS[0]:,} steps ms", f"{LENGTHS[1]} steps ms") for work in ("Query", "With a trace", "`check`")
    ]
    bench.compare("Chains over 1,000 rows", columns, {name: partial(row, *chain) for name, chain in CHAINS.items()})

"""The same work through a new process, the REPL and the library, each beside a peer."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import duck
from harness import Bench, Pairs, least, output, repl, timed

COLUMNS = [("New process ms", "New peer ms"), ("REPL ms", "Open peer ms"), ("Library ms", "Open peer ms")]

Peer = Callable[[], AbstractContextManager[Callable[[], object]]]
"""Opens a peer, and gives its work."""


@contextmanager
def in_duckdb(sql: str) -> Iterator[Callable[[], object]]:
    with duck.connect() as connection:
        yield partial(duck.fetch, connection, sql)


def in_library(bench: Bench, setup: str, statements: str, mode: str = "run") -> float:
    """The time that `library.rs` reports, with nothing remembered of the files."""
    shutil.rmtree(bench.cache / "schemas", ignore_errors=True)
    return float(output([bench.binary.parent / "examples" / "library", mode, setup, statements]))


def through_each(bench: Bench, setup: str, statements: str, peer: Peer) -> Pairs:
    """The statements print one result. The setup counts only in a new process, as opening does for the peer."""

    def in_repl() -> float:
        shutil.rmtree(bench.cache / "schemas", ignore_errors=True)
        with repl(bench.binary) as ask:
            ask(setup + "0;")
            return timed(partial(ask, statements))

    def new_peer() -> None:
        with peer() as work:
            work()

    def open_peer() -> float:
        with peer() as work:
            return timed(work)

    typed, called, other = least(
        [in_repl, partial(in_library, bench, setup + "0;", statements), open_peer], bench.rounds
    )
    return [*bench.race(partial(bench.run_cold, setup + statements), new_peer), (typed, other), (called, other)]

"""How soon the language server answers while a long script is edited."""

import json
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from harness import Bench, Fault, figure, print_header, print_row, timed

LENGTHS = (1000, 10_000, 100_000)
EDITS = 40
CHAIN = 1000
"""How many lines of views read each other, before one starts from the source again."""


def line(number: int) -> str:
    if number % 2:
        return f"let f{number} x = if x > {number} then x - 1 else x + 1;"
    earlier = "orders" if number % CHAIN == 2 else f"v{number - 2}"
    return f"let v{number} = [{{id: r.id, total: f{number - 1} r.total}} | r <- {earlier}; r.id > 0];"


class Editor:
    """One open script, with a cursor just after the `r.` of a condition in its middle."""

    def __init__(self, server: subprocess.Popen[bytes], file: Path, length: int) -> None:
        assert server.stdin and server.stdout
        self.input, self.output, self.uri, self.version = server.stdin, server.stdout, file.as_uri(), 1
        self.lines = ['source orders from "editor.csv";', *map(line, range(1, length))]
        self.cursor = {"line": length // 2, "character": self.lines[length // 2].rindex("id > 0")}
        self.ask("initialize", {"capabilities": {}, "trace": "messages"})

    def send(self, method: str, params: object, **more: int) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.input.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.input.flush()

    def wait(self, is_wanted: Callable[[dict[str, Any]], bool]) -> dict[str, Any]:
        while header := self.output.readline():
            self.output.readline()
            message: dict[str, Any] = json.loads(self.output.read(int(header.split()[1])))
            if is_wanted(message):
                return message
        raise Fault("the server ended")

    def ask(self, method: str, params: object) -> dict[str, Any]:
        self.send(method, params, id=1)
        result: dict[str, Any] = self.wait(lambda message: "id" in message).get("result") or {}
        return result

    def open(self) -> None:
        item = {"uri": self.uri, "languageId": "iql", "version": 1, "text": "\n".join(self.lines)}
        self.send("textDocument/didOpen", {"textDocument": item})
        self.wait(lambda message: message["params"].get("message", "").endswith("checked in full"))

    def replace(self, old: str, new: str, errors: int) -> None:
        """Replaces the text at the cursor, and waits for the diagnostics."""
        self.version += 1
        end = {**self.cursor, "character": self.cursor["character"] + len(old)}
        change = {"range": {"start": self.cursor, "end": end}, "text": new}
        document = {"uri": self.uri, "version": self.version}
        self.send("textDocument/didChange", {"textDocument": document, "contentChanges": [change]})
        found = self.wait(lambda message: message["params"].get("version") == self.version)["params"]["diagnostics"]
        if len(found) != errors:
            raise Fault(f"`{new}` gave {found}")

    def expect(self, method: str, text: str) -> None:
        answer = self.ask(f"textDocument/{method}", {"textDocument": {"uri": self.uri}, "position": self.cursor})
        if text not in json.dumps(answer):
            raise Fault(f"{method} gave {answer}")


def row(bench: Bench, length: int) -> list[str]:
    with subprocess.Popen([bench.binary, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        editor = Editor(server, bench.cache / "editor.iql", length)
        opening = timed(editor.open)
        steps = [("id", "di", 1), ("di", "id", 0), ("id", "(", 1), ("(", "id", 0)] * (EDITS // 4)
        edits = [timed(partial(editor.replace, *step)) for step in steps]
        questions = [("completion", '"total"'), ("hover", "id : int")]
        answers = [median(timed(partial(editor.expect, *question)) for _ in range(EDITS)) for question in questions]
    return [figure(time) for time in (opening, median(edits), max(edits), *answers)]


def measure(bench: Bench) -> None:
    (bench.cache / "editor.csv").write_text("id,total\n1,10.50\n2,7.00\n")
    titles = ("Opening and a full check", "Edit to diagnostics: median", "Worst", "Completion", "Hover")
    print_header("Lines of a script", *(f"{title} ms" for title in titles))
    for length in LENGTHS:
        try:
            print_row(f"{length:,}", *row(bench, length))
        except Fault as fault:
            bench.faults.append(f"Editor: {length} lines: {fault}")
            print_row(f"{length:,}", f"Failed: {fault}")

"""`iql serve` end to end over HTTP, beside plain synced SQLite inserts of the same batches."""

import json
import re
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import quantiles
from uuid import NAMESPACE_OID, uuid5

from harness import Bench, Fault, Pairs, least, output, timed

BATCH = 1000
SENDERS = 4

RECORDS = r"""
system hr { schema person = {id: int, name: string, born: int, city: string, pay: decimal(2)} key (id); }
system crm { schema contact = {id: int, name: string, age: int} key (id); }
route people {
  wait hr.person as p;
  transform p with \p -> {id: p.id, name: p.name, age: 2026 - p.born} as c;
  filter c with \c -> c.age >= 18;
  propagate c to crm.contact;
}"""

DOCUMENTS = """
system hr { schema person = xml; }
system crm { schema contact = xml; }
route people { wait hr.person as p; transform p with xslt "contact.xslt" as c; propagate c to crm.contact; }"""

STYLESHEET = """<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output omit-xml-declaration="yes"/>
  <xsl:template match="/person">
    <xsl:if test="2026 - born >= 18">
      <contact id="{@id}"><xsl:copy-of select="name"/><age><xsl:value-of select="2026 - born"/></age></contact>
    </xsl:if>
  </xsl:template>
</xsl:stylesheet>"""

OTHER = r"""
system s{0} {{ schema row = {{id: int, n: int}} key (id); schema big = {{id: int, n: int}} key (id); }}
route r{0} {{ wait s{0}.row as r; filter r with \r -> r.n > {0}; propagate r to s{0}.big; }}"""


def born(number: int) -> int:
    """One person in ten is too young for the filter."""
    return 2020 if number % 10 == 9 else 1950 + number % 50


def record(number: int) -> str:
    body = f'{{"id":{number},"name":"Person {number}","born":{born(number)},"city":"Stuttgart","pay":3100.50}}'
    return f'{{"id":"m{number:09}","action":"insert","body":{body}}}'


def scattered(number: int) -> str:
    return record(number).replace(f"m{number:09}", str(uuid5(NAMESPACE_OID, str(number))))


def document(number: int) -> str:
    fields = f"<name>Person {number}</name><born>{born(number)}</born><city>Stuttgart</city><pay>3100.50</pay>"
    return f'{{"id":"m{number:09}","action":"insert","body":"<person id=\'{number}\'>{fields}</person>"}}'


def batches(line: Callable[[int], str], count: int) -> Iterator[bytes]:
    return ("\n".join(map(line, range(first, first + BATCH))).encode() for first in range(0, count, BATCH))


@dataclass
class Client:
    """One system, on a connection that it keeps."""

    connection: HTTPConnection
    system: str
    token: str

    def begin(self, method: str, path: str, body: bytes | None = None) -> None:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/x-ndjson"}
        self.connection.request(method, f"/systems/{self.system}/{path}", body, headers)

    def finish(self) -> bytes:
        response = self.connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise Fault(f"the server answered {response.status}: {body.decode().strip()}")
        return body

    def post(self, path: str, body: bytes) -> None:
        self.begin("POST", path, body)
        self.finish()

    def send(self, bodies: Iterable[bytes]) -> None:
        for body in bodies:
            self.post("messages", body)

    def receive(self, count: int) -> Iterator[bytes]:
        """Fetches and acknowledges until so many messages have come."""
        seq = 0
        while seq < count:
            self.begin("GET", "messages?max=50000&wait=60")
            if not (lines := self.finish()):
                raise Fault(f"only {seq} of {count} messages came")
            seq += lines.count(b"\n")
            self.post("ack", b'{"seq":%d}' % seq)
            yield lines


@contextmanager
def served(
    bench: Bench,
    script: str,
    systems: Sequence[str] = ("hr", "crm"),
    within: Path | None = None,
    before: Callable[[Path], None] = lambda folder: None,
) -> Iterator[tuple[Callable[[str], Client], int]]:
    """A server with default settings on a new store: a way to connect as a system, and its process's id."""
    with tempfile.TemporaryDirectory(dir=within or bench.cache) as name:
        folder = Path(name)
        (folder / "hub.iql").write_text(script)
        (folder / "contact.xslt").write_text(STYLESHEET)
        store = ["--store", str(folder / "store")]
        tokens = {system: output([bench.binary, "token", system, *store]).strip() for system in systems}
        before(folder)
        command = [str(bench.binary), "serve", str(folder / "hub.iql"), *store, "--listen", "127.0.0.1:0"]
        with subprocess.Popen([*command, "--log-level", "warn"], stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                if not (address := process.stdout.readline().strip().partition("//")[2]):
                    raise Fault("the server did not start")
                yield (lambda system: Client(HTTPConnection(address), system, tokens[system])), process.pid
            finally:
                process.kill()


@contextmanager
def plain(bench: Bench) -> Iterator[Callable[[Sequence[str]], float]]:
    """A table in a new file, synced as the store is: a way to time one transaction that inserts lines."""
    with tempfile.TemporaryDirectory(dir=bench.cache) as folder, closing(sqlite3.connect(f"{folder}/plain")) as db:
        db.executescript("pragma journal_mode = wal; pragma synchronous = full; create table t (line text)")

        def insert(lines: Sequence[str]) -> None:
            with db:
                db.executemany("insert into t values (?)", zip(lines))

        yield lambda lines: timed(partial(insert, lines))


def plain_microseconds(bench: Bench, bodies: Sequence[bytes]) -> float:
    with plain(bench) as insert:
        return sum(insert(body.decode().split("\n")) for body in bodies) * 1000 / (len(bodies) * BATCH)


def microseconds(bench: Bench, script: str, bodies: Sequence[bytes]) -> float:
    """For each message, from the first request until the last delivery is acknowledged."""
    count = len(bodies) * BATCH
    with served(bench, script) as (connect, _), ThreadPoolExecutor(SENDERS) as pool:
        started = time.perf_counter()
        sending = [pool.submit(connect("hr").send, bodies[first::SENDERS]) for first in range(SENDERS)]
        received = b"".join(connect("crm").receive(count // 10 * 9))
        for sender in sending:
            sender.result()
        elapsed = time.perf_counter() - started
    found = sorted((int(number), int(age)) for number, age in re.findall(rb"Person (\d+)\D+(\d+)", received))
    if found != [(number, 2026 - born(number)) for number in range(count) if born(number) <= 2008]:
        raise Fault("other messages came than were due")
    return elapsed * 1e6 / count


def throughput(bench: Bench, script: str, line: Callable[[int], str], count: int) -> Pairs:
    bodies = list(batches(line, count))
    rivals = [partial(microseconds, bench, script, bodies), partial(plain_microseconds, bench, bodies)]
    own, other = least(rivals, bench.rounds)
    return [(own, other)]


def crowded(bench: Bench) -> Pairs:
    bodies, script = list(batches(record, 200_000)), RECORDS + "".join(map(OTHER.format, range(9999)))
    rivals = [partial(microseconds, bench, it, bodies) for it in (script, RECORDS)]
    own, alone, other = least([*rivals, partial(plain_microseconds, bench, bodies)], bench.rounds)
    return [(own, alone), (own, other)]


def latency(bench: Bench) -> Pairs:
    """From the start of a request with one message until a waiting receiver has it. The rivals take turns."""
    with served(bench, RECORDS) as (connect, _), plain(bench) as insert:
        sender, receiver, own, other = connect("hr"), connect("crm"), [], []
        for seq in range(1, 400 * bench.rounds + 1):
            line = record(10 * seq)
            receiver.begin("GET", "messages?wait=60")
            other.append(insert([line]))
            started = time.perf_counter()
            sender.begin("POST", "messages", line.encode())
            received = receiver.finish()
            own.append((time.perf_counter() - started) * 1000)
            sender.finish()
            if json.loads(received)["body"]["id"] != 10 * seq:
                raise Fault("another message came than was sent")
            receiver.post("ack", b'{"seq":%d}' % seq)
    return [(quantiles(own, n=100)[place], quantiles(other, n=100)[place]) for place in (49, 98)]


def peak(process: int) -> float:
    """The most megabytes of memory that it has had. Linux tells it."""
    return int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def backlog(bench: Bench, count: int) -> Pairs:
    """The peak of memory while the queue fills with no receiver, and is then emptied."""
    with served(bench, RECORDS) as (connect, process):
        filling = timed(partial(connect("hr").send, batches(lambda number: record(10 * number), count)))
        emptying = timed(lambda: sum(map(len, connect("crm").receive(count))))
        megabytes = peak(process)
    other = plain_microseconds(bench, list(batches(record, 200_000)))
    return [(megabytes, 200), ((filling + emptying) * 1000 / count, other)]


def measure(bench: Bench, scale: str) -> None:
    each = ("iql µs a message", "SQLite µs")
    rows: dict[str, Callable[[], Pairs]] = {
        "Records, a transform and a filter": partial(throughput, bench, RECORDS, record, 500_000),
        "The same, with UUIDs as ids": partial(throughput, bench, RECORDS, scattered, 1_000_000),
        "XML through XSLT": partial(throughput, bench, DOCUMENTS, document, 200_000),
    }
    bench.compare(f"The server, batches of {BATCH:,} from {SENDERS} senders", [each], rows)
    columns = [("iql median ms", "SQLite ms"), ("iql 99th percentile ms", "SQLite ms")]
    bench.compare("The server, one message", columns, {"Latency": partial(latency, bench)})
    columns = [("iql µs a message", "With one dependency µs"), each]
    bench.compare("The server, records", columns, {"10,000 dependencies": partial(crowded, bench)})
    count = int(float(scale) * 10_000) * BATCH
    rows = {f"A backlog of {count:,}": partial(backlog, bench, count)}
    bench.compare("The server, one sender", [("Peak MB", "Goal MB"), each], rows)

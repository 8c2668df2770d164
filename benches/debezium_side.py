"""Run by Debezium's own Python: takes so many changes from the slot `debezium`, and reports the time and the peak.

The time starts with the first batch, so it leaves out starting Java. The consumer only fetches each change's JSON.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

TUNING = {
    "max.batch.size": 8192,
    "max.queue.size": 32768,
    "poll.interval.ms": 10,
    "converter.schemas.enable": "false",
    "key.converter.schemas.enable": "false",
    "value.converter.schemas.enable": "false",
    "tombstones.on.delete": "false",
    "record.processing.threads": os.cpu_count(),
}
JAVA = ["-Xmx512m", "-XX:-UseG1GC", "-XX:+UseParallelGC"]


class Consumer:
    def __init__(self, count: int) -> None:
        self.left, self.started = count, 0.0

    def handleJsonBatch(self, records: Iterable[Any]) -> None:
        self.started = self.started or time.perf_counter()
        self.left -= len([str(record.value()) for record in records])
        if self.left <= 0:
            peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
            print(json.dumps({"seconds": time.perf_counter() - self.started, "megabytes": peak}), flush=True)
            os._exit(0)


def main(port: str, count: str) -> None:
    properties = {
        "name": "bench",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
        "offset.storage.file.filename": "offsets",
        "database.hostname": "127.0.0.1",
        "database.port": port,
        "database.user": "bench",
        "database.dbname": "shop",
        "topic.prefix": "shop",
        "plugin.name": "pgoutput",
        "slot.name": "debezium",
        "publication.name": "debezium",
        "snapshot.mode": "no_data",
    }
    Path("offsets").unlink(missing_ok=True)
    engine = importlib.import_module("pydbzengine").DebeziumEngine
    engine(properties | TUNING, Consumer(int(count)), jvm_opts=JAVA).run()


if __name__ == "__main__":
    main(*sys.argv[1:])

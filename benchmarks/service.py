"""The time of one row: in Python, and through the example's service, beside a random forest's."""

import json
import logging
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from benchmarks.common.generated import write_task
from benchmarks.common.running import print_table, timed
from examples.service import make_app
from kccadaml import adapt, load_model
from kccadaml.io.reader import read_table

REPEATS = 200


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def milliseconds(work: Callable[[], object]) -> float:
    return 1000 * statistics.median(timed(work)[0] for _ in range(REPEATS))


def post(port: int, record: dict[str, Any]) -> None:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/", json.dumps(record))
    assert connection.getresponse().status == 200
    connection.close()


def measure(source: Path, target: Path, label: str, path: Path) -> list[float]:
    adapt(source, target, label=label, model=path)
    model, rows = load_model(path), read_table(source, [label])
    record = {name: rows.text(name)[0].as_py() for name in model.schema.names}
    X, y = model.schema.encode(rows)[0], model.schema.known_labels(rows)
    forest = RandomForestClassifier(random_state=0).fit(X, y.astype(np.int64))
    with make_server("127.0.0.1", 0, make_app(str(path)), handler_class=_QuietHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        works: list[Callable[[], object]] = [
            partial(model.predict, record),
            partial(post, server.server_port, record),
            partial(model.explain, record),
            partial(forest.predict, X[:1]),
        ]
        times = list(map(milliseconds, works))
        server.shutdown()
    return [*times, times[0] / times[-1]]


def main() -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        folder, examples = Path(name), Path("examples")
        write_task(folder, 4500)
        tasks = {
            "20 mixed columns": (folder / "source.parquet", folder / "target.parquet", "y"),
            "tickets, with text": (examples / "last_year.csv", examples / "this_year.csv", "team"),
        }
        rows = [[title, *measure(*task, folder / "model")] for title, task in tasks.items()]
    header = ["Task", "predict", "Over HTTP", "explain", "The forest", "predict ÷ forest"]
    print_table(header, rows)


if __name__ == "__main__":
    main()

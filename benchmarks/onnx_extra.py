"""The CPU time of `kccadaml predict` with only the `onnx` extra, beside sentence-transformers'.

It installs this checkout into a fresh environment, and needs the `encoders` extra in this one.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from benchmarks.common.running import print_table
from benchmarks.common.texts import text_shifts
from benchmarks.encoders import FASTEST
from kccadaml.encoders.encoder import RECOMMENDED_TEXT, open_pretrained
from kccadaml.encoders.weights import checked_folder
from kccadaml.runtime.fingerprint import PIPELINE

FIT_ROWS, LABELS, FRESH_TEXTS, ROUNDS = 500, 50, 1000, 3
ENCODE = """
import csv, sys
from sentence_transformers import SentenceTransformer
texts = [row["text"] for row in csv.DictReader(open("fresh.csv", encoding="utf-8", newline=""))]
SentenceTransformer(sys.argv[1], device="cpu").encode(texts)
"""


def write_files(folder: Path) -> None:
    old, new = (list({text: y for y, text in side}.items()) for side in text_shifts()["tweets"])
    for rows in (old, new):
        random.Random(0).shuffle(rows)
    target = [(text, y if row < LABELS else "") for row, (text, y) in enumerate(new[:FIT_ROWS])]
    fresh = new[FIT_ROWS : FIT_ROWS + FRESH_TEXTS]
    assert len(fresh) == FRESH_TEXTS
    for name, rows in {"old": old[:FIT_ROWS], "new": target, "fresh": fresh}.items():
        table = pa.table(list(zip(*rows, strict=True)), names=["text", "label"])
        csv.write_csv(table, folder / f"{name}.csv")


def cpu_seconds(folder: Path, *command: str | Path) -> float:
    """On one thread, with an empty cache of vectors."""
    with tempfile.TemporaryDirectory() as cache:
        settings = {"KCCADAML_CACHE": cache, "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
        before = os.times()
        subprocess.run(
            command, cwd=folder, env=os.environ | settings, check=True, capture_output=True
        )
        after = os.times()
    return after.children_user + after.children_system - sum(before[2:4])


def main() -> None:
    original = checked_folder(FASTEST, open_pretrained("text", FASTEST).revision)
    with tempfile.TemporaryDirectory() as name:
        folder, programs = Path(name), Path(name, "venv/bin")
        venv.create(programs.parent, with_pip=True)
        cpu_seconds(folder, programs / "pip", "install", f"{PIPELINE}[onnx]")
        write_files(folder)
        fit = f"fit old.csv new.csv --label label --model m --encoder {RECOMMENDED_TEXT}"
        cpu_seconds(folder, programs / "kccadaml", *fit.split())
        predict = ("predict", "m", "fresh.csv", "--output", "p.csv", "--jobs", "1")
        rounds = [
            (
                cpu_seconds(folder, programs / "kccadaml", *predict),
                cpu_seconds(folder, sys.executable, "-c", ENCODE, original),
            )
            for _ in range(1 + ROUNDS)
        ][1:]  # the first only warms the caches of the disk and of Python
    medians = [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]
    ratio = statistics.median(ours / theirs for ours, theirs in rounds)
    header = ["Texts", "kccadaml predict", "sentence-transformers", "Ratio"]
    print_table(header, [[FRESH_TEXTS, *medians, ratio]])


if __name__ == "__main__":
    main()

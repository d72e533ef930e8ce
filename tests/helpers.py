"""Small seeded problems, and ways to run the product as a user would."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.common.steps import prepare
from benchmarks.common.tasks import Problem

ROOT = Path(__file__).parent.parent
SOURCE, TARGET = ROOT / "examples/last_year.csv", ROOT / "examples/this_year.csv"


def blobs(n_classes=2, n_source=90, n_target=120, labelled=4, shift=2.0, width=6, seed=0):
    """Gaussian classes whose centres move between the domains. `labelled` is for each class."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_source + n_target) % n_classes
    domain = np.where(np.arange(len(truth)) < n_source, 1, -1)
    centres, moves = 4.5 * np.eye(n_classes, width), rng.normal(size=(n_classes, width))
    moves *= shift / np.linalg.norm(moves, axis=1, keepdims=True)
    X = centres[truth] + rng.normal(size=(len(truth), width)) + moves[truth] * (domain < 0)[:, None]
    hidden = np.arange(len(truth)) >= n_source + labelled * n_classes
    return SimpleNamespace(
        X=X, y=np.where(hidden, -1, truth), domain=domain, truth=truth, hidden=hidden
    )


def prepared(n_landmarks=None, **options):
    task = blobs(**options)
    return prepare(Problem(task.X, task.y, task.domain, task.truth), n_landmarks or "auto")


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def parse_csv(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def environment(**extra):
    """As after activating the virtual environment."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("DASK_", "GIT_"))}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    identity = {f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")}
    identity |= {f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")}
    return {**inherited, **identity, "PATH": path, "DVC_NO_ANALYTICS": "1", **extra}


def shell(command, cwd, fails=False, **extra):
    """Run a command, check how it ended, and return all that it printed."""
    done = subprocess.run(
        ["bash", "-ec", command],
        cwd=cwd,
        env=environment(**extra),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert bool(done.returncode) == fails, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout

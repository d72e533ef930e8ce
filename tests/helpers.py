"""Small seeded problems, and ways to run the product as a user would."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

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


def nonlinear(kind="classes", n_source=400, n_target=300, labelled=40, seed=0):
    """A table unlike blobs: steps, a skewed column, a category and noise, shifted in level.

    Returns a frame, the shown labels, the domains, and the hidden rows with their labels.
    """
    rng, size = np.random.default_rng(seed), n_source + n_target
    domain = np.where(np.arange(size) < n_source, 0, -1)
    a, b, c, noise = rng.normal(0.3 * (domain < 0), size=(4, size))
    shop = rng.choice(["north", "south", "east"], size)
    signal = 3 * (np.abs(a) > 0.8) + 1.5 * b + 1.5 * (shop == "south") - 2 + 2 * (domain < 0)
    if kind == "classes":
        truth = np.where(signal + 0.7 * rng.logistic(size=size) > 1, "yes", "no").astype(object)
    else:
        truth = 20 + signal + 0.5 * rng.normal(size=size)
    hidden = np.arange(size) >= n_source + labelled
    X = pd.DataFrame({"a": a, "b": np.exp(b), "c": c, "noise": 100 * noise, "shop": shop})
    y = np.where(hidden, None if kind == "classes" else np.nan, truth)
    return SimpleNamespace(X=X, y=y, domain=domain, truth=truth, hidden=hidden)


def visits(n_patients=60, n_visits=5, labelled=10, seed=0):
    """Patients, in each domain. `weight` identifies one, and says nothing of the label's level.

    The first `labelled` patients of the target are labelled whole. The fields are `nonlinear`'s.
    """
    rng, size = np.random.default_rng(seed), 2 * n_patients * n_visits
    patient = np.repeat(np.arange(2 * n_patients), n_visits)
    weight, level = rng.normal(size=(2, 2 * n_patients))[:, patient]
    X = pd.DataFrame({"weight": weight, "dose": rng.normal(size=size)})
    truth = 5 * level + X["dose"].to_numpy() + 0.2 * rng.normal(size=size)
    hidden, domain = patient >= n_patients + labelled, np.where(patient < n_patients, 0, -1)
    X["patient"] = [f"P{name}" for name in rng.permutation(2 * n_patients)[patient]]
    y = np.where(hidden, np.nan, truth)
    return SimpleNamespace(X=X, y=y, domain=domain, truth=truth, hidden=hidden)


def drifting(size=200, labelled=40, seed=0):
    """A row a day. The target's label climbs, and only its first days are labelled."""
    rng, day = np.random.default_rng(seed), np.arange(2 * size)
    X = pd.DataFrame(
        {"a": rng.normal(size=2 * size), "day": pd.date_range("2020", periods=2 * size)}
    )
    truth = X["a"].to_numpy() + np.maximum(day - size, 0) / 10 + 0.1 * rng.normal(size=2 * size)
    hidden, domain = day >= size + labelled, np.where(day < size, 0, -1)
    y = np.where(hidden, np.nan, truth)
    return SimpleNamespace(X=X, y=y, domain=domain, truth=truth, hidden=hidden)


def scored(kind="classes", labelled=40, seed=0):
    """`nonlinear`'s target alone, with a column `old`: the scores of a noisy model of the source.

    For classes, that is the probability of "yes". It knows nothing of the target's shift in level.
    """
    task, rng = nonlinear(kind, labelled=labelled, seed=seed), np.random.default_rng(seed + 1)
    in_target = task.domain < 0
    X = task.X[in_target].reset_index(drop=True)
    signal = 3 * (X["a"].abs() > 0.8) + 1.5 * np.log(X["b"]) + 1.5 * (X["shop"] == "south") - 2
    signal += 0.3 * rng.normal(size=len(X))
    X["old"] = 1 / (1 + np.exp(1 - signal)) if kind == "classes" else 20 + signal
    rest = {name: value[in_target] for name, value in vars(task).items() if name != "X"}
    return SimpleNamespace(X=X, **rest)


def hidden_rmse(model, task):
    return np.sqrt(np.mean((model.predict(task.X[task.hidden]) - task.truth[task.hidden]) ** 2))


def write_task(folder, task):
    """As s.csv and t.csv with the label y; and all.csv, the target with every label."""
    rows, in_target = task.X.assign(y=task.y), task.domain < 0
    rows[~in_target].to_csv(folder / "s.csv", index=False)
    rows[in_target].to_csv(folder / "t.csv", index=False)
    task.X.assign(y=task.truth)[task.hidden].to_csv(folder / "all.csv", index=False)
    return folder / "s.csv", folder / "t.csv"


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

"""scikit-learn's forest and boosting as whole processes, on the files in the working folder."""

import sys
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import cross_val_predict


def _read(*names: str) -> tuple[Any, Any]:
    rows = pd.concat([pd.read_parquet(name) for name in names], ignore_index=True)
    return pd.get_dummies(rows.drop(columns="y"), dtype=np.float32), rows["y"]


def six_forests() -> None:
    X, y = _read("source.parquet", "target.parquet")
    X, y = X[y.notna()], y.dropna().to_numpy(str)
    cross_val_predict(RandomForestClassifier(random_state=0), X, y, cv=5)
    joblib.dump(RandomForestClassifier(random_state=0).fit(X, y), "forest")


def forest_predicts(name: str) -> None:
    forest = joblib.load("forest")
    found = pd.DataFrame(forest.predict_proba(_read(name)[0]), columns=forest.classes_)
    found.assign(prediction=found.idxmax(axis=1)).to_parquet("forest.parquet")


def boosting() -> None:
    """One pooled fit, and the target's predictions."""
    X, y = _read("source.parquet", "target.parquet")
    X["target"] = np.arange(len(X)) >= len(X) - len(X) // 3
    known = y.notna()
    model = HistGradientBoostingClassifier(random_state=0)
    model.fit(X[known], y[known].to_numpy(str), np.where(X["target"][known], 5, 1))
    np.save("boosting.npy", model.predict_proba(X[X["target"]]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kccadaml import InputError, evaluate, load_model
from kccadaml.storage.model_file import write_model
from tests.helpers import TARGET

VERSION_1 = Path(__file__).with_name("version_1")
VERSION_2 = Path(__file__).with_name("version_2")
VERSION_3 = Path(__file__).with_name("version_3")


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_a_version_1_file_still_predicts_what_it_did(name):
    """These files stand for users' stored models. Never write them again."""
    model, expected = load_model(VERSION_1 / f"{name}.kcca"), pd.read_csv(VERSION_1 / f"{name}.csv")
    assert_allclose(model.predict_proba(VERSION_1 / "rows.csv"), expected.iloc[:, 2:], atol=1e-6)
    assert list(model.predict(VERSION_1 / "rows.csv")) == list(expected["prediction"])
    assert model.evidence["rows"] == 8
    assert set(model.best_params) == {"a", "lam"}


def test_a_reload_changes_nothing_and_frames_predict_as_files_do(fitted, tmp_path):
    model = load_model(fitted / "model.kcca")
    write_model(model, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (fitted / "model.kcca").read_bytes()
    frame = pd.read_csv(TARGET).iloc[:, ::-1]
    assert_array_equal(model.predict_proba(frame), model.predict_proba(TARGET))
    assert_array_equal(model.predict(frame.to_dict("list")), model.predict(TARGET))


def rewritten(path, change, original=VERSION_1 / "sparse.kcca"):
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(path, "w") as new:
        manifest = json.loads(old.read("manifest.json"))
        change(manifest)
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == "manifest.json" else old.read(name))
    return path


def test_a_newer_version_asks_for_an_upgrade(tmp_path):
    with pytest.raises(InputError, match=r"version 5, newer.*Upgrade"):
        load_model(rewritten(tmp_path / "m", lambda manifest: manifest.update(version=5)))


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest.pop("kernel"),
        lambda manifest: manifest.update(version="1"),
        lambda manifest: manifest["kernel"].update(name="other"),
        lambda manifest: manifest["schema"]["columns"].pop(),
        lambda manifest: manifest["schema"]["classes"].append("third"),
    ],
)
def test_parts_that_do_not_fit_are_damage(change, tmp_path):
    with pytest.raises(InputError, match="damaged"):
        load_model(rewritten(tmp_path / "m", change))


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_a_cut_or_flipped_file_is_refused_or_unharmed(name, tmp_path):
    data, rng = (VERSION_1 / f"{name}.kcca").read_bytes(), np.random.default_rng(0)
    expected = load_model(VERSION_1 / f"{name}.kcca").predict_proba(VERSION_1 / "rows.csv")
    refused = 0
    for at in rng.integers(len(data), size=150):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]):
            (tmp_path / "m").write_bytes(damaged)
            try:
                model = load_model(tmp_path / "m")
            except InputError:
                refused += 1
            else:
                assert_array_equal(model.predict_proba(VERSION_1 / "rows.csv"), expected)
    assert refused > 250


@pytest.mark.parametrize("name", ["classes", "number", "text"])
def test_a_version_2_file_still_predicts_what_it_did(name, tmp_path):
    """These files stand for users' stored models too. Never write them again."""
    model, expected = load_model(VERSION_2 / f"{name}.kcca"), pd.read_csv(VERSION_2 / f"{name}.csv")
    write_model(model, tmp_path / "m")  # as it is stored inside an update
    for opened in (model, load_model(tmp_path / "m")):
        found = opened.predict_proba if model.classes else opened.predict_interval
        assert_allclose(found(VERSION_2 / "rows.jsonl"), expected.iloc[:, 2:], atol=1e-4)


@pytest.mark.parametrize("path", sorted(VERSION_3.glob("*.kcca")), ids=lambda path: path.stem)
def test_a_version_3_file_still_predicts_what_it_did(path, tmp_path, monkeypatch):
    """And so do these. Never write them again."""
    tolerance = 1e-4
    if library := {"onnx": "onnxruntime", "tuned": "torch"}.get(path.stem):
        pytest.importorskip(library)
        monkeypatch.setenv("KCCADAML_CACHE", str(tmp_path))
        tolerance = 0.03  # CPUs differ in their 8-bit and 16-bit products
    model, expected = load_model(path), pd.read_csv(path.with_suffix(".csv"))
    found = model.predict_proba if model.classes else model.predict_interval
    assert_allclose(found(VERSION_3 / "rows.jsonl"), expected.iloc[:, 2:], 1e-4, tolerance)


@pytest.mark.parametrize(
    ("path", "rows", "column"),
    [
        (VERSION_1 / "dense.kcca", VERSION_1 / "rows.csv", "colour"),
        *((VERSION_2 / f"{n}.kcca", VERSION_2 / "rows.jsonl", "kind") for n in ("number", "text")),
        *(
            (VERSION_3 / f"{name}.kcca", VERSION_3 / "rows.jsonl", "kind")
            for name in ("classes", "matrix", "number", "scores", "update")
        ),
    ],
)
def test_an_earlier_file_is_watched_with_no_label(path, rows, column, tmp_path):
    model = load_model(path)
    rows = pd.read_csv(rows) if rows.suffix == ".csv" else pd.read_json(rows, lines=True)
    rows = pd.concat([rows.drop(columns=model.schema.label, errors="ignore")] * 5)
    found = evaluate(model, rows, by=column, report=tmp_path / "page.html")
    assert found["is_guess"] and found.segments.unlabelled.sum() == len(rows)
    if model.classes:
        shares = [found["shares"][name]["value"] for name in model.classes]
        assert_allclose(shares, 100 * model.predict_proba(rows).mean(axis=0), atol=0.1)
    else:
        assert found["mean"]["value"] == pytest.approx(model.predict(rows).mean(), rel=1e-3)


def leaves(node, path=()):
    if not isinstance(node, dict | list):
        yield path
    elif "map" not in path:
        for key, item in node.items() if isinstance(node, dict) else enumerate(node[:2]):
            yield from leaves(item, (*path, key))


@pytest.mark.parametrize("name", ["classes", "number"])
def test_a_wrong_type_anywhere_is_damage(name, tmp_path):
    with zipfile.ZipFile(VERSION_2 / f"{name}.kcca") as archive:
        paths = list(leaves(json.loads(archive.read("manifest.json"))))
    for position in np.random.default_rng(0).choice(len(paths), 60, replace=False):

        def change(node, path=paths[position]):
            for key in path[:-1]:
                node = node[key]
            node[path[-1]] = 7.5 if isinstance(node[path[-1]], str) else [["x"]]

        with pytest.raises(InputError, match="damaged"):
            load_model(rewritten(tmp_path / "m", change, VERSION_2 / f"{name}.kcca"))

"""Every field of every stored part is edited in turn. The file is refused, or it still works."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kccadaml import InputError, adapt, load_model
from kccadaml.runtime.archive import write_archive
from kccadaml.storage.model_file import write_model
from kccadaml.storage.parts import PARTS

FOLDER = Path(__file__).with_name("version_3")
ROWS = pd.DataFrame(map(json.loads, (FOLDER / "rows.jsonl").read_text().splitlines()))
NEED_ENCODERS = ("onnx", "tuned")
NAMES = ["scores", "matrix", "update", "segments", "number", "share", "classes", *NEED_ENCODERS]
# An image column needs a large download, and the others are made only from versions 1 and 2.
IN_NO_FILE = {"image column", "version 1 category column", "version 2 teacher", "logs"}
NUMBERS = [float("nan"), float("inf"), -1, 0, 10**9, 1e300]


def opened(name, folder=FOLDER):
    with zipfile.ZipFile(folder / f"{name}.kcca") as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        arrays = {m.removesuffix(".npy"): np.load(io.BytesIO(archive.read(m))) for m in members}
        return json.loads(archive.read("manifest.json")), arrays


def places(node, where=("", "")):
    """Each value that can be edited: its part and field, its container, and its key there."""
    for key, item in node.items() if isinstance(node, dict) else enumerate(node[:20]):
        if key == "fields":
            for field, value in item.items():
                yield (node["part"], field), item, field
                if isinstance(value, dict | list):
                    yield from places(value, (node["part"], field))
        elif key not in ("part", "npy"):
            here = (*where[:2], key) if where[1] == "evidence" and key != "map" else where
            yield here, node, key
            if isinstance(item, dict | list):
                yield from places(item, here)


def with_one(array, value, rng):
    edited = array.astype(float if isinstance(value, float) or array.dtype.kind == "f" else int)
    edited.flat[rng.integers(array.size)] = value
    return edited


def edits(value, arrays, rng):
    """Other values for a place, each with whether it must be refused."""
    if isinstance(value, dict) and "npy" in value:
        array = arrays[value["npy"]]
        yield array[None, None], True
        yield array.astype(str), True
        if array.size:
            yield with_one(array, float("nan"), rng), True
            yield from ((with_one(array, number, rng), False) for number in NUMBERS[1:])
            yield from ((part, False) for part in (array[:1], array[:-1], array[..., :1], -array))
            yield np.zeros_like(array), False
    elif isinstance(value, list):
        yield from ((other, False) for other in ([], value[:-1], value + value[:1], None))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield from ((number, False) for number in (*NUMBERS, "x", None))
    else:
        yield from ((other, False) for other in (None, "x", 7.5))


def use(path, name):
    model = load_model(path)
    if name in NEED_ENCODERS:
        return
    found = model.predict_proba(ROWS) if model.classes else model.predict_interval(ROWS)
    assert not np.isnan(found).any()
    assert np.isfinite(found).all() or not model.evidence["rows"]
    if model.schema.label in ROWS:
        model.evaluate(ROWS)
    if model.classes:
        model.with_threshold(recall=0.5)


def faults(name, path, seen, share=0.0, seed=0, folder=FOLDER):
    """Tries one edit of each field that is not in `seen`, and this share of its other edits."""
    (manifest, arrays), rng = opened(name, folder), np.random.default_rng(seed)
    for where, container, key in list(places(manifest["model"])):
        if where in seen:
            continue
        seen.add(where)
        original = container[key]
        others = list(edits(original, arrays, rng))
        chosen = rng.integers(len(others))
        for number, (other, must_refuse) in enumerate(others):
            if number != chosen and rng.random() >= share:
                continue
            is_array = isinstance(other, np.ndarray)
            container[key] = {"npy": "edited"} if is_array else other
            write_archive(path, manifest, arrays | ({"edited": other} if is_array else {}))
            try:
                with np.errstate(all="ignore"):
                    use(path, name)
                assert not must_refuse
            except InputError:
                pass
            except Exception as error:  # noqa: BLE001  # all are listed together
                yield name, where, number, repr(error)
        container[key] = original


def test_an_edit_of_any_field_is_refused_or_leaves_a_model_that_works(tmp_path):
    seen = set()
    for name in NAMES:
        use(FOLDER / f"{name}.kcca", name)
        assert not list(faults(name, tmp_path / "m", seen))
    for name in ("update", "matrix"):
        write_model(load_model(FOLDER / f"{name}.kcca"), tmp_path / "latest.kcca")
        assert not list(faults("latest", tmp_path / "m", seen, folder=tmp_path))
    rows = ROWS.drop(columns=load_model(FOLDER / "classes.kcca").schema.label, errors="ignore")
    adapt(rows, label="y", old_model=FOLDER / "classes.kcca", model=tmp_path / "latest.kcca")
    assert not list(faults("latest", tmp_path / "m", seen, folder=tmp_path))
    # Parts that only the latest version has.
    rows = ROWS.assign(
        site=np.arange(len(ROWS)) % 3, tags=np.resize(["p|q", "q|p", "r", "r|p"], len(ROWS))
    )
    rows = rows.assign(y=np.arange(len(rows)) % 7 + 0.5)
    adapt(rows, label="y", label_kind="number", site="site", model=tmp_path / "sites.kcca")
    assert not list(faults("sites", tmp_path / "m", seen, folder=tmp_path))
    assert PARTS.keys() == {part for part, *_ in seen} - {"", "symmetric trees"} | IN_NO_FILE


@pytest.mark.parametrize(
    ("part", "field", "edit"),
    [
        ("trees", "left", lambda left: np.r_[left[0], 0, left[2:]]),
        ("trees", "roots", lambda roots: roots + 10**6),
        ("trees", "values", lambda values: values + np.inf),
        ("symmetric trees", "feature", lambda feature: -1 - feature),
        ("symmetric trees", "values", lambda values: values[:, 1:]),
        ("design", "deviation", lambda deviation: deviation[:1]),
        ("design", "deviation", np.zeros_like),
        ("design", "numbers", lambda numbers: numbers + 10**6),
    ],
)
def test_wrong_shapes_indices_and_values_are_refused_on_loading(part, field, edit, tmp_path):
    manifest, arrays = opened("segments")
    found = places(manifest["model"])
    name = next(container[key]["npy"] for where, container, key in found if where == (part, field))
    write_archive(tmp_path / "m", manifest, arrays | {name: edit(arrays[name])})
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "m")

"""Real pretrained encoders on a few rows, through fit, save, load and predict."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kccadaml import AdaptiveClassifier, load_model
from kccadaml.encoders import weights
from kccadaml.encoders.encoder import RECOMMENDED_TEXT, open_pretrained
from tests.helpers import shell
from tests.pipeline.project import stages_run

pytest.importorskip("sentence_transformers")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
OLD = {"animal": "dog cat horse cow sheep goat", "food": "bread cheese soup rice pasta cake"}
NEW = {"animal": "lion tiger wolf zebra monkey fox", "food": "pizza salad burger pie noodles taco"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KCCADAML_CACHE", str(tmp_path / "cache"))


def words(groups):
    return pd.DataFrame(
        [(w, y) for y, words in groups.items() for w in words.split()], columns=["word", "y"]
    )


def test_an_encoder_carries_classes_to_words_that_the_source_lacks():
    old, new = words(OLD), words(NEW)
    rows = pd.concat([old, new.assign(y=None)], ignore_index=True)
    AdaptiveClassifier(text="word", encoder=ENCODER).fit(rows[["word"]], rows["y"]).save("m")
    assert list(load_model("m").predict(new)) == list(new["y"])


def test_a_project_gets_its_own_copy_of_an_encoders_folder_and_follows_its_weights():
    pytest.importorskip("onnxruntime")
    encoder = open_pretrained("text", RECOMMENDED_TEXT)
    shutil.copytree(weights.onnx_folder(encoder.name, encoder.revision, encoder.onnx.file), "enc")
    words(OLD).to_csv("s.csv", index=False)
    words(NEW).assign(y="").to_csv("t.csv", index=False)
    flags = "--source s.csv --target t.csv --label y --text word --encoder ./enc"
    shell(f"kccadaml init p {flags}; rm -r enc; cd p; dvc repro export", ".")
    receipt = Path("p/data/work/own/encoders.json")
    before = json.loads(receipt.read_text())["word"]
    assert before["name"].endswith("p/data/encoder/onnx/model_quantized.onnx")
    assert list(pd.read_csv("p/results/own/predictions.csv")["prediction"]) == list(words(NEW)["y"])
    assert "onnx" not in str(shell("git ls-files", "p"))
    other = weights.onnx_folder(encoder.name, encoder.revision, "onnx/model.onnx")
    shutil.copyfile(other / "onnx/model.onnx", before["name"])
    assert "encode@own" in stages_run(shell("dvc repro encode", "p"))
    assert json.loads(receipt.read_text())["word"]["revision"] != before["revision"]


def test_folders_of_images(cli):
    from PIL import Image

    across = np.tile(np.arange(48) // 4 % 2, (48, 1))
    for domain, tint in (("old", [255, 255, 255]), ("new", [250, 200, 90])):
        for number in range(8):
            name, pattern = [("stripes", across), ("checks", across ^ across.T)][number % 2]
            labelled = domain == "old" or number < 2
            path = Path(domain, name if labelled else "", f"{number}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(np.roll(pattern, number, 1)[..., None] * tint)).save(path)
    assert cli("fit", "old", "new", "--label", "kind", "--image", "image", "--model", "m").code == 0
    loose = {"image": [f"new/{number}.png" for number in range(2, 8)]}
    assert list(load_model("m").predict(loose)) == ["stripes", "checks"] * 3
    assert "stripes,0" in (line := cli("predict", "m", "new").out.splitlines()[1])
    assert line.endswith(",2.png")
    cli("suggest", "m", "new", "-n", 2, "--output", "next.csv")
    assert all(Path(path).is_file() for path in pd.read_csv("next.csv")["image"])
    Path("new/2.png").write_bytes(b"no image")
    assert "2.png" in cli("predict", "m", "new").err

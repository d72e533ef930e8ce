"""Fine-tuning: against weights merged by hand, and through a whole fit."""

import copy
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kccadaml import AdaptiveClassifier, AdaptiveRegressor, InputError, adapt, load_model
from kccadaml.encoders import fine_tuning
from kccadaml.encoders.encoder import RECOMMENDED_TEXT, open_pretrained
from kccadaml.encoders.fine_tuning import ADAPTER_SCALE, fine_tune
from kccadaml.io.frames import from_frame
from tests.encoders.helpers import SMALL, TINY, locate, png, save_image_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
Image = pytest.importorskip("PIL.Image")
pytestmark = pytest.mark.usefixtures("few_trees")
OPTIONS = {"text": "text", "encoder": SMALL, "fine_tune": True}


def races(animals):
    """Whether the dog won shows only in the order of the words, which tf-idf cannot see."""
    orders = [(a, "dog", "lost") for a in animals.split()]
    orders += [("dog", a, "won") for a in animals.split()]
    return pd.DataFrame([(f"{one} {two}", y) for one, two, y in orders], columns=["text", "y"])


OLD = races("cat cow pig hen fox owl bee ant elk rat bat ram ape eel cod yak")
NEW = races("lion tiger wolf zebra monkey horse sheep goat mouse frog")


@pytest.fixture
def trainings(monkeypatch):
    calls, train = [], fine_tuning._train
    monkeypatch.setattr(fine_tuning, "_train", lambda *given: calls.append(1) or train(*given))
    return calls


def test_scores_are_those_of_the_merged_weights_and_the_frozen_encoder_is_unchanged(
    trainings, cache
):
    encoder, texts = open_pretrained("text", SMALL), list(OLD["text"])
    targets = pd.get_dummies(OLD["y"]).to_numpy(np.float32)
    before = encoder.network().encode(texts)
    tuned = fine_tune(encoder, texts, targets, locate)
    assert_array_equal(encoder.network().encode(texts), before)
    merged = copy.deepcopy(encoder.network().model)
    for name, down in tuned.down.items():
        change = ADAPTER_SCALE * tuned.up[name].astype(np.float32) @ down.astype(np.float32)
        merged.get_submodule(name).weight.data += torch.tensor(change)
    vectors = merged.encode(texts)
    assert np.linalg.norm(vectors - before, axis=1).min() > 0.1
    expected = vectors @ tuned.head_weights.T + tuned.head_bias
    assert_allclose(tuned.scores([*texts, ""], locate), [*expected, [0, 0]], atol=1e-3)
    assert_array_equal(expected.argmax(axis=1), targets.argmax(axis=1))

    fine_tune(encoder, texts[::-1], targets[::-1], locate)
    assert len(trainings) == 1
    next(cache.glob("tuned/*")).write_text("damaged")
    again = fine_tune(encoder, texts[::-1], targets[::-1], locate)
    assert_array_equal(again.head_weights, tuned.head_weights)


def test_it_helps_needs_no_second_training_and_its_file_stands_alone(trainings, cache, tmp_path):
    def brier(result):
        return np.mean((result.model.predict_proba(NEW)[:, 1] - (NEW["y"] == "won")) ** 2)

    frozen, tuned = (
        adapt(OLD, NEW.assign(y=None), label="y", **OPTIONS | {"fine_tune": asked})
        for asked in (False, True)
    )
    assert brier(tuned) < 0.7 * brier(frozen)
    # More labels, of which one brings a class that sorts before the source's.
    later = NEW.assign(y=NEW["y"].where(NEW.index % 3 == 0).mask(NEW.index == 1, "drew"))
    result = adapt(OLD, later, label="y", model=tmp_path / "m", **OPTIONS)
    assert "frozen and fine-tuned" in result.model.schema.as_text()
    expected = result.model.predict_proba(NEW)
    assert np.mean(result.model.predict(NEW) == NEW["y"]) > 0.8
    shutil.rmtree(cache)
    assert_allclose(load_model(tmp_path / "m").predict_proba(NEW), expected, atol=1e-4)
    assert len(trainings) == 1
    assert "text" in result.model.explain(NEW[:1])["reason_1"].to_pylist()
    shifts = [found.to_dict()["shifts"] for found in (frozen, tuned)]
    assert shifts[1] == shifts[0]

    update = adapt(None, NEW, label="y", old_model=tmp_path / "m")
    assert np.mean(update.model.predict(NEW) == NEW["y"]) > 0.8


def test_a_number_from_two_text_columns_beside_an_old_models_scores(tmp_path):
    rows = pd.concat([OLD, NEW], ignore_index=True)
    truth = np.where(rows["y"] == "won", 700.0, 500.0)
    X = rows["text"].str.split(expand=True).set_axis(["first", "second"], axis=1)
    X["old"] = np.random.default_rng(0).normal(600, 50, len(X))
    options = OPTIONS | {"text": ["first", "second"], "old_scores": "old"}
    is_new = rows.index >= len(OLD)
    fitted = AdaptiveRegressor(**options).fit(X, np.where(is_new, np.nan, truth), -1 * is_new)
    fitted.save(tmp_path / "m")
    model = load_model(tmp_path / "m")
    (scores,) = model.schema.tuned_scores
    assert_allclose(scores.predict(model.schema.encode(from_frame(X))[0])[0], truth, atol=60)


def test_images(tmp_path):
    transformers.set_seed(0)
    save_image_model(transformers.ViTModel(transformers.ViTConfig(**TINY)), tmp_path)
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    pixels = rng.integers(100, size=(80, 8, 8, 3)) + 150 * np.eye(3)[y][:, None, None]
    X = {"image": [png(Image.fromarray(np.uint8(picture))) for picture in pixels]}
    options = {"image": "image", "image_encoder": tmp_path, "fine_tune": True}
    model = AdaptiveClassifier(**options).fit(X, np.where(np.arange(80) < 64, y, np.nan)).model_
    assert_array_equal(model.schema.tuned[0].encode(from_frame(X)).argmax(axis=1), y)


@pytest.mark.parametrize(
    ("old", "options", "message"),
    [
        (OLD, {"encoder": None}, "needs text with an encoder"),
        (OLD, {"encoder": RECOMMENDED_TEXT}, "needs torch and safetensors"),
        (None, {"old_scores": "p_won"}, "learns from source rows"),
    ],
)
def test_what_cannot_be_tuned_is_explained(old, options, message):
    pytest.importorskip("onnxruntime")
    with pytest.raises(InputError, match=message):
        adapt(old, NEW.assign(p_won=np.linspace(0.1, 0.9, 20)), label="y", **OPTIONS | options)

"""ONNX encoders against sentence-transformers, and without it."""

import json
import re
import shlex
import shutil
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kccadaml import AdaptiveClassifier, load_model
from kccadaml.core.errors import InputError
from kccadaml.encoders import hub, libraries, weights
from kccadaml.encoders.encoder import RECOMMENDED_TEXT, open_pretrained
from kccadaml.encoders.text_settings import POOLINGS, OnnxSettings, read_onnx_settings
from kccadaml.runtime.fingerprint import PIPELINE
from tests.encoders.helpers import SMALL, TEXTS, edit, locate, python

pytest.importorskip("onnxruntime")
sentence_transformers = pytest.importorskip("sentence_transformers")
FLOAT_FILE = "onnx/model.onnx"


@pytest.fixture
def quantised():
    return open_pretrained("text", RECOMMENDED_TEXT)


@pytest.fixture
def export(quantised, tmp_path):
    """A copy of the hub's export, which has no settings of sentence-transformers."""
    source = weights.onnx_folder(RECOMMENDED_TEXT, quantised.revision, FLOAT_FILE)
    return shutil.copytree(source, tmp_path / "export")


@pytest.fixture
def both(export, tmp_path):
    """A folder with the original's files and the ONNX weights."""
    original = weights.checked_folder(SMALL, hub.latest_revision(SMALL))
    return shutil.copytree(original, export, dirs_exist_ok=True)


def without(monkeypatch, missing):
    installed = {with_onnx: libraries.installed_versions(with_onnx) for with_onnx in (True, False)}
    installed[missing == "onnx"] = None
    monkeypatch.setattr(libraries, "installed_versions", lambda with_onnx: installed[with_onnx])


def test_an_export_gets_the_pooling_and_length_of_its_original(quantised):
    assert quantised.onnx == OnnxSettings("onnx/model_quantized.onnx", 256, "mean", True, False)
    expected = open_pretrained("text", SMALL).encode(TEXTS, locate)
    exact = open_pretrained("text", f"{RECOMMENDED_TEXT}/{FLOAT_FILE}")
    assert_allclose(exact.encode(TEXTS, locate), expected, atol=1e-5)
    assert (quantised.encode(TEXTS, locate) * expected).sum(axis=1).min() > 0.97
    assert open_pretrained("text", exact.full_name).onnx == exact.onnx


def test_a_vector_does_not_depend_on_its_batch(quantised):
    network = quantised.network()
    assert_array_equal(network.encode(TEXTS), np.vstack([network.encode([t]) for t in TEXTS]))


def test_every_pooling_is_the_librarys(both):
    flags = {
        f"pooling_mode_{name}": True
        for name in ("cls_token", "max_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens")
    }
    edit(both / "1_Pooling/config.json", lambda old: old.update(flags, pooling_mode_lasttoken=True))
    edit(both / "sentence_bert_config.json", lambda old: old.update(max_seq_length=9))
    edit(both / "modules.json", list.pop)
    theirs = sentence_transformers.SentenceTransformer(str(both))
    ours = open_pretrained("text", both / FLOAT_FILE)
    assert ours.onnx.pooling == list(POOLINGS)
    assert_allclose(ours.encode(TEXTS, locate), theirs.encode(TEXTS), atol=1e-4)
    theirs.save(str(both / "saved"))  # in the library's newer format
    assert read_onnx_settings("", both / "saved", FLOAT_FILE)[0] == ours.onnx


def test_layers_that_the_graph_lacks_are_not_left_out(both):
    dense = {"path": "2_Dense", "type": "sentence_transformers.models.Dense"}
    edit(both / "modules.json", lambda modules: modules.append(dense))
    with pytest.raises(InputError, match="no output named sentence_embedding"):
        open_pretrained("text", both / FLOAT_FILE)


def test_an_original_that_cannot_be_fetched_gets_a_note(export, caplog):
    (export / "README.md").write_text("---\nbase_model:\n- sentence-transformers/no-such-model\n")
    assert open_pretrained("text", export).onnx.max_tokens == 512
    assert "no-such-model, which it was made from, cannot be fetched" in caplog.text


def test_torch_is_preferred_and_a_stored_model_keeps_its_runtime(both, monkeypatch):
    with_torch = open_pretrained("text", both)
    with monkeypatch.context() as patch:
        without(patch, "torch")
        with_onnx = open_pretrained("text", both)
        with pytest.raises(InputError, match=r"runs on torch.*pip install sentence-transformers"):
            with_torch.encode(["a"], locate)
        with pytest.raises(InputError, match="pip install sentence-transformers"):
            open_pretrained("image", "facebook/dinov2-small")
        expected = with_onnx.encode(TEXTS, locate)
    assert (with_torch.onnx, with_onnx.onnx.file) == (None, "onnx/model_quantized.onnx")
    assert_array_equal(with_onnx.network().encode(TEXTS[:2]), expected[:2])
    without(monkeypatch, "onnx")
    with pytest.raises(InputError, match=r"runs on ONNX Runtime.*pip install onnxruntime"):
        open_pretrained("text", RECOMMENDED_TEXT)
    without(monkeypatch, "torch")
    with pytest.raises(InputError, match=r"install onnxruntime.*install sentence-transformers"):
        open_pretrained("text", SMALL)


def test_another_cpus_rounding_is_accepted_but_not_other_weights(export):
    local = open_pretrained("text", export / FLOAT_FILE)
    assert replace(local, fingerprint=local.fingerprint * 1.1).encode(["a"], locate).any()
    shutil.copyfile(export / "onnx/model_quantized.onnx", export / FLOAT_FILE)
    with pytest.raises(InputError, match="now gives other vectors"):
        local.encode(["a"], locate)


def test_bad_files_are_explained(export):
    with pytest.raises(InputError, match=r"no file onnx/big\.onnx\. Use one of: onnx/model\.onnx"):
        open_pretrained("text", f"{RECOMMENDED_TEXT}/onnx/big.onnx")
    (export / FLOAT_FILE).write_text("version https://git-lfs")
    with pytest.raises(InputError, match=r"Cannot use .* complete ONNX export"):
        open_pretrained("text", export / FLOAT_FILE)
    (export / "modules.json").write_text(json.dumps([{}]))
    with pytest.raises(InputError, match=r"settings of the encoder .* are damaged"):
        open_pretrained("text", export)
    with pytest.raises(ValueError, match="unknown"):
        OnnxSettings("../other.onnx", 9, "mean", True, False)


def test_a_stored_model_predicts_offline_with_no_torch_and_an_empty_cache(tmp_path):
    words, y = ["dog", "cat", "soup", "rice", "wolf", "pizza"], [*"aabb", None, None]
    fitted = AdaptiveClassifier(text="text", encoder=RECOMMENDED_TEXT).fit(words, y)
    fitted.save(path := tmp_path / "m")
    assert list(load_model(path).predict({"text": words})) == [*"aabbab"]
    done = python(
        f"import sys, kccadaml; print(kccadaml.load_model({str(path)!r}).predict_proba("
        f"{{'text': {words}}}).tolist(), 'torch' in sys.modules)",
        KCCADAML_CACHE=str(tmp_path / "empty"),
        HF_HUB_OFFLINE="1",
    )
    assert done.stdout == f"{fitted.predict_proba(words).tolist()} False\n"


def test_the_install_lines_name_what_the_extras_hold():
    def names(requirements):
        return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}

    project = tomllib.loads((PIPELINE / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    assert names(shlex.split(libraries.INSTALL_ONNX)[2:]) == names(extras["onnx"]) - {"onnx"}
    assert names(shlex.split(libraries.INSTALL_TORCH)[2:]) <= names(extras["encoders"])


def test_an_unpooled_prompt_and_a_cut_width_are_the_librarys(both):
    prompts = {"prompts": {"query": "Find this: "}, "default_prompt_name": "query"}
    edit(
        both / "config_sentence_transformers.json", lambda old: old.update(prompts, truncate_dim=48)
    )
    edit(both / "1_Pooling/config.json", lambda old: old.update(include_prompt=False))
    shutil.copy(both / "tokenizer.json", both / "onnx")  # which must not hide the settings above it
    ours = open_pretrained("text", both / FLOAT_FILE)
    theirs = sentence_transformers.SentenceTransformer(str(both)).encode(TEXTS)
    assert theirs.shape[1] == 48
    assert_allclose(ours.encode(TEXTS, locate), theirs, atol=1e-4)


def test_external_weights_of_any_name_are_part_of_the_revision(export):
    onnx = pytest.importorskip("onnx")
    graph = export / FLOAT_FILE
    onnx.save(onnx.load(graph), graph, save_as_external_data=True, location="tensors.bin")
    before = open_pretrained("text", graph).encode(TEXTS, locate)
    data = np.memmap(export / "onnx/tensors.bin", np.float32)
    data *= 0.5
    data.flush()
    (export / "onnx/tensors.bin").touch()
    assert np.abs(open_pretrained("text", graph).encode(TEXTS, locate) - before).max() > 0.01


def test_an_encoder_is_found_after_its_project_has_moved(export, tmp_path):
    project, y = tmp_path / "experiment", ["a", "b"] * 10
    (project / "data").mkdir(parents=True)
    rows = {"note": [f"{TEXTS[n % 2]} number {n}" for n in range(20)]}
    folder = export.rename(project / "data/encoder")
    fitted = AdaptiveClassifier(text="note", encoder=folder / FLOAT_FILE)
    fitted.fit(rows, y, sample_domain=[0] * 14 + [-1] * 6).save(project / "results/own/model.kcca")
    expected = fitted.predict_proba(rows)
    model = load_model(project.rename(tmp_path / "clone") / "results/own/model.kcca")
    assert_allclose(model.predict_proba(rows), expected, atol=1e-4)


def test_offline_an_encoder_needs_no_card(quantised, monkeypatch):
    download = hub.download

    def without_card(name, revision, is_wanted):
        if is_wanted("README.md"):
            raise InputError("Cannot download")
        return download(name, revision, is_wanted)

    monkeypatch.setattr(hub, "download", without_card)
    assert (
        weights.onnx_folder(quantised.name, quantised.revision, FLOAT_FILE) / FLOAT_FILE
    ).exists()

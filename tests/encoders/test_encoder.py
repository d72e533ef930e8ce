"""Text encoders under torch against the library's own call, the cache, and every message."""

import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kccadaml.core.errors import InputError
from kccadaml.encoders import hub, libraries, networks, store, torch_networks, weights
from kccadaml.encoders.encoder import open_pretrained
from kccadaml.encoders.text_settings import prefix_by_name
from kccadaml.encoders.threads import use_threads
from tests.encoders.helpers import SMALL, TEXTS, edit, locate, python

sentence_transformers = pytest.importorskip("sentence_transformers")
huggingface_hub = pytest.importorskip("huggingface_hub")
torch = pytest.importorskip("torch")


def loaded(text):
    return networks.load_network(networks.NetworkSpec("text", text.name, text.revision))


@pytest.fixture
def text():
    return open_pretrained("text", SMALL)


@pytest.fixture
def folder(text, tmp_path):
    """A copy of the small text encoder."""
    return shutil.copytree(weights.checked_folder(SMALL, text.revision), tmp_path / "encoder")


@pytest.fixture
def batches(text, monkeypatch):
    """The batches that the text network receives from now on."""
    network, seen = loaded(text).network, []
    forward = network.forward

    def recording_forward(texts):
        seen.append(list(texts))
        return forward(seen[-1])

    monkeypatch.setattr(network, "forward", recording_forward)
    return seen


@pytest.fixture
def no_network(monkeypatch):
    """Environment variables that point a subprocess's hub client at a closed port."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        yield {"HF_ENDPOINT": address, "no_proxy": "127.0.0.1"}


def test_texts_get_the_librarys_vectors_and_empty_ones_zeros(folder, text, capfd):
    expected = sentence_transformers.SentenceTransformer(str(folder)).encode(TEXTS)
    capfd.readouterr()
    vectors = text.encode([*TEXTS, None, "", " \n", "cut \ud83d"], locate)
    assert (vectors.dtype, vectors.shape, text.width) == (np.float32, (8, 384), 384)
    assert_allclose(vectors[:4], expected, atol=1e-5)
    assert vectors.any(axis=1).tolist() == [True] * 4 + [False] * 3 + [True]
    assert text.encode([], locate).shape == (0, 384)
    assert capfd.readouterr().out == ""


def test_each_text_is_encoded_once_in_batches_of_similar_length(text, batches):
    distinct = ["a" * length for length in range(1, 41)]
    texts = np.random.default_rng(0).permutation(distinct * 2).tolist()
    vectors = text.encode(texts, locate)
    assert batches == [distinct[:7:-1], distinct[7::-1]]
    again = text.encode([f" {cell}\n" for cell in texts] + ["new"], locate)
    assert batches[2:] == [["new"]]
    assert_array_equal(again[:-1], vectors)


def test_the_order_of_texts_changes_no_batch(text, batches, tmp_path, monkeypatch):
    texts = [*map(str, range(10, 50))]
    vectors = text.encode(texts, locate)
    monkeypatch.setenv("KCCADAML_CACHE", str(tmp_path / "another cache"))
    assert_array_equal(text.encode(texts[::-1], locate)[::-1], vectors)
    assert batches[-2:] == batches[:2]


def test_an_interrupted_run_keeps_its_finished_batches(text, batches, monkeypatch):
    network, texts = loaded(text).network, [*map(str, range(40))]
    forward = network.forward

    def interrupted(inputs):
        if batches:
            raise KeyboardInterrupt
        return forward(inputs)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(network, "forward", interrupted)
        text.encode(texts, locate)
    text.encode(texts, locate)
    assert [len(batch) for batch in batches] == [32, 8]


def test_cached_vectors_need_neither_torch_nor_the_hub(text, no_network):
    expected = text.encode(TEXTS, locate).sum()
    done = python(
        f"import sys; print(open_pretrained('text', {SMALL!r}).encode({TEXTS}, str).sum(), "
        "{'torch', 'huggingface_hub'} & set(sys.modules))",
        **no_network,
    )
    assert (done.stdout, done.stderr) == (f"{expected!s} set()\n", "")


def test_downloaded_weights_need_no_network_and_others_get_a_message(text, no_network, tmp_path):
    expected = weights.checked_folder(SMALL, text.revision)
    done = python(
        f"print(weights.checked_folder({SMALL!r}, "
        f"hub.latest_revision({SMALL!r}))); open_pretrained('text', 'someone/something')",
        **no_network,
    )
    assert done.stdout == f"{expected}\n"
    assert "InputError: Cannot download the encoder someone/something" in done.stderr


def test_writers_at_the_same_time_lose_nothing():
    def write(writer):
        with store.open_store() as opened:
            for number in range(50):
                opened.write(b"encoder", bytes([writer, number]), np.array([writer, number]))
                opened.flush()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    keys = [bytes([writer, number]) for writer in range(3) for number in range(250)]
    with store.open_store() as opened:
        found = {key: vector.tolist() for key, vector in opened.read(b"encoder", keys)}
    assert found == {key: list(key) for key in keys if key[1] < 50}


def test_a_process_killed_while_writing_leaves_the_cache_usable():
    done = python(
        """
import os, numpy as np
from kccadaml.encoders.store import open_store
with open_store() as store:
    store.write(b"encoder", b"committed", np.ones(2))
    store.flush()
    store.database.execute("BEGIN IMMEDIATE")
    # Larger than SQLite's page cache, so that uncommitted pages are written to the file.
    store.database.execute("UPDATE vectors SET vector = zeroblob(10000000)")
    os._exit(9)
"""
    )
    assert done.returncode == 9
    with store.open_store() as opened:
        assert dict(opened.read(b"encoder", [b"committed"]))[b"committed"].tolist() == [1, 1]


def test_a_damaged_cache_is_explained(cache):
    cache.mkdir()
    (cache / store.FILE_NAME).write_text("not a database" * 100)
    with pytest.raises(InputError, match=r"Cannot use the cache of vectors.*Delete it"):
        open_pretrained("text", SMALL)


def test_an_upgrade_keeps_the_cache_unless_it_changes_the_vectors(text, batches, monkeypatch):
    network = loaded(text)
    text.encode(["a"], locate)
    monkeypatch.setattr(libraries, "installed_versions", lambda with_onnx: "harmless")
    monkeypatch.setattr(network, "fingerprint", text.fingerprint * 1.0001)
    text.encode(["a"], locate)
    open_pretrained("text", SMALL).encode(["a"], locate)
    assert len(batches) == 1
    monkeypatch.setattr(libraries, "installed_versions", lambda with_onnx: "harmful")
    monkeypatch.setattr(network, "fingerprint", text.fingerprint * 1.1)
    with pytest.raises(InputError, match="now gives other vectors"):
        text.encode(["b"], locate)
    open_pretrained("text", SMALL).encode(["a"], locate)
    assert len(batches) == 2


def test_a_change_that_the_cache_cannot_see_is_refused_and_a_refit_works(text, monkeypatch):
    network = loaded(text)
    monkeypatch.setattr(network, "fingerprint", -text.fingerprint)
    with pytest.raises(InputError, match="now gives other vectors"):
        text.encode(["a"], locate)
    assert open_pretrained("text", SMALL).encode(["a"], locate).any()


def test_a_folder_is_accepted_for_as_long_as_it_gives_the_same_vectors(text, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    local = open_pretrained("text", "encoder")
    assert local.name == str(folder.resolve())
    (folder / "notes.txt").write_text("harmless")
    assert open_pretrained("text", folder).revision != local.revision
    assert_allclose(local.encode(TEXTS, locate), text.encode(TEXTS, locate), atol=1e-5)
    edit(folder / "sentence_bert_config.json", lambda settings: settings.update(max_seq_length=16))
    with pytest.raises(InputError, match="now gives other vectors"):
        local.encode(TEXTS, locate)
    shutil.rmtree(folder)
    with pytest.raises(InputError, match=r"folder .* is missing"):
        local.encode(TEXTS, locate)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (
            "modules.json",
            lambda settings: settings[1].update(type="custom.Pooling"),
            "outside code",
        ),
        ("modules.json", lambda settings: settings[0].update(path="../other"), "outside code"),
        ("modules.json", lambda settings: settings[0].pop("type"), "settings .* are damaged"),
        (
            "config.json",
            lambda settings: settings.update(attn_implementation="a/b"),
            "outside code",
        ),
        (
            "config.json",
            lambda settings: settings.update(transformers_weights="a.bin"),
            "safetensors",
        ),
        (
            "config.json",
            lambda settings: settings.update(
                model_type="new", auto_map={"AutoConfig": "custom.Config"}
            ),
            "Cannot use .* no code of its own",
        ),
    ],
)
def test_settings_that_would_run_code_are_refused(folder, file, change, message):
    (folder / "custom.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit(folder / file, change)
    with pytest.raises(InputError, match=message):
        open_pretrained("text", folder)
    assert not (folder / "ran").exists()


def test_weights_that_are_damaged_pickled_or_of_the_wrong_kind_are_refused(folder):
    with pytest.raises(InputError, match=r"to encode images.*image_encoder="):
        open_pretrained("image", folder)
    (folder / "model.safetensors").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"Cannot use .* to encode text"):
        open_pretrained("text", folder)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"lacks a model\.safetensors"):
        open_pretrained("text", folder)


@pytest.mark.parametrize("name", ["sentence-transformers/no-such-model", "./a/b", "", Path("x")])
def test_an_unknown_encoder_is_explained(name):
    with pytest.raises(InputError, match="neither a folder nor a model"):
        open_pretrained("text", name)


@pytest.fixture
def empty_hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "hub"


def test_a_huge_download_is_refused(text, empty_hub_cache, monkeypatch):
    monkeypatch.setattr(hub, "MAX_DOWNLOAD_BYTES", 10**6)
    with pytest.raises(InputError, match=r"takes 0\.1 GB.*hf download"):
        weights.checked_folder(SMALL, text.revision)
    assert not list(empty_hub_cache.glob("*/snapshots/*/*.safetensors"))


@pytest.fixture
def snapshot_from_another_program(text, tmp_path, monkeypatch):
    """The small encoder in a new hub cache that has no list of the repository's files."""
    source = weights.checked_folder(SMALL, text.revision)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return shutil.copytree(source, tmp_path.joinpath("hub", *source.parts[-3:]))


def test_a_partial_download_is_completed_and_announced_once(
    text, snapshot_from_another_program, caplog
):
    for name in ("modules.json", "model.safetensors"):
        (snapshot_from_another_program / name).unlink()
    for _ in range(2):
        assert (weights.checked_folder(SMALL, text.revision) / "modules.json").is_file()
    assert caplog.text.count("Downloading the encoder") == 1


def test_another_programs_download_is_used_offline_if_it_has_weights(
    text, snapshot_from_another_program, monkeypatch
):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert weights.checked_folder(SMALL, text.revision) == snapshot_from_another_program
    (snapshot_from_another_program / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"Cannot download the encoder .* unreachable"):
        weights.checked_folder(SMALL, text.revision)


def test_a_revision_that_was_looked_up_once_is_known_offline(empty_hub_cache, monkeypatch):
    revision = hub.latest_revision(SMALL)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert hub.latest_revision(SMALL) == revision


def test_a_hub_that_never_answers_gets_a_message():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = python(
            "hub.TIMEOUT_SECONDS = 0.2; hub.latest_revision('someone/something')",
            HF_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            no_proxy="127.0.0.1",
        )
    assert "someone/something from the Hugging Face hub: timed out. Check" in done.stderr


@pytest.mark.parametrize(
    "change", [{"revision": "../x"}, {"modality": "sound"}, {"fingerprint": np.zeros(3)}]
)
def test_a_damaged_record_is_refused(text, change):
    with pytest.raises(InputError, match="record of its encoder is damaged"):
        replace(text, **change)


def test_the_number_of_threads_holds_while_encoding_only(text, monkeypatch):
    network, before = loaded(text).network, torch.get_num_threads()
    monkeypatch.setattr(network, "forward", lambda _: torch.full((1, 384), torch.get_num_threads()))
    use_threads(before + 1)
    try:
        assert text.encode(["a"], locate)[0, 0] == before + 1
    finally:
        use_threads(None)
    assert torch.get_num_threads() == before


def test_weights_under_other_names_are_refused(folder):
    from safetensors.numpy import load_file, save_file

    path = folder / "model.safetensors"
    renamed = {name.replace("layer.5", "block.5"): w for name, w in load_file(path).items()}
    save_file(renamed, path, {"format": "pt"})
    with pytest.raises(InputError, match=r"lack 16 of its weights, such as encoder\.layer\.5"):
        open_pretrained("text", folder)


def test_e5_models_get_their_prefix_and_stored_ones_do_not(text, folder):
    (folder / "README.md").write_text("---\nlicense: mit\n---\n# E5-small-v2\n")
    e5, expected = open_pretrained("text", folder), text.encode(["query: a cat", "", "a cat"], str)
    assert_allclose(e5.encode([" a cat", " "], locate), expected[:2], atol=1e-5)
    assert_allclose(replace(e5, prefix="").encode(["a cat"], locate), expected[2:], atol=1e-5)
    names = ["intfloat/multilingual-e5-base", "intfloat/multilingual-e5-large-instruct", SMALL]
    assert [prefix_by_name(name, None) for name in names] == ["query: ", "", ""]


def test_a_models_own_default_prompt_is_used(text, folder):
    prompts = {"prompts": {"topic": "topic: "}, "default_prompt_name": "topic"}
    edit(folder / "config_sentence_transformers.json", lambda settings: settings.update(prompts))
    found = open_pretrained("text", folder).encode(["a cat"], locate)
    assert_allclose(found, text.encode(["topic: a cat"], locate), atol=1e-5)


def test_an_encoder_that_a_model_file_downloaded_is_found_offline(
    text, snapshot_from_another_program, monkeypatch
):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert hub.latest_revision(SMALL) == text.revision


def test_bfloat16_gives_nearly_the_same_vectors_and_the_same_fingerprint(text, monkeypatch):
    exact = text.encode(TEXTS[:3], locate)
    monkeypatch.setenv("KCCADAML_PRECISION", "bfloat16")
    monkeypatch.setenv("KCCADAML_CACHE", f"{os.environ['KCCADAML_CACHE']} of another machine")
    networks.load_network.cache_clear()
    assert_array_equal(open_pretrained("text", SMALL).fingerprint, text.fingerprint)
    distances = np.linalg.norm(text.encode(TEXTS[:3], locate) - exact, axis=1)
    assert 1e-4 < distances.min() <= distances.max() < 0.02
    monkeypatch.setenv("KCCADAML_PRECISION", "half")
    with pytest.raises(InputError, match="Unknown KCCADAML_PRECISION 'half'"):
        text.encode(["a"], locate)


@pytest.mark.parametrize("feature", ["avx512_bf16", "amx_bf16", "avx2"])
def test_bfloat16_is_used_only_where_the_cpu_has_it(feature, monkeypatch):
    monkeypatch.delenv("KCCADAML_PRECISION")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True})
    assert torch_networks._uses_bfloat16(torch.device("cpu")) == (feature != "avx2")

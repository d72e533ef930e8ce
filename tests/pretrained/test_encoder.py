"""Real encoders against the libraries' own calls, the cache, and every message."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kccadaml.errors import InputError
from kccadaml.fingerprint import PACKAGE
from kccadaml.pretrained import encoder, hub, networks, store, weights
from kccadaml.pretrained.encoder import DEFAULT_IMAGE, open_pretrained, use_threads

sentence_transformers = pytest.importorskip("sentence_transformers")
huggingface_hub = pytest.importorskip("huggingface_hub")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
Image = pytest.importorskip("PIL.Image")

SMALL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Hi", "The printer on the third floor is out of toner again", "Größe", "word " * 400]
locate = "t.csv, line {}".format


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KCCADAML_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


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
    network, seen = encoder._network("text", SMALL, text.revision), []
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


def python(code, **environment):
    """Run `code` in a new process, with the package's modules imported."""
    imports = "from kccadaml.pretrained import hub, weights\n"
    imports += "from kccadaml.pretrained.encoder import open_pretrained"
    command = [sys.executable, "-c", f"{imports}\n{code}"]
    environment = {**os.environ, **environment}
    return subprocess.run(
        command, cwd=PACKAGE.parent, env=environment, capture_output=True, text=True, timeout=120
    )


def edit(path, change):
    settings = json.loads(path.read_text())
    change(settings)
    path.write_text(json.dumps(settings))


def noise(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(40, 60, 3), dtype="u1"))


def png(picture):
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def test_texts_get_the_librarys_vectors_and_empty_ones_zeros(folder, text, capfd):
    expected = sentence_transformers.SentenceTransformer(str(folder)).encode(TEXTS)
    capfd.readouterr()
    vectors = text.encode([*TEXTS, None, "", " \n", "cut \ud83d"], locate)
    assert (vectors.dtype, vectors.shape, text.width) == (np.float32, (8, 384), 384)
    assert_allclose(vectors[:4], expected, atol=1e-5)
    assert vectors.any(axis=1).tolist() == [True] * 4 + [False] * 3 + [True]
    assert text.encode([], locate).shape == (0, 384)
    assert capfd.readouterr().out == ""


def test_images_get_the_librarys_vectors_by_path_or_bytes(tmp_path):
    image = open_pretrained("image", DEFAULT_IMAGE)
    files = weights.checked_folder(DEFAULT_IMAGE, image.revision)
    pictures = [noise(0), noise(1)]
    inputs = transformers.AutoImageProcessor.from_pretrained(files)(pictures, return_tensors="pt")
    with torch.inference_mode():
        expected = transformers.AutoModel.from_pretrained(files)(**inputs).pooler_output.numpy()
    path = tmp_path / "a.png"
    pictures[0].save(path)
    vectors = image.encode([path, png(pictures[1]), None], locate)
    assert_allclose(vectors, [*expected, np.zeros(384)], atol=1e-3)
    pictures[1].save(path)  # the cache goes by content, not by name
    assert_array_equal(image.encode([path], locate)[0], vectors[1])
    with pytest.raises(InputError, match=r"t\.csv, line 1: the image is damaged"):
        image.encode([path, b"not an image"], locate)
    with pytest.raises(InputError, match=r"t\.csv, line 2: there is no image file"):
        image.encode([path, None, tmp_path / "b.png"], locate)


def test_an_image_classifier_without_a_pooler_gives_its_class_token(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes)).eval()
    model.save_pretrained(tmp_path)
    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    with torch.inference_mode():
        expected = model.vit(**processor(noise(0), return_tensors="pt")).last_hidden_state[:, 0]
    vectors = open_pretrained("image", tmp_path).encode([png(noise(0))], locate)
    assert_allclose(vectors, expected.numpy(), atol=1e-5)


def test_each_text_is_encoded_once_in_batches_of_similar_length(text, batches):
    distinct = ["a" * length for length in range(1, 41)]
    texts = np.random.default_rng(0).permutation(distinct * 2).tolist()
    vectors = text.encode(texts, locate)
    assert batches == [distinct[:7:-1], distinct[7::-1]]
    again = text.encode([f" {cell}\n" for cell in texts] + ["new"], locate)
    assert batches[2:] == [["new"]]
    assert_array_equal(again[:-1], vectors)


def test_an_interrupted_run_keeps_its_finished_batches(text, batches, monkeypatch):
    network, texts = encoder._network("text", SMALL, text.revision), [*map(str, range(40))]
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
        with store.open_store("") as opened:
            for number in range(50):
                opened.write(b"encoder", bytes([writer, number]), np.array([writer, number]))
                opened.flush()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    keys = [bytes([writer, number]) for writer in range(3) for number in range(250)]
    with store.open_store("") as opened:
        found = {key: vector.tolist() for key, vector in opened.read(b"encoder", keys)}
    assert found == {key: list(key) for key in keys if key[1] < 50}


def test_a_process_killed_while_writing_leaves_the_cache_usable():
    done = python(
        """
import os, numpy as np
from kccadaml.pretrained.store import open_store
with open_store("") as store:
    store.write(b"encoder", b"committed", np.ones(2))
    store.flush()
    store.database.execute("BEGIN IMMEDIATE")
    # Larger than SQLite's page cache, so that uncommitted pages are written to the file.
    store.database.execute("UPDATE vectors SET vector = zeroblob(10000000)")
    os._exit(9)
"""
    )
    assert done.returncode == 9
    with store.open_store("") as opened:
        assert dict(opened.read(b"encoder", [b"committed"]))[b"committed"].tolist() == [1, 1]


def test_a_damaged_cache_is_explained(cache):
    cache.mkdir()
    (cache / store.FILE_NAME).write_text("not a database" * 100)
    with pytest.raises(InputError, match=r"Cannot use the cache of vectors.*Delete it"):
        open_pretrained("text", SMALL)


def test_an_upgrade_keeps_the_cache_unless_it_changes_the_vectors(text, batches, monkeypatch):
    network = encoder._network("text", SMALL, text.revision)
    text.encode(["a"], locate)
    monkeypatch.setattr(networks, "libraries", lambda: "harmless")
    monkeypatch.setattr(network, "fingerprint", text.fingerprint * 1.0001)
    text.encode(["a"], locate)
    assert len(batches) == 1
    monkeypatch.setattr(networks, "libraries", lambda: "harmful")
    monkeypatch.setattr(network, "fingerprint", text.fingerprint * 1.1)
    with pytest.raises(InputError, match="now gives other vectors"):
        text.encode(["a"], locate)
    open_pretrained("text", SMALL).encode(["a"], locate)
    assert len(batches) == 2


def test_a_change_that_the_cache_cannot_see_is_refused_and_a_refit_works(text, monkeypatch):
    network = encoder._network("text", SMALL, text.revision)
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
    assert not list(empty_hub_cache.glob("*/snapshots/*/*"))


@pytest.fixture
def snapshot_from_another_program(text, tmp_path, monkeypatch):
    """The small encoder in a new hub cache that has no list of the repository's files."""
    source = weights.checked_folder(SMALL, text.revision)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return shutil.copytree(source, tmp_path.joinpath("hub", *source.parts[-3:]))


def test_a_partial_download_is_completed_and_announced_once(
    text, snapshot_from_another_program, caplog
):
    (snapshot_from_another_program / "modules.json").unlink()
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


def test_a_missing_extra_gets_the_install_command(text, monkeypatch):
    monkeypatch.setattr(networks, "ENCODER_LIBRARIES", ("not-installed",))
    networks.libraries.cache_clear()
    for call in (lambda: open_pretrained("text", SMALL), lambda: text.encode(["a"], locate)):
        with pytest.raises(InputError, match=r"pip install '\.\[encoders\]'"):
            call()


def test_the_number_of_threads_holds_while_encoding_only(text, monkeypatch):
    network, before = encoder._network("text", SMALL, text.revision), torch.get_num_threads()
    monkeypatch.setattr(network, "forward", lambda _: np.full((1, 384), torch.get_num_threads()))
    use_threads(before + 1)
    try:
        assert text.encode(["a"], locate)[0, 0] == before + 1
    finally:
        use_threads(None)
    assert torch.get_num_threads() == before

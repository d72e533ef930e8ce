"""Image encoders against transformers' own calls."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kccadaml.core.errors import InputError
from kccadaml.encoders import networks, torch_networks, weights
from kccadaml.encoders.encoder import DEFAULT_IMAGE, open_pretrained
from tests.encoders.helpers import TINY, locate, noise, png, save_image_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def vector(folder):
    return open_pretrained("image", folder).encode([png(noise(0))], locate)


def test_images_get_the_librarys_vectors_by_path_or_bytes(tmp_path):
    image = open_pretrained("image", DEFAULT_IMAGE)
    files = weights.checked_folder(DEFAULT_IMAGE, image.revision)
    pictures = [noise(0), noise(1)]
    processor = transformers.AutoImageProcessor.from_pretrained(files, backend="pil")
    with torch.inference_mode():
        model = transformers.AutoModel.from_pretrained(files)
        expected = model(**processor(pictures, return_tensors="pt")).pooler_output.numpy()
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
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**TINY))
    pixels = save_image_model(model, tmp_path)
    assert_allclose(vector(tmp_path), model.vit(pixels)[0][:, 0].detach(), atol=1e-5)


def test_a_masked_autoencoder_sees_the_whole_image(tmp_path):
    model = transformers.ViTMAEModel(transformers.ViTMAEConfig(patch_size=8, **TINY))
    pixels, model.config.mask_ratio = save_image_model(model, tmp_path), 0.0
    assert_allclose(vector(tmp_path), model(pixels)[0][:, 0].detach(), atol=1e-5)


def test_with_no_class_token_the_tokens_are_averaged(tmp_path):
    model = transformers.IJepaModel(transformers.IJepaConfig(patch_size=8, **TINY))
    pixels = save_image_model(model, tmp_path)
    assert_allclose(vector(tmp_path), model(pixels)[0].mean(dim=1).detach(), atol=1e-5)


def test_a_feature_map_is_averaged_except_for_a_stored_model(tmp_path):
    config = transformers.SegformerConfig(depths=[1] * 4, sr_ratios=[1] * 4, strides=[2] * 4)
    model = transformers.SegformerModel(config)
    pixels = save_image_model(model, tmp_path)
    feature_map = model(pixels)[0].detach()
    assert_allclose(vector(tmp_path), feature_map.mean(dim=(2, 3)), atol=1e-5)
    new = open_pretrained("image", tmp_path)
    earlier = networks.load_network(networks.NetworkSpec("image", new.name, new.revision))
    stored = replace(new, image_version=1, fingerprint=earlier.fingerprint)
    assert_allclose(stored.encode([png(noise(0))], locate), feature_map[:, 0].flatten(1), atol=1e-5)


def test_a_network_with_random_output_is_refused(tmp_path, monkeypatch):
    save_image_model(transformers.ViTModel(transformers.ViTConfig(**TINY)), tmp_path)
    monkeypatch.setattr(torch_networks.ImageNetwork, "forward", lambda _, x: torch.rand(len(x), 9))
    with pytest.raises(InputError, match="another vector each time"):
        vector(tmp_path)


def test_a_stored_model_gets_the_resizing_that_it_was_fitted_with(tmp_path, monkeypatch):
    save_image_model(transformers.ViTModel(transformers.ViTConfig(**TINY)), tmp_path)
    load = transformers.AutoImageProcessor.from_pretrained

    def as_if_torchvision_were_installed(folder, backend="torchvision", **options):
        return load(folder, backend="pil", do_normalize=backend == "pil", **options)

    by_pillow = vector(tmp_path)
    monkeypatch.setattr(
        transformers.AutoImageProcessor, "from_pretrained", as_if_torchvision_were_installed
    )
    networks.load_network.cache_clear()
    new, inputs = open_pretrained("image", tmp_path), [png(noise(0)), png(noise(1))]
    assert_array_equal(new.encode(inputs, locate)[:1], by_pillow)
    for backend in ("pil", "torchvision"):
        spec = networks.NetworkSpec("image", new.name, new.revision, image_backend=backend)
        then = networks.load_network(spec)
        stored = replace(new, image_version=1, fingerprint=then.fingerprint)
        assert_array_equal(stored.encode(inputs, locate), then.network.encode([noise(0), noise(1)]))


@pytest.mark.skipif(find_spec("timm") is not None, reason="timm is installed")
def test_a_timm_model_names_the_missing_library(tmp_path):
    (tmp_path / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(InputError, match="requires the timm library"):
        open_pretrained("image", tmp_path)

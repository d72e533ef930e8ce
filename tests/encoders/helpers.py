"""What the encoders' tests share."""

import io
import json
import os
import subprocess
import sys

import numpy as np

from kccadaml.runtime.fingerprint import PACKAGE

SMALL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Hi", "The printer on the third floor is out of toner again", "Größe", "word " * 400]
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
locate = "t.csv, line {}".format


def python(code, **environment):
    """Run `code` in a new process, with the package's modules imported."""
    imports = "from kccadaml.encoders import hub, weights\n"
    imports += "from kccadaml.encoders.encoder import open_pretrained"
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
    from PIL import Image

    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(40, 60, 3), dtype="u1"))


def png(picture):
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def save_image_model(model, folder):
    """Returns the pixels that the model gets for `noise(0)`."""
    from transformers import AutoImageProcessor

    model.eval().save_pretrained(folder)
    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    return processor(noise(0), return_tensors="pt")["pixel_values"]

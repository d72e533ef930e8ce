"""Run a text encoder's ONNX weights with ONNX Runtime, which needs no torch."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.encoders.text_settings import POOLINGS, OnnxSettings
from kccadaml.encoders.threads import thread_count

POOLED_OUTPUT = "sentence_embedding"  # an export of the whole sentence-transformers model has it
TOKEN_OUTPUTS = ("token_embeddings", "last_hidden_state")


class OnnxNetwork:
    """Each text runs alone, on one thread.

    With 8-bit weights, a layer's input is scaled by its range over the whole batch. In a batch,
    a text's vector would therefore depend on the others.
    """

    batch_size = 64

    def __init__(self, folder: Path, settings: OnnxSettings) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports to its makers
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        self.settings = settings
        places = [each / "tokenizer.json" for each in (folder, (folder / settings.file).parent)]
        self.tokenizer = Tokenizer.from_file(str(next(filter(Path.is_file, places), places[0])))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(settings.max_tokens)
        self.n_unpooled = 0
        if prompt := settings.unpooled_prompt:  # as sentence-transformers counts its tokens
            encoded = self.tokenizer.encode(prompt.lower() if settings.lowercases else prompt)
            self.n_unpooled = len(encoded.ids) - encoded.special_tokens_mask[-1]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        # On an x86 CPU without VNNI, 8-bit products could otherwise overflow.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self.session = onnxruntime.InferenceSession(
            folder / settings.file, options, providers=["CPUExecutionProvider"]
        )
        self.input_types = {
            node.name: np.int32 if "int32" in node.type else np.int64
            for node in self.session.get_inputs()
        }
        outputs = [node.name for node in self.session.get_outputs()]
        usable = (POOLED_OUTPUT, *TOKEN_OUTPUTS) if settings.pooling else (POOLED_OUTPUT,)
        if not (found := [name for name in usable if name in outputs]):
            raise ValueError(f"its ONNX graph has no output named {' or '.join(usable)}")
        self.output = found[-1 if self.n_unpooled else 0]  # the graph's own pooling has the prompt

    def encode(self, inputs: Iterable[str], full_precision: bool = False) -> Array:
        texts = [text.lower() if self.settings.lowercases else text for text in inputs]
        token_ids = [self.tokenizer.encode(text).ids for text in texts]
        with ThreadPoolExecutor(thread_count() or os.cpu_count()) as pool:
            return np.array(list(pool.map(self._vector, token_ids)), np.float32)

    def _vector(self, token_ids: list[int]) -> Array:
        ids = np.array([token_ids])
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size)[None],
        }
        feed = {name: known[name].astype(kind) for name, kind in self.input_types.items()}
        vector: Array = self.session.run([self.output], feed)[0][0].astype(np.float32)
        if self.output != POOLED_OUTPUT:
            tokens = vector[min(self.n_unpooled, len(vector) - 1) :]
            vector = np.concatenate([POOLINGS[mode](tokens) for mode in self.settings.pooling])
        vector = vector / (np.linalg.norm(vector) or 1) if self.settings.normalises else vector
        return vector[: self.settings.width]

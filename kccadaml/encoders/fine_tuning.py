"""Fine-tune an encoder on labelled texts or images, with low-rank adapters (LoRA) and a head.

The encoder's own weights stay as they are. Each linear layer's output gains `up @ down @ input`,
for two thin matrices. Those and the head are all that is learned, and all that is stored.
"""

import hashlib
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from tqdm import tqdm

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.errors import InputError, option
from kccadaml.encoders.encoder import Cell, Locate, Pretrained
from kccadaml.encoders.networks import NETWORK_LOCK
from kccadaml.encoders.torch_networks import TorchNetwork, running_torch, stated_precision
from kccadaml.runtime import archive
from kccadaml.runtime.cache import cache_folder

RECIPE_VERSION = 1  # increase it after a change to the training, to invalidate cached results
# Statistical constants.
RANK, ADAPTER_SCALE = 16, 2.0
ADAPTER_RATE, HEAD_RATE, WARM_UP_SHARE = 1e-3, 1e-2, 0.1
BATCH_SIZE, EPOCHS, MIN_STEPS, MAX_EPOCHS = 16, 2, 100, 10
LABEL_SMOOTHING = 0.02
# Limits on time and memory.
MAX_EXAMPLES = 20_000  # over all epochs
CENTRING_EXAMPLES = 500
BATCHES_SORTED_TOGETHER = 8  # by length, since a batch is padded to its longest text


@dataclass(frozen=True)
class TunedEncoder:
    """Model files store these fields by name."""

    encoder: Pretrained
    down: dict[str, Array]  # (rank, inputs), by the layer's name
    up: dict[str, Array]  # (outputs, rank)
    head_weights: Array  # (scores, the encoder's width)
    head_bias: Array

    def scores(self, cells: Sequence[Cell | None], locate: Locate) -> Array:
        """(cells, scores): logits, or a standardised number. An empty cell gets zeros."""
        return self.encoder.compute(cells, locate, self._scores, len(self.head_bias), self._hash)

    @cached_property
    def _hash(self) -> str:
        arrays = [*self.down.values(), *self.up.values(), self.head_weights, self.head_bias]
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

    def _scores(self, network: TorchNetwork, batch: Iterable[Any]) -> Array:
        import torch

        layers = _linear_layers(network)
        shapes = {name: (len(self.up[name]), self.down[name].shape[1]) for name in self.down}
        if shapes != {name: tuple(layer.weight.shape) for name, layer in layers.items()}:
            raise InputError(
                f"The layers of the encoder {self.encoder.name} are not those that were "
                "fine-tuned. Restore the version of transformers, or fit the model again."
            )
        down, up = (
            {name: torch.tensor(part[name], device=network.device).float() for name in layers}
            for part in (self.down, self.up)
        )
        with _adapted(layers, down, up):
            return np.asarray(network.encode(batch) @ self.head_weights.T + self.head_bias)


def fine_tune(
    encoder: Pretrained, cells: Sequence[Cell | None], targets: Array, locate: Locate
) -> TunedEncoder:
    """`targets` is (cells, scores): one-hot classes, or one standardised number.

    The result is cached, and does not depend on the order of the cells.
    """
    contents = (encoder.content(cell, partial(locate, row)) for row, cell in enumerate(cells))
    hashes = {
        row: hashlib.sha256(content + targets[row].round(4).tobytes()).digest()
        for row, content in enumerate(contents)
        if content
    }
    rows = np.array(sorted(hashes, key=hashes.__getitem__), int)
    rows = rows[evenly_spaced(len(rows), MAX_EXAMPLES)]
    recipe = f"{RECIPE_VERSION} {encoder.revision} {encoder.image_version} {stated_precision()}"
    key = hashlib.sha256(recipe.encode() + b"".join(hashes[row] for row in rows)).hexdigest()
    path = cache_folder() / "tuned" / f"{key[:32]}.npz"
    with suppress(OSError, zipfile.BadZipFile):  # then it is absent or damaged, and made anew
        return TunedEncoder(encoder, **archive.load(path))
    sample = rows[:CENTRING_EXAMPLES]
    frozen = encoder.encode([cells[row] for row in sample], lambda n: locate(int(sample[n])))
    is_text = encoder.modality == "text"
    lengths = np.array([len(str(cell)) if is_text else 0 for cell in cells])

    def inputs(batch: Array) -> list[object]:
        return [encoder.network_input(cells[row], partial(locate, int(row))) for row in batch]

    with NETWORK_LOCK, running_torch():
        network = encoder.network()
        assert isinstance(network, TorchNetwork)
        if not _linear_layers(network):
            raise InputError(
                f"The encoder {encoder.name} has no linear layers to fine-tune. Choose a "
                f"transformer, or leave out {option('fine_tune')}."
            )
        learned = _train(network, inputs, targets, rows, lengths, frozen)
    archive.save(path, learned)
    return TunedEncoder(encoder, **learned)


def _batches(rng: np.random.Generator, rows: Array, lengths: Array) -> list[Array]:
    """The batches of all epochs. A small source gets more epochs, and a large one fewer."""
    epochs = min(max(EPOCHS, math.ceil(MIN_STEPS * BATCH_SIZE / len(rows))), MAX_EPOCHS)
    batches = []
    for _ in range(min(epochs, MAX_EXAMPLES // len(rows))):
        groups = _chunks(rng.permutation(rows), BATCHES_SORTED_TOGETHER * BATCH_SIZE)
        ordered = (group[np.argsort(lengths[group], kind="stable")] for group in groups)
        epoch = [batch for group in ordered for batch in _chunks(group, BATCH_SIZE)]
        batches += [epoch[number] for number in rng.permutation(len(epoch))]
    return batches


def _train(
    network: TorchNetwork,
    inputs: Callable[[Array], list[object]],
    targets: Array,
    rows: Array,
    lengths: Array,
    frozen: Array,
) -> dict[str, Any]:
    """The learned fields of a `TunedEncoder`. There is no dropout, so the seed here decides all.

    `frozen` has some rows' vectors before tuning, by which the head's input is standardised.
    """
    import torch

    def parameter(values: Array) -> Any:
        return torch.tensor(values, dtype=torch.float32, device=network.device).requires_grad_()

    rng, layers = np.random.default_rng(0), _linear_layers(network)
    network.model.requires_grad_(False)
    down = {
        name: parameter(rng.normal(size=(RANK, layer.in_features)) / (3 * layer.in_features) ** 0.5)
        for name, layer in layers.items()
    }
    up = {name: parameter(np.zeros((layer.out_features, RANK))) for name, layer in layers.items()}
    centre = frozen.mean(axis=0)
    scale = float(np.linalg.norm(frozen - centre, axis=1).mean()) or 1.0
    n_scores = targets.shape[1]
    # The head starts at zero. Fitted to the frozen vectors first, it leaves less to be gained.
    weights, bias = parameter(np.zeros((n_scores, len(centre)))), parameter(np.zeros(n_scores))
    adapters = [*down.values(), *up.values()]

    def summed_loss(batch: Array) -> Any:
        vectors = network.vectors(inputs(batch))
        scores = (vectors - vectors.new_tensor(centre)) / scale @ weights.T + bias
        wanted = vectors.new_tensor(targets[batch])
        if n_scores == 1:
            return (scores - wanted).square().sum() / 2
        return torch.nn.functional.cross_entropy(
            scores, wanted, reduction="sum", label_smoothing=LABEL_SMOOTHING
        )

    batches = _batches(rng, rows, lengths)
    optimiser = torch.optim.Adam(
        [{"params": adapters, "lr": ADAPTER_RATE}, {"params": [weights, bias], "lr": HEAD_RATE}]
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, partial(_rate_factor, len(batches)))
    with _adapted(layers, down, up):
        for batch in tqdm(batches, "Fine-tuning", unit=" steps", mininterval=1, smoothing=0.02):
            for part in _chunks(batch, network.training_batch_size(lengths[batch].max())):
                (summed_loss(part) / len(batch)).backward()
            torch.nn.utils.clip_grad_norm_(adapters, 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()

    def array(tensor: Any, kind: type = np.float32) -> Array:
        return np.asarray(tensor.detach().cpu(), kind)

    return {
        "down": {name: array(matrix, np.float16) for name, matrix in down.items()},
        "up": {name: array(matrix, np.float16) for name, matrix in up.items()},
        "head_weights": array(weights) / scale,
        "head_bias": array(bias) - array(weights) @ centre / scale,
    }


def _rate_factor(n_steps: int, step: int) -> float:
    """A linear warm-up, and then a linear decay to zero."""
    rising = (step + 1) / (WARM_UP_SHARE * n_steps + 1)
    return min(rising, (n_steps - step) / ((1 - WARM_UP_SHARE) * n_steps))


def _chunks(values: Array, size: int) -> list[Array]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def _linear_layers(network: TorchNetwork) -> dict[str, Any]:
    import torch

    return {
        name: module
        for name, module in network.model.named_modules()
        if isinstance(module, torch.nn.Linear) and "pooler" not in name
    }


@contextmanager
def _adapted(
    layers: Mapping[str, Any], down: Mapping[str, Any], up: Mapping[str, Any]
) -> Iterator[None]:
    """Attach the adapters for the block only, since the frozen encoder is the same network."""

    def add_adapter(name: str, layer: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        return output + (ADAPTER_SCALE * (inputs[0] @ down[name].T)) @ up[name].T

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(partial(add_adapter, name)))
        yield

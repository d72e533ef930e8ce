"""Open a model file of version 2.

Its interval has one level and no row scale. Its schema has no group or time, which default to None.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from kccadaml.archive import Unpacker
from kccadaml.evidence.intervals import Interval
from kccadaml.model.model import Model

LEVEL = 0.9


def read_version_2(manifest: dict[str, Any], unpacker: Unpacker) -> Model:
    kinds = {**(unpacker.kinds or {}), "interval": _interval}
    model: Model = replace(unpacker, kinds=kinds).unpack(manifest["model"])
    return model


def _interval(width: float, power: float, floor: float, never_negative: bool) -> Interval:
    widths = np.array([1.0 * width])  # the product raises TypeError unless the file has a number
    return Interval(LEVEL, np.array([LEVEL]), widths, power, floor, never_negative, None)

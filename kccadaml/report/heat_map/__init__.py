"""The λ x a grid's errors as an SVG heat map."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kccadaml.report.rendering import render

PALE, DARK = np.array([240, 246, 252]), np.array([16, 66, 129])
LEAST_SPAN = 1.0  # points of error, so that noise is not painted as a landscape


def render_heat_map(
    a: Sequence[float],
    lam: Sequence[float],
    errors: Sequence[Sequence[float | None]],
    chosen: tuple[float, float],
) -> str:
    """`errors` is (λ, a), in percent, with None or NaN where nothing was measured."""
    values = np.array(errors, float)
    known = values[~np.isnan(values)]
    low, span = (known.min(), max(np.ptp(known), LEAST_SPAN)) if len(known) else (0, 1)
    cells = []
    for row, i in enumerate(np.argsort(lam)):
        for column, j in enumerate(np.argsort(a)):
            depth = np.nan_to_num((values[i, j] - low) / span)
            colour = (PALE + depth * (DARK - PALE)).astype(int)
            cells.append(
                {
                    "row": row,
                    "column": column,
                    "text": "–" if np.isnan(values[i, j]) else f"{values[i, j]:.1f}",
                    "fill": "#{:02x}{:02x}{:02x}".format(*colour),
                    "ink": "#fff" if depth > 0.6 else "#111",
                    "chosen": (a[j], lam[i]) == chosen,
                }
            )
    template = Path(__file__).with_name("heat_map.svg.jinja")
    return render(template, a=sorted(a), lam=sorted(lam), cells=cells)

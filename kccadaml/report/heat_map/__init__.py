"""A figure for each cell of the λ x a grid, as an SVG heat map."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kccadaml.report.rendering import render

PALE, DARK = np.array([240, 246, 252]), np.array([16, 66, 129])
MIN_SPAN = 0.05  # of the lowest figure, so that tiny differences get similar colours


def render_heat_map(
    a: Sequence[float],
    lam: Sequence[float],
    figures: Sequence[Sequence[float | None]],
    chosen: tuple[float, float],
    title: str,
    least_span: float = 0.0,
) -> str:
    """`figures` is (λ, a), with None or NaN where nothing was measured. Lower is better."""
    values = np.array(figures, float)
    known = values[~np.isnan(values)]
    low, high = (known.min(), known.max()) if len(known) else (0, 1)
    span = max(high - low, least_span, MIN_SPAN * low, 1e-9)
    decimals = 1 if least_span else int(np.clip(2 - np.floor(np.log10(low + 1e-9)), 0, 3))
    cells = []
    for row, i in enumerate(np.argsort(lam)):
        for column, j in enumerate(np.argsort(a)):
            depth = np.nan_to_num((values[i, j] - low) / span)
            colour = (PALE + depth * (DARK - PALE)).astype(int)
            cells.append(
                {
                    "row": row,
                    "column": column,
                    "text": "–" if np.isnan(values[i, j]) else f"{values[i, j]:.{decimals}f}",
                    "fill": "#{:02x}{:02x}{:02x}".format(*colour),
                    "ink": "#fff" if depth > 0.6 else "#111",
                    "chosen": (a[j], lam[i]) == chosen,
                }
            )
    template = Path(__file__).with_name("heat_map.svg.jinja")
    names = [
        [np.format_float_positional(v, 4, fractional=False, trim="-") for v in sorted(axis)]
        for axis in (a, lam)
    ]
    return render(template, a=names[0], lam=names[1], cells=cells, title=title)

"""A figure for each cell of the λ x a grid, as an SVG heat map."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kccadaml.report.rendering import render

PALE, DARK = np.array([240, 246, 252]), np.array([16, 66, 129])
KEY_STEPS = 5
MIN_SPAN = 0.05  # of the lowest figure, so that tiny differences get similar colours


def render_heat_map(
    a: Sequence[float],
    lam: Sequence[float],
    figures: Sequence[Sequence[float | None]],
    chosen: tuple[float, float],
    title: str,
    least_span: float = 0.0,
    default: tuple[float, float] | None = None,
) -> str:
    """`figures` is (λ, a), with None or NaN where nothing was measured. Lower is better."""
    values = np.array(figures, float)
    known = values[~np.isnan(values)]
    low, high = (known.min(), known.max()) if len(known) else (0, 1)
    span = max(high - low, least_span, MIN_SPAN * low, 1e-9)
    typical = (np.median(known) or high) if len(known) else 0
    # Very small or large figures would not fit a cell, or would all read 0.000.
    is_awkward = 0 < typical < 0.01 or typical >= 1000
    unit = 10.0 ** np.floor(np.log10(typical)) if is_awkward else 1.0

    def shade(value: float) -> dict[str, str]:
        depth, shown = np.nan_to_num((value - low) / span), np.nan_to_num(value / unit)
        decimals = int(np.clip(2 - np.floor(np.log10(shown + 1e-9)), 0, 1 if least_span else 3))
        return {
            "text": "–" if np.isnan(value) else f"{shown:.{decimals}f}",
            "fill": "#{:02x}{:02x}{:02x}".format(*(PALE + depth * (DARK - PALE)).astype(int)),
            "ink": "#fff" if depth > 0.6 else "#111",
        }

    cells = [
        {"row": row, "column": column, **shade(values[i, j])}
        | {"chosen": (a[j], lam[i]) == chosen, "default": (a[j], lam[i]) == default != chosen}
        for row, i in enumerate(np.argsort(lam))
        for column, j in enumerate(np.argsort(a))
    ]
    return render(
        Path(__file__).with_name("heat_map.svg.jinja"),
        a=list(map(_short, sorted(a))),
        lam=list(map(_short, sorted(lam))),
        cells=cells,
        key=list(map(shade, np.linspace(low, low + span, KEY_STEPS))),
        unit=_short(unit),
        title=title,
    )


def _short(value: float) -> str:
    return np.format_float_positional(value, 4, fractional=False, trim="-")

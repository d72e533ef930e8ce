"""Errors in percent from the paper's tables 3 to 8 (Liu, Sun, Liu and Luo, 2016)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Printed:
    tables: tuple[int, int]  # of the errors by a, and of the comparison
    by_a: dict[float, tuple[float, float]]  # the best error for that a, and its λ
    methods: dict[str, float]


def _printed(tables: tuple[int, int], errors: str, lams: str, methods: str) -> Printed:
    best = zip(map(float, errors.split()), map(float, lams.split()), strict=True)
    names = ("source_only", "target_only", "pooled", "kcca_daml")
    return Printed(
        tables,
        {tenths / 10: cell for tenths, cell in enumerate(best, 5)},
        dict(zip(names, map(float, methods.split()), strict=True)),
    )


PAPER = {
    "news1": _printed(
        (3, 4),
        "31.00 33.09 25.00 27.17 24.13 14.37 8.31 10.73 24.67 32.47 30.16",
        "0.063 4 32 0.25 0.063 0.5 4 16 4 0.063 1",
        "17.71 27.36 17.82 8.31",
    ),
    "news2": _printed(
        (3, 4),
        "21.10 31.45 21.75 30.78 22.39 26.78 19.22 15.04 9.62 36.31 22.57",
        "0.063 0.032 32 2 0.063 4 0.063 32 2 4 0.5",
        "21.06 31.21 21.95 9.62",
    ),
    "mnist": _printed(
        (5, 6),
        "7.77 5.21 5.17 6.12 7.06 5.41 6.92 5.88 4.70 6.78 7.30",
        "0.5 1 16 0.063 0.5 4 4 2 4 16 0.25",
        "11.53 12.94 9.65 4.70",
    ),
    "dermatology": _printed(
        (7, 8),
        "7.92 10.42 9.17 11.25 7.06 5.83 5.42 6.67 7.08 8.75 14.17",
        "0.5 1 16 0.062 0.5 4 4 2 4 16 0.25",
        "8.33 14.58 7.08 5.42",
    ),
}

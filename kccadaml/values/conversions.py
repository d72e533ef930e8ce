"""Common units of one dimension, and the factors between them."""

# Each unit's size, by its spellings in lower case and in the singular.
_DIMENSIONS: tuple[dict[str, float], ...] = (
    {
        "mg": 1e-6,
        "g gram": 1e-3,
        "kg kilo kilogram": 1,
        "oz ounce": 0.028349523125,
        "lb pound": 0.45359237,
    },
    {
        "mm": 1e-3,
        "cm": 0.01,
        "m metre meter": 1,
        "km kilometre kilometer": 1000,
        'in inch " ′′': 0.0254,
        "ft foot feet ' ′": 0.3048,
        "yd yard": 0.9144,
        "mi mile": 1609.344,
    },
    {"m2 sqm": 1, "ft2 sqft": 0.3048**2, "ha hectare": 1e4, "acre": 4046.8564224},
    {"ml": 1e-3, "cl": 0.01, "dl": 0.1, "l litre liter": 1},
    {"m/s": 3.6, "km/h kph kmh": 1, "mph": 1.609344},
    {"day": 1, "week wk": 7, "month mo": 365.25 / 12, "year yr": 365.25},
)
_SIZES = {
    spelling: (number, size)
    for number, dimension in enumerate(_DIMENSIONS)
    for spellings, size in dimension.items()
    for spelling in spellings.split()
}


def is_known(unit: str) -> bool:
    return unit in _SIZES


def conversion_factor(unit: str, wanted: str) -> float | None:
    """How many of `wanted` one `unit` is, or None if that is not known."""
    if unit not in _SIZES or wanted not in _SIZES or _SIZES[unit][0] != _SIZES[wanted][0]:
        return 1.0 if unit == wanted else None
    return _SIZES[unit][1] / _SIZES[wanted][1]

"""Tell which currency an amount is written in. Amounts in different ones are never compared."""

import pyarrow as pa
import pyarrow.compute as pc

CODES = (
    r"USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|KRW|Rs\.?|kr\.?"
    r"|(?:US|CA|AU|NZ|HK|R|C|A|S)\$"
)
_CURRENCY = rf"(?:^|\PL)(?P<currency>{CODES}|\p{{Sc}})(?:\PL|$)"
_SPELLINGS = {"US$": "USD", "CA$": "CAD", "C$": "CAD", "AU$": "AUD", "A$": "AUD", "RMB": "CNY"}
_SPELLINGS |= {"EUR": "€", "GBP": "£", "INR": "₹", "Rs": "₹", "￥": "¥", "＄": "$", "￡": "£"}
# A sign that several currencies share agrees with each of them.
_SIGNS = dict.fromkeys(("USD", "CAD", "AUD", "NZ$", "HK$", "S$", "R$"), "$")
_SIGNS |= {"JPY": "¥", "CNY": "¥", "SEK": "kr", "NOK": "kr", "DKK": "kr"}


def currencies_of(cells: pa.Array) -> list[str]:
    """Each cell's currency, in its usual spelling, or ""."""
    found = pc.extract_regex(cells, _CURRENCY).flatten()[0].fill_null("").to_pylist()
    return [_SPELLINGS.get(name.rstrip("."), name.rstrip(".")) for name in found]


def is_currency(unit: str) -> bool:
    return bool(unit) and currencies_of(pa.array([unit])) == [unit]


def agree(first: str, second: str) -> bool:
    """An amount with no currency agrees with any."""
    return (
        not (first and second)
        or first in (second, _SIGNS.get(second))
        or second == _SIGNS.get(first)
    )

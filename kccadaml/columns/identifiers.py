"""Tell ids and codes from measurements, and warn if a column that is taken for an id has signal."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from scipy.special import chdtrc

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.errors import option
from kccadaml.io.cells import to_numpy
from kccadaml.io.table import Table, normalise_text

MAX_ROWS, MAX_BINS, ROWS_PER_BIN = 5000, 10, 10
MIN_DISTINCT = 0.95  # of an id's cells, since a file may have a few rows twice
SIGNIFICANCE, MIN_EXPLAINED = 1e-4, 0.02  # the latter is a share of the label's variance

_ID_WORDS = re.compile(r"\b(id|uu?id|guid|key|index|no|nr|num|number|ref)\b|^row$|编号|序号")
_SURE_ID_WORDS = re.compile(
    r"(^id( \w+)?|\b(id|uu?id|guid|key)( \d+)?|^(index|no|nr|number|ref|row( ?name)?|level 0|c0))$"
    r"|编号|序号"
)
_COUNT_WORDS = re.compile(r"^num .|\b(of|per|by)\b")
_CODE_WORDS = re.compile(
    r"(^id \w+|\b(id|code|key)|^(\w+ )?(zip|zipcode|postcode|postal|plz|fips|geoid|sku|naics))"
    r"( \d+)?$|编号"
)
_ROW_NAMES = re.compile(r"row[._ ]?names|\.\.\.1")  # as R and readr write them

log = logging.getLogger(__name__)


def _words(header: str) -> str:
    """In lower case, with a space between words: countyID becomes "county id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", header)
    return " ".join(re.findall(r"[^\W_]+", normalise_text(spaced)))


def is_id_name(header: str) -> bool:
    """Whether it may be an id's. The values must then decide."""
    words = _words(header)
    return bool(_ID_WORDS.search(words) or header.endswith("ID")) and not _COUNT_WORDS.search(words)


def is_code_name(header: str) -> bool:
    """Whether whole numbers under this header name things, and so have no order."""
    words = _words(header)
    return bool(_CODE_WORDS.search(words)) and not _COUNT_WORDS.search(words)


def is_row_names(header: str) -> bool:
    return bool(_ROW_NAMES.fullmatch(normalise_text(header)))


def is_surely_id(table: Table, header: str) -> bool:
    """By its name, if its values do not repeat."""
    headers = list(table.headers.values())
    # R's read.csv calls the row names X, as others call a coordinate.
    is_from_r = header in ("X", "X.1") and header in headers[:2] and "Y" not in headers
    return is_from_r or bool(_SURE_ID_WORDS.search(_words(header)))


def best_id(table: Table, headers: Sequence[str]) -> str | None:
    """The one that tells most rows apart, if it does so for nearly all. Its name breaks a tie."""

    def rank(header: str) -> tuple[float, bool, bool, bool]:
        cells = table.text(header).unique()
        share = (len(cells) - (pc.index(cells, "").as_py() >= 0)) / len(table)
        name = normalise_text(header)
        return share, name == "id", is_surely_id(table, header), "id" in name

    ranks = {header: rank(header) for header in headers if header in table}
    best = max(ranks, key=ranks.__getitem__, default=None)
    return best if best and ranks[best][0] >= MIN_DISTINCT else None


def warn_if_informative(
    header: str, tables: Sequence[Table], ys: Sequence[Array], for_classes: bool
) -> None:
    """For a column that is not used. Its cells are sorted as text, and by their first number."""
    for table, y in zip(tables, ys, strict=True):
        rows = np.flatnonzero(~np.isnan(y))
        if header not in table or table.cell_type(header) in ("list", "bytes", "other"):
            continue
        rows = rows[evenly_spaced(len(rows), MAX_ROWS)]
        cells = table.text(header).take(rows)
        found = pc.extract_regex(cells, r"(?P<number>(?:^-)?\d{1,30}(?:\.\d+)?)").flatten()[0]
        keys = to_numpy(pc.rank(cells, tiebreaker="min")), to_numpy(found.cast("f8"))
        if any(_predicts(key, y[rows], for_classes) for key in keys):
            log.warning(
                "Column %r looks like an id and is not used, but it goes with the label. Unless "
                "the rows are just sorted by label, make it plain numbers and give it to %s, or "
                "put its telling part in a column of its own.",
                *(header, option("number")),
            )
            return


def _predicts(key: Array, y: Array, for_classes: bool) -> bool:
    """A chi-squared test of the label across the key's quantiles."""
    key, y = key[~np.isnan(key)], y[~np.isnan(key)]
    if (n_bins := min(MAX_BINS, len(y) // ROWS_PER_BIN)) < 2:
        return False

    def binned(values: Array, count: int) -> Array:
        cuts = np.quantile(values, np.arange(1, count) / count, method="lower")
        return np.unique(np.searchsorted(cuts, values), return_inverse=True)[1]

    bins = binned(key, n_bins)
    labels = np.unique(y, return_inverse=True)[1] if for_classes else binned(y, 3)
    counts = np.zeros((bins.max() + 1, labels.max() + 1))
    np.add.at(counts, (bins, labels), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(y)
    statistic = ((counts - expected) ** 2 / expected).sum()
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return bool(statistic > MIN_EXPLAINED * len(y) and chdtrc(freedom, statistic) < SIGNIFICANCE)

"""Tell rows of units, questions and footnotes from the rows of data beside them."""

import re
from collections import Counter
from collections.abc import Sequence

from kccadaml.io.cells import MOSTLY

MIN_CELLS = 3  # that are filled in a column, for it to show what is ordinary
_AMOUNT = re.compile(r"(?!\d+(/[^\W\d]|\W+[^\W\d]+ \w+ ))[^\w\s]{0,3} ?\d")  # not 1/s or a question
_HEADING = re.compile(r"[^\W\d][\w ]*:( |$)")  # such as Source:
_ROLES = re.compile(r"(class|meta|ignore|weight)+")  # of columns, in Orange's third header row
_GAP = re.compile(r"(?i)[\W_]?|--|[#<]?n/?a>?|nan|null|none|\\n|#\S+")


def is_stray(row: Sequence[str], data: Sequence[Sequence[str]]) -> bool:
    """Whether none of its cells is like its column's in these rows of data, and some are unlike.

    Words among numbers show it, as does prose among codes. A long new category counts half.
    """
    # In a short file, the other end's stray rows are among the data.
    fewest = sorted(sum(map(bool, each)) for each in data)[len(data) // 8]
    is_wide, oddness = len(data) >= MIN_CELLS and fewest > 2, 0.0
    has_heading = _HEADING.match(row[0]) and not any(_HEADING.match(each[0]) for each in data)
    if has_heading and is_wide and sum(map(bool, row)) < fewest:
        return True  # its commas may have put a year among the numbers
    for cell, column in zip(row, zip(*data, strict=True), strict=False):
        cells = [each for each in column if not _GAP.fullmatch(each)]
        if (_GAP.fullmatch(cell) and cell != "%") or len(cells) < MIN_CELLS:
            continue
        counts, least = Counter(cells), MOSTLY * len(cells)
        if cell in counts:
            return False
        if sum(bool(_AMOUNT.match(each)) for each in cells) > least:
            most_breaks = sorted(map(_n_breaks, cells))[-1 - len(cells) // 8]
            if _AMOUNT.match(cell) and _n_breaks(cell) <= most_breaks:
                return False
            oddness += 1
        elif cell.count(" ") > 1 + 2 * max(each.count(" ") for each in cells):
            oddness += 1
        elif sum(count for count in counts.values() if count > 1) > least:
            oddness += 0.5 * (len(cell) > max(map(len, cells)))
        elif re.sub(r"\d", "0", cell) in {re.sub(r"\d", "0", each) for each in cells}:
            return False  # the next id
    text = "".join(row)
    has_no_values = not any(map(str.isalnum, text)) or bool(_ROLES.fullmatch(text))
    return oddness >= 1 or ((not any(row[1:]) or has_no_values) and is_wide)


def _n_breaks(cell: str) -> int:
    """Its spaces, and its dashes, slashes and colons between digits. A plain number has none."""
    return len(re.findall(r" |(?<=\d)[-–/:](?=\d)", cell))

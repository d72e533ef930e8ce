"""A table as CSV that is safe to open in a spreadsheet."""

import pyarrow as pa
import pyarrow.compute as pc

FORMULA = r"^\s*[-=+@＝＋－＠]|^[\t\r\n]"
NUMBER = r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$"


def as_csv(table: pa.Table, header: bool = True) -> bytes:
    """Arrow's writer would quote every text, and cannot guard against formulas."""
    columns = [_cells(column.combine_chunks()) for column in table.columns]
    if header:
        names = _cells(pa.array(table.column_names))
        columns = [pa.concat_arrays([names[n : n + 1], cells]) for n, cells in enumerate(columns)]
    lines = pc.binary_join_element_wise(*columns, _text(","))
    lines = pc.binary_join_element_wise(lines, _text(""), _text("\n"))
    whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    return bytes(pc.binary_join(whole, _text(""))[0].as_buffer())


def _cells(column: pa.Array) -> pa.Array:
    cells = column.cast(pa.large_string()).fill_null("")
    if pa.types.is_floating(column.type):
        return cells
    # A spreadsheet would run a cell that starts like a formula, unless a quote leads.
    is_formula = pc.and_not(
        *(pc.match_substring_regex(cells, pattern) for pattern in (FORMULA, NUMBER))
    )
    cells = pc.if_else(is_formula, pc.binary_join_element_wise(_text("'"), cells, _text("")), cells)
    doubled = pc.replace_substring(cells, '"', '""')
    quoted = pc.binary_join_element_wise(_text(""), doubled, _text(""), _text('"'))
    return pc.if_else(pc.match_substring_regex(cells, '[",\r\n]'), quoted, cells)


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())

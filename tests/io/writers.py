"""Random tables, and every way to save one."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import xlwt

from kccadaml.io.reader import read_table

FRAGMENTS = ["a", "Zoë", "订单", "b c", ",", ";", "|", '"', "\n", "it's", "x\ty", "007", "%", "\\n"]


def random_columns(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(3, 80))

    def with_missing(cells):
        return [None if rng.random() < 0.15 else cell for cell in cells]

    words = ["".join(["w", *rng.choice(FRAGMENTS, rng.integers(4)), "w"]) for _ in range(rows)]
    return {
        "key": rng.integers(10**11, 10**14, rows).tolist(),
        "size": with_missing(rng.normal(0, 10.0 ** rng.integers(-2, 5), rows).round(4).tolist()),
        "words": with_missing(words),
        "label": with_missing(rng.choice(["yes", "no"], rows).tolist()),
    }


def rows_of(columns):
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def as_csv(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def saved(save):
    data = io.BytesIO()
    save(data)
    return data.getvalue()


def as_zip(files):
    def save(data):
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)

    return saved(save)


def as_xlsx(rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    return saved(book.save)


def as_xls(rows, change=lambda sheet: None):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data", cell_overwrite_ok=True)
    for at, row in enumerate(rows):
        for column, cell in enumerate(row):
            sheet.write(at, column, cell)
    change(sheet)
    return saved(book.save)


def as_ods(rows, more=""):
    def cell(value):
        if value is None:
            return "<table:table-cell/>"
        if not isinstance(value, str):
            return f'<table:table-cell office:value-type="float" office:value="{value}"/>'
        lines = "".join(f"<text:p>{escape(line)}</text:p>" for line in value.split("\n"))
        return f'<table:table-cell office:value-type="string">{lines}</table:table-cell>'

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    content = (
        '<office:document-content><office:body><office:spreadsheet><table:table table:name="Data">'
        f"{body}{more}</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return as_zip({"mimetype": kind, "META-INF/manifest.xml": "<m/>", "content.xml": content})


def as_parquet(columns, **options):
    return saved(lambda data: pq.write_table(pa.table(columns), data, **options))


def objects(columns):
    header, *rows = rows_of(columns)
    return [{k: v for k, v in zip(header, row, strict=True) if v is not None} for row in rows]


FORMATS = {
    "csv": lambda c: as_csv(rows_of(c)),
    "csv, all quoted": lambda c: as_csv(rows_of(c), quoting=csv.QUOTE_ALL, lineterminator="\n"),
    "semicolons": lambda c: as_csv(rows_of(c), "utf-8-sig", delimiter=";"),
    "tabs": lambda c: as_csv(rows_of(c), "utf-16", delimiter="\t"),
    "bars": lambda c: as_csv(rows_of(c), delimiter="|"),
    "spaces": lambda c: as_csv(rows_of(c), delimiter=" ", quoting=csv.QUOTE_NONNUMERIC),
    "gz": lambda c: gzip.compress(as_csv(rows_of(c))),
    "bz2": lambda c: bz2.compress(as_csv(rows_of(c))),
    "xz": lambda c: lzma.compress(as_csv(rows_of(c))),
    "zip": lambda c: as_zip({"d/t.csv": as_csv(rows_of(c)), "__MACOSX/d/._t.csv": "x"}),
    "json": lambda c: json.dumps(objects(c), indent=1).encode(),
    "json columns": lambda c: json.dumps(c).encode(),
    "json lines": lambda c: "\n".join(map(json.dumps, objects(c))).encode(),
    "parquet": lambda c: as_parquet(c, row_group_size=17),
    "zipped parquet": lambda c: as_zip({"t.parquet": as_parquet(c)}),
    "xlsx": lambda c: as_xlsx(rows_of(c)),
    "xls": lambda c: as_xls(rows_of(c)),
    "ods": lambda c: as_ods(rows_of(c)),
}


def reader(folder):
    """A function that saves text or bytes, and reads them as a table."""

    def read(data, expected=("a",), *read_options):
        (folder / "t.csv").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_table(folder / "t.csv", expected, *read_options)

    return read


def cells(table):
    return {header: table.text(header).to_pylist() for header in table.headers.values()}

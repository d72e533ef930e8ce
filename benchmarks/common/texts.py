"""Raw texts with a shift of topic or of date."""

from functools import cache

import numpy as np
import pyarrow as pa

from benchmarks.common import data
from benchmarks.common.real import RealDraw, with_few_labels
from kccadaml.columns.options import TableOptions
from kccadaml.io.frames import from_arrow
from kccadaml.io.table import ReadOptions
from kccadaml.task.reading import domains_from_tables

ROWS, WORDS = 500, 40  # of each domain, and of each text
Labelled = list[tuple[str, str]]  # label and text


@cache
def text_shifts() -> dict[str, tuple[Labelled, Labelled]]:
    def groups(*changes: str) -> tuple[Labelled, Labelled]:
        """Each class is one newsgroup in the source and another in the target: "old>new"."""
        old, new = ({change.split(">")[side]: change for change in changes} for side in (0, 1))
        source, target = ([(of[g], t) for g, t in data.posts() if g in of] for of in (old, new))
        return source, target

    def stories(part: str) -> Labelled:
        rows = data.text_table(f"reuters-r8-{part}")
        return [(r[0], r[1]) for r in rows if r[0] in ("crude", "trade", "money-fx", "interest")]

    dated = sorted(data.text_table("election-tweets-2016"), key=lambda row: row[1])
    tweets = [(row[7], row[9]) for row in dated]
    return {
        "comp, rec": groups("comp.graphics>comp.sys.mac.hardware", "rec.autos>rec.sport.hockey"),
        "sci, talk": groups("sci.med>sci.space", "talk.politics.guns>talk.politics.mideast"),
        "sport, motors, hardware": groups(
            "rec.sport.baseball>rec.sport.hockey",
            "rec.autos>rec.motorcycles",
            "comp.sys.ibm.pc.hardware>comp.sys.mac.hardware",
        ),
        "Reuters": (stories("train"), stories("test")),
        "tweets": (tweets[: len(tweets) // 2], tweets[len(tweets) // 2 :]),
    }


def text_draw(name: str, seed: int, encoder: str | None, fine_tune: bool = False) -> RealDraw:
    """The start of each text, with its full length as a column."""
    sides = []
    for side, rows in zip(("source", "target"), text_shifts()[name], strict=True):
        rows = [rows[i] for i in np.random.default_rng(0).permutation(len(rows))[:ROWS]]
        columns = {
            "label": [label for label, _ in rows],
            "text": [" ".join(text.split()[:WORDS]) for _, text in rows],
            "length": [len(text) for _, text in rows],
        }
        sides.append([from_arrow(side, pa.table(columns))])
    options = TableOptions(
        label="label", text=["text"], encoder=encoder, fine_tune=fine_tune, labelled=0
    )
    source, target = sides
    whole = domains_from_tables(source, target, options, ReadOptions())
    return with_few_labels(whole, seed)

"""A batch with a broken column that matters is refused. Drift and odd records get their answer."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kccadaml import AdaptiveRegressor, InputError, adapt, load_model
from kccadaml.columns.schema import Schema
from kccadaml.columns.vectors import ImageColumn
from kccadaml.io.table import ReadOptions
from kccadaml.model.batches import BatchSample
from kccadaml.model.inputs import given_tables


def rows(count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "price": rng.uniform(40, 120, count),
            "heat": rng.normal(20, 4, count),
            "refund": rng.exponential(50, count) * (rng.random(count) < 0.3),
            "shop": rng.choice(["north", "south"], count),
            "noise": rng.normal(size=count),
            "colour": rng.choice(["red", "blue"], count),
            "serial": 1000.0 * seed + 1000 * rng.random(count),
        }
    )
    signal = table.eval("price / 4 + heat + refund / 8 + 9 * (shop == 'south') + serial / 200")
    return table.assign(y=signal + rng.normal(size=count))


LATER = rows(120, 2)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path, new = tmp_path_factory.mktemp("batches") / "m", rows(300, 1)
    adapt(rows(400, 0), new.assign(y=new.y[:60]), label="y", model=path)
    return path


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("price", None),
        ("price", LATER.price.where(LATER.noise > 1)),
        ("price", LATER.price.where(LATER.noise > -0.3)),
        ("price", 100 * LATER.price.where(LATER.noise > -0.8)),
        ("price", 100 * LATER.price),
        ("price", LATER.price / 1000),
        ("price", 2.2046 * LATER.price),
        ("price", 0),
        ("price", -1),
        ("price", LATER.price.where(LATER.noise > -0.3, 0)),
        ("refund", LATER.refund.where(LATER.noise > 0, -1)),
        ("price", LATER.price.where(LATER.noise > 0, 1000 * LATER.price)),
        ("heat", 1.8 * LATER.heat + 32),
        ("refund", 100 * LATER.refund),
        ("shop", LATER.shop.str[0]),
        ("shop", None),
    ],
)
def test_a_broken_column_is_refused_by_name_and_can_still_be_scored(path, column, cells):
    model, broken = load_model(path), LATER.assign(**{column: cells})
    with pytest.raises(InputError, match=f"The table: column '{column}'"):
        model.predict(broken)
    assert model.evaluate(broken)["error"] > model.evaluate(LATER)["error"]
    assert len(model.predict(broken[:3])) == 3


@pytest.mark.parametrize(
    "later",
    [
        LATER,
        rows(120, 5),
        LATER.assign(price=1.4 * LATER.price),
        LATER.assign(heat=LATER.heat - 14),
        LATER.assign(heat=(LATER.heat - 19).round().clip(0, 9)),
        LATER.assign(price=LATER.price.where(LATER.noise > -1)),
        LATER.assign(noise=None, colour="green"),
        LATER.assign(price=np.where(LATER.index == 3, 1e6, LATER.price)),
        LATER.assign(refund=0.2, price=121),
        LATER.query("refund < 10"),
        LATER.query("price > 100 and shop == 'north'"),
    ],
)
def test_drift_and_columns_that_do_not_matter_get_their_answer(path, later):
    assert len(load_model(path).predict(later)) == len(later)


@pytest.mark.parametrize("output", [[], ["--output=out.csv"]])
def test_the_command_writes_nothing_for_a_refused_file(cli, path, tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    LATER.assign(price=None).to_csv("later.csv", index=False)
    done = cli("predict", path, "later.csv", *output)
    assert (done.code, done.out, Path("out.csv").exists()) == (1, "", False)
    assert "later.csv: column 'price' is empty" in done.err


def test_arrays_and_old_scores_are_watched_too(few_trees):
    table = rows(500, 0)[["price", "heat", "y"]]
    X, y = table[["price", "heat"]].to_numpy(), table.y.where(table.index < 350)
    model = AdaptiveRegressor().fit(X, y, np.repeat([0, -1], [300, 200]))
    with pytest.raises(InputError, match="column 'x0'"):
        model.predict(X * [100, 1])
    scored = table.assign(old=table.y + np.random.default_rng(0).normal(size=500), y=y)
    result = adapt(scored, label="y", old_scores="old")
    for cells in (None, 100 * scored.old):
        with pytest.raises(InputError, match="column 'old'"):
            result.predict(scored.assign(old=cells))


@pytest.mark.parametrize(("factors", "is_refused"), [([10, 1, 1], True), ([10, 5, 4], False)])
def test_a_population_of_larger_things_is_in_no_other_unit(factors, is_refused, few_trees):
    X = np.random.default_rng(0).lognormal(sigma=1.3, size=(900, 3))
    y = np.where(np.arange(700) < 560, np.log(X[:700]).sum(axis=1), np.nan)
    model = AdaptiveRegressor().fit(X[:700], y, np.repeat([0, -1], [500, 200]))
    with pytest.raises(InputError, match="another unit") if is_refused else nullcontext():
        assert len(model.predict(X[700:] * factors)) == 200


def test_a_record_cannot_name_an_image_on_the_server():
    schema = Schema("y", None, None, [ImageColumn("photo", 1.0, None, None)], {})
    for cell in ("private.png", {"bytes": None, "path": "private.png"}):
        with pytest.raises(InputError, match="could name any file"):
            next(given_tables([{"Photo": cell}], schema, ReadOptions()))
    assert len(next(given_tables({"photo": Path("a.png")}, schema, ReadOptions()))) == 1


def test_the_sample_of_many_blocks_is_uniform():
    sample = BatchSample()
    for start in range(0, 40_000, 4000):
        values = start + np.arange(4000.0)
        sample.add(len(values), values[:, None].__getitem__, [values], start)
    assert sample.summaries.mean() == pytest.approx(20_000, rel=0.06)
    assert (sample.X[:, 0] == sample.summaries[0, : len(sample.X)]).all()


def test_a_text_that_names_a_file_shows_nothing_of_it(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, replies = load_model(path), set()
    for content in (
        None,
        b"",
        b"alice,secret\nbob,other\n",
        b'secret\n"a,b\n1,2,3',
        b"%PDF secret",
    ):
        if content is not None:
            Path("private.txt").write_bytes(content)
        for method in (model.predict, model.explain, model.evaluate, model.suggest):
            with pytest.raises(InputError) as caught:
                method("private.txt")
            replies.add(str(caught.value))
    assert len(replies) == 1 and "secret" not in replies.pop()


def test_a_flag_that_was_coded_anew_is_refused():
    old, new = (t.assign(shop=1 * (t.shop == "south")) for t in (rows(400, 0), rows(300, 1)))
    model = adapt(old, new.assign(y=new.y[:60]), label="y").model
    assert len(model.predict(new.assign(shop=1))) == 300
    with pytest.raises(InputError, match="'shop' is 2 on many rows, where the fit had 0 to 1"):
        model.predict(new.assign(shop=new.shop + 1))

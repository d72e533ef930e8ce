"""Rows of one entity share a fold and count as one, and later rows judge earlier ones."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import model_selection as selection

from kccadaml import AdaptiveRegressor, InputError, KCCADAMLClassifier, TargetKFold, load_model
from kccadaml.core.groups import intraclass_correlation, leave_group_out
from kccadaml.core.problem import Labels
from kccadaml.core.responses import Classes, Number
from kccadaml.core.settings import KernelOptions
from kccadaml.evidence.estimates import estimate
from kccadaml.evidence.metrics import ScoredRows
from kccadaml.evidence.verdict import compare
from kccadaml.kernels.kernel import best_scale
from kccadaml.learners.teachers import fit_teachers
from kccadaml.members.kcca_daml.choice import choose_setting
from kccadaml.members.kcca_daml.geometry import build_geometry
from kccadaml.runtime.runner import serial
from kccadaml.task.folds import make_split
from kccadaml.task.ordering import order_rows
from tests.helpers import blobs, drifting, hidden_rmse, visits, write_task

pytestmark = pytest.mark.usefixtures("few_trees")


def test_the_intraclass_correlation_is_that_of_scipys_anova():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 1)) + rng.normal(size=(30, 4))
    f = stats.f_oneway(*values).statistic
    found = intraclass_correlation(values.reshape(1, -1), np.repeat(np.arange(30), 4))
    assert found == pytest.approx((f - 1) / (f + 3))


def test_leaving_a_group_out_equals_refitting():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(30, 4)), rng.normal(size=(2, 30)), rng.integers(9, size=30)
    kernel, expected = X @ X.T + np.eye(30), np.zeros((2, 30))
    for out in groups == np.unique(groups)[:, None]:
        fitted = np.linalg.solve(kernel[~out][:, ~out], y[:, ~out].T).T
        expected[:, out] = y[:, out] - fitted @ kernel[~out][:, out]
    inverse = np.linalg.inv(kernel)
    assert_allclose(leave_group_out(inverse, y @ inverse, groups), expected)


def test_the_verdict_is_scipys_test_on_the_entities_means():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(12), 6)
    ours, theirs = rng.normal(size=(2, 12))[:, groups] + 0.3 * rng.normal(size=(2, 72))
    labels = Labels(np.arange(72), np.zeros(72), np.ones(72), groups)
    test = stats.ttest_rel(*((p**2).reshape(12, 6).mean(axis=1) for p in (theirs, ours)))
    low = compare(Number(0, 1), labels, ours[None], theirs[None]).gain.low
    assert low == pytest.approx(100 * test.confidence_interval(0.8).low / np.mean(theirs**2))


@pytest.mark.parametrize("response", [Classes(2), Number(0, 1)])
def test_ten_copies_of_each_entity_leave_the_intervals_as_wide(response):
    rng = np.random.default_rng(0)
    p, y = rng.random(25), rng.integers(2, size=25)

    def widths(rows, groups):
        outputs = np.stack([1 - p, p])[-response.n_outputs :, rows]
        judged = ScoredRows(outputs, outputs.argmax(0) if len(outputs) > 1 else outputs[0], y[rows])
        found = estimate(response, {"": judged}, Labels(rows, y[rows], np.ones(len(rows)), groups))
        return np.array([m.high - m.low for m in found[""].metrics.values()])

    copies, once = np.repeat(np.arange(25), 10), widths(np.arange(25), None)
    assert_allclose(widths(copies, copies), once, rtol=0.1)
    assert (widths(copies, None) < 0.5 * once).all()


def random_split(seed, by_entity, by_time):
    """Entities of uneven sizes, times with ties and gaps, and some suggested rows."""
    rng, domain = np.random.default_rng(seed), np.repeat([0, -1], [20, 130])
    groups = rng.integers(rng.integers(3, 40), size=150)
    times = np.round(groups * rng.choice([0, 3]) + 20 * rng.random(150))
    times[rng.random(150) < 0.03] = np.nan
    y = np.where((rng.random(150) < 0.6) | (domain == 0), rng.normal(size=150), np.nan)
    context = groups if by_entity else None, times if by_time else None
    X, ones, suggested = rng.normal(size=(150, 2)), np.ones(150), rng.random(150) < 0.1
    ordered = order_rows(X, np.zeros(2), y, domain, ones, None, 0, *context)
    split = make_split(ordered, y, ones, suggested, 5)
    given = ordered.target_order[split.labels.rows]
    return split, groups[given], times[given], suggested[given]


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize(("by_entity", "by_time"), [(True, False), (False, True), (True, True)])
def test_no_fold_trains_on_its_own_entities_or_on_later_rows(seed, by_entity, by_time):
    split, groups, times, suggested = random_split(seed, by_entity, by_time)
    assert split.n_folds >= 2
    assert (split.fold[suggested] < 0).all()
    assert split.train_masks[-1].all()
    for number, seen in enumerate(split.train_masks[:-1]):
        held = split.fold == number
        assert not (by_entity and np.isin(groups[held], groups[seen]).any())
        assert not by_time or (times[seen] < times[held].min()).all()


def test_a_folds_setting_is_not_chosen_on_later_rows():
    split = random_split(0, False, True)[0]
    y, first = split.validation.labels.y, split.validation.fold == 0
    scores = np.stack([np.zeros(len(y)), y])[:, None]  # the second setting is exact
    held_out = choose_setting(scores, split, Number(0, 1), fallback=0).held_out[0]
    assert not held_out[first].any()
    assert_allclose(held_out[-5:], y[-5:])


def test_an_entitys_rows_share_their_weight_as_far_as_their_labels_agree():
    rng, groups = np.random.default_rng(0), np.r_[np.repeat(np.arange(20), 10), 20:40]
    groups, domain = np.r_[groups, 40 + groups], np.repeat([0, -1], 220)
    for y, expected in ((rng.normal(size=80)[groups], 0.1), (rng.normal(size=440), 1)):
        rows = rng.normal(size=(440, 1)), np.zeros(1), y, domain, np.ones(440)
        ordered = order_rows(*rows, None, 0, groups)
        split = make_split(ordered, y, np.ones(440), np.zeros(440, bool), 5)
        for weights in (split.labels.weights, ordered.problem.layout.source_row_weights):
            assert weights.min() / weights.max() == pytest.approx(expected, rel=0.25)
        assert (split.raw_labels.weights == 1).all()


def test_the_sources_own_validations_are_not_fooled_by_an_entitys_other_rows():
    """Each entity has a class of chance, which its many features let any model memorise."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(50), 8)
    X = rng.normal(size=(50, 60))[groups] + 0.1 * rng.normal(size=(400, 60))
    y, domain = rng.integers(2, size=50)[groups] * 1.0, np.where(groups < 45, 0, -1)
    X[:, 0] = y + rng.normal(size=400)
    only_the_real_cause, found = np.eye(60)[0], {}
    for name, stated in (("rows", None), ("entities", groups)):
        noise, whole = (
            order_rows(x, np.zeros(x.shape[1]), y, domain, np.ones(400), 2, 0, stated).problem
            for x in (X[:, 1:], X)
        )
        scale = best_scale(whole.X, whole.layout, [only_the_real_cause, np.ones(60)])
        clustered = build_geometry(noise, KernelOptions(), serial).clustering > 1
        found[name] = [
            fit_teachers(noise, serial).source_is_informative,
            clustered,
            scale.all(),
        ]
    assert found == {"rows": [True] * 3, "entities": [False] * 3}


def test_the_expected_error_is_for_new_patients():
    ratios = {None: [], "patient": []}
    for task in (visits(seed=seed) for seed in range(5)):
        for groups, found in ratios.items():
            model = AdaptiveRegressor().fit(task.X, task.y, task.domain, groups=groups)
            found.append(model.evidence_["adapted"]["error"] / hidden_rmse(model, task))
    assert all(0.8 < np.mean(found) < 1.25 for found in ratios.values())


def test_the_group_is_no_feature_and_evaluate_counts_entities(cli, tmp_path):
    files = write_task(tmp_path, visits())
    done = cli(
        "fit", *files, "--label=y", "--group=Patient", f"--model={tmp_path / 'm'}", "--verbose"
    )
    assert load_model(tmp_path / "m").schema.names == ["dose", "weight"]
    assert "of 10 entities" in done.out
    assert "Warning" not in done.out
    assert "250 rows of 50 entities" in cli("evaluate", tmp_path / "m", tmp_path / "all.csv").out


def test_groups_may_be_a_name_or_values_and_order_and_names_decide_nothing():
    task, order = visits(), np.random.default_rng(0).permutation(600)
    named = AdaptiveRegressor().fit(task.X, task.y, task.domain, groups="patient")
    X, renamed = task.X.drop(columns="patient"), task.X["patient"].str[::-1]
    given = AdaptiveRegressor().fit(
        X.iloc[order], task.y[order], task.domain[order], groups=renamed.iloc[order]
    )
    assert_allclose(given.predict_interval(X), named.predict_interval(X), atol=1e-3)
    assert given.evidence_["adapted"]["high"] == pytest.approx(
        named.evidence_["adapted"]["high"], rel=1e-3
    )


@pytest.mark.parametrize(("n_known", "expected"), [(4, (6, 0)), (20, (10, 10))])
def test_entities_that_the_source_has_too_judge_only_if_the_rest_are_such(n_known, expected):
    task, patient = visits(20), np.arange(200) // 5
    groups = np.where((patient >= 20) & (patient < 20 + n_known), patient - 20, patient)
    model = AdaptiveRegressor().fit(task.X, task.y, task.domain, groups=groups)
    sampling = model.evidence_["sampling"]
    assert (sampling["entities"], sampling["in_source"]) == expected


def test_a_drift_in_time_is_expected_to_go_on():
    task = drifting()
    model = AdaptiveRegressor().fit(task.X, task.y, task.domain, times="day")
    expected, real = model.evidence_["adapted"], hidden_rmse(model, task)
    assert 0.5 * real < expected["error"] < real  # though the folds look only a few days ahead
    assert 0.7 * real < expected["high"] < 2 * real
    low, high = model.predict_interval(task.X[task.hidden]).T
    assert np.mean((low < task.truth[task.hidden]) & (task.truth[task.hidden] < high)) > 0.6
    steady = task.y - np.maximum(np.arange(400) - 200, 0) / 10
    model.fit(task.X, steady, task.domain, times="day")
    assert model.evidence_["adapted"]["high"] < 0.1 * real


@pytest.mark.parametrize(
    "spell",
    [
        lambda days: days.strftime("%d/%m/%Y"),
        lambda days: days.strftime("%b %d, %Y"),
        lambda days: days.strftime("%G-W%V"),
        lambda days: [f"Q{day.quarter} {day.year}" for day in days],
        lambda days: days.to_numpy(),
    ],
)
def test_times_are_ordered_as_dates_however_they_are_spelt(spell):
    task, days = blobs(labelled=10), pd.date_range("2001-01-20", periods=210, freq="100D")
    found, expected = (
        KCCADAMLClassifier().fit(task.X, task.y, task.domain, times=times).evidence_["kcca_daml"]
        for times in (spell(days), np.arange(210))
    )
    assert found["metrics"]["brier"] == expected["metrics"]["brier"]
    assert found["high"] == pytest.approx(expected["high"], rel=0.01)


@pytest.mark.parametrize(
    ("given", "cv", "message"),
    [
        ({"times": np.zeros(210)}, 5, "same time"),
        ({"times": ["soon"] * 210}, 5, "'soon' cannot be put in order"),
        ({"times": ["01/02/2024", "02/01/2024"] * 105}, 5, "day or the month"),
        ({"groups": np.arange(7)}, 5, "one value for each of the 210 rows"),
        ({"groups": "patient"}, 5, "Pass one value for each row"),
        ({"groups": np.arange(210) % 7}, selection.KFold(3), "such as GroupKFold"),
        ({"times": np.arange(210)}, selection.KFold(3), "such as TimeSeriesSplit"),
        ({}, selection.GroupKFold(3), "groups="),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_bad_groups_times_and_splitters_are_named(given, cv, message):
    task = blobs(labelled=10)
    with pytest.raises(InputError, match=message):
        KCCADAMLClassifier(cv=cv).fit(task.X, task.y, task.domain, **given)


@pytest.mark.parametrize(
    ("cv", "grouped", "rows"),
    [
        (selection.GroupKFold(3), True, 20),
        (selection.LeaveOneGroupOut(), True, 20),
        (TargetKFold(3), True, 20),
        (selection.StratifiedKFold(4), False, 20),
        (selection.TimeSeriesSplit(3), False, 15),
        (selection.PredefinedSplit(np.where(np.arange(210) < 100, -1, 0)), False, 10),
    ],
)
def test_a_splitter_splits_the_labelled_target_rows(cv, grouped, rows):
    task, groups = blobs(labelled=10), np.arange(210) // 5 if grouped else None
    model = KCCADAMLClassifier(cv=cv).fit(task.X, task.y, task.domain, groups=groups)
    assert model.evidence_["rows"] == rows


def test_a_splitters_training_rows_are_kept_to():
    rng, ones, domain = np.random.default_rng(0), np.ones(40), np.repeat([0, -1], 20)
    y = rng.normal(size=40)
    ordered = order_rows(rng.normal(size=(40, 1)), np.zeros(1), y, domain, ones, None, 0)
    pairs = [(20 + a, 20 + b) for a, b in selection.TimeSeriesSplit(3, gap=2).split(range(20))]
    split = make_split(ordered, y, ones, ones < 0, pairs)
    for (train, test), seen, held in zip(pairs, split.training, split.held_out, strict=False):
        assert_array_equal(np.sort(ordered.target_order[seen.rows]), train)
        assert_array_equal(np.sort(ordered.target_order[held.rows]), test)


def test_groups_are_routed_to_the_estimator_and_the_splitter():
    task, groups = blobs(labelled=15), np.arange(210) // 3
    search = selection.GridSearchCV(KCCADAMLClassifier(), {"a": [1]}, cv=TargetKFold(3))
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(task.X, task.y, sample_domain=task.domain, groups=groups)
    assert search.best_estimator_.evidence_["sampling"]["entities"] == 10
    tests = [test for _, test in TargetKFold(3).split(task.X, task.y, groups, task.domain)]
    assert_array_equal(
        np.sort(np.concatenate([np.unique(groups[t]) for t in tests])), range(30, 40)
    )

"""The expected error at each site, at a new one, and for the target's own mix of them."""

from dataclasses import replace

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.problem import Problem, SitePredictions
from kccadaml.core.responses import Number
from kccadaml.evidence.by_segment import error_draws, estimate_segments
from kccadaml.evidence.estimates import TAIL, estimate
from kccadaml.evidence.evidence import Estimate, Segment
from kccadaml.evidence.metrics import ScoredRows
from kccadaml.learners.noise import NoiseModel
from kccadaml.model.model import Model
from kccadaml.model.target_sample import as_the_headline, sample_of_target
from kccadaml.outputs.intervals import PredictionInterval

# Factors on the typical offset of a site's error from the model's guess. Most sites are near it,
# which serves the estimate, but a few are far off, which the interval must allow for.
ESTIMATE_DOUBT, INTERVAL_DOUBT = 0.4, 2.0
MAX_BEYOND = 1.5  # the factor by which a site's error may lie beyond the labelled sites' range
SOURCE_WEIGHT, SOURCE_REACH = 0.5, 0.35  # the latter is a difference in the log of the RMSE
NOISE_SHARE = 0.9  # sites differ in their rows, so the intervals' widths say more than for periods


def with_site_figures(
    model: Model, problem: Problem, by_site: SitePredictions, sites: Array, noise: NoiseModel | None
) -> tuple[Model, list[Segment]]:
    """`sites` has each target row's, from 0. Also the figures of each, and last those of all."""
    split = by_site.split
    own, own_losses = _figures_and_losses(model, problem, by_site, by_site.own, sites)
    # Each labelled site as if it had no label, which shows how those fare that have none.
    apart, losses_apart = _figures_and_losses(model, problem, by_site, by_site.unlabelled, sites)
    is_guess = np.array([each.is_guess for each in own])
    figures = [b if a.is_guess else a for a, b in zip(own, apart, strict=True)]
    if noise and isinstance(response := problem.layout.response, Number):
        figures = _towards_the_source(figures, response.scale * noise.rmse)
    losses = np.where(is_guess[:-1, None], losses_apart, own_losses)
    of_mix = np.average(losses, axis=0, weights=np.bincount(sites))
    of_target = _summary(model, of_mix, of_mix)
    new_site = _at_a_new_site(model, problem, by_site, sites, losses_apart, of_mix)
    if guesses := [each.interval[0] for each in figures[:-1] if each.is_guess]:
        error, _, high = new_site.interval
        new_site = new_site.replace(error=min(max(error, float(np.median(guesses))), high))
    model = _with_headline(model, as_the_headline(of_target, model, split))
    evidence = model.fit_evidence.replace(new_site=as_the_headline(new_site, model, split))
    return replace(model, fit_evidence=evidence), figures


def _figures_and_losses(
    model: Model, problem: Problem, by_site: SitePredictions, predictions: Array, sites: Array
) -> tuple[list[Segment], Array]:
    """By these held-out predictions. The losses are draws, (sites, draws)."""
    split, rule, y = by_site.split, model.output_rule, by_site.split.validation.raw_labels.y
    usual, rows = sample_of_target(model, problem, split, predictions, sites)
    figures, decided = (
        estimate_segments(usual, rows, True).figures,
        rule.point_predictions(predictions),
    )
    if isinstance(rule, PredictionInterval):
        # The widths have learned from each site's labels, which would count a second time.
        blind = replace(rule, scale=rule.scale and replace(rule.scale, site=None))
        # The expected RMSE is for the target's mix of both kinds. Absolute errors are steadier.
        kinds, share = (
            (predictions, by_site.own, by_site.unlabelled),
            split.sampling.unlabelled_sites or 0,
        )
        size, own, unlabelled = (np.abs(rule.point_predictions(each) - y).mean() for each in kinds)
        rmse = (usual.rmse or 0) * size / ((1 - share) * own + share * unlabelled or 1)
        model = replace(model, output_rule=blind)
        changes = {"rmse": rmse, "noise_share": NOISE_SHARE}
    else:  # the model that had the site's labels knows better how often these are right
        gaps = (predictions - by_site.own)[decided, np.arange(len(y))]
        changes = {"overconfidence": max(0.0, float(gaps.mean()))}
    guesser, rows = sample_of_target(model, problem, split, predictions, sites, **changes)
    errors = error_draws(replace(guesser, error_doubt=ESTIMATE_DOUBT), rows)[:, 0].tolist()
    draws = error_draws(replace(guesser, error_doubt=INTERVAL_DOUBT), rows)[:, 1:]
    # The prior's tails are heavy, so a site with no label would else get an interval of no use.
    seen = draws[:-1][[not each.is_guess for each in figures[:-1]]]
    points, (low, high) = np.array(errors)[:, None], np.quantile(seen, [TAIL, 1 - TAIL])
    draws = draws.clip(np.minimum(low, points) / MAX_BEYOND, np.maximum(high, points) * MAX_BEYOND)
    lows, highs = np.quantile(draws, [TAIL, 1 - TAIL], axis=1).tolist()
    return [
        each.replace(error=error, low=min(low, error), high=max(high, error))
        for each, error, low, high in zip(figures, errors, lows, highs, strict=True)
    ], draws[:-1] ** _power(model)


def _towards_the_source(figures: list[Segment], source_rmse: float) -> list[Segment]:
    """Its many rows steady the sites' common RMSE, but count for nothing if that is far from it."""
    sizes = [each.rows + each.unlabelled for each in figures[:-1]]
    rmse = np.average([each.interval[0] ** 2 for each in figures[:-1]], weights=sizes) ** 0.5
    if not (source_rmse and rmse):
        return figures
    gap = np.log(source_rmse / rmse)
    factor = float(np.exp(SOURCE_WEIGHT * gap / (1 + (gap / SOURCE_REACH) ** 2) ** 2))
    return [
        each.replace(error=sorted([factor * each.interval[0], *each.interval[1:]])[1])
        for each in figures
    ]


def _power(model: Model) -> int:
    """Of the error, for it to be a mean loss over rows."""
    return 1 if model.classes else 2


def _summary(model: Model, for_error: Array, for_interval: Array) -> Segment:
    """From draws of the loss."""
    losses = np.r_[np.median(for_error), np.quantile(for_interval, [TAIL, 1 - TAIL])]
    error, low, high = _as_errors(model, losses)
    return Segment(error=error, low=min(low, error), high=max(high, error))


def _as_errors(model: Model, losses: Array) -> list[float]:
    return list(map(float, losses.clip(0, 100 if model.classes else None) ** (1 / _power(model))))


def _with_headline(model: Model, found: Segment) -> Model:
    """The mean of the held-out rows' weighted error, and that `found` from the sites' estimates.

    The first is noisy. The second is steady, but leans towards the sites with the most labels.
    The other models move with the shipped one, and keep their distances from it.
    """
    evidence, power = model.fit_evidence, _power(model)
    error, _, high = evidence.shipped.interval
    ends = (np.array(found.interval) + evidence.shipped.interval) / 2
    ends[2] = max(ends[2], found.interval[2], 0 if model.classes else high)

    def moved(other: Estimate) -> Estimate:
        gap, versus = other.interval[0] ** power - error**power, other.comparison
        if versus and versus.measure == "rmse":
            keys = "shipped", "value", "low", "high"
            losses = np.array([getattr(versus, key) for key in keys]) ** 2 + ends[0] ** 2 - error**2
            versus = versus.replace(**dict(zip(keys, _as_errors(model, losses), strict=True)))
            other = other.replace(comparison=versus)
        return other.with_error(*_as_errors(model, ends**power + gap))

    models = {name: moved(each) for name, each in evidence.models.items()}
    return replace(model, fit_evidence=evidence.replace(models=models))


def _at_a_new_site(
    model: Model,
    problem: Problem,
    by_site: SitePredictions,
    sites: Array,
    losses: Array,
    of_mix: Array,
) -> Segment:
    """The mean over sites, and an interval for any one. `losses` are theirs with no label."""
    labels, power = by_site.split.validation.raw_labels, _power(model)
    scored = {
        name: ScoredRows(each, model.output_rule.point_predictions(each), labels.y, None)
        for name, each in (("new", by_site.new), ("unlabelled", by_site.unlabelled))
    }
    labels = replace(labels, groups=sites[labels.rows])
    new, unlabelled = estimate(problem.layout.response, scored, labels, only_error=True).values()
    extra = max(0, new.interval[0] ** power - unlabelled.interval[0] ** power)
    # A site's own labels do no harm, so any lower figure is luck.
    mean = max(losses.mean(axis=0) + extra, of_mix, key=lambda draws: float(np.median(draws)))
    # What the source knew of a site is a normal offset, so one site loses far more than another.
    losses = losses + extra * np.random.default_rng(0).chisquare(1, losses.shape)
    return _summary(model, mean, losses).replace(rows=len(labels))

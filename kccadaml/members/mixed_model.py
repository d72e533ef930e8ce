"""The mixed model: one function of the row for all sites, and each site's departure from it.

    scores = start + a linear and a radial function + the site's intercept and slopes

It learns from the source's rows too, since their sites also show how far sites differ. The start is
then a linear model of the source. An old or a fine-tuned model has no scores for those rows, so
with one the start is the teachers' mean, and only the target's rows are learned from.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from kccadaml.core.arrays import Array, Matrix, evenly_spaced, row_blocks
from kccadaml.core.centroids import GROUP_ROWS, neighbour_groups, without_rows_of
from kccadaml.core.hashing import row_hashes
from kccadaml.core.problem import Candidate, Labels, Problem, Split, fixed_candidates
from kccadaml.core.sites import SiteFeature
from kccadaml.learners.features import Features, FeatureSet
from kccadaml.learners.mixed_effects import MixedRows, Term, fit_mixed_effects
from kccadaml.learners.teacher_models import Teacher, zero_bias
from kccadaml.learners.teachers import TeacherEnsemble
from kccadaml.learners.training_set import cross_fit_linear, source_training_set
from kccadaml.members.priors import kcca_weight
from kccadaml.members.source_steps import TEACHERS
from kccadaml.members.steps import Fit, Member, Step, cross_fit
from kccadaml.members.student import SAMPLE_ROWS
from kccadaml.members.student_kernel import (
    Expansion,
    StudentKernel,
    fit_table_kernel,
    fit_text_kernel,
)


class Variances(NamedTuple):
    """Each kind of weight's prior one: in squared logits, or in a number's residual variance."""

    intercept: float
    start: float  # the slope on it
    linear: float
    radial: float = 0.0


# Statistical constants.
SHARED = Variances(intercept=1.0, start=0.05, linear=0.5, radial=0.5)
OF_TARGET = Variances(intercept=0.02, start=0.005, linear=0.01, radial=0.01)
OF_SITE = Variances(intercept=0.1, start=0.02, linear=0.03)
# Its prior odds against the other members rise with its `site_share`, from the least by the range.
LEAST_ODDS, ODDS_RANGE, SMALL_DEPARTURE = 0.1, 3.0, 0.05
MIN_LABELS_FOR_NOISE = 5
# Limits on time and memory.
MAX_ROWS, CENTROIDS, MAX_SITE_SLOPES, BLOCK_ELEMENTS = 10_000, 400, 32, 2_000_000


@dataclass(frozen=True)
class MixedModel:
    """The fitted predictor: the formula at the top of this file."""

    teachers: TeacherEnsemble  # their mean is the start
    expansion: Expansion
    site: SiteFeature
    sloped: Array  # the kernel's features that a site has slopes on
    # For each site code. The shared slope on the start is in every one's.
    site_weights: Array  # (codes, scores, 2 + sloped)
    site_share: float  # of the target's departure from the shared terms, that is the sites' own

    def predict(self, X: Matrix) -> Array:
        scores = np.zeros((self.site_weights.shape[1], X.shape[0]))
        per_row = len(self.expansion.centroids) + self.site_weights[0].size
        for block in row_blocks(X.shape[0], per_row, BLOCK_ELEMENTS):
            features = Features(self.teachers.preprocessor, X[block])
            start, rows = _start(self.teachers, features), self.expansion.kernel.transform(features)
            own = np.c_[np.ones(len(rows.dense)), start[0], rows.dense[:, self.sloped]]
            weights = self.site_weights[self.site.codes(features.X)]
            scores[:, block] = np.einsum("rsf,rf->sr", weights, own)
            scores[:, block] += start + self.expansion.scores(features)
        return self.teachers.response.predictions(scores)


def _start(teachers: TeacherEnsemble, features: Features) -> Array:
    return np.tensordot(teachers.prior_weights, teachers.scores(features), 1)


class _Inputs(NamedTuple):
    """Of some labelled rows, which are first in each array."""

    y: Array
    weights: Array
    sites: Array
    start: Array
    linear: Array
    radial: Array


@dataclass(frozen=True)
class _Setup:
    """What a fit needs that depends on no target label."""

    problem: Problem
    site: SiteFeature
    teachers: TeacherEnsemble
    kernel: StudentKernel
    centroids: Array
    whitening: Array  # makes Nyström features of the radial kernel at the centroids
    start_moments: tuple[float, float]  # its mean and its deviation on the target
    source: _Inputs | None = None

    @classmethod
    def of(cls, problem: Problem, site: SiteFeature, teachers: TeacherEnsemble) -> Self:
        layout, preprocessor, source = problem.layout, teachers.preprocessor, None
        if layout.has_real_source and not (problem.old or problem.tuned):
            source = source_training_set(problem, preprocessor, layout.source, MAX_ROWS)
            feature_set: FeatureSet = "text" if teachers.is_text_task else "additive"
            linear, out_of_fold = cross_fit_linear(source, feature_set)
            start = Teacher("start", zero_bias(layout.response), linear, feature_set)
            teachers = replace(teachers, members=[start])
        reference = Features(
            preprocessor, problem.X[layout.sample_of_rows(SAMPLE_ROWS, SAMPLE_ROWS)]
        )
        kernel = _kernel(teachers, reference)
        centroids = _centroids(kernel, kernel.transform(reference).dense)
        values, axes = np.linalg.eigh(kernel.radial(centroids, centroids).astype(np.float64))
        scores = _start(teachers, reference)[0]
        moments = float(scores.mean()), float(scores.std()) or 1.0
        whitening = axes / np.sqrt(np.maximum(values, 0) + 1e-4)
        setup = cls(problem, site, teachers, kernel, centroids, whitening, moments)
        if source is None:
            return setup
        weights = source.sample_weight / layout.design_effect
        inputs = setup.inputs(source.features.X, source.y, weights)
        return replace(setup, source=inputs._replace(start=out_of_fold.T))

    def inputs(self, X: Matrix, y: Array, weights: Array) -> _Inputs:
        features = Features(self.teachers.preprocessor, X)
        rows, start = self.kernel.transform(features).dense, _start(self.teachers, features)
        radial = self.kernel.radial(rows, self.centroids) @ self.whitening
        return _Inputs(y, weights, self.site.codes(X), start.T, rows.astype(np.float64), radial)


def _kernel(teachers: TeacherEnsemble, reference: Features) -> StudentKernel:
    """The student's, without terms."""
    if teachers.is_text_task:
        return replace(fit_text_kernel(reference), term_centre=np.zeros(0, np.float32))
    return fit_table_kernel(reference, teachers.feature_importances)


def _centroids(kernel: StudentKernel, rows: Array) -> Array:
    keys, seeds = row_hashes(rows, 0), evenly_spaced(len(rows), CENTROIDS)
    groups = neighbour_groups(keys, keys[seeds], kernel.radial(rows[seeds], rows))
    return without_rows_of(rows, rows[groups].mean(axis=1))


def _fit(setup: _Setup, labels: Labels, is_final: bool = True) -> MixedModel:
    labels, parts = (
        labels[evenly_spaced(len(labels), MAX_ROWS)],
        [setup.source] if setup.source else [],
    )
    if len(labels):
        parts.append(setup.inputs(setup.problem.features_of(labels), labels.y, labels.weights))
    inputs = _Inputs(*map(np.concatenate, zip(*parts, strict=True)))
    in_target = np.arange(len(inputs.y)) >= len(inputs.y) - len(labels)
    sloped = np.sort(np.argsort(-inputs.linear.var(axis=0), kind="stable")[:MAX_SITE_SLOPES])
    rows, noise = _as_mixed_rows(setup, inputs, in_target, sloped)
    weights = fit_mixed_effects(rows, setup.site.n_sites + 1, noise)

    n_shared, (centre, deviation) = len(SHARED), setup.start_moments
    sizes = rows[in_target if len(labels) else ~in_target].mean_squares(weights) / noise[1]
    of_target, of_sites = sizes[n_shared : 2 * n_shared].sum(), sizes[2 * n_shared :].sum()
    # The model is for the target alone, so its terms join the shared ones.
    intercept, on_start, slopes, on_radial = map(np.add, weights[:n_shared], weights[n_shared:])
    by_site = np.ascontiguousarray(np.concatenate(weights[2 * n_shared :], axis=2).swapaxes(0, 1))
    by_site[..., 1] = (by_site[..., 1] + on_start[:, 0]) / deviation
    by_site[..., 0] -= centre * by_site[..., 1]
    no_terms, coefficients = np.zeros((len(slopes), 0), np.float32), on_radial @ setup.whitening.T
    expansion = Expansion(setup.kernel, setup.centroids, coefficients, slopes, no_terms, intercept)
    site_share = float(of_sites / (of_sites + of_target + SMALL_DEPARTURE))
    return MixedModel(setup.teachers, expansion, setup.site, sloped, by_site, site_share)


def _as_mixed_rows(
    setup: _Setup, inputs: _Inputs, in_target: Array, sloped: Array
) -> tuple[MixedRows, Array]:
    """With the terms of SHARED, OF_TARGET and OF_SITE in turn; and each domain's prior noise."""
    (y, weights, sites, start, linear, radial), response = inputs, setup.teachers.response
    noise, level, (centre, deviation) = np.ones(2), 0.0, setup.start_moments
    if not response.is_classification:
        noise, level = _noise_and_level(response.loss_targets(y)[0] - start[:, 0], in_target)
    # With several scores, a slope on the start would need a weight for each pair of them.
    ones, slope = np.ones((len(y), 1)), (start[:, :1] - centre) / deviation * (start.shape[1] == 1)
    # Slopes are a weighted sum of the site's rows, so those of very few would give a row away.
    has_slopes = (np.bincount(sites)[sites] >= GROUP_ROWS)[:, None]
    shared, own = (
        (ones, slope, linear, radial),
        (ones, slope * has_slopes, linear[:, sloped] * has_slopes),
    )
    of_target = OF_TARGET._replace(intercept=OF_TARGET.intercept + level**2 / noise[1])
    terms = [Term(x, v * noise[0]) for x, v in zip(shared, SHARED, strict=True)]
    for x, variance in zip(shared, of_target, strict=True):
        terms.append(Term(x * in_target[:, None], variance * noise[1]))
    for x, variance in zip(own, OF_SITE, strict=False):
        terms.append(Term(x * (sites > 0)[:, None], variance * noise[1], is_by_site=True))
    return MixedRows(response, y, weights, start.T, sites, in_target.astype(int), terms), noise


def _noise_and_level(residuals: Array, in_target: Array) -> tuple[Array, float]:
    """A first view of a number: each domain's variance about the start, and the target's mean."""
    source, target = residuals[~in_target], residuals[in_target]
    level = float(target.mean()) if len(target) else 0.0
    of_target = target.var() if len(target) >= MIN_LABELS_FOR_NOISE else 0.0
    of_source = source.var() if len(source) else 0.0
    return np.array([of_source or of_target or 1, of_target or of_source or 1]) + 1e-9, level


@dataclass(frozen=True)
class MixedFits:
    """Each has a candidate for each split, or none."""

    adapted: list[Candidate]
    source_only: list[Candidate]


def fit_mixed_models(fit: Fit) -> MixedFits:
    problem = fit.problem
    if not problem.site:
        return MixedFits([], [])
    setup = _Setup.of(problem, problem.site, fit[TEACHERS])
    if not setup.source:
        has_labels = all(split.train_masks.any(axis=1).all() for split in fit.splits)
        return MixedFits(cross_fit(fit, partial(_fit, setup)) if has_labels else [], [])
    of_source = fixed_candidates(_fit(setup, fit.splits[0].labels[:0]), problem, fit.splits)
    return MixedFits(cross_fit(fit, partial(_fit, setup)), of_source)


def _prior(fit: Fit, split: Split) -> float:
    """Where the whole target has moved and its sites are alike, the other members do better."""
    model = fit[MIXED_FITS].adapted[fit.splits.number_of(split)].predictor
    assert isinstance(model, MixedModel)
    return (LEAST_ODDS + ODDS_RANGE * model.site_share) * (1 - kcca_weight(fit))


MIXED_FITS = Step("mixed_fits", fit_mixed_models, stage="student")
MEMBER = Member(
    "mixed", lambda fit: fit[MIXED_FITS].adapted, title="Mixed model of the sites", prior=_prior
)

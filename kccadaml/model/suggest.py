"""Draw the rows to label next: at random, with known chances, and spread over the target.

A row's chance follows the standard deviation of its gain in loss over the old model, which is
Neyman's allocation. That is the label's noise times the change in the prediction. Such rows also
teach more than others do.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.draws import Draws
from kccadaml.core.errors import InputError
from kccadaml.core.groups import group_codes
from kccadaml.core.settings import NonNegativeInt, Options
from kccadaml.kernels.kernel import squared_norms
from kccadaml.learners.features import Features, Preprocessor
from kccadaml.learners.teacher_models import ALL_SOURCES, OLD_MODEL_SOURCE
from kccadaml.learners.teachers import TeacherEnsemble
from kccadaml.model.predictions import PredictingModel
from kccadaml.model.predictor_parts import students_in

# Statistical constants. The first three weigh the signs of how far a prediction will end up from
# the old model's: how far it is now, how far the teachers disagree, and the label's noise.
CHANGE_WEIGHT, DISAGREEMENT_WEIGHT, NOISE_WEIGHT = 3.0, 0.5, 1.0
NOISE_FLOOR = 0.1  # of the mean, since a model may be sure and wrong
EQUAL_SHARE = 0.15  # of the chances, shared equally, so that no label gets a huge weight
CLASS_SHARE = 0.15  # shared equally among the classes, which finds the rare ones
SITE_SHARE = 0.7  # that goes to the sites with the fewest labels for their size
SITE_PRIOR_LABELS = 10  # that the shared model is worth at a site
# Limits on time and memory.
MAX_SCORED_ROWS, MAX_ORDERED_ROWS, COMPONENTS = 20_000, 2500, 30


class DrawOptions(Options):
    n: Annotated[int, Field(ge=1)] = 20
    group: str | None = None
    seed: NonNegativeInt = 0


@dataclass(frozen=True)
class Suggestions:
    rows: Array
    outputs: Array  # the model's, (outputs, rows)
    draws: Draws


def draw_rows(
    model: PredictingModel,
    X: Matrix,
    is_labelled: Array,
    groups: Array | None,
    options: DrawOptions,
) -> Suggestions:
    """Draw `options.n` of X's unlabelled rows, or all if there are fewer. `groups` are entities."""
    if not len(pool := np.flatnonzero(~is_labelled)):
        raise InputError("Every row has a label. Give some rows without one.")
    # Each round needs random numbers of its own, and a repeated round should repeat.
    rng, count = np.random.default_rng([options.seed, len(pool)]), min(options.n, len(pool))
    rows = np.sort(rng.permutation(pool)[: max(MAX_SCORED_ROWS, count)])
    sites = site.codes(X) if (site := model.schema.site_feature) else None
    X = X[rows]
    outputs = model.output_rule.outputs(model.predictor.predict(X), X)
    priorities, gains = _priorities(model, X, outputs)
    if groups is not None:  # an entity's further labels say less than its first
        entities = group_codes(groups, len(groups))
        priorities /= np.sqrt(1 + np.bincount(entities, is_labelled)[entities[rows]])
    if sites is not None:
        priorities = _shared_among_sites(priorities, sites, rows, is_labelled, count)
        groups = sites if groups is None else groups
    chances = _chances(priorities, count)

    # Ordering costs the square of the rows, so it is done on a shortlist, drawn by the same rule.
    first_chances = _chances(priorities, min(len(rows), max(MAX_ORDERED_ROWS, count)))
    shortlist = _systematic_sample(first_chances, rng)
    second_chances = _chances(chances[shortlist] / first_chances[shortlist], count)
    order = np.arange(len(shortlist))
    if count < len(shortlist):
        groups = None if groups is None else groups[rows[shortlist]]
        order = _similar_rows_together(X[shortlist], model.schema.roles, groups)
    taken = order[_systematic_sample(second_chances[order], rng)]
    picks = shortlist[taken]
    draws = Draws(
        position=np.arange(1.0, count + 1),
        count=np.full(count, count),
        pool_size=np.full(count, len(pool)),
        chance=len(rows) / len(pool) * first_chances[picks] * second_chances[taken],
        foreseen=gains[picks] - gains.mean(),
    )
    # Someone who labels only the first rows must still get a random sample of them.
    shuffled = rng.permutation(count)
    return Suggestions(rows[picks[shuffled]], outputs[:, picks[shuffled]], draws[shuffled])


def _priorities(model: PredictingModel, X: Matrix, outputs: Array) -> tuple[Array, Array]:
    """A positive number in proportion to each row's chance; and its expected gain in loss."""
    noise = _relative(model.output_rule.noise_variance(outputs))
    gains = disagreement = np.zeros(X.shape[0])
    students = [student for student in students_in(model.predictor) if student.teachers.members]
    if students:
        gains, disagreement = _compare_with_teachers(students[0].teachers, X, outputs)
    expected_change = (
        CHANGE_WEIGHT * _relative(gains) + DISAGREEMENT_WEIGHT * disagreement + NOISE_WEIGHT * noise
    )
    priorities = _relative(np.sqrt((noise + NOISE_FLOOR) * expected_change))
    priorities = EQUAL_SHARE + (1 - EQUAL_SHARE) * priorities
    if model.schema.classes:
        by_class = np.mean([_relative(probabilities) for probabilities in outputs], axis=0)
        priorities = CLASS_SHARE * by_class + (1 - CLASS_SHARE) * priorities
    return priorities, gains


def _shared_among_sites(
    priorities: Array, sites: Array, rows: Array, is_labelled: Array, count: int
) -> Array:
    """Fill the sites up to labels in proportion to the root of their rows' summed priority.

    The doubt about a site's departure falls as one over its labels, and that lowers its sum most.
    """
    totals = np.bincount(sites[rows], priorities, sites.max() + 1)
    roots, n_labels = np.sqrt(totals), np.bincount(sites, is_labelled) + SITE_PRIOR_LABELS
    levels = np.sort((n_labels / np.maximum(roots, 1e-9))[totals > 0])
    levels = np.r_[levels, levels[-1] + count / roots.sum()]
    needed = np.maximum(levels[:, None] * roots - n_labels, 0).sum(axis=1)
    wanted = np.maximum(np.interp(count, needed, levels) * roots - n_labels, 0)
    filling = _relative(priorities * wanted[sites[rows]] / totals[sites[rows]])
    return np.asarray(SITE_SHARE * filling + (1 - SITE_SHARE) * _relative(priorities))


def _compare_with_teachers(
    teachers: TeacherEnsemble, X: Matrix, outputs: Array
) -> tuple[Array, Array]:
    """Each row's gain over the old model if ours is right, and the teachers' relative variance."""
    response, sources = teachers.response, [teacher.source for teacher in teachers.members]
    scores = teachers.scores(Features(teachers.preprocessor, X))
    weights = teachers.prior_weights * np.equal(
        sources, OLD_MODEL_SOURCE if OLD_MODEL_SOURCE in sources else ALL_SOURCES
    )
    old = response.predictions(np.tensordot(weights / weights.sum(), scores, 1))
    gains = response.squared_distances(outputs[: response.n_outputs], old)
    return gains, _relative(response.predictions(scores).var(axis=0).sum(axis=0))


def _relative(values: Array) -> Array:
    """Scaled to a mean of one, unless all are zero."""
    return np.asarray(values / (values.mean() or 1))


def _chances(priorities: Array, count: int) -> Array:
    """In proportion to the priorities, but at most one, and with a sum of `count`."""
    is_certain = np.full(len(priorities), count == len(priorities))
    while not is_certain.all():
        scaled = priorities * (count - is_certain.sum()) / priorities[~is_certain].sum()
        if (scaled[~is_certain] <= 1).all():
            return np.where(is_certain, 1, scaled)
        is_certain |= scaled > 1
    return np.ones(len(priorities))


def _systematic_sample(chances: Array, rng: np.random.Generator) -> Array:
    """Madow's method: lay the chances end to end, and take a row at every whole step."""
    ends = np.cumsum(chances)
    steps = rng.uniform(1e-6, 1 - 1e-6) + np.arange(round(ends[-1]))  # clear of rounding errors
    return np.asarray(np.searchsorted(ends, steps))


def _similar_rows_together(X: Matrix, roles: Array, groups: Array | None) -> Array:
    """The leaves of Ward's clustering, in order. An entity's rows stay together."""
    from scipy.cluster.hierarchy import leaves_list, linkage  # slow to import

    codes = group_codes(groups, X.shape[0])
    if codes.max() == 0:
        return np.arange(len(codes))
    centres = np.array([np.bincount(codes, axis) for axis in _directions(X, roles).T])
    leaves = leaves_list(linkage((centres / np.bincount(codes)).T, "ward"))
    return np.argsort(np.argsort(leaves)[codes], kind="stable")


def _directions(X: Matrix, roles: Array) -> Array:
    """Each row's direction among the leading principal components, which drop most noise."""
    from sklearn.utils.extmath import randomized_svd  # slow to import

    blocks = Features(Preprocessor.fit(X, roles), X).for_linear_model("text")
    features = sparse.hstack(list(map(sparse.csr_matrix, blocks)), "csr")
    axes, sizes, _ = randomized_svd(features, COMPONENTS + 1, random_state=0)
    points = (axes - axes.mean(axis=0)) * sizes
    lengths = squared_norms(points)
    return np.asarray(points / np.sqrt(lengths + 0.1 * np.median(lengths) + 1e-12)[:, None])

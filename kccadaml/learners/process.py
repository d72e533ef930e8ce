"""The student's Gaussian process: its priors, its mode, and the average over its settings.

The kernel, its size and the trust are averaged by the likelihood of each label when it is left
out: there are too few labels to pick one winner. The marginal likelihood would keep to small
kernels where large ones do better.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import softmax

from kccadaml.arrays import Array, spread
from kccadaml.groups import leave_group_out
from kccadaml.kernels.solver import Operator, analyse, dense, minimise, times
from kccadaml.problem import Labels
from kccadaml.responses import Response

SIZE_COST = 0.7  # in log-probability, of each larger size


@dataclass(frozen=True)
class Prior:
    """Variances: of one class's log-probability, or in units of a number's noise."""

    slope: float  # on the teachers' mean
    difference: float  # on each teacher's difference from that mean
    sizes: tuple[float, ...]  # of a table's kernel
    offsets: tuple[float, ...]  # with each size
    trusts: tuple[float, ...]  # factors on the teachers' mean
    trust_costs: tuple[float, ...]  # in log-probability
    temper: float  # the left-out losses are not independent, so they count for less
    text_size_cost: float = SIZE_COST


# Statistical. A number's level and scale may change freely; classes' shares change less.
TABLE_PRIOR = Prior(
    slope=0.02,
    difference=0.03,
    sizes=(0.03, 0.3, 2, 12, 70),
    offsets=(0.1, 0.5, 0.5, 0.5, 0.5),
    trusts=(1, 0.65, 0),
    trust_costs=(0, 0.7, 2.2),
    temper=0.6,
)
# Linear models of text are shy, so the student may trust them beyond their word.
TEXT_PRIOR = Prior(
    slope=0.15,
    difference=0.15,
    sizes=(0.05, 0.5, 3, 12, 50),
    offsets=(0.1, 0.4, 0.4, 0.4, 0.4),
    trusts=(1.25, 0.75, 0),
    trust_costs=(0, 0.1, 1.5),
    temper=1.0,
    text_size_cost=0.1,
)
NUMBER_PRIOR = replace(
    TABLE_PRIOR, slope=1.0, difference=0.8, sizes=(0.1, 0.5, 2.5, 12, 60), offsets=(1e4,) * 5
)
# Time.
MOST_WEIGHING_LABELS = 200
CLASS_GROUPS = 3  # classes of like curvature share one inverse
JITTER = 1e-4
TOLERANCE = 1e-2  # on the summed loss's gradient, for scores of size one


@dataclass(frozen=True)
class Process:
    """The prior on some labelled rows."""

    response: Response
    labels: Labels
    scores: Array  # the teachers', (teachers, scores, rows)
    slopes: Array  # scores along which the function may tilt, (directions, scores, rows)
    offset: float

    def on(self, rows: Array) -> "Process":
        parts = self.labels[rows], self.scores[..., rows], self.slopes[..., rows]
        return Process(self.response, *parts, self.offset)

    def mode(self, kernel: Array, means: Array, seen: Array) -> tuple[Array, Array]:
        """Coefficients b that minimise sum_i loss(mean_i + (b C)_i) + b C b' / 2, and b C.

        C is the kernel, the offset and the slopes. `means` is (problems, scores, rows).
        """
        count, flat = len(self.labels), self.slopes.reshape(len(self.slopes), means[0].size)
        # Rounding leaves a low-rank kernel a little indefinite, which would stall the solver.
        covariance = kernel + (JITTER * kernel.diagonal().mean() * np.eye(count) + self.offset)
        if self.response.n_scores == 1:
            operator = analyse(dense(covariance + flat.T @ flat), count, rank=32)
        else:  # the slopes tie the classes together, so no one matrix serves each class

            def coupled(vectors: Array) -> Array:
                tilt = vectors.reshape(len(vectors), -1) @ flat.T @ flat
                return np.asarray(times(vectors, covariance) + tilt.reshape(vectors.shape))

            operator = Operator(coupled, np.zeros((0, count)), np.zeros((0, count)), np.zeros(0))
        targets, weights = self.response.targets(self.labels.y), seen * self.labels.weights
        # The solver turns to single precision at a loose tolerance, so the loss is scaled down.
        unit = 1e-8 / (TOLERANCE * (float(targets.std()) or 1))
        penalty = np.full(len(means), unit / 2)
        found = minimise(operator, self.response, targets, penalty, means, unit * weights, 1e-8)
        return found.coefficients, operator.product(found.coefficients)

    def left_out_loss(self, kernel: Array, means: Array, seen: Array) -> Array:
        """Each problem's summed loss on its rows, each predicted without its group's labels."""
        weights, scores = seen * self.labels.weights, means + self.mode(kernel, means, seen)[1]
        expected = self.response.expected(scores)
        pulls = (self.response.targets(self.labels.y) - expected) * weights[:, None]
        bends = self.response.curvature(expected) * weights[:, None]
        covariance, groups = kernel + np.float64(self.offset), min(CLASS_GROUPS, bends.shape[1])
        if self.response.n_scores == 1:
            covariance = covariance + self.slopes[:, 0].T @ self.slopes[:, 0]
        for group in np.array_split(np.argsort(bends[-1].sum(axis=1)), groups):
            bend = bends[:, group].mean(axis=1) + 1e-7
            root = np.sqrt(bend)
            matrix = np.eye(len(kernel)) + root[:, :, None] * covariance * root[:, None]
            for number, own in enumerate(matrix):
                whitening = dtrtri(dpotrf(own.T, lower=True, overwrite_a=True)[0], lower=True)[0]
                scaled = pulls[number, group] / root[number]
                if self.labels.groups is None:
                    solved = scaled / np.einsum("ij,ij->j", whitening, whitening)
                else:
                    solved = leave_group_out(whitening.T @ whitening, scaled, self.labels.groups)
                # One Newton step takes the left-out labels back out of their rows' scores.
                scores[number, group] -= (solved - scaled) / root[number]
        return np.asarray((self.response.training_losses(scores, self.labels.y) * weights).sum(1))


def average(
    process: Process, kernels: Array, of_text: Array, groups: Array, prior: Prior, seen: Array
) -> tuple[Array, Array, Array]:
    """For each fit in `seen`: each kernel's size, the offset, and each teacher's weight.

    `groups` has weights on the teachers for each mean that might be trusted.
    """
    levels = slice(None if groups.size else 1)
    trusts, rows = np.array(prior.trusts)[levels], spread(len(process.labels), MOST_WEIGHING_LABELS)
    weights = trusts[:, None] * groups[:, None]  # (groups, trusts, teachers)
    log_sizes, process = np.log(prior.sizes), process.on(rows)
    merit = np.zeros((len(kernels), len(log_sizes), len(seen), *weights.shape[:2]))
    if len(rows):
        means = np.concatenate(np.tensordot(weights, process.scores, 1))
        problems = np.tile(means, (len(seen), 1, 1)), np.repeat(seen[:, rows], len(means), axis=0)
        for kernel, size in product(range(len(kernels)), range(len(log_sizes))):
            own = prior.sizes[size] * kernels[kernel][rows][:, rows]
            sized = replace(process, offset=process.offset * prior.offsets[size])
            counts = problems[1] @ process.labels.weights
            found = process.response.log_likelihood(sized.left_out_loss(own, *problems), counts)
            merit[kernel, size].flat = prior.temper * found
    merit -= np.outer(
        np.where(of_text, prior.text_size_cost, SIZE_COST), np.arange(len(log_sizes))
    )[:, :, None, None, None]
    merit -= np.array(prior.trust_costs)[levels]
    merit[..., 1:, :] -= np.log(max(1, len(groups) - 1))  # all sources together get half
    posterior = softmax(merit, axis=(0, 1, 3, 4))
    typical, offsets = np.exp(np.log([prior.sizes, prior.offsets]) @ posterior.sum(axis=(0, 3, 4)))
    means = np.tensordot(posterior.sum(axis=(0, 1)), weights, 2)
    means[~seen.any(axis=1)] = groups[0]  # with no label to judge by, the teachers are trusted
    return (posterior.sum(axis=(1, 3, 4)) * typical).T, process.offset * offsets, means

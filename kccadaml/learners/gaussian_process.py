"""The student's Gaussian process: its posterior mode, and the choice of its hyperparameters.

On the labelled target rows, the prior on the scores is

    mean        a weighted sum of the teachers' scores
    covariance  amplitude * kernel + intercept variance + a linear kernel on the teachers' scores

There are too few labels to pick one set of hyperparameters, so they are averaged, each weighted by
its leave-one-out likelihood. The marginal likelihood would prefer small amplitudes where large ones
predict better.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import softmax

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.groups import leave_group_out
from kccadaml.core.problem import Labels
from kccadaml.core.responses import Response
from kccadaml.kernels.solver import Operator, dense_product, make_operator, minimise, multiply
from kccadaml.learners.tails import NO_TAIL, Tail

AMPLITUDE_PENALTY = 0.7  # the log prior falls by this with each step up in amplitude


@dataclass(frozen=True)
class Hyperprior:
    """The hyperparameters to try, and their prior.

    Variances are those of one class's log-probability, or are in units of a number's noise.
    """

    mean_slope_variance: float  # of the coefficient on the teachers' mean
    difference_slope_variance: float  # and on each teacher's difference from that mean
    amplitudes: tuple[float, ...]  # the kernel's variance
    intercept_variances: tuple[float, ...]  # one for each amplitude
    mean_scales: tuple[float, ...]  # factors on the teachers' mean; 0 ignores the source
    mean_scale_penalties: tuple[float, ...]  # minus the log prior of each
    likelihood_power: float  # leave-one-out losses are correlated, so the likelihood is tempered
    text_amplitude_penalty: float = AMPLITUDE_PENALTY


TABLE_PRIOR = Hyperprior(
    mean_slope_variance=0.12,
    difference_slope_variance=0.08,
    amplitudes=(0.1, 0.6, 4, 25, 200),
    intercept_variances=(0.1, 0.5, 0.5, 0.5, 0.5),
    mean_scales=(1, 0.65, 0),
    mean_scale_penalties=(0, 0.7, 2.2),
    likelihood_power=0.6,
)
# Regularised linear models of text are underconfident, so their scores may be scaled above one.
TEXT_PRIOR = Hyperprior(
    mean_slope_variance=0.15,
    difference_slope_variance=0.15,
    amplitudes=(0.05, 0.5, 3, 12, 50),
    intercept_variances=(0.1, 0.4, 0.4, 0.4, 0.4),
    mean_scales=(1.25, 0.75, 0),
    mean_scale_penalties=(0, 0.1, 1.5),
    likelihood_power=1.0,
    text_amplitude_penalty=0.1,
)
# A number's level and scale may differ freely between domains. Class shares differ less.
NUMBER_PRIOR = replace(
    TABLE_PRIOR,
    mean_slope_variance=0.2,
    difference_slope_variance=0.4,
    amplitudes=(0.1, 0.5, 2.5, 12, 60),
    intercept_variances=(1e4,) * 5,
)
MAX_TUNING_LABELS = 200  # the leave-one-out loss takes cubic time
CLASS_BATCHES = 3  # classes with similar Hessians share one matrix inverse
JITTER = 1e-4
TOLERANCE = 1e-2  # on the summed loss's gradient, for scores of size one
# The axes of the posterior over the hyperparameters.
KERNEL, AMPLITUDE, FIT, SOURCE, SCALE = range(5)


@dataclass(frozen=True)
class GaussianProcess:
    """Some labelled rows, and the parts of the prior that no kernel decides.

    The methods solve several problems at once, which differ in their prior `means`,
    (problems, scores, rows), and in their `train_masks`, (problems, rows).
    """

    response: Response
    labels: Labels
    teacher_scores: Array  # (teachers, scores, rows)
    covariates: Array  # (covariates, scores, rows); each gets a standard normal coefficient
    intercept_variance: float = 0.0
    tail: Tail = NO_TAIL

    def subset(self, rows: Array) -> "GaussianProcess":
        return replace(
            self,
            labels=self.labels[rows],
            teacher_scores=self.teacher_scores[..., rows],
            covariates=self.covariates[..., rows],
        )

    def posterior_mode(
        self, kernel: Array, means: Array, train_masks: Array
    ) -> tuple[Array, Array]:
        """Minimise  sum_i weight_i * loss(mean_i + (b C)_i, y_i) + b C b' / 2  over b.

        C is the prior covariance, of which `kernel`, (rows, rows), is the first term. Returns the
        dual coefficients b and the change of scores b C, both (problems, scores, rows).
        """
        operator = self._covariance_operator(kernel)
        targets = self.response.loss_targets(self.labels.y)
        # The solver uses float32 at a loose tolerance, which is too coarse here. So the objective
        # is scaled down until a tight tolerance means the same.
        tight_tolerance = 1e-8
        scale = tight_tolerance / (TOLERANCE * (float(targets.std()) or 1))
        solution = minimise(
            operator,
            self.response,
            targets,
            penalty=np.full(len(means), scale / 2),
            offset=means,
            sample_weight=scale * np.where(train_masks, self.labels.weights, 0),
            tolerance=tight_tolerance,
        )
        return solution.coefficients, operator.product(solution.coefficients)

    def _covariance_operator(self, kernel: Array) -> Operator:
        """Multiplication by C = kernel + intercept variance + covariates.T @ covariates."""
        n_rows = len(self.labels)
        covariates = self.covariates.reshape(len(self.covariates), self.response.n_scores * n_rows)
        # Rounding leaves a low-rank kernel slightly indefinite, which would stall the solver.
        jitter = JITTER * kernel.diagonal().mean() * np.eye(n_rows)
        covariance = kernel + (jitter + self.intercept_variance)
        if self.response.n_scores == 1:
            product = dense_product(covariance + covariates.T @ covariates)
            return make_operator(product, n_rows, rank=32)

        # All classes share a covariate's coefficient, so C is not one matrix for each class.
        def times_covariance(vectors: Array) -> Array:
            linear_part = vectors.reshape(len(vectors), -1) @ covariates.T @ covariates
            return np.asarray(multiply(vectors, covariance) + linear_part.reshape(vectors.shape))

        no_eigenvectors = np.zeros((0, n_rows))  # and so no preconditioner
        return Operator(times_covariance, no_eigenvectors, no_eigenvectors, np.zeros(0))

    def leave_one_out_losses(self, kernel: Array, means: Array, train_masks: Array) -> Array:
        """Each row's training loss, when it is predicted without its group's labels.

        Nothing is refitted. Under the Laplace approximation, one Newton step from the mode takes a
        group's labels back out of its rows' scores. Returns (problems, rows).

        With three classes or more, that step is approximate: it leaves out the covariates, and a
        batch of classes shares its mean Hessian. The batches are formed on the last problem.
        """
        response, y, groups = self.response, self.labels.y, self.labels.groups
        weights = np.where(train_masks, self.labels.weights, 0)
        scores = means + self.posterior_mode(kernel, means, train_masks)[1]
        fitted = response.inverse_link(scores)
        gradient = (fitted - response.loss_targets(y)) * weights[:, None]
        hessian = response.hessian_diagonal(fitted) * weights[:, None]
        covariance = kernel + np.float64(self.intercept_variance)
        if response.n_scores == 1:
            covariance = covariance + self.covariates[:, 0].T @ self.covariates[:, 0]
        classes_by_hessian = np.argsort(hessian[-1].sum(axis=1))
        for classes in np.array_split(classes_by_hessian, min(CLASS_BATCHES, response.n_scores)):
            for problem, sqrt_hessian in enumerate(
                np.sqrt(hessian[:, classes].mean(axis=1) + 1e-7)
            ):
                # B = I + sqrt(H) C sqrt(H). Its inverse is inverse_factor.T @ inverse_factor.
                B = np.eye(len(kernel)) + sqrt_hessian[:, None] * covariance * sqrt_hessian
                cholesky = dpotrf(B.T, lower=True, overwrite_a=True)[0]
                inverse_factor = dtrtri(cholesky, lower=True)[0]
                residuals = -gradient[problem, classes] / sqrt_hessian
                if groups is None:  # only the inverse's diagonal is needed
                    left_out = residuals / np.einsum("ij,ij->j", inverse_factor, inverse_factor)
                else:
                    inverse = inverse_factor.T @ inverse_factor
                    left_out = leave_group_out(inverse, residuals, groups)
                scores[problem, classes] -= (left_out - residuals) / sqrt_hessian
        return response.training_losses(scores, y)


@dataclass(frozen=True)
class Hyperparameters:
    """One fit's averaged hyperparameters."""

    amplitudes: Array  # (kernels,): the covariance has each kernel times its amplitude
    intercept_variance: float
    teacher_weights: Array  # (teachers,): the prior mean is this sum of their scores


def average_hyperparameters(
    process: GaussianProcess,
    kernel_matrices: Array,
    is_text_kernel: Array,
    source_averages: Array,
    prior: Hyperprior,
    variance_factor: float,
    train_masks: Array,
) -> list[Hyperparameters]:
    """The posterior average over kernel x amplitude x source x mean scale, for each fit.

    kernel_matrices  (kernels, rows, rows)
    source_averages  (sources, teachers): weights that average the teachers. The first row is for
                     all sources together. If there are several, a row for each follows.
    variance_factor  multiplies the prior's intercept variances
    train_masks      (fits, rows)
    """
    n_scales = len(prior.mean_scales) if source_averages.size else 1  # no teachers to scale
    mean_scales = np.array(prior.mean_scales[:n_scales])
    teacher_weights = mean_scales[:, None] * source_averages[:, None]  # (sources, scales, teachers)

    log_posterior = prior.likelihood_power * _log_likelihoods(
        process, kernel_matrices, teacher_weights, prior, variance_factor, train_masks
    )
    step_penalties = np.where(is_text_kernel, prior.text_amplitude_penalty, AMPLITUDE_PENALTY)
    amplitude_penalties = np.outer(step_penalties, np.arange(len(prior.amplitudes)))
    log_posterior -= amplitude_penalties[:, :, None, None, None]
    log_posterior -= np.array(prior.mean_scale_penalties[:n_scales])
    # Half of the prior is on all sources together, and the single sources share the other half.
    log_posterior[..., 1:, :] -= np.log(max(1, len(source_averages) - 1))
    posterior = softmax(log_posterior, axis=(KERNEL, AMPLITUDE, SOURCE, SCALE))

    # Variances are averaged geometrically. The amplitude is then shared out among the kernels.
    log_variances = np.log([prior.amplitudes, prior.intercept_variances])
    amplitude, intercept_variance = np.exp(
        log_variances @ posterior.sum(axis=(KERNEL, SOURCE, SCALE))
    )
    amplitudes = (posterior.sum(axis=(AMPLITUDE, SOURCE, SCALE)) * amplitude).T
    mean_weights = np.tensordot(posterior.sum(axis=(KERNEL, AMPLITUDE)), teacher_weights, 2)
    mean_weights[~train_masks.any(axis=1)] = source_averages[0]  # with no labels, the plain mean
    intercept_variance = variance_factor * intercept_variance
    return list(map(Hyperparameters, amplitudes, intercept_variance, mean_weights))


def _log_likelihoods(
    process: GaussianProcess,
    kernel_matrices: Array,
    teacher_weights: Array,
    prior: Hyperprior,
    variance_factor: float,
    train_masks: Array,
) -> Array:
    """Leave-one-out, on a sample of the labels: (kernels, amplitudes, fits, sources, scales)."""
    n_fits, n_amplitudes = len(train_masks), len(prior.amplitudes)
    result = np.zeros((len(kernel_matrices), n_amplitudes, n_fits, *teacher_weights.shape[:2]))
    rows = evenly_spaced(len(process.labels), MAX_TUNING_LABELS)
    if not len(rows):
        return result
    process = process.subset(rows)
    # One problem for each fit, source and scale: the last three axes of `result`, flattened.
    prior_means = np.concatenate(np.tensordot(teacher_weights, process.teacher_scores, 1))
    means = np.tile(prior_means, (n_fits, 1, 1))
    masks = np.repeat(train_masks[:, rows], len(prior_means), axis=0)
    losses = np.zeros((*result.shape, len(rows)))
    for kernel, step in product(range(len(kernel_matrices)), range(n_amplitudes)):
        variance = variance_factor * prior.intercept_variances[step]
        matrix = prior.amplitudes[step] * kernel_matrices[kernel][rows][:, rows]
        trial = replace(process, intercept_variance=variance)
        losses[kernel, step].flat = trial.leave_one_out_losses(matrix, means, masks)
    for fit, train in enumerate(train_masks[:, rows]):
        candidates = losses[:, :, fit].reshape(-1, len(rows))[:, train]
        labels = process.labels[train]
        unseen = process.tail.unseen_variance(labels.y)
        likelihoods = process.response.log_likelihoods(candidates, labels.y, labels.weights, unseen)
        result[:, :, fit] = likelihoods.reshape(result[:, :, fit].shape)
    return result

"""A generalised linear mixed model: weights that all rows share, and others for each site.

    scores = offset + the sum over terms of  features @ weights[the row's site, if it is by site]

Each term's weights are normal, with one variance for all its features and all sites. So a site with
few labels stays near the shared model, and all sites together show how far sites differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotri

from kccadaml.core.arrays import Array, Matrix, ranks_within
from kccadaml.core.responses import Response
from kccadaml.kernels.solver import Product, dense_product, make_operator, minimise, multiply

# Statistical constants.
PRIOR_WEIGHTS = 1.0  # a variance's prior counts as this many well-determined weights
SPARED_WEIGHTS, MAX_SPARED = 2.0, 0.6  # of those, and their share, that a site's variance ignores
NOISE_PRIOR_ROWS, LEAST_NOISE = 2.0, 1e-3  # of a number; the latter is in units of its prior
# Limits on time. The variances are fitted to a sample of each domain, and to the commonest classes.
SAMPLE_ROWS, LEAST_SITE_ROWS, SAMPLE_CLASSES, STEPS = 350, 10, 3, 4
TOLERANCE, PRECONDITIONER_RANK = 3e-2, 48


@dataclass(frozen=True)
class Term:
    features: Array  # (rows, width); zero on the rows that it is not for
    variance: float  # of each weight, before any label is seen
    is_by_site: bool = False


@dataclass(frozen=True)
class MixedRows:
    response: Response
    y: Array
    weights: Array
    offset: Array  # (scores, rows)
    sites: Array  # from 0
    domains: Array  # 0 or 1; a number's noise has one variance in each
    terms: Sequence[Term]

    def __getitem__(self, rows: Array) -> "MixedRows":
        terms = [replace(term, features=term.features[rows]) for term in self.terms]
        by_row = self.y[rows], self.weights[rows], self.offset[:, rows]
        return MixedRows(self.response, *by_row, self.sites[rows], self.domains[rows], terms)

    def mean_squares(self, weights: Sequence[Array]) -> Array:
        """Of each term's part of the scores."""
        parts = (
            np.einsum("srf,rf->sr", each[:, self.sites], term.features)
            if term.is_by_site
            else each @ term.features.T
            for term, each in zip(self.terms, weights, strict=True)
        )
        return np.array([np.mean(part**2) for part in parts])


def fit_mixed_effects(rows: MixedRows, n_sites: int, noise: Array) -> list[Array]:
    """Each term's weights at the posterior mode: (scores, width), or (scores, sites, width).

    `noise` is each domain's prior variance of it, and is one for classes.
    """
    variances, noise = _fit_variances(rows[_sample(rows)], noise)
    blocks = [
        (_by_site(term.features, rows.sites, n_sites) if term.is_by_site else term.features)
        for term in rows.terms
    ]

    def primal(dual: Array) -> list[Array]:
        return [v * multiply(dual, block) for v, block in zip(variances, blocks, strict=True)]

    def times_covariance(dual: Array) -> Array:
        return np.asarray(sum(map(multiply, primal(dual), (block.T for block in blocks))))

    weights = primal(_posterior_mode(rows, noise, times_covariance))
    return [
        each.reshape(len(each), n_sites, term.features.shape[1]) if term.is_by_site else each
        for term, each in zip(rows.terms, weights, strict=True)
    ]


def _by_site(features: Array, sites: Array, n_sites: int) -> Matrix:
    """Each site gets columns of its own."""
    n_rows, width = features.shape
    columns = sites[:, None] * width + np.arange(width)
    parts = features.ravel(), columns.ravel(), np.arange(n_rows + 1) * width
    return sparse.csr_matrix(parts, (n_rows, n_sites * width))


def _posterior_mode(rows: MixedRows, noise: Array, times_covariance: Product) -> Array:
    """The dual coefficients, (scores, rows)."""
    scale = 1e-8 / TOLERANCE  # at a loose tolerance the solver would use float32
    (dual,) = minimise(
        make_operator(times_covariance, len(rows.y), PRECONDITIONER_RANK),
        rows.response,
        rows.response.loss_targets(rows.y),
        penalty=np.array([scale / 2]),
        offset=rows.offset[None],
        sample_weight=scale * (rows.weights / noise[rows.domains])[None],
        tolerance=1e-8,
    ).coefficients
    return np.asarray(dual)


def _sample(rows: MixedRows) -> Array:
    """Only rows of one site show how sites differ, so it has several of each site that it has."""
    parts = []
    for domain in np.unique(rows.domains):
        own = np.flatnonzero(rows.domains == domain)
        _, first, site = np.unique(rows.sites[own], return_index=True, return_inverse=True)
        turns = ranks_within(site) // LEAST_SITE_ROWS
        parts.append(own[np.lexsort((first[site], turns))[:SAMPLE_ROWS]])
    return np.concatenate(parts)


def _fit_variances(rows: MixedRows, prior_noise: Array) -> tuple[Array, Array]:
    """MacKay's fixed-point steps towards the marginal likelihood's maximum, under a weak prior."""
    response, same_site = rows.response, rows.sites[:, None] == rows.sites
    kernels = np.array(
        [t.features @ t.features.T * (same_site if t.is_by_site else 1) for t in rows.terms], float
    )
    variances = prior = np.array([term.variance for term in rows.terms])
    is_by_site = np.array([term.is_by_site for term in rows.terms])
    noise, targets = prior_noise, response.loss_targets(rows.y)
    # Laplace's approximation makes classes a regression on working responses.
    change = np.zeros(targets.shape)
    if response.is_classification:
        covariance = np.tensordot(variances, kernels, 1)
        change = _posterior_mode(rows, noise, dense_product(covariance)) @ covariance
    fitted = response.inverse_link(rows.offset + change)
    hessians = np.maximum(response.hessian_diagonal(fitted), 1e-3)
    working, precisions = change + (targets - fitted) / hessians, hessians * (rows.weights + 1e-9)
    for _ in range(STEPS):
        covariance = np.tensordot(variances, kernels, 1)
        squares, inverses = np.zeros((2, *covariance.shape))
        for score in np.argsort(-targets.sum(axis=1), kind="stable")[:SAMPLE_CLASSES]:
            inverse = _inverse(covariance + np.diag(noise[rows.domains] / precisions[score]))
            dual = inverse @ working[score]
            squares, inverses = squares + np.outer(dual, dual), inverses + inverse
        seen, freedom = (np.tensordot(kernels, each, 2) for each in (squares, inverses))
        # A few sites' likeliest variance is often near zero, and too little costs more than too
        # much. So the prior also pushes it up, as in Chung and others (2013).
        freedom -= is_by_site * np.minimum(freedom * MAX_SPARED, SPARED_WEIGHTS / variances)
        variances = _step(variances, seen, freedom, prior, PRIOR_WEIGHTS)
        if not response.is_classification:
            seen, freedom = (
                np.bincount(rows.domains, np.diag(each) / precisions[0], len(noise))
                for each in (squares, inverses)
            )
            noise = _step(noise, seen, freedom, prior_noise, NOISE_PRIOR_ROWS)
            noise = np.maximum(noise, LEAST_NOISE * prior_noise)
    return variances, noise


def _step(variances: Array, seen: Array, freedom: Array, prior: Array, count: float) -> Array:
    """The sum of the squared weights, over the number of those that the labels determine."""
    return np.asarray((variances**2 * seen + count * prior) / (variances * freedom + count))


def _inverse(matrix: Array) -> Array:
    """Rounding in the features can leave it slightly indefinite."""
    jittered = matrix + np.diag(1e-6 * matrix.diagonal())
    lower = dpotri(dpotrf(jittered, lower=True)[0], lower=True)[0]
    return np.asarray(lower + np.tril(lower, -1).T)

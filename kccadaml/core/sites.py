"""Sites, such as hospitals or stores: the target has many, each with its own few labels."""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, Matrix, as_dense

MAX_SITES = 1000
CODE_UNIT = 2.0**-10  # keeps a site's number below one, so that it rules no distance


@dataclass(frozen=True)
class SiteFeatures:
    """Where X has a row's site: its number from 1, or 0 if unknown; and then the commonest's flags.

    Every learner gets the flags. Only the mixed model reads the number, whose width does not grow
    with the sites.
    """

    start: int
    n_flags: int
    n_sites: int
    unit: float

    @property
    def features(self) -> Array:
        return self.start + np.arange(1 + self.n_flags)

    def codes(self, X: Matrix) -> Array:
        numbers = np.rint(as_dense(X[:, [self.start]])[:, 0] / self.unit)
        return np.asarray(numbers.clip(0, self.n_sites), int)

    def counts(self, X: Matrix) -> Array:
        """Of the rows with each code."""
        return np.bincount(self.codes(X), minlength=self.n_sites + 1)

    def as_unknown(self, X: Matrix) -> Matrix:
        """The same rows, of a site that no model has seen."""
        is_kept = ~np.isin(np.arange(X.shape[1]), self.features)
        return X * is_kept if isinstance(X, np.ndarray) else X.multiply(is_kept).tocsr()

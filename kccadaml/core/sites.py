"""Sites, such as hospitals or stores: the target has many, each with its own few labels."""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, Matrix, as_dense

MAX_SITES = 1000
CODE_UNIT = 2.0**-10  # keeps a site's code below one, so that it rules no distance


@dataclass(frozen=True)
class SiteFeature:
    """Where X has a row's site: its code from 1, or 0 if it is unknown.

    Only the mixed model reads it. A flag for each site would be noise to the other learners where
    sites are alike, and would slow them where sites are many.
    """

    index: int
    n_sites: int
    unit: float

    def codes(self, X: Matrix) -> Array:
        numbers = np.rint(as_dense(X[:, [self.index]])[:, 0] / self.unit)
        return np.asarray(numbers.clip(0, self.n_sites), int)

    def counts(self, X: Matrix) -> Array:
        """Of the rows with each code."""
        return np.bincount(self.codes(X), minlength=self.n_sites + 1)

    def as_unknown(self, X: Matrix) -> Matrix:
        """The same rows, of a site that no model has seen."""
        is_kept = np.arange(X.shape[1]) != self.index
        return X * is_kept if isinstance(X, np.ndarray) else X.multiply(is_kept).tocsr()

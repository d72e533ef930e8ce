"""The student of model files before version 4, which holds its training rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from kccadaml.core.arrays import Array, Matrix
from kccadaml.learners.features import Features
from kccadaml.learners.teacher_models import Teacher
from kccadaml.members.student import Student
from kccadaml.members.student_kernel import Reduction, ScaledRows, StudentKernel

TYPICAL_PROBABILITY, CLASSIFIER_POWER = 0.7, 3


@dataclass(frozen=True)
class Version3Student(Student):
    """Its kernels are expanded on its training rows. In an update, `expansions` replace those."""

    kernels: list[StudentKernel]
    amplitudes: Array  # (kernels, 2): of each one's linear and radial matrix
    training_X: Matrix
    dual_coefficients: Array  # (scores, training rows)
    # With one, the kernel term grows with the probability that a row is the target's.
    domain_classifier: Teacher | None = None

    @cached_property
    def training_rows(self) -> list[ScaledRows]:
        training = Features(self.teachers.preprocessor, self.training_X)
        return [kernel.transform(training) for kernel in self.kernels]

    @property
    def n_points(self) -> int:
        return int(super().n_points + self.training_X.shape[0])

    def kernel_term(self, features: Features) -> Array:
        total = np.zeros((len(self.bias), features.X.shape[0])) + super().kernel_term(features)
        for kernel, amplitudes, rows in zip(
            self.kernels, self.amplitudes, self.training_rows, strict=True
        ):
            matrices = kernel.matrices(rows, kernel.transform(features))
            total += np.tensordot(amplitudes, [self.dual_coefficients @ m for m in matrices], 1)
        if self.domain_classifier:
            assert self.domain_classifier.trees
            probability = expit(self.domain_classifier.trees.predict(features.table)[0])
            total *= (probability / TYPICAL_PROBABILITY) ** CLASSIFIER_POWER
        return total

    def without_rows(self, X: Matrix) -> "Version3Student":
        """As near to itself as can be on the rows X."""
        reference, dual = Features(self.teachers.preprocessor, X), self.dual_coefficients
        parts = zip(self.kernels, self.training_rows, self.amplitudes, strict=True)
        expansions = [
            Reduction.of(kernel, rows, kernel.transform(reference)).expansion(dual, amplitudes)
            for kernel, rows, amplitudes in parts
        ]
        return replace(
            self,
            expansions=expansions,
            kernels=[],
            amplitudes=self.amplitudes[:0],
            training_X=self.training_X[:0],
            dual_coefficients=dual[:, :0],
        )

"""Trace a model's features back to the user's columns, values and units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kccadaml.columns.schema import Schema
from kccadaml.columns.site import SiteColumn
from kccadaml.core.arrays import Array
from kccadaml.core.problem import Role
from kccadaml.core.sites import CODE_UNIT

OLD_MODEL_NAME = "(old model)"
EMPTY = "(empty)"


@dataclass(frozen=True)
class FeatureMap:
    """Each array has one entry for each feature.

    An input is what gets an effect in an explanation: one term of a text, or else a whole column.
    It is numbered by its first feature.
    """

    columns: list[str]  # an old model's scores count as one more
    column_of: Array
    input_of: Array
    parts: list[str]  # the category's value, the term or the date's part; "" for a plain number
    roles: Array
    factors: Array  # in the user's units, a value is feature * factor + offset
    offsets: Array
    sites: list[str]  # the name of each site code

    @classmethod
    def of(cls, schema: Schema) -> Self:
        columns, roles = list(schema.names), schema.roles
        if matrix := schema.matrix:
            column_of = np.r_[np.arange(len(columns)), matrix.flagged]
            parts = [""] * len(columns) + [EMPTY] * len(matrix.flagged)
            units = np.repeat([[1.0], [0.0]], len(parts), axis=1)
        else:
            column_of = np.repeat(np.arange(len(columns)), schema.widths)
            parts = [
                name.removeprefix(column.name).removeprefix(": ")
                for column in schema.columns
                for name, _ in column.features
            ]
            units = np.hstack([column.units for column in schema.columns])
        for tuned in schema.tuned:  # its scores count with the vector of its last column
            column_of = np.r_[column_of, np.full(tuned.n_features, columns.index(tuned.names[-1]))]
        if schema.old_model:
            column_of = np.r_[column_of, np.full(schema.old_model.n_features, len(columns))]
            columns.append(OLD_MODEL_NAME)
        n_scores = len(roles) - len(parts)
        parts, units = parts + [""] * n_scores, np.pad(units, ((0, 0), (0, n_scores)))
        keys = np.where(roles == Role.TERM, len(columns) + np.arange(len(roles)), column_of)
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        sites = [name for c in schema.columns if isinstance(c, SiteColumn) for name in c.levels]
        factors, offsets, sites = units[0], units[1], ["(a new site)", *sites]
        return cls(columns, column_of, firsts[inverse], parts, roles, factors, offsets, sites)

    def column_name(self, feature: int) -> str:
        return self.columns[int(self.column_of[feature])]

    def term(self, feature: int) -> str | None:
        return self.parts[feature] if self.roles[feature] == Role.TERM else None

    def in_units(self, features: Array | int, values: Array) -> Array:
        return np.asarray(values * self.factors[features] + self.offsets[features])

    def is_time(self, feature: int) -> bool:
        """Whether it is a date's absolute time, which counts days since 1970."""
        return self.parts[feature] == "time" and self.roles[feature] == Role.NUMBER

    def value_text(self, features: Array, values: Array) -> str:
        """One input of one row, as the model read it. Vectors and scores have no such text."""
        texts = []
        for feature, value in zip(features, self.in_units(features, values), strict=True):
            part, role = self.parts[feature], self.roles[feature]
            if role in (Role.VECTOR, Role.OLD_SCORE, Role.TUNED_SCORE):
                return ""
            if role == Role.SITE:
                return self.sites[round(float(value) / CODE_UNIT)]
            if self.is_time(feature):
                texts.append(date_text(value))
            elif role == Role.NUMBER or not part:
                exact = round(value, 9) + 0  # without the noise of scaling, and with no minus zero
                number = np.format_float_positional(exact, 8, fractional=False, trim="-")
                texts.append(f"{part} {number}".strip())
            elif value:
                texts.append(part)
        return EMPTY if EMPTY in texts else ", ".join(texts) or "(another value)"


def date_text(days: float) -> str:
    return str(np.datetime64(int(days + 1e-6), "D"))

"""What the models predict with whole sites held out, and the target's own mix of both kinds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.groups import group_codes
from kccadaml.core.problem import Candidate, Problem, SitePredictions, Split
from kccadaml.members.ensemble import contenders
from kccadaml.members.steps import Fit

SMOOTHING = 1e-6  # of probabilities, before their logarithm


@dataclass(frozen=True)
class HeldOutSites:
    """Predictions are kept as changes, so that they still apply once a number's excess is added."""

    problem: Problem
    rows: Array  # the held-out target rows, in ascending order
    sites: Array  # of every target row
    changes: dict[str, Array]  # of each model's predictions, if the row's site has no label
    forgetting: Array  # of the scores, if the source or the old model had not met the site either

    @classmethod
    def of(
        cls, fit: Fit, number: int, method: str, candidates: Mapping[str, Candidate]
    ) -> Self | None:
        """None without sites, or if fewer than two have labels."""
        problem, splits = fit.problem, fit.splits
        if not (problem.site and splits[other := number + splits.n_repeats].n_folds):
            return None
        rows, others = (splits[n].validation.labels.rows for n in (number, other))
        apart, X = contenders(fit, other, method).candidates, problem.X[problem.layout.target]
        changes = {
            name: apart[name].held_out[:, np.argsort(others)] - each.held_out[:, np.argsort(rows)]
            for name, each in candidates.items()
        }
        rows = np.sort(rows)
        pair = [changes[next(iter(changes))] * 0 + 1] * 2
        if problem.old and problem.old.at_new_sites is not None:
            pair = [problem.old.at_new_sites[:, rows], problem.old.predictions[:, rows]]
        elif of_source := candidates.get("source_only"):
            pair = list(
                map(of_source.predictor.predict, (problem.site.as_unknown(X[rows]), X[rows]))
            )
        unknown, known = problem.layout.response.to_scores(np.array(pair), SMOOTHING)
        return cls(problem, rows, problem.site.codes(X), changes, np.nan_to_num(unknown - known))

    def _unlabelled(self, name: str, split: Split, held_out: Array) -> Array:
        places = np.searchsorted(self.rows, split.validation.labels.rows)
        moved = held_out + self.changes[name][:, places]
        return np.maximum(moved, 1e-30) if self.problem.layout.response.is_classification else moved

    def predictions(self, name: str, split: Split, held_out: Array) -> SitePredictions:
        """Of the model with this name, from its ordinary held-out ones."""
        response, unlabelled = self.problem.layout.response, self._unlabelled(name, split, held_out)
        places = np.searchsorted(self.rows, split.validation.labels.rows)
        scores = response.to_scores(unlabelled, SMOOTHING) + self.forgetting[:, places]
        return SitePredictions(split, held_out, unlabelled, response.predictions(scores))

    def for_the_target(
        self, split: Split, candidates: dict[str, Candidate], shipped: str
    ) -> tuple[Split, dict[str, Candidate]]:
        """Some held-out rows stand for the sites with no label, and are judged as those would be.

        They count by site, since another site would depart otherwise.
        """
        labels, share = split.raw_labels, split.sampling.unlabelled_sites or 0
        units, sites = group_codes(labels.groups, len(labels)), self.sites[labels.rows]
        firsts = np.unique(units, return_index=True)[1]
        places = np.argsort(np.argsort(sites[firsts], kind="stable"))[units]  # each site's in turn
        stands_in = np.floor((places + 1.5) * share) > np.floor((places + 0.5) * share)
        if not stands_in.any():
            return split, candidates
        groups = np.where(stands_in, len(labels) + sites, units)
        split = replace(split, raw_labels=replace(labels, groups=groups))
        judged, own = split.validation.raw_labels, candidates[shipped].held_out
        both = np.array([own, self._unlabelled(shipped, split, own)])
        losses = self.problem.layout.response.squared_losses(both, judged.y) @ judged.weights
        if losses[1] <= losses[0]:  # by luck, or since those folds do not look ahead in time
            return split, candidates
        is_moved = np.isin(judged.rows, labels.rows[stands_in])
        return split, {
            name: replace(
                each,
                held_out=np.where(
                    is_moved, self._unlabelled(name, split, each.held_out), each.held_out
                ),
            )
            for name, each in candidates.items()
        }

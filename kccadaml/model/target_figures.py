"""What a fit says of all its target's rows: the class shares or the mean, and each segment's."""

from dataclasses import replace

import numpy as np

from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.evidence.by_segment import estimate_segments
from kccadaml.learners.noise import NoiseModel
from kccadaml.model.conclusion import Conclusion
from kccadaml.model.model import Model
from kccadaml.model.site_figures import with_site_figures
from kccadaml.model.target_sample import as_the_headline, sample_of_target
from kccadaml.task.build import Task
from kccadaml.task.segmenting import is_by_period


def with_target_figures(
    model: Model, task: Task, conclusion: Conclusion, noise: NoiseModel | None
) -> Model:
    """A model file holds no figure of only one or two rows."""
    problem, data, split = task.problem, task.data, conclusion.split
    if problem.layout.n_target < MIN_SHARED_ROWS:
        return model
    segments, by_site = np.zeros(problem.layout.n_target, int), conclusion.by_site
    if data.segments is not None:
        segments[task.positions] = data.segments
    guesser, rows = sample_of_target(model, problem, split, conclusion.shipped.held_out, segments)
    model = replace(model, typical_noise=guesser.typical_noise)
    if by_site and problem.site:
        codes = problem.site.codes(problem.X[problem.layout.target])
        sites = segments if model.schema.is_by_site else np.unique(codes, return_inverse=True)[1]
        model, figures = with_site_figures(model, problem, by_site, sites, noise)
    if not (by_site and model.schema.is_by_site):
        if is_by_period(model.schema, data.segment_names):
            rows = replace(rows, order=np.arange(len(data.segment_names)))
        figures = estimate_segments(guesser, rows, of_new_rows=True).figures
    *each, whole = figures
    named = {
        name: as_the_headline(found, model, split)
        for name, found in zip(data.segment_names, each, strict=False)
        if found.rows + found.unlabelled >= MIN_SHARED_ROWS
    }
    level = {"shares": whole.shares} if whole.shares else {"mean": whole.mean}
    of_segments = {"segments": named} if model.schema.by else {}
    return replace(model, fit_evidence=model.fit_evidence.replace(**level, **of_segments))

"""The steps of a fit, in order. The estimators, the command line and the stages all run these.

A step is a function whose parameters name its inputs: other steps' results, or what the caller
gives: `problem`, `splits`, `settings`, `cells`, `estimators` and the runner `run`.
"""

from collections.abc import Callable
from importlib import import_module
from inspect import signature
from typing import Any

# Modules are named and not imported, so that a stage loads, and depends on, only its own.
STEPS = {
    "geometry": "kccadaml.learners.kcca_daml.geometry:build_geometry",
    "source": "kccadaml.learners.kcca_daml.step1_source:fit_source",
    "kcca": "kccadaml.learners.kcca_daml.step3_kcca:correlate_domains",
    "grid": "kccadaml.learners.kcca_daml.step5_adapt:search_grid",
    "baselines": "kccadaml.learners.kernel_baselines:fit_kernel_baselines",
    "textbook": "kccadaml.paper.textbook:predict_textbook",
    "noise": "kccadaml.learners.noise:fit_noise",
    "teachers": "kccadaml.learners.teachers:fit_teachers",
    "students": "kccadaml.learners.student:fit_students",
    "pooled": "kccadaml.learners.pooled:fit_pooled",
    "curve": "kccadaml.evidence.curve:trace_curve",
}


def function_of(step: str) -> Callable[..., Any]:
    module, _, name = STEPS[step].partition(":")
    function: Callable[..., Any] = getattr(import_module(module), name)
    return function


def inputs_of(step: str) -> list[str]:
    return list(signature(function_of(step)).parameters)


class Fit(dict[str, Any]):
    """Each step's result by name, worked out when it is first asked for."""

    def __missing__(self, step: str) -> Any:
        self[step] = self.compute(step)
        return self[step]

    def compute(self, step: str) -> Any:
        return function_of(step)(*(self[name] for name in inputs_of(step)))

"""The names of models and the spelling of figures, which every report shares."""

from collections.abc import Sequence

import numpy as np

from kccadaml.core.problem import ADAPTED, CONSTANT, KCCA_DAML, OLD_MODEL
from kccadaml.evidence.evidence import Estimate, Evidence
from kccadaml.evidence.metrics import METRICS
from kccadaml.outputs.thresholds import ThresholdLine

MODEL_NAMES = {
    ADAPTED: "combined model",
    KCCA_DAML: "KCCA-DAML model",
    OLD_MODEL: "old model",
    "source_only": "old-data model",
    "target_only": "new-labels model",
    "pooled": "pooled model",
}
MODEL_MEANINGS = {
    ADAPTED: "adapts, by weighing several learners on the new labels",
    KCCA_DAML: "adapts by the paper's method alone",
    OLD_MODEL: "is the one that you gave",
    "source_only": "learns from the old rows alone",
    "target_only": "learns from the new labels alone",
    "pooled": "learns from the old rows and the new labels together",
}


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def units(evidence: Evidence) -> str:
    return "rows" if evidence.sampling.entities is None else "entities"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def model_names(evidence: Evidence) -> dict[str, str]:
    """Of the models in the evidence, the saved one first."""
    guess = "commonest class" if evidence.models[CONSTANT].classes else "mean"
    names = MODEL_NAMES | {CONSTANT: f"always the {guess}"}
    if evidence.sampling.no_new_rows:  # then the others only have fewer of the same rows
        names = {key: names[key] for key in (evidence.method, CONSTANT)}
    return {
        key: capitalised(names[key]) for key in [evidence.method, *names] if key in evidence.models
    }


def figure(value: float | None, unit: str = "", scale: float = 0.0, digits: int = 3) -> str:
    """A few digits and never an exponent. What is negligible beside `scale` is 0."""
    if value is None:
        return "unknown"
    if unit:
        return f"{value:.1f}{unit}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    value = 0.0 if abs(value) < max(1e-4 * scale, 1e-12) else value
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def estimate_text(measured: Estimate, name: str) -> str:
    metric, unit = measured.metrics[name], METRICS[name].unit
    if metric.value is None or metric.low is None:
        return figure(metric.value, unit)
    low, high = figure(metric.low, unit), figure(metric.high, unit)
    return f"{figure(metric.value, unit)} (95% interval {low} to {high})"


def metric_title(name: str, positive: str | None, classes: Sequence[str] | None) -> str:
    """A figure for one class names it. Two classes have the same AUC."""
    title = METRICS[name].title
    if not METRICS[name].of_one_class or (name == "auc" and len(classes or ()) == 2):
        return title
    return f"mean {title}" if positive is None else f"{title} for {positive}"


def held_out_rows_text(evidence: Evidence) -> str:
    """Which rows the figures are from."""
    sampling, text = evidence.sampling, f"{evidence.rows:,} held-out labelled target rows"
    if sampling.no_new_rows:
        text = f"{evidence.rows:,} held-out rows"
    if sampling.entities is not None:
        text += f" of {sampling.entities:,} entities, each held out whole"
    if sampling.extrapolation is not None:
        text += ", predicted from earlier rows only"
    if sampling.suggested:
        text += f", of which {sampling.suggested:,} were suggested and are weighted"
    return text


THRESHOLD_HEADERS = ("Threshold", "Flagged", "Precision", "Recall", "Flagged")


def threshold_cells(line: ThresholdLine) -> list[str]:
    """The middle three are of the labelled rows, and the last of all the target's."""
    shares = line.precision, line.recall, line.flagged
    cells = ["–" if share is None else figure(share, "%") for share in shares]
    return [figure(line.threshold, digits=6), f"{line.rows or 0:,}", *cells]

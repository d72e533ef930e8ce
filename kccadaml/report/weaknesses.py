"""Weaknesses of a model that would change the decision to use it."""

from dataclasses import dataclass

from kccadaml.columns.schema import Schema
from kccadaml.core.errors import option
from kccadaml.core.problem import CONSTANT
from kccadaml.evidence.checks import CHANCE_AUC
from kccadaml.evidence.evidence import Estimate, Evidence
from kccadaml.io.table import listed
from kccadaml.report.wording import figure

# From this share of the error of always giving one answer, a model is hardly better than that.
CLOSE_ERROR, CLOSE_RMSE = 0.9, 0.95
CLASSES_NAMED = 3


@dataclass(frozen=True)
class Weakness:
    text: str
    qualifier: str | None  # follows "Use the model"; None if it should not be used
    remedy: str | None = None  # where that is not to label more rows


def find_weakness(evidence: Evidence, model: str, schema: Schema) -> Weakness | None:
    """The gravest one."""
    found, constant = evidence.models[model], evidence.models[CONSTANT]
    if found.error is None or not constant.error:
        return None
    if not schema.classes:
        if found.error < CLOSE_RMSE * constant.error:
            return None
        figures = f"{figure(found.error)} against {figure(constant.error)}"
        if found.error >= constant.error:
            return Weakness(
                f"Its RMSE is no lower than that of always giving the mean: {figures}.", None
            )
        text = f"Its RMSE is close to that of always giving the mean: {figures}."
        return Weakness(text, ", but expect little of it")

    figures = f"{figure(found.error, '%')} against {figure(constant.error, '%')}"
    how = "close to" if found.error < constant.error else "no lower than"
    as_constant = f"Its error is {how} that of always giving the commonest class: {figures}."
    is_close = found.error >= CLOSE_ERROR * constant.error and not _has_own_rule(evidence)
    pairs = zip(schema.classes, found.classes, strict=True)
    missed = {name: each.rows for name, each in pairs if each.is_never_found}
    counts = listed([f"{name} (0 of {rows:,})" for name, rows in missed.items()], CLASSES_NAMED)
    never = (
        f"It never finds {'classes' if len(missed) > 1 else 'class'} {counts}." if missed else ""
    )
    text = " ".join(filter(None, [never, as_constant * is_close]))
    if is_close and not _ranks_rows(found, constant):
        return Weakness(text, None)
    if text and len(schema.classes) == 2:
        remedy = f"Set a threshold for the class that you seek, with {option('recall')}."
        return Weakness(text, " for its probabilities, not yet for its classes", remedy)
    if missed:
        first = max(missed, key=missed.__getitem__)
        cost = f"a higher {option('cost')} for it"
        remedy = f"If {first} matters, fit again with {cost}, to predict it more often."
        return Weakness(text, f", but not to find {listed(list(missed), CLASSES_NAMED)}", remedy)
    return Weakness(text, ", but expect little of it") if text else None


def _has_own_rule(evidence: Evidence) -> bool:
    """A threshold or costs trade errors of one kind for more of the other."""
    lines = evidence.thresholds.table if evidence.thresholds else []
    return bool(evidence.threshold) or any(line.in_use and line.threshold != 0.5 for line in lines)


def _ranks_rows(found: Estimate, constant: Estimate) -> bool:
    """Whether its probabilities say something, though its classes may not."""
    ours, theirs = (each.metrics["brier"].value or 0 for each in (found, constant))
    return ours < theirs or (found.metrics["auc"].low or 0) > CHANCE_AUC

"""Notes on a fit: how it was validated, why it gives no figure, and what else it found."""

from collections.abc import Sequence

from kccadaml.core.errors import option, option_with
from kccadaml.core.problem import OLD_MODEL, OLD_MODEL_SAW_LABELS
from kccadaml.evidence.evidence import Evidence
from kccadaml.io.table import listed
from kccadaml.task.sampling import ENTITIES, LABELS, NEIGHBOURS, TIME, VALUES

MIN_CLASS_ROWS, CLASSES_SHOWN = 10, 12
BACKWARDS_AUC = 0.4  # below this, an old model's scores may be for the wrong class
_CAUSES = {
    ENTITIES: "share their values of {!r}",
    TIME: "are from another stretch of {!r}",
    VALUES: "have other values of {!r}",
    NEIGHBOURS: "lie close together",
    LABELS: "seem to have been picked by their label",
}
_ROLES = {"group": (ENTITIES, "new values of it"), "time": (TIME, "later rows")}


def validation_notes(evidence: Evidence) -> list[str]:
    sampling = evidence.sampling
    if sampling.withheld:
        return [" ".join(withheld_texts(evidence))]
    if not (site := sampling.found.get("site")):
        return _found_notes(evidence, list(_ROLES))
    uneven = (
        f"The labelled target rows are spread unevenly over {site!r}. So the model is validated on "
        "new values of it, each counting by its rows. If those are sites, add "
        f"{option_with('site', site)}, for a figure at each and often a better model."
    )
    return [uneven, *_found_notes(evidence, ["time"])]


def _found_notes(evidence: Evidence, roles: Sequence[str]) -> list[str]:
    return [
        f"The labelled target rows {_CAUSES[kind].format(column)}. So the model is validated on "
        f"{rows}, as with {option_with(role, column)}."
        for role, (kind, rows) in _ROLES.items()
        if role in roles and (column := evidence.sampling.found.get(role))
    ]


def withheld_texts(evidence: Evidence) -> tuple[str, str]:
    """Why no figure is given, and what would give one."""
    if evidence.sampling.withheld == OLD_MODEL_SAW_LABELS:
        return (
            "No expected error is given, since the old model seems to have been fitted on the "
            "labelled rows.",
            "Label rows that it has not seen, or give out-of-fold scores for these.",
        )
    finding = evidence.sampling.differences[-1]
    kind, column = str(finding["kind"]), finding["column"]
    flag = {
        VALUES: f"If that is a time, add {option_with('time', column or '')}. Otherwise label",
        NEIGHBOURS: f"If they are a few entities' rows, add {option_with('group', 'COLUMN')}. "
        "Otherwise label",
    }.get(kind, "Label")
    return (
        "No expected error is given, since the labelled target rows are no random sample: they "
        f"{_CAUSES[kind].format(column)}.",
        f"{flag} 20 rows from `kccadaml suggest`, which can judge it.",
    )


def label_shift_notes(evidence: Evidence) -> list[str]:
    if not evidence.label_shift:
        return []
    shares = sorted(evidence.label_shift.items(), key=lambda pair: -pair[1])
    named = listed([f"{name} {share:.0f}%" for name, share in shares], CLASSES_SHOWN)
    return [
        "The target's rows look like the source's in other class shares, so the model is "
        f"corrected for these estimated ones: {named}."
    ]


def rule_notes(evidence: Evidence) -> list[str]:
    """The threshold that was asked for."""
    if not (threshold := evidence.threshold):
        return []
    text = f"Class {threshold.class_name} is predicted from a probability of {threshold.value:g}"
    if threshold.recall:
        text += f", to find {100 * threshold.recall:g}% of its rows"
    if threshold.share:
        text += f", to flag {100 * threshold.share:g}% of the target's rows"
    return [f"{text}."]


def data_notes(evidence: Evidence) -> list[str]:
    """Signs of a mistake in what the fit was given."""
    found, old = [], evidence.models.get(OLD_MODEL)
    if count := evidence.outliers:
        found.append(
            f"{count:,} far-out {'label counts' if count == 1 else 'labels count'} only in the "
            "upper end of the RMSE's interval. If mistyped, correct or empty such labels."
        )
    auc = old.metrics["auc"].value if old and "auc" in old.metrics else None
    if auc is not None and auc < BACKWARDS_AUC:
        found.append(
            "The old model ranks the classes worse than chance. Check which class each score is "
            f"for: {option('positive')} names that of a single probability."
        )
    return found


def rare_class_notes(evidence: Evidence, classes: Sequence[str] | None) -> list[str]:
    """A class that is never found is judged already."""
    pairs = zip(classes or (), evidence.shipped.classes, strict=False)
    rare = [name for name, each in pairs if each.rows < MIN_CLASS_ROWS and not each.is_never_found]
    named = listed(rare, CLASSES_SHOWN)
    return [f"Too rare to judge, with under {MIN_CLASS_ROWS} labelled rows: {named}."] * bool(rare)


def threshold_help(evidence: Evidence, classes: Sequence[str]) -> str:
    """How to use a line of the table of thresholds."""
    assert evidence.thresholds
    name, usage = evidence.thresholds.class_name, option("threshold")
    if name == classes[0]:
        usage += f" with {option_with('positive', name)}"
    finders = f"{option('recall')} or {option('share')}"
    return f"With no refit, {usage} sets another, and {finders} finds one."

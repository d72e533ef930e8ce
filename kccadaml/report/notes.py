"""Say how a fit was validated where the user did not ask for it, or why it gives no figure."""

from kccadaml.core.errors import option_with
from kccadaml.core.problem import NOT_RANDOM, OLD_MODEL_SAW_LABELS
from kccadaml.evidence.evidence import Evidence
from kccadaml.task.sampling import ENTITIES, LABELS, NEIGHBOURS, TIME, VALUES, Finding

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
    if sampling.withheld == OLD_MODEL_SAW_LABELS:
        return [
            "No expected error is given, since the old model seems to have been fitted on the "
            "labelled rows. Label rows that it has not seen, or give out-of-fold scores for these."
        ]
    if sampling.withheld == NOT_RANDOM:
        return [_not_random(sampling.differences[-1])]
    return [
        f"The labelled target rows {_CAUSES[kind].format(column)}. So the model is validated on "
        f"{rows}, as with {option_with(role, column)}."
        for role, (kind, rows) in _ROLES.items()
        if (column := sampling.found.get(role))
    ]


def _not_random(finding: Finding) -> str:
    kind, column = str(finding["kind"]), finding["column"]
    remedy = {
        VALUES: f" If that is a time, add {option_with('time', column or '')}.",
        NEIGHBOURS: f" If they are a few entities' rows, add {option_with('group', 'COLUMN')}.",
    }.get(kind, "")
    return (
        "No expected error is given, since the labelled target rows are no random sample: they "
        f"{_CAUSES[kind].format(column)}.{remedy} Twenty rows from `kccadaml suggest` can judge it."
    )

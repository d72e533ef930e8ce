"""A fit's one decision, in words. The terminal, the page and the notebook all show this object."""

from dataclasses import dataclass, field
from typing import Self

from kccadaml.columns.schema import Schema
from kccadaml.core.errors import option, option_with
from kccadaml.core.problem import ADAPTED, KCCA_DAML, OLD_MODEL
from kccadaml.evidence.advice import STOP
from kccadaml.evidence.allowances import looks_far_ahead
from kccadaml.evidence.evidence import HELPED, HURT, UNCLEAR, Evidence
from kccadaml.evidence.metrics import METRICS
from kccadaml.evidence.verdict import rivals_of
from kccadaml.report import notes
from kccadaml.report.replies import Reply, horizon, measure_note, reply_about
from kccadaml.report.weaknesses import find_weakness
from kccadaml.report.wording import MODEL_NAMES, counted, figure, units

WATCH = "When new rows come, check it with `kccadaml evaluate`"


@dataclass(frozen=True)
class Verdict:
    use: str | None  # the model's key in the evidence; None if none should be relied on
    headline: str
    outcome: str  # helped, hurt or neither, for a colour
    reason: str  # where the headline cannot hold it
    next_step: str
    notes: list[str]  # that every view shows
    weakness: str = ""
    accuracy: str = ""  # in plain words
    replies: list[Reply] = field(default_factory=list)  # the one that decided comes first
    measure_note: str = ""  # what the replies are measured by
    details: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, evidence: Evidence, schema: Schema) -> Self:
        if not evidence.rows:
            return cls._unchecked(evidence, schema)
        rivals = (
            [] if evidence.sampling.no_new_rows else rivals_of(evidence.method, evidence.models)
        )
        use, why, outcome = _choice(evidence, rivals)
        name, is_saved = MODEL_NAMES[use], use == evidence.method
        start = f"{'Keep' if use == OLD_MODEL else 'Use'} the {name}"
        headline, reason = start + why, _reason_in_a_tie(evidence, rivals, use)
        remedy, weakness = None, find_weakness(evidence, use, schema)
        if weakness:
            outcome, remedy = UNCLEAR if is_saved else outcome, weakness.remedy
            headline = start + (weakness.qualifier or "")
        if weakness and weakness.qualifier is None:
            headline, reason, outcome = f"Do not rely on the {name} yet", "", HURT
        is_usable = not weakness or weakness.qualifier is not None
        switch = _switch(use) if is_usable and not is_saved else None
        subject = "it" if is_saved else f"the {MODEL_NAMES[evidence.method]}"
        ordered = sorted(rivals, key=lambda rival: rival != use)
        return cls(
            use if is_usable else None,
            headline,
            outcome,
            reason,
            switch
            or (remedy if is_saved else None)
            or _labelling(evidence, schema, rivals, is_usable),
            [*_validation(evidence), *notes.data_notes(evidence), *notes.rule_notes(evidence)],
            weakness.text if weakness else "",
            " ".join(
                filter(None, [_accuracy(evidence, use, schema), _far_ahead(evidence, use, schema)])
            ),
            [reply_about(evidence, schema, rival, subject) for rival in ordered],
            measure_note(evidence, schema, rivals) if rivals else "",
            notes.rare_class_notes(evidence, schema.classes),
        )

    @classmethod
    def _unchecked(cls, evidence: Evidence, schema: Schema) -> Self:
        use, found = (
            evidence.method,
            [*notes.label_shift_notes(evidence), *notes.rule_notes(evidence)],
        )
        headline = f"Use the {MODEL_NAMES[use]} with care: it is unchecked"
        reason = f"Too few new {units(evidence)} have a label to check it against."
        if use == OLD_MODEL:
            headline, reason = (
                "Keep the old model",
                "No row has a label yet, so nothing was learnt.",
            )
        step = _labelling(evidence, schema, [], is_usable=True)
        if evidence.sampling.withheld:
            reason, step = notes.withheld_texts(evidence)
        return cls(use, headline, UNCLEAR, reason, step, found)


def _choice(evidence: Evidence, rivals: list[str]) -> tuple[str, str, str]:
    """The model to use, the end of the headline, and the outcome."""
    saved = evidence.method
    if not rivals:
        return saved, ", which has only the old rows to go by", UNCLEAR
    if better := evidence.better_model:
        return better, f": it beats the {MODEL_NAMES[saved]}", HURT
    rival, name = evidence.models[rivals[0]], MODEL_NAMES[rivals[0]]
    if rival.verdict == HELPED:
        return saved, f": it beats the {name}{horizon(evidence)}", HELPED
    if rivals[0] in (ADAPTED, KCCA_DAML):
        return saved, f": the {name} is not shown to beat it", UNCLEAR
    if rivals[0] == OLD_MODEL and _is_ahead(evidence, OLD_MODEL):
        return OLD_MODEL, f": the {MODEL_NAMES[saved]} is not shown to beat it", UNCLEAR
    return saved, f", though it is not shown to beat the {name}", UNCLEAR


def _is_ahead(evidence: Evidence, rival: str) -> bool:
    gain = evidence.models[rival].gain
    return bool(gain and gain.value < 0)


def _reason_in_a_tie(evidence: Evidence, rivals: list[str], use: str) -> str:
    """docs/benchmarks.md has how such ties turn out."""
    if not rivals or evidence.better_model or evidence.models[rivals[0]].verdict == HELPED:
        return ""
    if use == OLD_MODEL:
        return "It is a little ahead on these labels, and a change of model is not worth a tie."
    if use != ADAPTED:
        return "It is the one that you asked for, and these labels show no clearly better one."
    can_compare = evidence.models[rivals[0]].gain is not None
    if rivals[0] == OLD_MODEL:  # ties with one have not been measured
        return "It is not behind on these labels." if can_compare else "These labels cannot tell."
    if not can_compare:
        return "These labels cannot compare the two, and it usually does better on further rows."
    if not _is_ahead(evidence, rivals[0]):
        return "It is not behind on these labels, and usually wins such ties on further rows."
    return (
        f"The {MODEL_NAMES[rivals[0]]} is ahead on these labels, but not clearly. The combined "
        "model learns from the old data too, and usually wins such ties on further rows."
    )


def _switch(use: str) -> str | None:
    """The old model is in use already."""
    method = option_with("method", "auto" if use == ADAPTED else use)
    return None if use == OLD_MODEL else f"Fit again with {method}, to save the {MODEL_NAMES[use]}."


def _labelling(evidence: Evidence, schema: Schema, rivals: list[str], is_usable: bool) -> str:
    advice, nothing_helps = evidence.advice, f"Add columns that say more about {schema.label}."
    if advice is None or advice.action == STOP:
        if not is_usable:
            return nothing_helps
        return (
            f"{WATCH}, even with no label."
            if advice is None
            else f"Stop labelling these rows: more would gain little. {WATCH}."
        )
    if advice.of_new_rows:
        rows = counted(advice.labels, "row")
        return (
            f"Label about {rows} of each new period, at random or from `kccadaml suggest`, since "
            "only labels show a drift."
        )
    rows = counted(advice.labels, "more row" if evidence.rows else "row")
    step = f"Label about {rows}, from `kccadaml suggest` or at random."
    if advice.gain is None:
        return step
    # The forecast is for the squared error.
    gain = advice.gain if schema.classes else 100 * (1 - (1 - advice.gain / 100) ** 0.5)
    loss = METRICS["brier" if schema.classes else "rmse"].title
    step += f" That should lower the {loss} by about {gain:.0f}%." * (gain >= 1)
    needed = (
        evidence.models[rivals[0]].more_labels if rivals and not evidence.better_model else None
    )
    return step + " It may settle the tie." * bool(needed and needed <= advice.labels)


def _validation(evidence: Evidence) -> list[str]:
    if not evidence.sampling.no_new_rows:
        return [*notes.validation_notes(evidence), *notes.label_shift_notes(evidence)]
    if evidence.sampling.extrapolation is not None:
        return [
            "That is from a backtest on the latest rows, and holds for the time just after them."
        ]
    return [f"That holds for rows like the old ones. With {option('time')}, it is from a backtest."]


def _accuracy(evidence: Evidence, model: str, schema: Schema) -> str:
    (error, _, high), label = evidence.models[model].interval, schema.label
    if not schema.classes:
        typical = figure(float(f"{error:.2g}"))
        return f"Predictions of {label} are typically off by about {typical}."
    text = f"About {error:.0f} in 100 predictions of {label} are wrong."
    if error < 1:
        most = max(1, round(high))
        text = f"Hardly any predictions of {label} were wrong, but up to {most} in 100 may be."
    if (positive := evidence.positive) is None:
        return text
    found = evidence.models[model].classes[schema.classes.index(positive)]
    if not found.recall:
        return text
    return (
        f"{text} It finds {found.recall:.0f}% of the rows of class {positive}, and is right "
        f"about {found.precision:.0f}% of the rows that it flags."
    )


def _far_ahead(evidence: Evidence, model: str, schema: Schema) -> str:
    if not looks_far_ahead(sampling := evidence.sampling):
        return ""
    high = evidence.models[model].high
    worst = f"{high:.0f} in 100" if schema.classes else figure(float(f"{high:.2g}"))
    return (
        f"It may be up to {worst}, since the unlabelled rows lie {sampling.extrapolation:.0f} "
        "times as far from the labels in time as validation could look."
    )

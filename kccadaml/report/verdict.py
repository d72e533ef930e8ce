"""A fit's one decision, in words. The terminal, the page and the notebook all show this object."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from kccadaml.columns.schema import Schema
from kccadaml.core.errors import option, option_with
from kccadaml.core.problem import ADAPTED, CONSTANT, KCCA_DAML, OLD_MODEL
from kccadaml.evidence.advice import STOP
from kccadaml.evidence.allowances import looks_far_ahead
from kccadaml.evidence.evidence import HELPED, HURT, UNCLEAR, Comparison, Evidence
from kccadaml.evidence.metrics import METRICS
from kccadaml.evidence.verdict import MIN_GAIN, rivals_of
from kccadaml.io.table import listed
from kccadaml.report.notes import validation_notes
from kccadaml.report.wording import MODEL_NAMES, figure, metric_title

ANSWERS = {HELPED: "Yes", HURT: "No", UNCLEAR: "Cannot be told"}
MIN_CLASS_ROWS = 10  # rows of a class
CLASSES_SHOWN = 12
BACKWARDS_AUC = 0.4  # below this, an old model's scores may be for the wrong class


@dataclass(frozen=True)
class Reply:
    """Whether the shipped model is better than one rival."""

    rival: str  # its key in the evidence
    verdict: str
    question: str
    answer: str
    grounds: str


@dataclass(frozen=True)
class Verdict:
    headline: str
    outcome: str  # the verdict that the headline gives
    next_step: str
    accuracy: str  # in plain words
    replies: list[Reply]
    measure_note: str  # what the replies are measured by
    cautions: list[str]

    @classmethod
    def of(cls, evidence: Evidence, schema: Schema) -> Self:
        if not evidence.rows:
            headline, accuracy = _unchecked(evidence)
            advice = _advice(evidence, schema)
            return cls(headline, UNCLEAR, advice, accuracy, [], "", _label_shift(evidence))
        if evidence.sampling.no_new_rows:
            return cls(
                "The model is fitted to the old rows, with nothing to adapt to yet",
                UNCLEAR,
                "When new rows come, check it with `kccadaml evaluate`, even with no label.",
                _accuracy(evidence, schema),
                [],
                "",
                [_like_the_old_rows(evidence), *_cautions(evidence, schema.classes)],
            )
        rivals = rivals_of(evidence.method, evidence.models)
        return cls(
            _headline(evidence, rivals[0]),
            HURT if evidence.better_model else evidence.models[rivals[0]].verdict,
            _switch(evidence.better_model) or _advice(evidence, schema),
            " ".join(filter(None, [_accuracy(evidence, schema), _far_ahead(evidence, schema)])),
            [_reply(evidence, schema, rival) for rival in rivals],
            _measure_note(evidence, schema, rivals),
            validation_notes(evidence)
            + _label_shift(evidence)
            + _cautions(evidence, schema.classes),
        )


def _like_the_old_rows(evidence: Evidence) -> str:
    if evidence.sampling.extrapolation is not None:
        return "That is from a backtest on the latest rows, and holds for the time just after them."
    return f"That holds for rows like the old ones. If they drift, backtest with {option('time')}."


def _units(evidence: Evidence) -> str:
    return "rows" if evidence.sampling.entities is None else "entities"


def _unchecked(evidence: Evidence) -> tuple[str, str]:
    if evidence.method == OLD_MODEL:
        return "The old model is shipped as it is", "No row has a label yet, so nothing was learnt."
    too_few = f"There are too few labelled target {_units(evidence)} to check the model against."
    why = " ".join(validation_notes(evidence)) if evidence.sampling.withheld else too_few
    return f"The {MODEL_NAMES[evidence.method]} is shipped unchecked", why


def _headline(evidence: Evidence, rival: str) -> str:
    shipped = f"The {MODEL_NAMES[evidence.method]} is shipped"
    if better := evidence.better_model:
        return f"{shipped}, but the {MODEL_NAMES[better]} beats it"
    if evidence.models[rival].verdict == HELPED:
        return f"{shipped}, and beats the {MODEL_NAMES[rival]}{_horizon(evidence)}"
    if rival in (ADAPTED, KCCA_DAML):
        return f"{shipped}, and the {MODEL_NAMES[rival]} is not shown to beat it"
    return f"{shipped}, but is not shown to beat the {MODEL_NAMES[rival]}"


def _horizon(evidence: Evidence) -> str:
    return " in the short run" if looks_far_ahead(evidence.sampling) else ""


def _switch(better: str | None) -> str | None:
    if better is None:
        return None
    if better == OLD_MODEL:
        return "Keep the old model."
    method = option_with("method", "auto" if better == ADAPTED else better)
    return f"Fit again with {method}, to ship the {MODEL_NAMES[better]}."


def _advice(evidence: Evidence, schema: Schema) -> str:
    advice = evidence.advice
    assert advice
    count, gain = f"{advice.labels:,}", advice.gain
    rows = "row" if advice.labels == 1 else "rows"
    step = f"Label about {count} more {rows}, from `kccadaml suggest` or at random."
    if gain is None:
        return step
    if not schema.classes:  # the forecast is for the squared error
        gain = 100 * (1 - (1 - gain / 100) ** 0.5)
    error, loss = (
        METRICS[name] for name in (("error", "brier") if schema.classes else ["rmse"] * 2)
    )
    now, then = figure(advice.margin, error.unit), figure(advice.forecast_margin, error.unit)
    narrowing = f"and narrow the expected {error.title} from ±{now} to ±{then}."
    if advice.action == STOP:
        lowering = f"lower the {loss.title} by only about {max(gain, 0.1):.1f}%"
        return f"Stop labelling: {count} more would {lowering}, {narrowing}"
    return f"{step} That should lower the {loss.title} by about {max(gain, 1):.0f}%, {narrowing}"


def _accuracy(evidence: Evidence, schema: Schema) -> str:
    (error, _, high), label = evidence.shipped.interval, schema.label
    if not schema.classes:
        typical = figure(float(f"{error:.2g}"))
        return f"Predictions of {label} are typically off by about {typical}."
    text = f"About {error:.0f} in 100 predictions of {label} are wrong."
    if error < 1:
        most = max(1, round(high))
        text = f"Hardly any predictions of {label} were wrong, but up to {most} in 100 may be."
    if (positive := evidence.positive) is None:
        return text
    found = evidence.shipped.classes[schema.classes.index(positive)]
    if found.recall is None:
        return text
    if not found.recall:
        return f"{text} It finds none of the rows of class {positive}."
    return (
        f"{text} It finds {found.recall:.0f}% of the rows of class {positive}, and is right "
        f"about {found.precision:.0f}% of the rows that it flags."
    )


def _far_ahead(evidence: Evidence, schema: Schema) -> str:
    if not looks_far_ahead(sampling := evidence.sampling):
        return ""
    high = evidence.shipped.high
    worst = f"{high:.0f} in 100" if schema.classes else figure(float(f"{high:.2g}"))
    return (
        f"It may be up to {worst}, since the unlabelled rows lie {sampling.extrapolation:.0f} "
        "times as far from the labels in time as validation could look."
    )


def _reply(evidence: Evidence, schema: Schema, name: str) -> Reply:
    rival, sampling = evidence.models[name], evidence.sampling
    verdict, comparison = rival.verdict, rival.comparison
    grounds = [_comparison_text(comparison) if comparison else f"Too few {_units(evidence)}."]
    if _lead_metric_disagrees(evidence, name):
        lead = evidence.metric
        ours, theirs = (_lead_figure(evidence, key) for key in (evidence.method, name))
        title = metric_title(lead, evidence.positive, schema.classes)
        grounds.append(f"By {title} it is the other way round: {ours} against {theirs}.")
    if rival.more_labels:
        whose = "" if sampling.entities is None else ", of new entities,"
        grounds.append(f"About {rival.more_labels:,} more labels{whose} would tell.")
    elif verdict == UNCLEAR and rival.gain:
        is_tiny = abs(rival.gain.value) <= 100 * MIN_GAIN
        grounds.append(f"That is too {'small to matter' if is_tiny else 'close to tell soon'}.")
    question = f"Is it better than the {MODEL_NAMES[name]}?"
    answer = ANSWERS[verdict] + (_horizon(evidence) if verdict == HELPED else "")
    return Reply(name, verdict, question, answer, " ".join(grounds))


def _comparison_text(comparison: Comparison) -> str:
    """The percentages are of the rival's figure, so they can be checked against the two figures."""
    metric, ours, theirs = (
        METRICS[comparison.measure],
        comparison.shipped,
        comparison.value,
    )
    figures = f"{figure(ours, metric.unit)} against {figure(theirs, metric.unit)}"
    if ours > 10 * theirs or not theirs:
        return f"Its {metric.title} is {figures}."

    def difference(value: float) -> str:
        percent = min(100, 100 * (value - ours) / theirs)
        return f"{abs(percent):.0f}% {'lower' if percent >= 0 else 'higher'}"

    value, low, high = map(difference, (theirs, comparison.low, comparison.high))
    if theirs < ours:  # so that the range runs from the least rise to the most
        low, high = high, low
    return f"Its {metric.title} is {value}: {figures} (80% interval {low} to {high})."


def _lead_figure(evidence: Evidence, model: str) -> str:
    lead = evidence.metric
    return figure(evidence.models[model].metrics[lead].value, METRICS[lead].unit)


def _lead_metric_disagrees(evidence: Evidence, rival: str) -> bool:
    """Whether it orders the shipped model and the rival otherwise than the measure that decides."""
    lead, models, gain = evidence.metric, (evidence.method, rival), evidence.models[rival].gain
    ours, theirs = (evidence.models[model].metrics[lead].value for model in models)
    comparison = evidence.models[rival].comparison
    if not (gain and comparison) or ours is None or theirs is None or comparison.measure == lead:
        return False
    if _lead_figure(evidence, models[0]) == _lead_figure(evidence, rival):
        return False
    return bool(((ours > theirs) == METRICS[lead].higher_is_better) != (gain.value >= 0))


def _measure_note(evidence: Evidence, schema: Schema, rivals: Sequence[str]) -> str:
    disagrees = any(_lead_metric_disagrees(evidence, rival) for rival in rivals)
    if not schema.classes:
        reason = "Where measures disagree the RMSE decides, which counts large errors more."
        return reason if disagrees else ""
    note = "The Brier score is the squared error of the probabilities."
    if disagrees:
        note += (
            " It decides where measures disagree: it counts how sure each prediction was, so a "
            "few lucky rows sway it less."
        )
    return note


def _label_shift(evidence: Evidence) -> list[str]:
    if not evidence.label_shift:
        return []
    shares = sorted(evidence.label_shift.items(), key=lambda pair: -pair[1])
    named = listed([f"{name} {share:.0f}%" for name, share in shares], CLASSES_SHOWN)
    return [
        "The target's rows look like the source's in other class shares, so the model is "
        f"corrected for these estimated ones: {named}."
    ]


def _cautions(evidence: Evidence, classes: Sequence[str] | None) -> list[str]:
    shipped, found = evidence.shipped, []
    if count := evidence.outliers:
        found.append(
            f"{count:,} far-out {'label counts' if count == 1 else 'labels count'} only in the "
            "upper end of the RMSE's interval. If mistyped, correct or empty such labels."
        )
    if not classes:
        return found
    old_auc = (
        evidence.models[OLD_MODEL].metrics["auc"].value if OLD_MODEL in evidence.models else None
    )
    if old_auc is not None and old_auc < BACKWARDS_AUC:
        found.append(
            "The old model ranks the classes worse than chance. Check which class each score is "
            f"for: {option('positive')} names that of a single probability."
        )
    if threshold := evidence.threshold:
        text = (
            f"Class {threshold.class_name} is predicted from a probability of {threshold.value:g}"
        )
        if threshold.recall:
            text += f", to find {100 * threshold.recall:g}% of its rows"
        if threshold.share:
            text += f", to flag {100 * threshold.share:g}% of the target's rows"
        found.append(f"{text}.")
    elif shipped.interval[0] >= evidence.models[CONSTANT].interval[0] > 0:
        found.append(
            "The error is no lower than always guessing the commonest class. Judge by AUC, and to "
            f"find more of a rare class set {option('recall' if len(classes) == 2 else 'cost')}."
        )
    rare = [c for c, n in zip(classes, shipped.classes, strict=True) if n.rows < MIN_CLASS_ROWS]
    if rare:
        found.append(
            f"Too rare to judge, with under {MIN_CLASS_ROWS} labelled rows: "
            f"{listed(rare, CLASSES_SHOWN)}."
        )
    return found


def threshold_help(evidence: Evidence, classes: Sequence[str]) -> str:
    """How to use a line of the table of thresholds."""
    assert evidence.thresholds
    name, usage = evidence.thresholds.class_name, option("threshold")
    if name == classes[0]:
        usage += f" with {option_with('positive', name)}"
    return (
        f"To use another, give {usage}; or ask for one with {option('recall')} or "
        f"{option('share')}. None of these needs a refit."
    )

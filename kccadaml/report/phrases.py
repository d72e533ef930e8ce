"""A fit's drivers, changes and shifts in words."""

from collections.abc import Mapping
from typing import Any

from kccadaml.report.wording import MODEL_NAMES, figure

CHANGES = {
    "stronger": "counts for more",
    "weaker": "counts for less",
    "reversed": "works the other way",
    "reshaped": "counts as much, on other rows",
}


def _outcome(label: str, class_name: str | None, goes_up: bool) -> str:
    if class_name is None:
        return f"{'higher' if goes_up else 'lower'} {label}"
    return f"{'more' if goes_up else 'less'} likely {class_name}"


def directions(driver: Mapping[str, Any], label: str) -> list[str]:
    """Which way a column pushes the predictions, such as "higher values → more likely yes"."""
    causes: dict[str, list[str]] = {}
    if driver["direction"] in ("up", "down"):
        cause = f"later {driver['part']}" if driver["part"] else "higher values"
        causes[_outcome(label, driver["class"], driver["direction"] == "up")] = [cause]
    for value in driver["values"]:
        outcome = _outcome(label, value["class"], value["effect"] > 0)
        causes.setdefault(outcome, []).append(value["value"])
    texts = [f"{', '.join(names)} → {outcome}" for outcome, names in causes.items()]
    return ["no one direction", *texts] if driver["direction"] == "mixed" else texts


def level_text(changes: Mapping[str, Any], label: str) -> str:
    old, new, subject = changes["old_mean"], changes["new_mean"], f"prediction of {label}"
    texts = figure(old), figure(new)
    if changes["class"] is not None:
        subject = f"probability of {changes['class']}"
        texts = figure(100 * old, "%"), figure(100 * new, "%")
    return (
        f"On the new rows, the mean {subject} is {texts[1]}, where the "
        f"{MODEL_NAMES[changes['against']]}'s is {texts[0]}."
    )


def shift_text(shift: Mapping[str, Any]) -> str:
    """The mean or share that moved most, such as "mean 20.1 → 22.1 (+10%)"."""
    statistic, old, new = shift["statistic"], shift["source"], shift["target"]
    if statistic is None:
        return "no labels yet" if shift["gap"] is None else ""
    if statistic == "absent":
        return "not in the old rows"
    if statistic == "share":
        return f"{shift['part']}: {figure(old, '%')} → {figure(new, '%')} of rows"
    if statistic == "mean date":
        return f"mean {old} → {new}"
    scale = max(abs(old), abs(new))
    digits = 3 if abs(new - old) > 0.01 * scale else 5
    texts = (figure(value, scale=scale, digits=digits) for value in (old, new))
    ratio = f" ({new / old - 1:+z.0%})" if 0 < new < 10 * old else ""
    return f"{' '.join(filter(None, ['mean', shift['part']]))} {' → '.join(texts)}{ratio}"

"""The verdict in words, for the page and the terminal."""

from collections.abc import Mapping
from typing import Any

from kccadaml.numerics.selection.evidence import BASELINES, HELPED, HURT, OURS, UNCLEAR
from kccadaml.report.rendering import METHODS

HEADLINES = {
    HELPED: "Adapting helped",
    HURT: "Adapting hurt",
    UNCLEAR: "Whether adapting helped cannot be told",
}
AGAINST = {HELPED: "clearly worse", HURT: "clearly better", UNCLEAR: "no clear difference"}


def estimate_text(estimate: Mapping[str, Any]) -> str:
    return "{error:.1f}% (95% interval {low:.1f}% to {high:.1f}%)".format(**estimate)


def reason(evidence: Mapping[str, Any]) -> str:
    rows = evidence["rows"]
    if not rows:
        return (
            "There are too few labelled target rows to check the model against. "
            "Label some, a few dozen if you can, and fit again."
        )
    clauses = {
        HURT: "clearly lost to {}",
        HELPED: "clearly beat {}",
        UNCLEAR: "was too close to tell from {}",
    }
    parts = [
        clause.format(" and ".join(filter(None, [", ".join(names[:-1]), names[-1]])))
        for verdict, clause in clauses.items()
        if (names := [METHODS[b].lower() for b in BASELINES if evidence[b]["verdict"] == verdict])
    ]
    advice = " More labelled rows of the new domain would sharpen this." * (
        evidence["verdict"] != HELPED
    )
    return f"On {rows:,} held-out labelled target rows, the model {', and '.join(parts)}.{advice}"


def verdict_text(evidence: Mapping[str, Any]) -> str:
    lines = ["Expected error: unknown"]
    if evidence["rows"]:
        lines = [f"Expected error: {estimate_text(evidence[OURS])}"]
        lines += [f"  {METHODS[b] + ':':14}{estimate_text(evidence[b])}" for b in BASELINES]
    return "\n".join([*lines, f"Verdict: {HEADLINES[evidence['verdict']]}.", reason(evidence)])

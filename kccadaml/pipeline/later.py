"""Watch a task's model on its later files."""

from pathlib import Path
from typing import Any

from kccadaml.model.evaluation import Evaluation, evaluate
from kccadaml.model.later_rows import Request
from kccadaml.model.model import Model
from kccadaml.report.terminal import decision_lines
from kccadaml.runtime.console import print_status
from kccadaml.task.further_labels import label_files


def evaluate_later(model: Model, task: str, later: Path | None) -> Evaluation | None:
    """None until there is a file."""
    if not (files := label_files(filter(None, [later]))):
        return None
    found = evaluate(
        model, Request(files, [], None, model.schema.read_options, f"results/{task}/model.kcca")
    )
    print_status("\n".join(decision_lines(found)))
    return found


def later_summary(found: Evaluation) -> dict[str, Any]:
    """The error is its `value`, since DVC takes a key named `error` for a failure."""
    assert found.decision
    figures = found.model_dump(include={"low", "high", "rows", "unlabelled", "is_guess", "verdict"})
    return {"decision": found.decision.action, "value": found.error, **figures}

"""From domains to a model: the one path of the estimators, the command line and the pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from kccadaml.arrays import Array
from kccadaml.columns.domains import Described, Domains
from kccadaml.columns.splitting import split_domains
from kccadaml.evidence.answers import check_shipping
from kccadaml.evidence.conclusion import Conclusion, conclude
from kccadaml.fitting import Fit
from kccadaml.folds import Folds
from kccadaml.model.model import Model
from kccadaml.problem import Splits
from kccadaml.runner import Runner, serial
from kccadaml.settings import Grid, Settings, Shipping

# Chains of steps that need nothing from each other, by their last steps.
CHAINS = {
    "KCCA-DAML and the kernel's baselines": ("grid", "baselines", "noise"),
    "the teachers, their student and the pooled model": ("students", "pooled"),
}


@dataclass(frozen=True)
class Fitted:
    model: Model
    conclusion: Conclusion
    fit: Fit


def start_fit(
    domains: Domains, settings: Settings, cells: Grid, folds: Folds, seed: int, run: Runner
) -> Fit:
    """The steps' inputs, for one split that has all the target's labels."""
    training = domains.for_training()
    arranged = training.arranged(seed)
    split = split_domains(training, arranged, domains.y, folds)
    return Fit(
        problem=arranged.problem,
        splits=Splits([split]),
        described=Described(domains.schema, domains.usual, domains.source_names),
        settings=settings,
        cells=cells,
        estimators=[],
        run=run,
    )


def run_steps(
    fit: Fit,
    shipping: Shipping,
    run: Runner = serial,
    announce: Callable[[str], None] = lambda step: None,
) -> None:
    """Run the chains side by side."""
    check_shipping(shipping, fit["described"].schema.classes)

    def follow(chain: tuple[str, Sequence[str]]) -> list[Any]:
        announce(f"Fitting {chain[0]}")
        return [fit[step] for step in chain[1]]

    run(follow, (), list(CHAINS.items())[: 1 if shipping.method == "kcca_daml" else None])


def finish(
    fit: Fit, shipping: Shipping, paper_only: bool = False, class_weights: Array | None = None
) -> Fitted:
    """The first split's model."""
    described, search = fit["described"], fit["grid"][0]
    check_shipping(shipping, described.schema.classes)
    paper_only |= shipping.method == "kcca_daml"
    found = conclude(fit, 0, described.schema.classes, shipping, paper_only, class_weights)
    cells, cell = search.cells, search.cell
    best = {"a": float(cells.cell_a[cell]), "lam": float(cells.cell_lam[cell])}
    trust = dict(zip(described.source_names, found.trust.tolist(), strict=True))
    parts = described.schema, found.shipped.predictor, found.answering, described.usual
    return Fitted(Model(*parts, best, found.evidence | {"trust": trust}), found, fit)

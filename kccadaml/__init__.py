"""Adapt a model to a new domain. The names in `__all__` are public; the modules are not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kccadaml.api.adapt import adapt
    from kccadaml.api.estimators.adaptive import AdaptiveClassifier, AdaptiveRegressor
    from kccadaml.api.estimators.kcca_daml import KCCADAMLClassifier
    from kccadaml.api.estimators.logistic import KernelLogisticRegression
    from kccadaml.api.estimators.selection import TargetKFold, target_scorer
    from kccadaml.api.evaluate import evaluate
    from kccadaml.core.errors import InputError
    from kccadaml.storage.model_file import load_model

__version__ = "0.3.0"
__all__ = [
    "AdaptiveClassifier",
    "AdaptiveRegressor",
    "InputError",
    "KCCADAMLClassifier",
    "KernelLogisticRegression",
    "TargetKFold",
    "adapt",
    "evaluate",
    "load_model",
    "target_scorer",
]

# Loaded on first use: scikit-learn takes a second to import, and most stages never need it.
_HOMES = {
    "AdaptiveClassifier": "api.estimators.adaptive",
    "AdaptiveRegressor": "api.estimators.adaptive",
    "InputError": "core.errors",
    "KCCADAMLClassifier": "api.estimators.kcca_daml",
    "KernelLogisticRegression": "api.estimators.logistic",
    "TargetKFold": "api.estimators.selection",
    "adapt": "api.adapt",
    "evaluate": "api.evaluate",
    "load_model": "storage.model_file",
    "target_scorer": "api.estimators.selection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kccadaml' has no attribute {name!r}")
    return getattr(import_module(f"kccadaml.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""Domain adaptation by KCCA-DAML. The names in `__all__` are public; the modules are not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kccadaml.errors import InputError
    from kccadaml.estimators.adaptive import KCCADAMLClassifier
    from kccadaml.estimators.logistic import KernelLogisticRegression
    from kccadaml.model.file import load_model

__version__ = "0.1.0"
__all__ = ["InputError", "KCCADAMLClassifier", "KernelLogisticRegression", "load_model"]

# Loaded on first use: scikit-learn takes a second to import, and most stages never need it.
_HOMES = {
    "InputError": "errors",
    "KCCADAMLClassifier": "estimators.adaptive",
    "KernelLogisticRegression": "estimators.logistic",
    "load_model": "model.file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kccadaml' has no attribute {name!r}")
    return getattr(import_module(f"kccadaml.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

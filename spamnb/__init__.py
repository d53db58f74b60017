"""A streaming naive Bayes spam and text filter. Only the names in `__all__` are public."""

# Nothing is imported until it is asked for: the pipe filter's guard must start first.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from spamnb.bayes.estimators import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
    from spamnb.classifier import Classifier
    from spamnb.errors import SpamnbError

__version__ = "0.3.0"
__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "Classifier",
    "GaussianNB",
    "MultinomialNB",
    "SpamnbError",
]


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module 'spamnb' has no attribute {name!r}")
    module = {"Classifier": "classifier", "SpamnbError": "errors"}.get(name, "bayes.estimators")
    return getattr(import_module(f"spamnb.{module}"), name)

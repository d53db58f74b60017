"""The estimators' base class: scikit-learn's if it is installed, or else a small stand-in."""

import inspect
from typing import TYPE_CHECKING, Any, Self

try:
    from sklearn import base, exceptions
except ImportError:
    base = exceptions = None

# scikit-learn has no type annotations, so the stand-in also describes it to mypy.
if TYPE_CHECKING or base is None:
    NotFittedError = ValueError
    DataConversionWarning = UserWarning

    class Base:
        """Reads, changes and shows the constructor's parameters."""

        def get_params(self, deep: bool = True) -> dict[str, Any]:
            """Return the parameters by name. None is an estimator, so `deep` changes nothing."""
            return {name: getattr(self, name) for name in sorted(self._defaults())}

        def set_params(self, **params: Any) -> Self:
            """Change parameters. Their values are checked at the next fit."""
            known = self.get_params()
            for name, value in params.items():
                if name not in known:
                    raise ValueError(f"{self} has no parameter {name!r}; use one of {list(known)}")
                setattr(self, name, value)
            return self

        def __repr__(self) -> str:
            defaults = self._defaults()
            changed = [
                f"{name}={value!r}"
                for name, value in self.get_params().items()
                if repr(value) != repr(defaults[name])
            ]
            return f"{type(self).__name__}({', '.join(changed)})"

        def _defaults(self) -> dict[str, Any]:
            parameters = inspect.signature(type(self)).parameters.values()
            variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
            return {p.name: p.default for p in parameters if p.kind not in variadic}

else:
    NotFittedError = exceptions.NotFittedError  # a ValueError too
    DataConversionWarning = exceptions.DataConversionWarning

    class Base(base.ClassifierMixin, base.BaseEstimator):
        """Tells scikit-learn what an estimator takes, from the flags that its class sets."""

        _positive_only: bool
        _categorical: bool
        _discrete: bool

        def __sklearn_tags__(self) -> Any:
            tags = super().__sklearn_tags__()
            tags.input_tags.sparse = True
            tags.input_tags.positive_only = self._positive_only
            tags.input_tags.categorical = self._categorical
            # The tag means a poor score on Gaussian blobs, which are not counts or categories.
            tags.classifier_tags.poor_score = self._discrete
            return tags

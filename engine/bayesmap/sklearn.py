"""bayesmap as a scikit-learn classifier. It needs the `sklearn` extra."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesmap.bands import Inputs, name_bands
from bayesmap.errors import InputError
from bayesmap.legend import MAX_ID, Outcome
from bayesmap.model.model import Model
from bayesmap.options import TrainingOptions
from bayesmap.theory.spec import ModelSpec
from bayesmap.training.fit import estimate
from bayesmap.types import Floats


class GaussianBayes(ClassifierMixin, BaseEstimator):
    """The minimum-error rule on Gaussian classes or mixtures. X is (samples, features).

    The parameters are the options of `bayesmap train`, except that `priors` defaults to the
    classes' shares, as elsewhere in scikit-learn, and may also be one number per class.

    After `fit`, `model_` is a `bayesmap.Model`, which can be saved or can classify a scene. Its
    ids are the labels if these are whole numbers from 0, and otherwise 1 to n in sorted order.
    """

    def __init__(
        self,
        covariance: str = "full",
        *,
        priors: str | ArrayLike = "training",
        shrinkage: float | str = "auto",
        components: int | str = 1,
        features: str | None = None,
    ) -> None:
        self.covariance = covariance
        self.priors = priors
        self.shrinkage = shrinkage
        self.components = components
        self.features = features

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        samples, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(labels)
        classes, positions = np.unique(labels, return_inverse=True)
        has_values = not isinstance(self.priors, str | None)
        options = TrainingOptions(
            **self.get_params() | {"priors": None if has_values else self.priors or "training"},
            tune=False,  # scikit-learn's own searches do that
        )
        names = list(getattr(self, "feature_names_in_", [None] * self.n_features_in_))
        inputs = Inputs.from_bands(name_bands(names))
        estimated = estimate(samples, positions, _outcomes(classes), options, inputs)
        spec = _with_priors(estimated.spec, self.priors) if has_values else estimated.spec
        self.classes_, self.model_ = classes, Model(spec, estimated.notes)
        # Deciding positions, not ids, makes the way back to labels a plain lookup.
        by_position = (replace(each, id=index) for index, each in enumerate(spec.classes))
        self._positions = Model(replace(spec, classes=tuple(by_position)))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        # A pass over X to look for NaN would add a third to the time, and the kernel sees it too.
        samples = self._checked(X, ensure_all_finite=False)
        positions = self._positions.predict(samples.T)
        if positions.max() == self._positions.nodata or len(self.model_.bands) < samples.shape[1]:
            assert_all_finite(samples, estimator_name=type(self).__name__, input_name="X")
        return self.classes_.take(positions)

    def predict_proba(self, X: ArrayLike) -> Floats:
        return softmax(self._discriminants(X), axis=1)

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        return log_softmax(self._discriminants(X), axis=1)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Each class's discriminant or, for two classes, the second's log odds."""
        scores = self._discriminants(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _discriminants(self, X: ArrayLike) -> Floats:
        samples = self._checked(X)
        return self._positions.discriminants(samples.T).T

    def _checked(self, X: ArrayLike, **checks: Any) -> np.ndarray:
        check_is_fitted(self)
        samples = validate_data(self, X, reset=False, **checks)
        return samples.view(np.uint8) if samples.dtype == bool else samples


def _outcomes(classes: np.ndarray) -> list[Outcome]:
    are_ids = classes.dtype.kind in "iuf" and classes[0] >= 0 and classes[-1] <= MAX_ID
    if are_ids:
        return [Outcome(int(label), str(int(label))) for label in classes]
    return [Outcome(index, str(label)) for index, label in enumerate(classes, 1)]


def _with_priors(spec: ModelSpec, priors: Any) -> ModelSpec:
    if np.shape(priors) != (len(spec.classes),):
        raise InputError(
            f"priors cannot be {priors!r}. Give equal, training, or {len(spec.classes)} numbers."
        )
    classes = (replace(each, prior=float(p)) for each, p in zip(spec.classes, priors, strict=True))
    return replace(spec, classes=tuple(classes))

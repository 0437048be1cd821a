import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from bayesmap import load_model, save_model
from bayesmap.sklearn import GaussianBayes


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks():
    results = check_estimator(GaussianBayes(), on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("priors", [None, [0.1, 0.1, 0.8]])
def test_it_agrees_with_quadratic_discriminant_analysis(priors):
    random = np.random.default_rng(0)
    labels = random.choice(["sea", "land", "cloud"], 30_000, p=[0.6, 0.3, 0.1])
    samples = random.normal(size=(30_000, 4)) * (1 + (labels == "sea"))[:, None]
    samples += (labels == "land")[:, None]
    ours = GaussianBayes(priors=priors or "training").fit(samples, labels)
    theirs = QuadraticDiscriminantAnalysis(priors=priors).fit(samples, labels)
    # The divisors, n - 1 and n, differ by one part in 3,000.
    assert ours.predict_proba(samples) == pytest.approx(theirs.predict_proba(samples), abs=2e-3)
    assert (ours.predict(samples) == theirs.predict(samples)).mean() > 0.999


def test_it_is_not_tuned_when_no_setting_is_fixed():
    samples, labels = load_iris(return_X_y=True)
    model = GaussianBayes(covariance=None, shrinkage=None, components=None).fit(samples, labels)
    np.testing.assert_allclose(model.model_.spec.gaussians[0].covariance, np.cov(samples[:50].T))


def test_a_grid_search_over_a_pipeline():
    grid = {"gaussianbayes__covariance": ["full", "shared", "spherical"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), GaussianBayes()), grid, cv=3)
    assert search.fit(*load_wine(return_X_y=True)).best_score_ > 0.95


def test_the_fitted_model_keeps_ids_and_column_names(tmp_path):
    samples, labels = load_iris(return_X_y=True, as_frame=True)
    estimator = GaussianBayes().fit(samples, labels * 100)
    save_model(estimator.model_, tmp_path / "iris.yaml")
    model = load_model(tmp_path / "iris.yaml")
    assert [band.name for band in model.bands] == list(samples)
    assert np.array_equal(model.predict(samples.to_numpy().T), estimator.predict(samples))


def test_nan_is_refused_even_in_a_feature_that_is_left_out():
    samples, labels = load_iris(return_X_y=True)
    samples[:, 0] = 1
    estimator = GaussianBayes().fit(samples, labels)
    samples[5, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        estimator.predict(samples)

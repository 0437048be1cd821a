"""In-memory timings, with scikit-learn in the same group: pytest benchmarks"""

import numpy as np
import pytest
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from threadpoolctl import threadpool_limits

import bayesmap
from bayesmap.classification.bench import synthetic_model
from bayesmap_kernels.discriminants.synthetic import FORMS, SHAPES

pytestmark = pytest.mark.benchmark(warmup=True, warmup_iterations=1, max_time=0.5)


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("peer", ["bayesmap", "scikit-learn"])
def test_predict(benchmark, shape, peer):
    benchmark.group = f"predict, {shape[0]} bands × {shape[1]} classes"
    model, pixels = synthetic_model(*shape)
    predict, expected = model.predict, model.discriminants(pixels).argmax(0) + 1
    if peer == "scikit-learn":
        samples = np.hstack([each.sample(5000, 0) for each in model.spec.gaussians]).T
        labels = np.repeat(np.arange(shape[1]) + 1, 5000)
        predict = QuadraticDiscriminantAnalysis().fit(samples.astype("f4"), labels).predict
        pixels = pixels.T.astype("f4")
    assert np.mean(benchmark(predict, pixels) == expected) > 0.97


@pytest.mark.parametrize("output", ["predict", "posteriors", "discriminants"])
@pytest.mark.parametrize("form", FORMS)
def test_forms(benchmark, form, output):
    benchmark.group = f"{output} by covariance, 10 bands × 8 classes"
    model, pixels = synthetic_model(10, 8, form)
    assert benchmark(getattr(model, output), pixels).shape[-1] == pixels.shape[1]


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_pixel_types(benchmark, dtype):
    benchmark.group = "predict by pixel type, 10 bands × 8 classes"
    model, pixels = synthetic_model(10, 8)
    np.testing.assert_array_equal(
        benchmark(model.predict, pixels.astype(dtype)), model.predict(pixels)
    )


def test_a_hundred_pixels(benchmark):
    model, pixels = synthetic_model(10, 8)
    assert len(benchmark(model.predict, pixels[:, :100].copy())) == 100


@pytest.mark.parametrize("method", ["iterative", "otsu", "bayes"])
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_threshold(benchmark, dtype, method):
    benchmark.group = "threshold, 4 million pixels"
    values = np.random.default_rng(0).normal([[500], [1500]], 100, (2, 1 << 21)).astype(dtype)
    found = benchmark(bayesmap.threshold, values, method=method, threads=1)
    assert found.thresholds[0] == pytest.approx(1000, abs=200)

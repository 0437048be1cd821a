"""The float64 routine against scipy, then every float32 path against the float64 routine."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from bayesmap_kernels.discriminants import cpu
from bayesmap_kernels.discriminants.packing import Packing
from bayesmap_kernels.discriminants.problem import Densities, Rule
from bayesmap_kernels.discriminants.synthetic import (
    FORMS,
    RULES,
    draw_pixels,
    near_ties,
    random_densities,
    random_rule,
)
from bayesmap_kernels.discriminants.tables import DIAGONAL, LINEAR, QUADRATIC
from bayesmap_kernels.lanes.operations import WIDTH
from bayesmap_kernels.pixels import as_lines
from bayesmap_kernels.validity import Markers

LAYERS = ("confidence", "posteriors", "distance", "risk")


def reference(densities, rule, pixels, priors=None):
    """The theory's definitions, by scipy: labels and layers."""
    x = pixels * densities.scale[:, None] + densities.offset[:, None]
    if densities.projection is not None:
        x = densities.projection @ (x - densities.centre[:, None])
    factors = densities.factors[densities.factor_of]
    squares = np.array(
        [
            (solve_triangular(factor, x - mean[:, None], lower=True) ** 2).sum(0)
            for mean, factor in zip(densities.means, factors, strict=True)
        ]
    )
    heights = np.log(densities.weights) - np.log(factors.diagonal(axis1=1, axis2=2)).sum(1)
    parts = np.split(heights[:, None] - squares / 2, densities.firsts[1:-1])
    logs = np.array([logsumexp(part, axis=0) for part in parts])
    with np.errstate(divide="ignore"):
        joint = logs + np.log(rule.priors[:, None] if priors is None else priors)
    posteriors = softmax(joint / rule.temperature, axis=0)
    weighted = joint if rule.log_weights is None else logs + rule.log_weights[:, None]
    shares = posteriors if rule.log_weights is None else softmax(weighted, axis=0)
    losses = 1 - np.eye(len(logs)) if rule.losses is None else rule.losses
    chosen = weighted.argmax(0) if rule.losses is None else (losses @ shares).argmin(0)
    if rule.target is not None:
        weighted[rule.target] = -np.inf
        chosen = np.where(shares[rule.target] > 0.5, rule.target, weighted.argmax(0))
    labels = rule.codes[chosen]
    labels[(chosen < len(logs)) & (posteriors.max(0) < rule.ambiguous)] = rule.codes[-2]
    labels[squares.min(0) > (rule.outlier or np.inf)] = rule.codes[-3]
    return labels, {
        "confidence": posteriors.max(0)[None],
        "posteriors": posteriors,
        "distance": np.sqrt(squares.min(0))[None],
        "risk": np.take_along_axis(losses @ posteriors, chosen[None], 0),
        "discriminants": joint,
    }


def plain(means, covariances, priors=None):
    means, covariances = np.array(means, float), np.array(covariances, float)
    priors = np.full(len(means), 1 / len(means)) if priors is None else np.array(priors)
    return Packing(Densities.from_covariances(means, covariances), Rule.from_priors(priors))


def labels_of(packing, pixels, **keywords):
    return cpu.decide(packing, pixels, **keywords)[0]


def assert_exact_at_ties(packing, pixels):
    ties = near_ties(pixels, lambda some: labels_of(packing, some, exact=True))
    assert ties.shape[1] > pixels.shape[1] + 100
    exact = labels_of(packing, ties, exact=True)
    np.testing.assert_array_equal(labels_of(packing, ties), exact)
    np.testing.assert_array_equal(labels_of(packing, ties, wanted=["confidence"]), exact)


def assert_matches_scipy(packing, pixels, priors=None):
    expected, layers = reference(packing.densities, packing.rule, pixels, priors)
    np.testing.assert_array_equal(labels_of(packing, pixels, priors=priors), expected)
    labels, found, _ = cpu.decide(packing, pixels, priors=priors, wanted=LAYERS)
    np.testing.assert_array_equal(labels, expected)
    for name in ("confidence", "posteriors"):
        np.testing.assert_allclose(getattr(found, name), layers[name], atol=1e-4, rtol=0)
    for name in ("distance", "risk"):
        np.testing.assert_allclose(getattr(found, name), layers[name], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("components", [1, 3])
@pytest.mark.parametrize("kind", RULES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bands", [1, 2, 5, 12])
def test_every_rule_matches_scipy_and_is_exact_at_ties(bands, form, kind, components):
    densities = random_densities(bands, 5, form, components, seed=bands)
    packing = Packing(densities, random_rule(kind, densities))
    assert_matches_scipy(packing, draw_pixels(densities, 2001, np.uint16))
    assert_exact_at_ties(packing, draw_pixels(densities, 1500, np.float32))
    assert_exact_at_ties(packing, draw_pixels(densities, 1500, np.float64))


@pytest.mark.parametrize(
    ("form", "packed"), [("full", QUADRATIC), ("diagonal", DIAGONAL), ("shared", LINEAR)]
)
def test_discriminants_are_scipys_log_densities(form, packed):
    densities = random_densities(6, 4, form)
    packing = Packing(densities, random_rule("min-error", densities))
    pixels = draw_pixels(densities, 300, np.uint16)
    found = cpu.decide(packing, pixels, wanted=["discriminants"], exact=True)[1].discriminants
    for k, factor in enumerate(densities.factors[densities.factor_of]):
        density = multivariate_normal(densities.means[k], factor @ factor.T).logpdf(pixels.T)
        expected = density + np.log(packing.rule.priors[k]) + 3 * np.log(2 * np.pi)
        np.testing.assert_allclose(found[k], expected, rtol=1e-12)
    assert packing.frame.form == packed


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_every_pixel_type_at_the_ends_of_its_range(dtype):
    dtype = np.dtype(dtype)
    limits = (-1e6, 1e6) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for end in (max(limits[0], -(2**52)) + 30, min(limits[1], 2**52) - 30):
        means = end + np.array([[-6, 3], [5, 4], [0, -7]])
        packing = plain(means, [[[9, 2], [2, 8]], [[20, -5], [-5, 7]], [[6, 0], [0, 30]]])
        pixels = draw_pixels(packing.densities, 999, dtype)
        labels, _, redone = cpu.decide(packing, pixels)
        np.testing.assert_array_equal(labels, reference(packing.densities, packing.rule, pixels)[0])
        assert redone < 10


@pytest.mark.parametrize("count", [0, 1, WIDTH - 1, WIDTH, WIDTH + 1, 3 * WIDTH + 5])
def test_ragged_edges_and_any_strides(count):
    densities = random_densities(3, 4)
    packing = Packing(densities, random_rule("min-error", densities))
    pixels = draw_pixels(densities, 400, np.uint16)
    expected = reference(densities, packing.rule, pixels)[0]
    for view in (np.s_[:count], np.s_[: 2 * count : 2], np.s_[count:0:-1]):
        for source in (pixels, np.asfortranarray(pixels)):
            np.testing.assert_array_equal(labels_of(packing, source[:, view]), expected[view])
    shuffled = labels_of(packing, pixels[[2, 0, 0, 1], :count], rows=np.array([1, 3, 0]))
    np.testing.assert_array_equal(shuffled, expected[:count])


@pytest.mark.parametrize("keywords", [{}, {"wanted": LAYERS}, {"exact": True}])
def test_a_window_of_a_wider_image_is_read_in_place(keywords):
    densities = random_densities(3, 4)
    packing = Packing(densities, random_rule("min-error", densities))
    ties = near_ties(draw_pixels(densities, 500, np.float32), lambda some: labels_of(packing, some))
    window = ties[:, -3500:].reshape(3, 7, 500)[:, 1:6, 9:310]
    window[1, 2, ::9] = 7
    keywords = keywords | {"markers": Markers.from_values([None, 7, None], None, window.dtype)}
    assert np.shares_memory(as_lines(window), window)
    found, expected = (cpu.decide(packing, each, **keywords) for each in (window, window.copy()))
    np.testing.assert_equal(found, expected)
    assert found[2] > 0


@pytest.mark.parametrize("seed", range(40))
def test_tight_and_badly_conditioned_classes_in_any_units(seed):
    rng = np.random.default_rng(seed)
    bands, classes = int(rng.integers(2, 25)), int(rng.integers(2, 7))
    unit = 10.0 ** rng.choice([-30, -4, 0, 0, 9, 25])
    densities = random_densities(bands, classes, rng.choice(FORMS), int(rng.integers(1, 3)), seed)
    squeeze = np.linalg.qr(rng.normal(size=(bands, bands)))[0] * np.logspace(0, -seed % 5, bands)
    factors = densities.factors if seed % 3 == 0 else squeeze @ densities.factors
    factors = np.linalg.cholesky(factors @ factors.mT)
    factors[0] *= 10.0 ** -rng.integers(0, 6)
    means = densities.means if seed % 2 else (densities.means @ squeeze.T + 1e4)
    densities = replace(densities, means=means * unit, factors=factors * unit)
    packing = Packing(densities, random_rule(RULES[seed // 2 % 5], densities, seed))
    for dtype in (np.float32, np.float64):
        pixels = draw_pixels(densities, 600, dtype, seed)
        assert_matches_scipy(packing, pixels)
        assert_exact_at_ties(packing, pixels)


@pytest.mark.parametrize("kind", RULES)
@pytest.mark.parametrize("form", FORMS)
def test_huge_values_get_a_class_and_finite_layers(form, kind):
    densities = random_densities(4, 3, form, components=1 + (kind == "reject"))
    packing = Packing(densities, random_rule(kind, densities))
    directions = np.random.default_rng(0).uniform(-1, 1, (4, 200))
    sizes = [(np.float32, size) for size in (1e6, 1e12, 1e20, 1e30, 3.4e38)]
    for dtype, size in [*sizes, (np.float64, 1e200), (np.float64, 1.7e308)]:
        labels, layers, _ = cpu.decide(packing, (directions * size).astype(dtype), wanted=LAYERS)
        # Far enough out only the direction matters, and there scipy still has digits left.
        expected = reference(densities, packing.rule, directions * min(size, 1e12))[0]
        np.testing.assert_array_equal(labels, expected)
        np.testing.assert_array_equal(labels_of(packing, (directions * size).astype(dtype)), labels)
        assert all(np.isfinite(getattr(layers, name)).all() for name in LAYERS)


@pytest.mark.parametrize("variance", [1, 3, 0.7])
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 2, 0]])
def test_exact_ties_go_to_the_class_listed_first(order, variance):
    means = np.array([[10, 7], [20, 7], [30, 7]])[order]
    pixels = np.array([[15, 25, 15, 25], [7, 7, 200, 0]], np.uint8)
    position = np.argsort(order) + 1
    expected = [min(position[:2]), min(position[1:])] * 2
    for copies in (1, 3):
        packing = plain(means, [np.eye(2) * variance] * copies)
        assert labels_of(packing, pixels).tolist() == expected
        risky = Packing(
            packing.densities, replace(packing.rule, losses=[2, 2, 2] * (1 - np.eye(3)))
        )
        assert labels_of(risky, pixels).tolist() == expected


@pytest.mark.parametrize("copies", [1, 2])
def test_small_distances_are_accurate(copies):
    packing = plain([[10.1], [40.3]], [[[1]]] * copies)
    pixels = np.linspace(40.25, 40.35, 999, dtype=np.float32)[None]
    distance = cpu.decide(packing, pixels, wanted=["distance"])[1].distance
    np.testing.assert_allclose(distance, np.abs(pixels.astype(float) - 40.3), atol=1e-3)


def test_a_loss_beyond_float32_leaves_the_risk_finite():
    packing = plain([[0], [2]], [[[1]]])
    rule = replace(packing.rule, losses=np.array([[0, 1e300], [1e200, 0]]))
    pixels = np.array([[0, 1, 200]], np.uint8)
    labels, layers, _ = cpu.decide(Packing(packing.densities, rule), pixels, wanted=["risk"])
    assert labels.tolist() == [2, 2, 2]
    assert np.isfinite(layers.risk).all()


def test_twins_and_impossible_classes_cost_no_redo():
    packing = plain([[0], [0], [9], [4]], [[[2]]], priors=[0.3, 0.3, 0.4, 0])
    labels, _, redone = cpu.decide(packing, np.array([[0, 4, 9] * 50], np.uint8))
    assert (labels.tolist(), redone) == ([1, 1, 3] * 50, 0)


def test_masked_and_non_finite_pixels_are_nodata_without_a_redo():
    densities = random_densities(3, 4)
    packing = Packing(densities, random_rule("min-error", densities))
    pixels = draw_pixels(densities, 500, np.float32)
    expected = labels_of(packing, pixels)
    valid = (np.arange(500) > 200).astype(np.uint8)
    pixels[0, 300], pixels[1, 301], pixels[2, 499], pixels[:, 7] = np.nan, np.inf, -np.inf, -3.4e38
    expected[:201] = expected[[300, 301, 499]] = 0
    for wanted in ((), LAYERS):
        labels, layers, redone = cpu.decide(packing, pixels, valid=valid, wanted=wanted)
        np.testing.assert_array_equal(labels, expected)
        assert redone == 0
    np.testing.assert_array_equal(np.isnan(layers.posteriors), np.tile(expected == 0, (4, 1)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("features", [None, 2, 5])
def test_scale_offset_and_projection(form, features):
    rng = np.random.default_rng(1)
    densities = random_densities(features or 5, 4, form)
    values = draw_pixels(densities, 1500, np.float64)
    if features:
        projection, centre = rng.normal(size=(features, 5)), rng.normal(0, 100, 5)
        densities = replace(densities, projection=projection, centre=centre)
        values = np.linalg.pinv(projection) @ values + centre[:, None]
    scale, offset = np.array([0.5, -2, 1e-3, 1, 3]), np.array([0, 100, -0.2, 7, -1000])
    densities = replace(densities, scale=scale, offset=offset)
    packing = Packing(densities, random_rule("min-error", densities))
    stored = ((values - offset[:, None]) / scale[:, None]).astype(np.float32)
    assert_matches_scipy(packing, stored)
    assert_exact_at_ties(packing, stored)


@pytest.mark.parametrize("kind", ["min-error", "min-risk"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_priors_per_pixel(kind, dtype):
    densities = random_densities(3, 4)
    packing = Packing(densities, random_rule(kind, densities))
    pixels = draw_pixels(densities, 3000, np.uint16)
    priors = np.random.default_rng(2).uniform(0, 1, (4, 3000)).astype(dtype) ** 4
    priors[0, ::3] = 0
    priors[:, :50] *= np.finfo(dtype).tiny / 100
    priors[:, 50:99] *= np.finfo(dtype).max
    assert_matches_scipy(packing, pixels, priors)
    assert not labels_of(packing, pixels, priors=priors * 0).any()


@pytest.mark.parametrize(
    ("bands", "classes", "form"), [(512, 3, "full"), (2, 1000, "full"), (512, 1000, "shared")]
)
def test_the_largest_models(bands, classes, form):
    densities = random_densities(bands, classes, form)
    packing = Packing(densities, Rule.from_priors(np.full(classes, 1 / classes)))
    pixels = draw_pixels(densities, 70 if bands > 2 else 3000, np.uint16)
    labels = labels_of(packing, pixels)
    np.testing.assert_array_equal(labels, reference(densities, packing.rule, pixels)[0])
    assert labels.max() > 0.9 * classes


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_under_one_percent_of_a_hyperspectral_scene_is_redone(data):
    rasterio = pytest.importorskip("rasterio")
    with rasterio.open(data / "indian_pines/indian_pines.tif") as scene:
        pixels = scene.read().reshape(200, -1)
    with rasterio.open(data / "indian_pines/indian_pines_gt.tif") as truth:
        labels = truth.read().ravel()
    classes = [pixels[:, labels == k].astype(float) for k in range(1, 17)]
    means, own = [each.mean(1) for each in classes], np.array([np.cov(each) for each in classes])
    pooled = own.mean(0)
    for covariances in (0.999 * own + 0.001 * pooled, (own + pooled) / 2, pooled[None]):
        packing = plain(means, covariances)
        found, _, redone = cpu.decide(packing, pixels)
        np.testing.assert_array_equal(found, labels_of(packing, pixels, exact=True))
        assert redone < 0.01 * labels.size

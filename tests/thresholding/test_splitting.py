"""What is refused as one mode, and what is not."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import color, data, filters

from bayesmap import EmptyError, threshold
from support.two_modes import disc, overlap

SHAPE = (256, 256)
METHODS = ["iterative", "otsu", "bayes"]


def eight_bits(values):
    return values.round().clip(0, 255).astype(np.uint8)


ONE_MODE = {
    "normal": lambda r: r.normal(size=SHAPE),
    "few pixels": lambda r: r.normal(size=200),
    "uniform": lambda r: r.random(SHAPE),
    "triangular": lambda r: r.triangular(0, 0.3, 1, SHAPE),
    "gamma": lambda r: r.gamma(4, size=SHAPE),
    "lognormal": lambda r: r.lognormal(0, 1, SHAPE),
    "speckle": lambda r: r.exponential(size=SHAPE),
    "speckle in dB": lambda r: 10 * np.log10(r.exponential(size=SHAPE)),
    "dB of integers": lambda r: 20 * np.log10(np.ceil(r.rayleigh(8, SHAPE))),
    "cauchy": lambda r: r.standard_cauchy(SHAPE),
    "poisson": lambda r: eight_bits(r.poisson(2, SHAPE)),
    "three values": lambda r: eight_bits(r.normal(100, 0.3, SHAPE)),
    "squeezed comb": lambda r: eight_bits(r.normal(128, 20, SHAPE).round() * 0.7),
    "stretched comb": lambda r: eight_bits(r.normal(50, 10, SHAPE).round() * 2.5),
    "gamma curve": lambda r: eight_bits(255 * (r.gamma(3, 6, SHAPE).round() / 255) ** 0.45),
    "clipped": lambda r: eight_bits(r.normal(128, 60, SHAPE)),
    "smooth": lambda r: gaussian_filter(r.normal(size=SHAPE), 3),
    "noise on a surface": lambda r: r.normal(gaussian_filter(r.normal(0, 12, SHAPE), 5)),
    "textured speckle": lambda r: r.exponential(np.exp(gaussian_filter(r.normal(0, 7, SHAPE), 5))),
    "with a stray": lambda r: np.r_[r.normal(size=9999), 1e30].reshape(100, 100),
    "constant but for a stray": lambda r: np.r_[np.ones(9999), 1e30].reshape(100, 100),
}


@pytest.mark.parametrize("name", ONE_MODE)
def test_one_mode_is_refused_unless_allowed(name):
    for seed in range(2):
        pixels = ONE_MODE[name](np.random.default_rng(seed))
        with pytest.raises(EmptyError, match=r"one mode.*--allow-one-mode"):
            threshold(pixels)
    for method in METHODS:
        result = threshold(pixels, method=method, allow_one_mode=True)
        assert result.classes[1].pixels == (pixels > result.thresholds[0]).sum()
        assert "one mode" in " ".join(result.notes)


@pytest.mark.parametrize("allowed", [False, True])
@pytest.mark.parametrize(
    ("pixels", "reason"),
    [
        (np.full(SHAPE, 7, np.uint8), "constant.* 7,"),
        (np.full(SHAPE, 0.25, np.float32), "constant.* 0.25,"),
        (np.zeros(SHAPE), "constant"),
        (np.full(SHAPE, np.nan), "empty"),
        (np.ma.masked_all(SHAPE, np.uint16), "empty"),
        (np.empty((0, 5)), "empty"),
    ],
)
def test_nothing_to_split(pixels, reason, allowed):
    with pytest.raises(EmptyError, match=reason):
        threshold(pixels, allow_one_mode=allowed)


def test_more_levels_than_values():
    with pytest.raises(EmptyError, match="2 distinct values, too few for 3"):
        threshold(disc(64, 0.3), levels=3)


@pytest.mark.parametrize(("share", "distance"), [(0.5, 2.2), (0.5, 3), (0.3, 2.5), (0.1, 3)])
def test_overlapping_modes_are_recovered(share, distance):
    random = np.random.default_rng(0)
    pixels = random.normal(size=200_000) + distance * (random.random(200_000) < share)
    bright = threshold(pixels, method="bayes").modes[1]
    assert (bright.weight, bright.mean, bright.std) == pytest.approx((share, distance, 1), rel=0.05)


@pytest.mark.parametrize(
    "name", ["camera", "coins", "page", "text", "moon", "cell", "brick", "chelsea", "rocket"]
)
def test_photographs_agree_with_scikit_image(name):
    photograph = getattr(data, name)()
    if photograph.ndim == 3:
        photograph = eight_bits(255 * color.rgb2gray(photograph))
    assert threshold(photograph, method="otsu").thresholds == (filters.threshold_otsu(photograph),)
    fixed_points = filters.threshold_isodata(photograph, return_all=True)
    assert int(threshold(photograph).thresholds[0]) in fixed_points


def lake_in_textured_land(random, lake):
    land = 1800 + 4000 * gaussian_filter(random.normal(size=lake.shape), 3)
    return np.where(lake, random.normal(300, 30, lake.shape), land).clip(0).astype(np.uint16)


SMALL_TARGETS = {
    "textured land": lake_in_textured_land,
    "five sigmas": lambda r, lake: r.normal(size=lake.shape) - 5 * lake,
    "four looks": lambda r, lake: np.log(r.gamma(4, size=lake.shape) * np.where(lake, 0.05, 1)),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", SMALL_TARGETS)
def test_a_target_of_one_percent_is_found(name, method):
    lake = disc(512, 0.01)
    pixels = SMALL_TARGETS[name](np.random.default_rng(1), lake)
    result = threshold(pixels, method=method, target="below")
    assert overlap(result.mask(pixels) == 1, lake) > 0.7


def single_look(random, target):
    return random.exponential(np.where(target, 0.006, 0.1))


NOISY = {
    "three sigmas": lambda r, target: r.normal(-3.0 * target).astype(np.float32),
    "single look": single_look,
    "single look in dB": lambda r, target: 10 * np.log10(single_look(r, target)),
}


@pytest.mark.parametrize("shape", ["lake", "river"])
@pytest.mark.parametrize("name", NOISY)
def test_a_target_in_noise_gets_nearly_the_best_threshold_there_is(name, shape):
    rows, columns = np.indices((512, 512))
    target = disc(512, 0.01) if shape == "lake" else abs(rows - 200 - 50 * np.sin(columns / 80)) < 3
    pixels = NOISY[name](np.random.default_rng(2), target)
    pixels[::7, :40] = np.nan
    best = max(overlap(pixels <= cut, target) for cut in np.nanquantile(pixels, np.r_[:0.1:50j]))
    for method in METHODS:
        result = threshold(pixels, method=method, target="below")
        assert overlap(result.mask(pixels) == 1, target) > 0.5 * best
        assert "multilook" in result.notes[0]


def test_bayes_recovers_a_target_in_noise():
    pixels = np.random.default_rng(1).normal(3.0 * disc(600, 0.01))
    result = threshold(pixels, method="bayes")
    assert result.thresholds[0] == pytest.approx(3 / 2 + np.log(99) / 3, abs=0.1)
    assert (result.modes[1].mean, result.modes[1].std) == pytest.approx((3, 1), abs=0.2)


def test_a_narrow_mode_at_the_end_of_a_long_tail_is_found():
    random = np.random.default_rng(0)
    land = random.normal(random.choice([1900, 3000], 200_000, p=[0.75, 0.25]), 420)
    shores, water = random.uniform(300, 1500, 5000), random.normal(300, 12, 1200)
    pixels = np.r_[land, shores, water].clip(260).astype(np.uint16)
    assert 320 < threshold(pixels).thresholds[0] < 900


@pytest.mark.parametrize("method", METHODS)
def test_a_compact_target_is_found_even_among_the_strays(method):
    target = disc(512, 0.001)
    pixels = np.random.default_rng(0).normal(size=target.shape) + 40 * target
    assert overlap(threshold(pixels, method=method).mask(pixels) == 1, target) > 0.95


def test_modes_a_few_values_apart_are_told_without_the_cells():
    counts = [2, 20, 70, 100, 95, 60, 45, 48, 70, 80, 75, 60, 50, 40, 30, 25, 20, 15, 10, 5]
    pixels = np.repeat(np.arange(20, dtype=np.uint8), 100 * np.array(counts))
    assert threshold(pixels, method="otsu").thresholds == (filters.threshold_otsu(pixels),)

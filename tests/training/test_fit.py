import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture

from bayesmap import InputError, Model
from bayesmap.inspection.separability import bhattacharyya_distances, jeffries_matusita
from bayesmap.legend import Outcome
from bayesmap.options import TrainingOptions
from bayesmap.training.covariance import CovarianceSettings
from bayesmap.training.em import WeightedPoints, fit_mixtures
from bayesmap.training.fit import estimate
from bayesmap.training.recipes import single_gaussians
from bayesmap.training.statistics import Moments, Sample, TrainingSet, total
from support.labels import gaussians, noted


def clouds(sizes=(200, 300, 400), bands=5, seed=0, apart=3):
    random = np.random.default_rng(seed)
    mixings = np.eye(bands) + random.normal(0, 0.3, (len(sizes), bands, bands))
    return [
        random.normal(size=(size, bands)) @ mixing + random.normal(0, apart, bands)
        for size, mixing in zip(sizes, mixings, strict=True)
    ]


def stacked(parts):
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))


def fit(parts, **options):
    outcomes = [Outcome(at + 1, f"c{at}") for at in range(len(parts))]
    return estimate(*stacked(parts), outcomes, TrainingOptions(tune=False, **options))


def covariances(result):
    return np.array([each.covariance for each in gaussians(result.spec)])


def pooled(parts):
    return sum((len(p) - 1) * np.cov(p.T) for p in parts) / sum(len(p) - 1 for p in parts)


def test_moments_merge_without_loss_far_from_zero():
    noise = np.random.default_rng(0).integers(0, 9, (3, 5000))
    merged = total(
        [Moments.from_points(part + 10**12) for part in np.array_split(noise, 7, axis=1)]
    )
    np.testing.assert_allclose(merged.covariance, np.cov(noise), atol=1e-4)


def test_thinning_parts_first_keeps_the_same_sample():
    whole = Sample.from_rows(np.arange(900.0)[None], np.arange(900) % 3)
    parts = Sample.joined([whole[500:].thinned(40), whole[:500].thinned(70)])
    assert np.array_equal(parts.thinned(30).points, whole.thinned(30).points)


class TestForms:
    def test_each_form_is_its_textbook_estimate(self):
        parts = clouds()
        own, common = np.array([np.cov(each.T) for each in parts]), pooled(parts)
        expected = {
            "full": own,
            "diagonal": own * np.eye(5),
            "shared": [common] * 3,
            "spherical": [np.trace(common) / 5 * np.eye(5)] * 3,
        }
        for form, matrices in expected.items():
            result = fit(parts, covariance=form)
            np.testing.assert_allclose(covariances(result), matrices, atol=1e-12)
            assert not result.notes
            distinct = {id(each.covariance) for each in result.spec.gaussians}
            assert len(distinct) == (3 if form in ("full", "diagonal") else 1)

    def test_a_given_shrinkage_blends_each_class_with_the_pooled_covariance(self):
        parts = clouds()
        expected = [0.75 * np.cov(each.T) + 0.25 * pooled(parts) for each in parts]
        np.testing.assert_allclose(covariances(fit(parts, shrinkage=0.25)), expected)


class TestAutomaticShrinkage:
    def test_it_starts_under_ten_samples_a_band_and_moves_every_class_alike(self):
        assert fit(clouds((50, 300, 400))).recipe.covariance == CovarianceSettings()
        parts = clouds((49, 300, 400))
        result = fit(parts)
        amount = result.recipe.covariance.shrinkage
        assert amount > 0
        assert noted(result, "'c0' has 49 samples")
        np.testing.assert_allclose(covariances(result), covariances(fit(parts, shrinkage=amount)))

    @pytest.mark.parametrize("form", ["full", "diagonal", "shared", "spherical"])
    @pytest.mark.parametrize("sizes", [(1, 80, 80), (2, 2, 2), (1, 1, 1), (3,)])
    def test_no_class_is_too_small(self, form, sizes):
        parts = clouds(sizes, apart=30)
        samples, labels = stacked(parts)
        assert np.array_equal(
            Model(fit(parts, covariance=form).spec).predict(samples.T), labels + 1
        )

    def test_a_saturated_class_is_mended_or_named(self):
        parts = clouds()
        parts[1][:, 2] = 255
        assert noted(fit(parts), "'c1' has a singular covariance")
        with pytest.raises(InputError, match=r"'c1' has no covariance.*--shrinkage auto"):
            fit(parts, shrinkage=0)

    def test_a_band_that_is_constant_within_every_class_still_tells_them_apart(self):
        parts = clouds(apart=0)
        for at, part in enumerate(parts):
            part[:, 0] = at
        samples, labels = stacked(parts)
        assert np.array_equal(Model(fit(parts).spec).predict(samples.T), labels + 1)

    def test_a_tight_class_is_not_swallowed_by_a_small_one(self):
        random = np.random.default_rng(0)
        water, shade = random.normal(0, 1, (2000, 6)), random.normal(6, 2, (12, 6))
        model = Model(fit([water, shade, random.normal(200, 60, (2000, 6))]).spec)
        assert np.mean(model.predict(random.normal(0, 1, (6, 1000))) == 1) > 0.99

    @pytest.mark.parametrize("options", [{}, {"components": 2}, {"features": "select:3"}])
    def test_units_and_order_make_no_difference(self, options):
        parts, scale = clouds((8, 90, 90), apart=1), np.array([1e-9, 1e-4, 1, 1e4, 1e9])
        plain, scaled = fit(parts, **options), fit([each * scale for each in parts], **options)
        samples = stacked(parts)[0]
        labels = Model(plain.spec).predict(samples.T)
        assert np.array_equal(Model(scaled.spec).predict((samples * scale).T), labels)
        assert fit([each[::-1] for each in parts], **options).recipe == plain.recipe


class TestFeatures:
    def test_principal_components_are_scikit_learns(self):
        parts = clouds()
        matrix = fit(parts, features="pca:3").spec.projection.matrix
        expected = PCA(3).fit(stacked(parts)[0]).components_
        np.testing.assert_allclose(np.abs(matrix @ expected.T), np.eye(3), atol=1e-9)

    def test_fishers_discriminants_are_scikit_learns(self):
        parts = clouds((200, 300, 400, 100))
        matrix = fit(parts, features="fisher:2").spec.projection.matrix
        expected = LinearDiscriminantAnalysis().fit(*stacked(parts)).scalings_[:, :2]
        assert subspace_angles(matrix.T, expected).max() < 1e-8

    @pytest.mark.parametrize("seed", range(4))
    def test_selection_adds_the_band_that_separates_most(self, seed):
        parts = clouds((20_000,) * 4, bands=8, seed=seed, apart=0.7)

        def merit(bands):
            means = np.array([each[:, bands].mean(axis=0) for each in parts])
            spreads = np.array([np.atleast_2d(np.cov(each[:, bands].T)) for each in parts])
            return jeffries_matusita(bhattacharyya_distances(means, spreads)).mean()

        chosen = []
        for _ in range(3):
            chosen.append(max(set(range(8)) - set(chosen), key=lambda band: merit([*chosen, band])))
        spec = fit(parts, features="select:3").spec
        assert (spec.inputs.used, spec.projection) == (tuple(sorted(chosen)), None)

    @pytest.mark.parametrize(("asked", "most"), [("fisher:3", "fisher:2"), ("pca:6", "pca:5")])
    def test_too_many_features_are_refused(self, asked, most):
        with pytest.raises(InputError, match=f"at most {most}"):
            fit(clouds(), features=asked)


class TestMixtures:
    def test_em_finds_scikit_learns_mixture(self):
        samples = np.concatenate(clouds((1500, 3000), bands=3, apart=2))
        parts = sorted(
            fit([samples], components=2).spec.classes[0].components, key=lambda p: p.weight
        )
        peer = GaussianMixture(2, tol=1e-6, random_state=0).fit(samples)
        for part, at in zip(parts, np.argsort(peer.weights_), strict=True):
            assert part.weight == pytest.approx(peer.weights_[at], abs=0.01)
            np.testing.assert_allclose(part.gaussian.mean, peer.means_[at], atol=0.05)
            np.testing.assert_allclose(part.gaussian.covariance, peer.covariances_[at], atol=0.08)

    def test_weighted_points_count_as_repeated_ones(self):
        values = np.random.default_rng(0).normal(np.repeat([20, 60], [3000, 1000]), 5).round()
        evidence = TrainingSet.from_sample(Sample.from_rows(values[None], np.zeros(4000, int)))
        levels, counts = np.unique(values, return_counts=True)
        arguments = (
            [2],
            single_gaussians(evidence, CovarianceSettings()),
            CovarianceSettings(),
            evidence.spread,
        )
        binned = fit_mixtures([WeightedPoints(levels[None], counts * 1.0)], *arguments)
        plain = fit_mixtures([WeightedPoints(values[None], np.ones(4000))], *arguments)
        for name in ("weights", "means", "covariances"):
            pair = (np.sort(getattr(each, name).ravel()) for each in (binned, plain))
            np.testing.assert_allclose(*pair, rtol=1e-3)

    @pytest.mark.parametrize("form", ["full", "shared"])
    def test_auto_counts_each_class_modes(self, form):
        random = np.random.default_rng(1)
        modes = [random.normal(size=(400, 4)) + random.normal(0, 6, 4) for _ in range(6)]
        parts = [modes[0], np.concatenate(modes[1:3]), np.concatenate(modes[3:])]
        spec = fit(parts, components="auto", covariance=form).spec
        assert [len(each.components) for each in spec.classes] == [1, 2, 3]
        assert len({id(each.covariance) for each in spec.gaussians}) == (6 if form == "full" else 1)

    @pytest.mark.parametrize("form", ["full", "shared", "diagonal", "spherical"])
    def test_small_and_repetitive_classes_get_what_they_support(self, form):
        parts = clouds((3, 400, 400), apart=30)
        parts[1] = parts[1][np.arange(400) % 2]
        result = fit(parts, components=8, covariance=form)
        assert [len(each.components) for each in result.spec.classes][:2] == [1, 2]
        assert noted(result, "c0 (1), c1 (2)")
        assert Model(result.spec) == Model(fit(parts, components=8, covariance=form).spec)

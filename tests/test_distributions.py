import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from noflite.distributions import (
    EmpiricalDistribution,
    Exponential,
    Linked,
    Normal,
    SplineDistribution,
    UncertainEffect,
    difference,
    paired,
    truncate,
    with_truncation,
)
from noflite.distributions.difference import Difference
from noflite.distributions.packing import pack, unpack
from noflite.distributions.posterior import NormalPosterior
from noflite.distributions.spline import FIRST_NORMAL_SCORES
from noflite.errors import InputError, Unsupported

LEVELS = np.array([0.001, 0.05, 0.3, 0.5, 0.8, 0.95, 0.999])


def normal(loc, scale):
    return Normal(np.atleast_1d(loc).astype(float), np.atleast_1d(scale).astype(float))


def traced(frozen):
    def normal_scores_and_log_slopes(rows, points):
        lower = frozen.cdf(points) < 0.5
        normal_scores = np.where(lower, special.ndtri(frozen.cdf(points)), -special.ndtri(frozen.sf(points)))
        return normal_scores, frozen.logpdf(points) - stats.norm.logpdf(normal_scores)

    tails = special.ndtr(-np.abs(FIRST_NORMAL_SCORES))
    knots = np.where(FIRST_NORMAL_SCORES < 0, frozen.ppf(tails), frozen.isf(tails))
    return SplineDistribution.trace(normal_scores_and_log_slopes, knots[None])


class TwoModes:
    parts = (stats.norm(-3, 0.5), stats.norm(3, 0.5))

    def __getattr__(self, name):
        return lambda v: sum(getattr(part, name)(v) for part in self.parts) / 2

    def logpdf(self, v):
        return np.log(self.pdf(v))

    def ppf(self, q):
        return self.parts[0].ppf(np.minimum(2 * q, 0.999))

    def isf(self, q):
        return -self.ppf(q)


def cases():
    cut = special.ndtri(0.01)
    exponential = Exponential(np.array([1.0]), np.array([0.7]))
    return {
        "normal": (normal(1, 2), stats.norm(1, 2), 1e-9),
        "exponential": (exponential, stats.expon(1, 0.7), 1e-9),
        "truncated": (truncate(normal(1, 2), 0.01), stats.truncnorm(cut, -cut, 1, 2), 1e-6),
        "logistic": (Linked(normal(0.25, 0.5), "logistic", 100.0), stats.johnsonsb(-0.5, 2, scale=100), 1e-6),
        "softplus": (Linked(normal(-25, 0.5), "softplus", np.exp(25)), stats.lognorm(0.5), 1e-6),
        "spline t": (traced(stats.t(5)), stats.t(5), 3e-3),
        "spline skewed": (traced(stats.gumbel_r(2, 3)), stats.gumbel_r(2, 3), 3e-3),
        "exponential - normal": (difference(exponential, normal(2, 0.5)), stats.exponnorm(1.4, -1, 0.5), 1e-4),
        "exponential - exponential": (difference(exponential, exponential), stats.laplace(0, 0.7), 3e-4),
        "narrow - wide": (Difference(0.0, treated=normal(1, 1e-3), control=normal(0, 5)), stats.norm(1, 5), 1e-4),
        "wide - narrow": (Difference(0.0, treated=normal(1, 5), control=normal(0, 1e-3)), stats.norm(1, 5), 1e-4),
        **{
            f"rho {rho}": (
                Difference(rho, treated=normal(1, 2), control=normal(0, 1)),
                stats.norm(1, np.sqrt(5 - 4 * rho)),
                1e-3,
            )
            for rho in (-0.9, 0.5, 0.99)
        },
    }


@pytest.mark.parametrize("name", cases())
def test_distribution_equals_scipy(name):
    distribution, truth, tolerance = cases()[name]
    points = truth.ppf(LEVELS)
    assert_allclose(distribution.cdf(points), LEVELS, atol=tolerance / 10)
    assert_allclose(distribution.log_prob(points), truth.logpdf(points), atol=tolerance)
    assert_allclose(distribution.quantile(LEVELS)[0], points, atol=tolerance * truth.std())
    assert_allclose(
        [distribution.mean()[0], distribution.std()[0]], [truth.mean(), truth.std()], atol=tolerance * truth.std()
    )
    third = truth.expect(lambda v: (v - 1) ** 3)
    assert_allclose(distribution.third_moment(1.0), third, atol=20 * tolerance * truth.std() ** 3)
    assert_allclose(distribution.expected_utility(np.tanh), truth.expect(np.tanh), atol=max(tolerance, 1e-6))
    assert_allclose(distribution.expected_utility(lambda v: v > 1.2), truth.sf(1.2), atol=1e-3)
    assert stats.kstest(distribution.sample(4000, 0)[0], truth.cdf).pvalue > 1e-3
    assert_array_equal(distribution.cdf([-np.inf, np.inf]), [0, 1])
    assert_array_equal(distribution.log_prob([-np.inf, np.inf]), [-np.inf, -np.inf])
    assert_allclose(distribution.quantile([0, 1])[0], truth.support())
    assert_array_equal(unpack(pack(distribution)).quantile(LEVELS), distribution.quantile(LEVELS))


def test_two_modes_convolve_to_three():
    arm = traced(TwoModes())
    distribution, points = difference(arm, arm), np.linspace(-8, 8, 33)
    parts = [(0.25, -6), (0.5, 0), (0.25, 6)]
    assert_allclose(distribution.cdf(points), sum(w * stats.norm.cdf(points, m, 0.5**0.5) for w, m in parts), atol=2e-4)
    assert_allclose(
        np.exp(distribution.log_prob(points)), sum(w * stats.norm.pdf(points, m, 0.5**0.5) for w, m in parts), atol=1e-3
    )
    assert_allclose(distribution.cdf(distribution.quantile(LEVELS)[0]), LEVELS, atol=1e-4)
    assert_allclose(distribution.std(), np.sqrt(18.5), rtol=1e-3)


def test_difference_keeps_its_far_tails():
    distribution, points = Difference(0.0, treated=normal(0, 1), control=normal(0, 1)), np.array([-30.0, -12, 9, 20])
    assert_allclose(distribution.log_prob(points), stats.norm.logpdf(points, 0, 2**0.5), atol=0.05)
    assert np.isfinite(distribution.log_prob([1e3, -1e6])).all()


@pytest.mark.parametrize("seed", range(4))
def test_truncated_difference_is_a_distribution(seed):
    rng = np.random.default_rng(seed)
    arms = [normal(rng.normal(0, 5), rng.lognormal(0, 1.5)) for _ in range(2)]
    distribution = with_truncation(difference(*arms), rng.choice([1e-3, 0.1]))
    points = np.linspace(*distribution.quantile([0, 1])[0], 4001)
    assert_allclose(integrate.trapezoid(np.exp(distribution.log_prob(points)), points), 1, atol=1e-3)
    assert_allclose(distribution.cdf(distribution.quantile(LEVELS)[0]), LEVELS, atol=1e-4)
    assert_allclose(distribution.std(), distribution.sample(200_000, 0).std(), rtol=0.01)
    assert_allclose(with_truncation(distribution, 0).std(), np.hypot(arms[0].scale, arms[1].scale))


@pytest.mark.parametrize(("rho", "scale"), [(1, 1), (-1, 3)])
def test_comonotonic_and_countermonotonic_outcomes(rho, scale):
    distribution = difference(traced(stats.norm(1, 2)), normal(0, 1), rho)
    assert_allclose(distribution.quantile([0.05, 0.5, 0.95])[0], stats.norm.ppf([0.05, 0.5, 0.95], 1, scale), atol=0.02)
    assert difference(normal(1, 1), normal(0, 1), 1).prob_positive() == 1


def test_makarov_bounds():
    low, high = difference(normal(1, 1), normal(0, 1)).prob_positive_bounds()
    assert_allclose([low[0], high[0]], [2 * stats.norm.cdf(0.5) - 1, 1], atol=1e-4)
    coin = np.array([[0.0, 1.0, 0.0, 1.0]])
    assert_allclose(paired(coin, np.sort(coin)).prob_positive_bounds(), [[0], [0.5]])
    treated, control = Exponential(np.array([-0.5]), np.array([2.0])), normal(0.3, 1)
    low, high = difference(treated, control).prob_positive_bounds()
    for rho in (-1, -0.5, 0.9, 1):
        assert low - 1e-3 <= difference(treated, control, rho).prob_positive() <= high + 1e-3


def test_samples_are_their_empirical_distribution():
    draws = np.random.default_rng(0).standard_normal((3, 101))
    distribution = EmpiricalDistribution(draws)
    assert_allclose(distribution.quantile(LEVELS), np.quantile(draws, LEVELS, axis=1, method="inverted_cdf").T)
    assert_allclose(distribution.prob_positive(), (draws > 0).mean(axis=1))
    assert_allclose([distribution.mean(), distribution.std()], [draws.mean(axis=1), draws.std(axis=1)])
    assert_allclose(distribution.expected_utility(np.exp), np.exp(draws).mean(axis=1))
    assert_array_equal(np.sort(distribution.sample(101)), np.sort(draws))
    with pytest.raises(Unsupported, match="no density"):
        distribution.log_prob(0)


def test_shapes_and_rows():
    distribution = with_truncation(difference(normal([0, 10, 20], [1, 2, 3]), normal([0, 0, 0], [1, 1, 1])), 0.01)
    assert_allclose(distribution.cdf([0, 10, 20]), 0.5)
    assert_allclose(distribution.quantile([0.5, 0.5, 0.5]), [[0] * 3, [10] * 3, [20] * 3], atol=1e-9)
    assert distribution.cdf([[1, 2]]).shape == (3, 2)
    assert distribution.sample(7).shape == (3, 7)
    assert_allclose(distribution[1].interval(0.8), np.array(distribution.interval(0.8))[:, 1:2])
    for bad in (
        lambda: distribution.cdf([1, 2]),
        lambda: distribution.quantile(95),
        lambda: distribution.interval(90),
        lambda: distribution.cdf(np.nan),
    ):
        with pytest.raises(InputError):
            bad()


@pytest.mark.parametrize("method", ["cdf", "log_prob", "quantile"])
@pytest.mark.parametrize(
    "masked",
    [
        np.ma.masked,
        np.ma.array([0.2, 0.7], mask=[False, True]),
        np.ma.array([[0, 1]], mask=[[True, False]]),
        [0.2, np.ma.masked],
        [np.ma.array([0.2]), np.ma.array([0.7], mask=True)],
    ],
    ids=["scalar", "floats", "integers", "list", "list of rows"],
)
def test_a_masked_value_is_refused_like_nan(method, masked):
    with pytest.raises(InputError, match=r"NaN|nan"):
        getattr(normal([0, 1], [1, 1]), method)(masked)


@pytest.mark.parametrize("method", ["cdf", "log_prob", "quantile"])
def test_a_masked_array_that_hides_nothing_is_accepted(method):
    evaluate = getattr(normal([0, 1], [1, 1]), method)
    found = evaluate(np.ma.array([0.2, 0.7], mask=False))
    assert type(found) is np.ndarray
    assert_array_equal(found, evaluate([0.2, 0.7]))


def test_a_masked_utility_counts_as_nan():
    distribution = EmpiricalDistribution(np.array([[-1.0, 4.0], [1.0, 9.0]]))
    assert_allclose(distribution.expected_utility(np.ma.sqrt), [np.nan, 2])


def uncertain(treated, control, rho, variance):
    mean = treated.mean() - control.mean()
    return UncertainEffect(treated, control, rho, mean, np.full(len(mean), variance), treated=treated, control=control)


@pytest.mark.parametrize("variance", [0.01, 1.0, 400.0])
@pytest.mark.parametrize("rho", [-1, 0, 0.7, 1])
def test_rho_couples_the_noise_and_leaves_the_error(rho, variance):
    truth = stats.norm(1, np.sqrt(5 - 4 * rho + variance))
    points = truth.ppf(LEVELS)
    for treated in (normal(1, 2), traced(stats.norm(1, 2))):
        effect = unpack(pack(uncertain(treated, normal(0, 1), rho, variance)))
        assert_allclose(effect.cdf(points), LEVELS, atol=2e-4)
        assert_allclose(effect.log_prob(points), truth.logpdf(points), atol=5e-3)
        assert_allclose(effect.quantile([0, *LEVELS, 1])[0], [-np.inf, *points, np.inf], atol=2e-3 * truth.std())
        assert_allclose(effect.std(), truth.std(), rtol=1e-3)
        assert stats.kstest(effect.sample(4000, 0)[0], truth.cdf).pvalue > 1e-3


@pytest.mark.parametrize("variance", [0.0, 0.04, 4.0])
def test_an_error_adds_to_skewed_noise(variance):
    effect = uncertain(Exponential(np.array([1.0]), np.array([0.7])), normal(2, 0.5), 0, variance)
    sd = np.sqrt(0.25 + variance)
    truth = stats.exponnorm(0.7 / sd, -1, sd)
    assert_allclose(effect.cdf(truth.ppf(LEVELS)), LEVELS, atol=1e-3)
    assert_allclose(effect.log_prob(truth.ppf(LEVELS)), truth.logpdf(truth.ppf(LEVELS)), atol=0.02)
    cut = with_truncation(effect, 0.05)
    assert variance < cut.std() ** 2 < effect.std() ** 2
    assert_allclose(with_truncation(cut, 0).cdf(0.3), effect.cdf(0.3))


@pytest.mark.parametrize(("mean", "sd"), [(1, 1e-9), (0.3, 0.1), (0.5, 1), (-2, 1), (5, 30)])
def test_the_bounds_are_averaged_over_the_error(mean, sd):
    error = stats.norm(mean, sd).ppf((np.arange(4000) + 0.5) / 4000)
    expected = (2 * special.ndtr(error / 2) - 1).clip(0).mean(), (2 * special.ndtr(error / 2)).clip(0, 1).mean()
    found = uncertain(normal(mean, 1), normal(0, 1), 0, sd**2).prob_positive_bounds()
    assert_allclose(np.ravel(found), expected, atol=3e-3)


def test_a_posteriors_error_survives_rho_and_reaches_the_bounds():
    # The two means share a large error, and their difference has an SD of 1.
    covariances = np.array([[[50.5, 50], [50, 50.5]]])
    effect = NormalPosterior(np.array([[0.0, 0.5]]), covariances, np.full(2, 1e-8)).effect(1.0)
    assert_allclose(effect.std(), 1)
    assert_allclose(effect.prob_positive_bounds(), np.full((2, 1), special.ndtr(0.5)), atol=1e-3)
    assert_allclose(effect.treated.std(), np.sqrt(50.5))

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from noflite.distributions import Discrete, difference
from noflite.distributions.packing import pack, unpack
from noflite.errors import Unsupported


def poisson(*means):
    support = np.arange(40.0)
    return Discrete(support, stats.poisson.cdf(support, np.array(means)[:, None]))


def coin(p):
    return Discrete(np.array([0.0, 1.0]), np.array([[1 - p, 1.0]]))


def test_the_difference_of_poissons_is_skellam():
    distribution, truth = difference(poisson(1, 4, 2), poisson(1, 2.5, 2))[1], stats.skellam(4, 2.5)
    points, levels = np.arange(-6, 9), [0.01, 0.3, 0.5, 0.95]
    assert_allclose(distribution.cdf(points + 0.5), truth.cdf(points))
    assert_allclose(distribution.log_prob(points), truth.logpmf(points))
    assert distribution.log_prob(0.5) == -np.inf
    assert_array_equal(unpack(pack(distribution)).quantile(levels)[0], truth.ppf(levels))
    assert_allclose(
        [distribution.mean()[0], distribution.std()[0], distribution.prob_positive()[0]],
        [truth.mean(), truth.std(), truth.sf(0)],
    )
    assert_allclose(distribution.expected_utility(np.abs), truth.expect(np.abs))
    assert_allclose(distribution.sample(50_000, 0).mean(), 1.5, atol=0.04)


@pytest.mark.parametrize("rho", [-0.8, 0.3, 0.95])
@pytest.mark.parametrize("control", [0.2, 0.5])
def test_coupled_coins_follow_the_bivariate_normal(rho, control):
    distribution = difference(coin(0.7), coin(control), rho)
    helped = stats.multivariate_normal(cov=[[1, -rho], [-rho, 1]]).cdf(stats.norm.ppf([0.7, 1 - control]))
    assert_array_equal(distribution.support, [-1, 0, 1])
    assert_allclose([distribution.prob_positive()[0], distribution.mean()[0]], [helped, 0.7 - control], atol=1e-5)


def test_masses_whose_sum_rounds_above_one_can_be_coupled():
    rounded = Discrete(np.array([0.0, 1.0]), np.array([[0.3, np.nextafter(1, 2)]]))
    assert_allclose(difference(rounded, coin(0.5), 0.4).cumulative, difference(coin(0.7), coin(0.5), 0.4).cumulative)


def test_the_extreme_couplings_of_coins_reach_the_bounds():
    ends = [difference(coin(0.7), coin(0.5), rho).prob_positive() for rho in (1, -1)]
    assert_allclose(ends, [[0.2], [0.5]])
    assert_allclose(difference(coin(0.7), coin(0.5)).prob_positive_bounds(), ends)


def test_binning_many_effects_keeps_the_mean_and_the_signs():
    rng = np.random.default_rng(0)
    support, masses = np.r_[0, np.sort(rng.lognormal(0, 1, 99))], rng.dirichlet(np.r_[60, np.ones(99)], 2)
    distribution = difference(*(Discrete(support, np.cumsum(arm)[None]) for arm in masses))
    gaps, joint = np.subtract.outer(support, support), np.outer(*masses)
    assert_allclose(
        [distribution.mean()[0], distribution.prob_positive()[0]],
        [(gaps * joint).sum(), joint[gaps > 0].sum()],
        atol=1e-6,
    )
    assert_allclose(distribution.cdf(0.7), joint[gaps <= 0.7].sum(), atol=0.01)
    with pytest.raises(Unsupported, match="no density"):
        distribution.log_prob(0)

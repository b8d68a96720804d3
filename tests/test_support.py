"""AutoNoflite's distributions: their support, their means, and the error in the mean effect."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from noflite import AutoNoflite, load
from noflite.distributions import Normal, SplineDistribution, average
from noflite.distributions.packing import pack, unpack
from noflite.models.auto.epistemic import EpistemicVariance
from noflite.models.auto.learners.base import Options
from noflite.models.auto.likelihoods import Additive, Transformed
from noflite.models.auto.means import Means
from noflite.models.auto.noise import fit_noise
from noflite.models.auto.ordered_probit import OrderedProbit
from noflite.models.auto.support import fit_likelihood
from noflite.observed import Observed

# Each gives the likelihood that suits it, the ends of its support, and the outcome's distribution given a score.
KINDS = {
    "normal": (Additive, -np.inf, np.inf, lambda s: stats.norm(s)),
    "far from 0": (Additive, -np.inf, np.inf, lambda s: stats.expon(20 + s)),
    "skewed means": (Additive, -np.inf, np.inf, lambda s: stats.norm(3 + 4 * np.exp(2 * s))),
    "costs": (Transformed, 0, np.inf, lambda s: stats.lognorm(1, scale=900 * np.exp(s))),
    "waits": (Transformed, 0, np.inf, lambda s: stats.expon(0, 3 + 0 * s)),
    "proportions": (Transformed, 0, 1, lambda s: stats.beta(3 * np.exp(s), 3)),
    "percentages": (Transformed, 0, 100, lambda s: stats.beta(20 * np.exp(s), 3, scale=100)),
    "counts": (OrderedProbit, 0, np.inf, lambda s: stats.nbinom(1, 1 / (1 + 90 * np.exp(s)))),
    "yes or no": (OrderedProbit, 0, 1, lambda s: stats.bernoulli(special.expit(2 * s - 1))),
}
QUICK = {"effort": 0.3, "without": ["wide", "narrow", "products"], "n_jobs": 1, "random_state": 0}


def study(kind, rows=1000):
    """Rows with an outcome of this kind, and their true means."""
    rng = np.random.default_rng(0)
    x, t = 0.6 * rng.normal(size=(rows, 1)), rng.random(rows) < 0.5
    outcome = KINDS[kind][3]
    y = outcome(x[:, 0] + 0.3 * t).rvs(random_state=rng).astype(float)
    arms = np.column_stack([outcome(x[:, 0] + 0.3 * arm).mean() for arm in (0, 1)])
    return Observed(x, t, y), Means((arms - y.mean()) / y.std(), np.ones((rows, 2)), np.zeros(rows))


def likelihood_of(table, means):
    return fit_likelihood(table, means, table.y.mean(), table.y.std())


def skewed_noises(rows):
    normal_scores = np.linspace(-8, 8, 65)
    noise = SplineDistribution.through(np.tile(2 * np.exp(0.4 * normal_scores), (rows, 1)), normal_scores)
    return [noise, Normal(np.full(rows, 0.7), np.full(rows, 0.5))]


HARD_MEANS = Means(
    arms=np.array([[0, 0], [-0.3, 0.4], [-50, 0.2], [0.1, 50], [0.2, 0.1]]),
    widening=np.array([[1, 3], [1.5, 1], [2, 2], [1, 1], [30, 30]]),
    effect_variance=np.array([0.5, 0, 0.01, 0.1, 400]),
)


@pytest.mark.parametrize("kind", KINDS)
def test_the_support_is_chosen_from_the_outcomes(kind):
    table, means = study(kind)
    expected, low, high, _ = KINDS[kind]
    likelihood = likelihood_of(table, means)
    assert type(likelihood) is expected
    assert likelihood.ends == (low, table.y.max() if kind == "counts" else high)


@pytest.mark.parametrize("zeros", [1, 15])
def test_a_few_zeros_among_positive_outcomes_are_a_point_mass(zeros):
    table, means = study("costs")
    table.y[:zeros] = 0
    likelihood = likelihood_of(table, means)
    outcome, _ = likelihood.outcomes([Normal(np.zeros(1000), np.ones(1000))] * 2, means)
    assert (outcome.cdf(-1e-6) == 0).all()
    assert 0.5 < outcome.cdf(0).mean() / (zeros / 1000) < 2.5


@pytest.mark.parametrize("kind", ["normal", "costs", "proportions", "counts", "yes or no"])
def test_no_noise_or_widening_moves_a_mean_or_leaves_the_support(kind):
    likelihood = likelihood_of(*study(kind))
    _, low, high, _ = KINDS[kind]
    projected = likelihood.project(HARD_MEANS.arms)
    assert_allclose(projected[:2], likelihood.shift + likelihood.scale * HARD_MEANS.arms[:2])
    for arm, outcome in enumerate(likelihood.outcomes(skewed_noises(5), HARD_MEANS)):
        assert_allclose(outcome.mean(), projected[:, arm], atol=1e-6 * likelihood.scale)
        assert_allclose(outcome.expected_utility(lambda y: y), projected[:, arm], atol=1e-3 * likelihood.scale)
        assert (outcome.std() > 0.005 * likelihood.scale).all()
        draws = outcome.sample(200, 0)
        assert low <= draws.min() <= draws.max() <= high
        assert (draws == draws.round()).all() == isinstance(likelihood, OrderedProbit)
        assert np.diff(average(outcome).cdf([low - 1e-6, high])) == pytest.approx(1)


@pytest.mark.parametrize("rho", [0, 0.6, 1, -1])
@pytest.mark.parametrize("kind", ["normal", "costs", "counts", "yes or no"])
def test_the_effect_keeps_its_mean_and_its_error(kind, rho):
    likelihood = likelihood_of(*study(kind))
    effect = likelihood.effect(skewed_noises(5), HARD_MEANS, rho)
    assert_array_equal(effect.mean(), likelihood.mean_effect(HARD_MEANS))
    assert effect.mean()[0] == 0
    assert_allclose(effect.expected_utility(lambda d: d), effect.mean(), atol=0.005 * likelihood.scale)
    assert effect.std()[0] > 0.99 * np.sqrt(0.5) * likelihood.scale
    assert effect.std()[-1] > likelihood.scale
    assert_array_equal(effect.treated.std(), likelihood.outcomes(skewed_noises(5), HARD_MEANS)[1].std())
    assert_allclose(
        unpack(pack(effect))[1:3].prob_positive_and_bounds(), np.array(effect.prob_positive_and_bounds())[:, 1:3]
    )
    if kind == "yes or no":
        assert_array_equal(effect.support, [-1, 0, 1])


def test_the_interval_for_the_mean_effect_is_normal_within_the_support():
    likelihood = likelihood_of(*study("yes or no"))
    low, high = likelihood.effect_interval(HARD_MEANS, 0.9)
    assert_allclose([low[0], high[0]], stats.norm.interval(0.9, 0, likelihood.scale * np.sqrt(0.5)))
    assert (low[-1], high[-1]) == (-1, 1)


@pytest.mark.parametrize("kind", ["costs", "waits", "skewed means"])
def test_other_units_rescale_the_answers(kind):
    table, means = study(kind)
    found = [
        likelihood_of(replace(table, y=unit * table.y), means).effect(skewed_noises(5), HARD_MEANS, 0).quantile(0.9)
        / unit
        for unit in (1, 3700)
    ]
    assert_allclose(*found, rtol=1e-6)


@pytest.mark.parametrize("kind", ["normal", "costs", "yes or no"])
def test_a_weight_counts_as_copies_do_in_the_likelihood(kind):
    table, means = study(kind)
    counts = np.where(table.y > table.y.mean(), 3, 1)
    copies = np.repeat(np.arange(len(table)), counts)
    standardisation = table.y.mean(), table.y.std()
    link = ("softplus", table.y.max()) if kind == "costs" else ()
    weighted = KINDS[kind][0].fit(replace(table, weight=counts / counts.mean()), means, *standardisation, *link)
    copied = KINDS[kind][0].fit(table[copies], means[copies], *standardisation, *link)
    assert_allclose(weighted.bounds(table, means), copied.bounds(table, means), rtol=2e-3, atol=2e-3)


def test_the_noise_is_that_of_the_weighted_rows():
    rng = np.random.default_rng(0)
    is_loud = rng.random(1500) < 0.5
    noise = np.where(is_loud, 2, 0.2) * rng.normal(size=1500)
    table = Observed(rng.normal(size=(1500, 1)), rng.random(1500) < 0.5, noise, weight=np.where(is_loud, 1.98, 0.02))
    options = Options(1500, 0.5, ["flows", "uneven_noise"], 0, "cpu", 1)
    fitted, _ = fit_noise(table.x, table, np.column_stack([noise, noise]), options)
    assert_allclose(fitted.distributions(fitted.parameters(table.x[:1]))[0].std(), 2, rtol=0.1)


def test_copies_in_a_cluster_and_uneven_weights_add_no_certainty():
    table, _ = study("normal")
    copies = np.repeat(np.arange(1000), 5)
    copied = replace(table[copies], cluster=copies)
    assert EpistemicVariance.fit(copied.x, copied, copied.y - copied.x[:, 0]).rows == pytest.approx(1000)
    halved = replace(table, weight=np.tile([2, 1e-9], 500))
    assert EpistemicVariance.fit(table.x, halved, table.y).rows == pytest.approx(500)


@pytest.mark.parametrize("kind", ["costs", "proportions", "counts"])
def test_a_fit_is_calibrated_on_its_support_and_can_be_saved(kind):
    table, _ = study(kind, 3000)
    AutoNoflite(**QUICK).fit(table.x[:1000], table.y[:1000], treatment=table.t[:1000]).save("model")
    held_out = table[1000 + np.flatnonzero(table.t[1000:])]
    outcome = load("model").outcome_distribution(held_out.x, 1)
    low, high = outcome.interval(0.9)
    assert 0.87 < np.mean((low <= held_out.y) & (held_out.y <= high)) < 0.93
    assert (outcome.cdf(-1e-6) == 0).all()


def test_widening_leaves_a_rare_arms_mean_where_it_is():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 3))
    t = rng.random(1000) < special.expit(1.5 * x[:, 0] - 1.5)
    y = (rng.random(1000) < 0.3) * rng.lognormal(3, 1, 1000)
    model = AutoNoflite(**QUICK).fit(x, y, treatment=t)
    control, treated = (model.outcome_distribution(x, arm).mean() for arm in (0, 1))
    assert treated.mean() == pytest.approx(y[t].mean(), rel=0.25)
    assert_allclose(treated - control, model.effect(x), atol=1e-6)


def test_shared_noise_leaves_the_error_in_the_mean_effect():
    covered = []
    for seed in range(6):  # the rows of one study err together
        rng = np.random.default_rng(seed)
        x, t = rng.normal(size=(1200, 4)), rng.random(1200) < 0.5
        effect = 1 + np.sin(2 * x[:, 1])
        y = x[:, 0] + t * effect + rng.normal(size=1200)
        model = AutoNoflite(**QUICK).fit(x[:800], y[:800], treatment=t[:800])
        low, high = model.effect_distribution(x[800:], rho=1).interval(0.9)
        covered.append(np.mean((low <= effect[800:]) & (effect[800:] <= high)))
    assert 0.8 < np.mean(covered) < 0.98
    assert model.effect_distribution([[0, 12, 0, 0]], rho=1).std() > y.std()


def test_a_negated_cost_has_the_mirrored_distribution():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(600, 2)), rng.random(600) < 0.5
    cost = np.exp(0.7 * x[:, 0] + 0.3 * t + rng.normal(size=600))
    plain, negated = (AutoNoflite(**QUICK).fit(x, sign * cost, treatment=t) for sign in (1, -1))
    first, second = plain.outcome_distribution(x[:50], 1), negated.outcome_distribution(x[:50], 1)
    assert_array_equal(second.cdf(0.0), 1)
    assert_allclose(second.cdf(second.quantile(0.2)), 0.2, atol=1e-6)
    assert np.median(np.abs(second.quantile([0.1, 0.7]) / first.quantile([0.9, 0.3]) + 1)) < 0.1
    assert np.median(np.abs(second.log_prob(-cost[:50]) - first.log_prob(cost[:50]))) < 0.1
    assert_allclose(negated.effect_distribution(x[:50]).mean(), negated.effect(x[:50]))


def test_errors_that_grow_with_the_mean_are_no_sign_of_an_end():
    table, means = study("skewed means")
    errors = 0.03 * (means.arms + table.y.mean() / table.y.std()) * np.random.default_rng(1).normal(size=(1000, 2))
    assert type(likelihood_of(table, replace(means, arms=means.arms + errors))) is Additive

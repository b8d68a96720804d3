from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special, stats

from noflite import AutoNoflite, assess, load
from noflite.errors import InputError, NofliteError
from noflite.models.auto.learners import LEARNERS, Learner, networks, per_arm
from noflite.models.auto.stacking import Stacking, simplex_weights


def fitted(outcome, rows=1200, columns=4, logit=lambda x: 0.5 * x[:, 0]):
    """A model of outcome(x, t), a SciPy distribution or a function of a generator, and new rows to judge it on."""
    rng = np.random.default_rng(0)
    x, new = rng.standard_normal((2, rows, columns))
    t = rng.random(rows) < special.expit(logit(x))
    distribution = outcome(x, t)
    y = distribution(rng) if callable(distribution) else distribution.rvs(random_state=rng)
    return AutoNoflite(effort=0.4, random_state=0).fit(x, y, treatment=t), new[:400]


def test_weights_equal_constrained_least_squares():
    errors = np.random.default_rng(0).uniform(-1, 1, (300, 4)) * [1, 0, 0, 0] + np.sign(
        np.sin(np.arange(1200))
    ).reshape(300, 4)
    errors = errors @ [[1, 0.2, 0, 0], [0, 1, 0, 0], [0, 0, 1, 2], [0, 0, 0, 0.1]]
    simplex = {"bounds": [(0, 1)] * 4, "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1}}
    best = optimize.minimize(lambda w: np.mean((errors @ w) ** 2), np.full(4, 0.25), tol=1e-12, **simplex)
    assert_allclose(simplex_weights(errors), best.x, atol=0.01)


def test_the_trimmed_mean_counts_a_member_by_its_weight():
    means = np.random.default_rng(0).standard_cauchy((3, 5, 7, 2))
    copies = means[[0, 0, 0, 2]].reshape(20, 7, 2)
    weights = np.array([0.75, 0, 0.25])
    assert_allclose(Stacking(weights, np.arange(3)).predict(means)[0], stats.trim_mean(copies, 0.2))
    assert_allclose(
        Stacking(weights, np.zeros(3)).predict(means)[0], stats.trim_mean(np.average(means, 0, weights), 0.2)
    )


def test_an_effect_that_grows_is_followed_past_every_training_outcome():
    def mean(x, t):
        return x[:, 2] + t * (x[:, 0] ** 2 + x[:, 0]) * (2 + x[:, 1])

    model, _ = fitted(lambda x, t: stats.norm(mean(x, t), 0.5))
    far = np.array([[4.5, 2, 0, 0]])
    assert_allclose(model.effect(far), mean(far, 1), rtol=0.05)


def test_products_are_not_sought_where_the_pursuit_earns_nothing():
    model, _ = fitted(lambda x, t: stats.norm(np.exp(x.sum(axis=1) / 6) + t, 0.2), rows=500, columns=20)
    assert ("pursuit" in model.learner_weights_, "products" in model.learner_weights_) == (True, False)


def test_a_long_table_gets_the_wide_networks_and_no_regressions_of_each_arm(make_table, monkeypatch):
    def learners(*without):
        model = AutoNoflite(effort=0.01, without=["index", "pursuit", "products", *without], n_jobs=1, random_state=0)
        return list(model.fit(table.x, table.y, treatment=table.t).learner_weights_)

    table = make_table(60)
    assert learners() == ["narrow", "ridge", "per_arm"]
    assert learners("narrow") == ["wide", "ridge", "per_arm"]
    monkeypatch.setattr(networks, "_ROWS_FOR_WIDE", 60)
    monkeypatch.setattr(per_arm, "_LARGE_ARM", 10)
    assert learners() == ["wide", "ridge"]
    assert learners("wide") == ["narrow", "ridge"]


def test_pure_noise_gives_no_effect_and_no_false_confidence():
    model, x = fitted(lambda x, t: stats.norm(0 * t), rows=400, columns=30)
    distribution = model.effect_distribution(x)
    assert np.sqrt(np.mean(distribution.mean() ** 2)) < 0.2
    assert_allclose(distribution.std().mean(), 2**0.5, rtol=0.12)


def test_skewed_and_uneven_noise_is_learned():
    def outcome(x, t):
        return stats.gamma(2, x[:, 0] + t, 0.5 * np.exp(0.5 * x[:, 1]))

    model, x = fitted(outcome, rows=2000)
    truth, distribution = outcome(x, 1), model.outcome_distribution(x, 1)
    for level in (0.05, 0.5, 0.95):
        assert np.abs(truth.cdf(distribution.quantile(level)) - level).mean() < 0.06
    y = truth.rvs(random_state=1)
    assert distribution.log_prob(y).mean() > stats.norm(truth.mean(), truth.std()).logpdf(y).mean()


def test_the_distribution_widens_where_an_arm_has_little_data():
    model, x = fitted(lambda x, t: stats.norm(np.sin(2 * x[:, 0]) + t), logit=lambda x: 4 * x[:, 0])
    treated, control = (model.outcome_distribution(x, arm).std() for arm in (1, 0))
    left, right = x[:, 0] < -1.5, x[:, 0] > 1.5
    assert treated[left].mean() > 1.3 * treated[right].mean()
    assert control[right].mean() > 1.3 * control[left].mean()


def test_a_binary_outcome_has_three_effects():
    def outcome(x, t):
        return stats.bernoulli(special.expit(1.5 * x[:, 0] + t * (1 + x[:, 1]) - 1))

    model, x = fitted(outcome, rows=2000)
    distribution = model.effect_distribution(x)
    assert_array_equal(np.unique(distribution.sample(50)), [-1, 0, 1])
    assert np.abs(distribution.prob_positive() - outcome(x, 1).mean() * (1 - outcome(x, 0).mean())).mean() < 0.05


@pytest.mark.parametrize(
    "outcome",
    [
        lambda x, t: stats.poisson(np.exp(0.5 + 0.6 * x[:, 0] + 0.5 * t)),
        lambda x, t: stats.binom(4, special.expit(x[:, 0] + t), loc=1),
    ],
    ids=["counts", "ratings"],
)
def test_whole_numbers_get_calibrated_masses(outcome):
    model, x = fitted(outcome)
    distribution, truth = model.outcome_distribution(x, 1), outcome(x, 1)
    draws = distribution.sample(20)
    assert (draws == draws.round()).all()
    assert draws.min() >= truth.support()[0].min()
    for value in (1, 2, 4):
        assert np.abs(distribution.cdf(value) - truth.cdf(value)).mean() < 0.045


def test_spending_that_is_mostly_zero():
    def buys(x, t):
        return special.expit(x[:, 0] + t - 1.5)

    best_estimates = []

    def spending(x, t):
        def draw(rng):
            y = (rng.random(len(t)) < buys(x, t)) * rng.lognormal(3, 0.7, len(t))
            # The doubly robust estimate with the true means and propensity, which shares this sample's luck.
            control, treated, chance = (
                np.exp(3.245) * buys(x, 0),
                np.exp(3.245) * buys(x, 1),
                special.expit(x[:, 0] / 2),
            )
            corrections = np.where(t, (y - treated) / chance, (control - y) / (1 - chance))
            best_estimates.append(np.mean(treated - control + corrections))
            return y

        return draw

    model, x = fitted(spending, rows=2000)
    distribution = model.outcome_distribution(x, 1)
    assert (distribution.cdf(-1e-6) == 0).all()
    assert np.abs(distribution.cdf(0) - (1 - buys(x, 1))).mean() < 0.06
    assert np.abs(distribution.cdf(20) - (1 - buys(x, 1) / 2)).mean() < 0.05
    # The average effect's standard error is about 0.9.
    assert_allclose(model.effect(x).mean(), best_estimates[0], atol=1.2)


@pytest.mark.parametrize("counts", [True, False])
def test_one_column_that_matters_is_found_in_a_wide_table(counts):
    rng = np.random.default_rng(0)
    x, t = rng.poisson(0.3, (500, 400)) if counts else rng.standard_normal((500, 400)), rng.random(500) < 0.5
    y = 3 * t * x[:, 123] + 0.3 * rng.standard_normal(500)
    table = sparse.csr_array(x) if counts else x
    model = AutoNoflite(effort=0.1, random_state=0).fit(table[:400], y[:400], treatment=t[:400])
    assert np.abs(model.effect(table[400:]) - 3 * x[400:, 123]).mean() < 0.2


def test_a_tiny_arm_is_refused():
    with pytest.raises(InputError, match="41 control and 9 treated"):
        AutoNoflite().fit(np.eye(50), np.arange(50), treatment=np.arange(50) < 9)


def test_the_distribution_widens_beyond_the_training_rows(make_table):
    table = make_table(400)
    model = AutoNoflite(effort=0.1, random_state=0).fit(table.x, table.y, treatment=table.t)
    inside, far = model.outcome_distribution([[0, 0, 0], [0, 0, 10]], 1).std()
    assert inside == pytest.approx(0.5, abs=0.1)
    assert far > 1.5 * table.y.std()


@dataclass(frozen=True)
class Waves(Learner):
    """A new learner, as one file would define it."""

    name = "waves"
    coefficients: np.ndarray

    @classmethod
    def fit(cls, table, options):
        return cls(np.linalg.lstsq(cls.basis(table.x, table.t), table.y)[0])

    def predict(self, x):
        return np.column_stack([self.basis(x, np.full(len(x), arm)) @ self.coefficients for arm in (0, 1)])[None]

    @staticmethod
    def basis(x, t):
        return np.column_stack([np.ones(len(x)), t * np.sin(20 * x[:, 0]), t * np.cos(20 * x[:, 0])])


def test_a_learner_added_to_the_list_is_stacked_named_and_saved():
    rng = np.random.default_rng(0)
    x, t = stats.zscore(rng.normal(size=(300, 2))), rng.random(300) < 0.5
    y = t * np.sin(20 * x[:, 0]) + 0.1 * rng.normal(size=300)
    LEARNERS.append(Waves)
    try:
        model = AutoNoflite(effort=0.02, n_jobs=1, random_state=0).fit(x, y, treatment=t)
        model.save("model")
        assert_allclose(load("model").effect(x), np.sin(20 * x[:, 0]), atol=0.1)
        assert load("model").learner_weights_["waves"] > 0.9
        assert sum(model.learner_weights_.values()) == pytest.approx(1)
        assert "waves" not in model.set_params(without=["waves"]).fit(x, y, treatment=t).learner_weights_
    finally:
        LEARNERS.remove(Waves)
    with pytest.raises(InputError, match="learner 'waves', which this noflite lacks"):
        load("model")


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ({"name": "pursuit"}, "a name of its own"),
        ({"predict": lambda self, x: np.zeros((len(x), 2))}, r"must predict \(members, rows, 2\)"),
        ({"predict": lambda self, x: np.full((1, len(x), 2), np.nan)}, "'waves' predicted NaN"),
        ({"state": lambda self: {"by_arm": {0: 1.0}}}, "'waves' must be plain data.*keys are text"),
    ],
)
def test_a_faulty_learner_is_named(flaw, message, make_table):
    table, others = make_table(60), ["index", "narrow", "wide", "pursuit", "products", "ridge"]
    LEARNERS.append(type("Faulty", (Waves,), flaw))
    try:
        with pytest.raises(NofliteError, match=message):
            AutoNoflite(effort=0.01, without=others, n_jobs=1).fit(table.x, table.y, treatment=table.t).save("model")
    finally:
        LEARNERS.pop()


def test_assess_reuses_the_fits_own_cross_fitting(make_table, monkeypatch):
    table, fits, fit = make_table(200), [], AutoNoflite._fit
    monkeypatch.setattr(AutoNoflite, "_fit", lambda model, rows: fits.append(len(rows)) or fit(model, rows))
    model = AutoNoflite(effort=0.05, random_state=0)
    fresh = assess(model, table.x, table.y, treatment=table.t).held_out
    assert (fits, hasattr(model, "seed_")) == ([200], False)
    reused = assess(model.fit(table.x, table.y, treatment=table.t), table.x, table.y, treatment=table.t).held_out
    assert fits == [200, 200]
    assert_array_equal(reused.log_likelihood, fresh.log_likelihood)
    assess(model, table.x, -table.y, treatment=table.t)
    assess(model.set_params(effort=0.02), table.x, table.y, treatment=table.t)
    assert len(fits) == 4


@pytest.mark.parametrize("rows", [100, 400])
def test_fitting_the_outcomes_shape_is_no_gain_from_the_covariates(rows):
    rng = np.random.default_rng(rows)
    x, t, y = rng.normal(size=(rows, 5)), rng.random(rows) < 0.5, rng.normal(size=rows)
    outcome = y if rows == 100 else np.exp(y) * (rng.random(rows) < 0.7)
    held_out = assess(AutoNoflite(effort=0.1, random_state=0), x, outcome, treatment=t).held_out
    gain = held_out.log_likelihood - held_out.baseline_log_likelihood
    assert gain.mean() < stats.sem(gain)


def test_held_out_predictions_are_calibrated_and_find_nothing_in_noise():
    rng = np.random.default_rng(0)
    x, t, y = rng.normal(size=(400, 20)), rng.random(400) < 0.5, rng.exponential(size=400)
    rows = assess(AutoNoflite(effort=0.3, random_state=0), x, y, treatment=t).held_out
    assert stats.kstest(rows.pit, "uniform").pvalue > 0.01
    assert stats.pearsonr(rows.means[np.arange(400), 1 * t], y, alternative="greater").pvalue > 0.05
    assert rows.log_likelihood.mean() < stats.expon.logpdf(y).mean()

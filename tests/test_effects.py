"""The effect stage against closed forms and known effects, and AutoNoflite on tables that used to mislead it."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax

from noflite import AutoNoflite, assess, load
from noflite.data.outliers import is_wild
from noflite.errors import InputError, WildValueWarning
from noflite.models.auto.effects import posterior
from noflite.models.auto.effects.posterior import TermPrior, sparse_posterior
from noflite.models.auto.effects.residuals import Residuals
from noflite.models.auto.effects.stage import EffectStage
from noflite.models.auto.effects.weighing import factor_on_proportional
from noflite.models.auto.first_stage import FirstStage
from noflite.observed import Observed


def first_stage(x, propensity, control, treated):
    zeros = np.zeros(len(x))
    return FirstStage(x, propensity, np.column_stack([control, treated]), np.column_stack([zeros, zeros]), zeros)


def study(seed, effect, rows=1500, noise=lambda rng, x: rng.normal(size=len(x))):
    """A confounded table, and a first stage that knows the propensity and the baseline but sees no effect."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    propensity = expit(x[:, 0])
    t = rng.random(rows) < propensity
    tau = effect(x) + np.zeros(rows)
    mean = x[:, 0] + propensity * tau
    return Observed(x, t, x[:, 0] + t * tau + noise(rng, x)), first_stage(x, propensity, mean, mean), tau


def estimate(table, first):
    return EffectStage.fit(table, first, seed=0)[0].predict(first)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def quick(x, y, t, seed=0, **design):
    return AutoNoflite(effort=0.15, n_jobs=1, random_state=seed).fit(x, y, treatment=t, **design)


def test_the_sparse_posterior_is_that_of_listing_every_model(monkeypatch):
    monkeypatch.setattr(posterior, "_REUSE", 0)
    monkeypatch.setattr(posterior, "_PARTICLES", 4000)
    monkeypatch.setattr(posterior, "_HOPELESS", np.inf)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 4)) + 0.5 * rng.normal(size=(150, 1))
    y = x @ [0.2, -0.15, 0, 0] + rng.normal(size=150)

    # A set of k terms can be drawn in k! orders, each term having the probability 1/4.
    models = [((), 1.0, posterior._NO_TERM)]
    for size, orders in enumerate([1, 2, 6, 24], start=1):
        chance = (
            posterior._SOME_TERMS * posterior._ONE_MORE ** (size - 1) * (1 - posterior._ONE_MORE) * orders / 4**size
        )
        for terms in combinations(range(4), size):
            models += [(terms, scale, chance * share) for scale, share in posterior._SCALES.items()]
    models += [((0, 1, 2, 3), scale / 2, share) for scale, share in posterior._DENSE_SCALES.items()]
    log_masses, means, second_moments = [], [], []
    for terms, scale, chance in models:
        prior = np.diag(np.isin(range(4), terms) * scale**2)
        marginal = x @ prior @ x.T + np.eye(150)
        gain = prior @ x.T @ np.linalg.inv(marginal)
        log_masses.append(np.log(chance) + stats.multivariate_normal.logpdf(y, cov=marginal))
        means.append(gain @ y)
        second_moments.append(prior - gain @ x @ prior + np.outer(means[-1], means[-1]))
    shares = softmax(log_masses)
    expected = shares @ means

    prior = TermPrior(np.full(4, 0.25), np.column_stack([range(4), [-1] * 4]), np.ones(4, bool))
    mean, covariance = sparse_posterior(x.T @ x, x.T @ y, prior, rng)
    assert_allclose(mean, expected, atol=2e-3)
    assert_allclose(covariance, np.tensordot(shares, second_moments, 1) - np.outer(expected, expected), atol=3e-4)


def test_noise_in_the_ensembles_effect_is_not_taken_for_heterogeneity():
    spreads = []
    for seed in range(5):
        table, first, _ = study(seed, lambda x: 0.3)
        noise = 0.2 * np.sin(3 * table.x[:, 2]) + 0.1 * table.x[:, 3]
        noisy = first_stage(table.x, first.propensity, *first.arms_with(0.3 + noise).T)
        noisy = replace(noisy, effect_disagreement=noise**2)
        spreads.append(estimate(table, noisy)[0].std())
    assert np.mean(spreads) < 0.04  # the ensemble's own is 0.17


@pytest.mark.parametrize(
    "effect",
    [lambda x: 0.5 * x[:, 1], lambda x: 1.0 * (x[:, 1] > 0.5), lambda x: 1.2 * (x[:, 1] > 0) * (x[:, 2] > 0)],
    ids=["line", "step", "product"],
)
def test_a_varying_effect_is_found(effect):
    table, first, tau = study(0, effect, rows=3000)
    assert rms(estimate(table, first)[0] - tau) < 0.4 * tau.std()


def test_the_effect_is_doubly_robust():
    table, first, _ = study(0, lambda x: 0.5, rows=12_000)
    zeros = np.zeros(len(table))
    wrong_mean = first_stage(table.x, first.propensity, zeros, zeros)
    wrong_propensity = first_stage(table.x, zeros + 0.5, table.x[:, 0], table.x[:, 0] + 0.5)
    assert table.y[table.t].mean() - table.y[~table.t].mean() > 1.2
    for stage in (wrong_mean, wrong_propensity):
        assert estimate(table, stage)[0].mean() == pytest.approx(0.5, abs=0.07)


def test_a_known_propensity_is_used_in_place_of_the_estimate():
    table, _, _ = study(0, lambda x: 0.5, rows=6000)
    zeros = np.zeros(len(table))
    y = table.y + 2 * np.sign(np.sin(40 * table.x[:, 2]))
    propensity = 0.5 + 0.3 * np.sign(np.sin(40 * table.x[:, 2]))  # no smooth function of x can stand in for it
    t = np.random.default_rng(1).random(len(table)) < propensity
    y += 0.5 * (t * 1.0 - table.t)
    blind = first_stage(table.x, zeros + 0.5, table.x[:, 0], table.x[:, 0])
    assert estimate(Observed(table.x, t, y), blind)[0].mean() > 2
    assert estimate(Observed(table.x, t, y, propensity=propensity), blind)[0].mean() == pytest.approx(0.5, abs=0.2)


def test_skewed_noise_helps_find_a_shift_but_the_average_stays_that_of_the_means():
    def skewed(rng, x):
        return (rng.lognormal(0, 1.3, len(x)) - np.exp(1.3**2 / 2)) / 4.9

    table, first, tau = study(0, lambda x: 0.15 * np.sign(x[:, 1]), noise=skewed)
    assert (estimate(table, first)[0] - tau).std() < 0.07

    # This treatment moves only a twentieth of the outcomes, and so leaves the bulk where it was.
    table, first, _ = study(0, lambda x: 0, rows=8000, noise=skewed)
    jackpot = 10.0 * table.t * (np.random.default_rng(1).random(len(table)) < 0.05)
    assert estimate(Observed(table.x, table.t, table.y + jackpot), first)[0].mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("design", ["plain", "clusters", "weights"])
def test_intervals_for_the_mean_effect_cover_it(design):
    covered, errors, variances = [], [], []
    for seed in range(24):
        rng = np.random.default_rng([1, seed])
        table, first, tau = study(seed, lambda x, seed=seed: 0.3 + 0.3 * (seed % 2) * x[:, 1], rows=600)
        if design == "weights":
            table = Observed(table.x, table.t, table.y, weight=rng.lognormal(size=600))
        if design == "clusters":
            cluster = np.arange(600) % 40
            t = cluster % 2 == 0
            y = table.x[:, 0] + t * tau + rng.normal(size=40)[cluster] + rng.normal(size=600)
            table = Observed(table.x, t, y, cluster=cluster)
            first = first_stage(table.x, np.full(600, 0.5), table.x[:, 0] + tau / 2, table.x[:, 0] + tau / 2)
        mean, variance = estimate(table, first)
        covered.append(np.mean(np.abs(mean - tau) < 1.96 * np.sqrt(variance)))
        errors.append(np.mean((mean - tau) ** 2))
        variances.append(variance.mean())
    assert np.mean(covered) > 0.89
    assert np.mean(variances) < 3 * np.mean(errors)


def test_many_weak_confounders_give_the_effect_that_least_squares_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 60))
    u = x.sum(axis=1) / 60**0.5
    t = rng.random(1000) < expit(u)
    y = u / 2 + rng.normal(size=1000)
    least_squares = np.linalg.lstsq(np.column_stack([t, np.ones(1000), x]), y)[0][0]
    assert rms(quick(x, y, t).effect(x) - least_squares) < 0.07


def test_a_confounding_category_of_many_levels_is_adjusted_for_and_saved():
    rng = np.random.default_rng(0)
    level = np.arange(2500) % 250
    u = rng.normal(size=250)[level]
    x = pd.DataFrame({"age": rng.normal(size=2500), "site": [f"site {code}" for code in level]})
    t = rng.random(2500) < expit(1.5 * u)
    model = quick(x, 2 * u + x["age"] + t + rng.normal(size=2500), t)
    assert rms(model.effect(x) - 1) < 0.2
    model.save("model")
    assert_allclose(load("model").effect_interval(x[:50]), model.effect_interval(x[:50]))


def test_a_wild_outcome_is_named_and_hardly_moves_the_other_rows():
    table, _, _ = study(0, lambda x: 1 + 0.5 * x[:, 1], rows=400)
    y = table.y.copy()
    y[7] = 9999
    with pytest.warns(WildValueWarning, match="9999 at position 7"):
        model = quick(table.x, y, table.t)
    clean, found = quick(table.x, table.y, table.t).summary(table.x), model.summary(table.x)
    assert rms(found["mean"] - clean["mean"]) < 0.1
    assert found["sd"].mean() == pytest.approx(clean["sd"].mean(), rel=0.05)
    with pytest.warns(WildValueWarning):
        rows = assess(model, table.x, y, treatment=table.t).held_out
    assert rows.pit[7] == 1
    assert np.corrcoef(rows.means[:, 0], table.x[:, 0])[0, 1] > 0.95  # so the others kept their places


def test_seeds_agree_under_heavy_tails():
    def wealth(rng, x):
        return np.exp(0.7 * x[:, 1]) * rng.standard_t(2.5, len(x))

    table, _, tau = study(0, lambda x: 0.6 * np.exp(0.5 * x[:, 1]), rows=3000, noise=wealth)
    first, second = (quick(table.x, table.y, table.t, seed).effect(table.x) for seed in (0, 1))
    assert np.corrcoef(first, second)[0, 1] > 0.9
    assert np.abs(first - tau).max() < 3


def test_sampling_weights_undo_a_selection_on_the_outcome():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3))
    t = rng.random(4000) < 0.5
    y = x[:, 0] + t + rng.normal(size=4000)
    chance = np.where(t & (y > x[:, 0] + 1), 0.2, 0.8)
    kept = rng.random(4000) < chance
    rows = x[kept], y[kept], t[kept]
    assert quick(*rows).effect(x).mean() < 0.65
    weighted = quick(*rows, sample_weight=1 / chance[kept])
    assert weighted.effect(x).mean() == pytest.approx(1, abs=0.12)
    assert weighted.outcome_distribution([[0, 0, 0]], 1).mean() == pytest.approx(1, abs=0.12)


def test_copies_of_every_row_make_no_interval_narrower():
    table, _, _ = study(0, lambda x: 0.5, rows=300)
    widths = []
    for copies in (1, 5):
        rows = table[np.tile(np.arange(300), copies)]
        low, high = quick(rows.x, rows.y, rows.t).effect_interval(table.x)
        widths.append(np.mean(high - low))
    assert 0.75 < widths[1] / widths[0] < 1.5


def test_a_treatment_that_multiplies_a_skewed_outcome_is_not_underestimated():
    ratios, covered = [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x, t = rng.normal(size=(1500, 4)), rng.random(1500) < 0.5
        baseline = np.exp(0.7 * x[:, 0] + 0.4 * x[:, 1]) / 4
        y = baseline * (1 + 0.5 * t) * rng.lognormal(-0.72, 1.2, 1500)
        mean, variance = estimate(Observed(x, t, y), first_stage(x, np.full(1500, 0.5), *[1.25 * baseline] * 2))
        ratios.append(mean.mean() / (0.5 * baseline.mean()))
        covered.append(np.mean(np.abs(mean - 0.5 * baseline) < 1.96 * np.sqrt(variance)))
    assert np.mean(ratios) == pytest.approx(1, abs=0.17)
    assert np.mean(covered) > 0.82  # short of 95%, as the shape of the proportion is only roughly known


def test_one_extreme_outcome_makes_no_subgroup_of_its_own():
    for seed in range(5):
        table, first, _ = study(seed, lambda x: 0, rows=800)
        table.y[0] += 40
        assert estimate(table, first)[0].std() < 0.15


def test_a_rare_arm_is_not_lent_the_other_arms_slope():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    t = rng.random(2000) < expit(-4 - 2.5 * x[:, 0])
    y = np.where(t, 0, 2 + 1.5 * x[:, 0]) + rng.normal(size=2000)
    assert rms(quick(x, y, t).outcome_distribution(x, 1).mean()) < 0.5


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (lambda chance: {"propensity": 0.05}, "doesn't fit the arms"),
        (lambda chance: {"propensity": 1 - chance}, "doesn't fit the arms"),
        (lambda chance: {"sample_weight": np.r_[1e9, np.ones(399)]}, "100% of the total weight"),
    ],
)
def test_a_design_that_cannot_be_right_is_refused(design, message):
    table, first, _ = study(0, lambda x: 1, rows=400)
    with pytest.raises(InputError, match=message):
        quick(table.x, table.y, table.t, **design(first.propensity))


@pytest.mark.parametrize(("code", "usual"), [(-999, np.linspace(25, 370, 400)), (9, np.arange(400) % 2)])
def test_common_codes_for_missing_are_wild(code, usual):
    assert np.flatnonzero(is_wild(np.r_[usual, [code] * 3])).tolist() == [400, 401, 402]


@pytest.mark.parametrize("true_factor", [0.3, 1.0])
def test_a_proportional_part_is_reconciled_with_the_unweighted_average(true_factor):
    rng = np.random.default_rng(0)
    scale = rng.choice([0.5, 3.0], 40_000, p=[0.8, 0.2])
    treatment, proportional = rng.choice([-0.5, 0.5], 40_000), 2 * (scale - 0.5)
    outcome = treatment * true_factor * proportional + scale * rng.normal(size=40_000)
    residuals = Residuals(outcome / scale, treatment / scale, np.ones(40_000), None, 1 / scale[:, np.newaxis])
    assert factor_on_proportional(residuals, proportional, proportional, scale) == pytest.approx(true_factor, abs=0.05)

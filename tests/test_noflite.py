import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from noflite import Noflite
from noflite.models.batch import fit_many
from noflite.models.noflite.flows import LAYERS
from noflite.observed import Observed

VARIANTS = [
    *({"flow": flow, "prior": prior} for flow in LAYERS for prior in ("normal", "student")),
    *({"metalearner": kind, "conditioning": given} for kind in "ST" for given in ("x", "xt", "t", "none")),
    {"flow_layers": 0, "prior": "student", "metalearner": "S", "encoder_layers": 2},
    {"conditioner_layers": 0, "conditioning": "xt", "prior_layers": 1, "noise_x": 0.1, "flow_units": 1},
    {"flow": "spline", "flow_units": 1, "hidden": 1, "noise_x": 0.1, "batch_size": 1},
]


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_the_predicted_distribution_is_the_density_that_was_trained(settings, make_table):
    table = make_table(200)
    model = Noflite(**{"steps": 40, "flow_layers": 2, "random_state": 0} | settings)
    model.fit(table.x, table.y, treatment=table.t)
    parameters = torch.tensor(model._predict(model.network_.parameters, table.x[:5]))
    slack = 5 if (model.flow, model.prior) == ("gaussianization", "student") else 1  # its tails use up the knots
    for arm in (0, 1):
        distribution = model.outcome_distribution(table.x[:5], arm)
        points = distribution.quantile([1e-6, 0.01, 0.2, 0.5, 0.7, 0.99, 1 - 1e-6])
        mean, log_scale, raw = parameters[:, arm, :1], parameters[:, arm, 1:2], parameters[:, arm, 2:, None]
        standardised = torch.tensor((points - table.y.mean()) / table.y.std())
        latent, log_slope = (part[:, 0] for part in model.network_.flow(standardised[:, None], raw))
        prior = stats.t(5, mean, log_scale.exp()) if model.prior == "student" else stats.norm(mean, log_scale.exp())
        assert_allclose(distribution.cdf(points), prior.cdf(latent), atol=5e-4 * slack)
        exact = prior.logpdf(latent) + log_slope.numpy() - np.log(table.y.std())
        assert_allclose(distribution.log_prob(points), exact, atol=0.03 * slack)


@pytest.mark.parametrize("flow", LAYERS)
def test_a_flow_learns_skewed_noise(flow):
    rng = np.random.default_rng(0)
    x, t = rng.standard_normal((3000, 1)), rng.random(3000) < 0.5
    y = rng.exponential(size=3000) + t
    model = Noflite(flow=flow, flow_layers=2, flow_units=6, conditioning="t", steps=400, random_state=0)
    distribution = model.fit(x[:2000], y[:2000], treatment=t[:2000]).outcome_distribution(x[2000:], 1)
    best_normal = -stats.norm.entropy()  # -1.42, against the true distribution's -1
    assert distribution.log_prob((y + ~t)[2000:]).mean() > best_normal + 0.25


def test_the_defaults_are_calibrated(make_table):
    table, test = make_table(1000, columns=10), make_table(1000, seed=1, columns=10)
    distribution = Noflite(random_state=0).fit(table.x, table.y, treatment=table.t).effect_distribution(test.x)
    truth, (low, high) = stats.norm(2 + test.x[:, 1], 0.5**0.5), distribution.interval(0.9)
    assert 0.86 < np.mean(truth.cdf(high) - truth.cdf(low)) < 0.94
    assert np.sqrt(np.mean((distribution.mean() - truth.mean()) ** 2)) < 0.25
    assert np.isinf(distribution[:3].quantile([0, 1])).all()


def small_study(rows, columns, slope, seed):
    """A confounder with this slope, useless columns and a category, and an effect of 1.5."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    x[:, -3:] = np.eye(3)[rng.integers(3, size=rows)]
    t = rng.normal(size=rows) < 0.5 * x[:, 0]
    return Observed(x, t, slope * x[:, 0] + 1.5 * t + rng.normal(size=rows))


@pytest.mark.parametrize(("rows", "columns", "slope"), [(120, 6, 1.5), (60, 6, 1.5), (300, 20, 0.6)])
def test_the_defaults_find_the_signal_in_a_small_table(rows, columns, slope):
    tables = [small_study(rows, columns, slope, seed) for seed in range(4)]
    models = [Noflite(steps=500, n_jobs=1, random_state=seed) for seed in range(4)]
    assert fit_many(models, tables, None) == [None] * 4
    x = small_study(300, columns, slope, seed=9).x
    for model in models:
        error = model.outcome_distribution(x, 0).mean() - slope * x[:, 0]
        assert error.std() < 0.65 * slope  # a constant's is the slope
    assert np.mean([model.effect(x) for model in models]) == pytest.approx(1.5, abs=0.35)


def test_a_numeric_l1_pulls_every_weight_to_zero(make_table):
    table = make_table(100)
    model = Noflite(l1=5.0, steps=200, random_state=0).fit(table.x, table.y, treatment=table.t)
    assert max(np.abs(weight).max() for weight in model.weights_.values()) < 0.01


def test_truncation_cuts_each_arm_at_prediction_only(make_table):
    table = make_table(100)
    model = Noflite(steps=20, random_state=0).fit(table.x, table.y, treatment=table.t)
    ends = model.outcome_distribution(table.x, 0).quantile([0.05, 0.95])
    assert_allclose(model.set_params(truncation=0.05).outcome_distribution(table.x, 0).quantile([0, 1]), ends)


def test_the_mmd_penalty_balances_the_arms(make_table):
    table, gaps = make_table(400), []
    for mmd in (0, 30):
        model = Noflite(steps=150, mmd=mmd, random_state=0).fit(table.x, table.y, treatment=table.t)
        phi = model._predict(lambda weights, x, net=model.network_: net._balancer(weights, x)[0, 0].T, table.x)
        gaps.append(np.sum((phi[table.t].mean(axis=0) - phi[~table.t].mean(axis=0)) ** 2))
    assert gaps[1] < gaps[0] / 20

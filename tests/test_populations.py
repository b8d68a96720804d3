"""INFs, their comparators, and the population distributions of every other model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from noflite.baselines.cnf import CNF
from noflite.baselines.cnf_ts import CNFSeries, series_density
from noflite.baselines.dkme import DKME
from noflite.baselines.kde import KDE
from noflite.baselines.mdn import MDN, MixtureHead
from noflite.baselines.smoothing import kernel_estimate
from noflite.baselines.tarnet import NormalHead, TARNet
from noflite.datasets.polynomial import Polynomial
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge

from noflite import AutoNoflite, INFs, Noflite, load
from noflite.distributions import Discrete, EmpiricalDistribution, Normal, NormalMixture, average, truncate
from noflite.errors import InputError, Unsupported
from noflite.harness.composing import compose
from noflite.harness.runner import run
from noflite.metrics.population import wasserstein
from noflite.models.batch import fit_many
from noflite.models.infs.correction import Histogram, correction_weights
from noflite.models.infs.heads import SplineHead
from noflite.models.infs.target import TargetFlows
from noflite.training.network import Member
from noflite.training.stack import Stack
from noflite.training.trainer import train

QUICK = {"steps": 300, "optimizer": "adam", "lr": 0.02, "batch_size": 128}
MODELS = {
    "infs": INFs(steps=300, target_steps=200, target_lr=0.03),
    "infs_uncorrected": INFs(correction=False, steps=300, target_steps=200, target_lr=0.03),
    "cnf": CNF(**QUICK),
    "cnf_ts": CNFSeries(**QUICK),
    "tarnet": TARNet(**QUICK),
    "mdn": MDN(**QUICK),
    "kde": KDE(**QUICK),
    "dkme": DKME(block=700),
    "noflite": Noflite(steps=200),
    "auto": AutoNoflite(effort=0.15),
}


def fit(model, table):
    return clone(model).set_params(random_state=0).fit(table.x, table.y, treatment=table.t)


def mass(distribution):
    grid = np.linspace(*np.ravel(distribution.interval(1 - 1e-6)), 200_001)
    return integrate.trapezoid(np.exp(distribution.log_prob(grid)), grid)


@pytest.mark.parametrize("name", MODELS)
def test_learns_each_arms_distribution_despite_confounding(name, make_table):
    table = make_table(2000)
    model = fit(MODELS[name], replace(table, y=100 + 10 * table.y))
    for arm, truth in enumerate([stats.norm(100, 10 * 1.25**0.5), stats.norm(120, 15)]):
        distribution, points = model.interventional_distribution(arm), truth.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
        assert_allclose(distribution.cdf(points), truth.cdf(points), atol=0.055)
        assert mass(distribution) == pytest.approx(1, abs=1e-3)
        assert distribution.mean()[0] == pytest.approx(truth.mean(), abs=1.8)
        assert distribution.sample(7).shape == (1, 7)
        assert np.isfinite(distribution.log_prob([-500.0, 900.0])).all()
    assert_allclose(model.quantile_effect([0.16, 0.84]), [16.2, 23.8], atol=2.5)


def test_the_two_polynomial_distributions_are_told_apart():
    model = fit(INFs(), Polynomial(b=3, rows=10_000).load(0).train)
    for arm, below_five in enumerate([0.514, 0.639]):
        assert model.interventional_distribution(arm).cdf(5.0)[0] == pytest.approx(below_five, abs=0.03)
        assert mass(model.interventional_distribution(arm)) == pytest.approx(1, abs=1e-3)


def test_the_defaults_do_not_overfit_a_small_wide_table(make_table):
    model, new = fit(INFs(target_steps=1), make_table(400, columns=25)), make_table(1000, seed=1, columns=25)
    pit_values = np.where(new.t, *(model.outcome_distribution(new.x, arm).cdf(new.y) for arm in (1, 0)))
    assert np.mean(np.abs(pit_values - 0.5) < 0.45) == pytest.approx(0.9, abs=0.07)


def test_one_heavily_weighted_row_gets_no_spike():
    edges, points, flows = np.linspace(-4, 4, 161), np.linspace(-1, 1, 2001), TargetFlows(1, SplineHead(10))
    masses = 0.98 * np.diff(stats.norm.cdf(edges)) + 0.02 * (np.arange(160) == 80)  # a weight of 20 in 1,000 rows
    cells = TargetFlows.settings([Histogram(edges, masses)] * 2, 0, 1)
    settings = [cells | {"lr": 0.03, "smoothing": smoothing / 1000} for smoothing in (0, INFs().smoothing)]
    distributions = (
        flows.distributions(w, cells["box"])
        for w in train([Member(flows, 1000, 0, (0, 0), {}, own) for own in settings])
    )
    rough, smooth = (np.exp(distribution[0].log_prob(points)).max() for distribution in distributions)
    assert smooth < 0.5 < rough


def test_the_correction_rescues_a_wrong_outcome_model(make_table):
    class Wrong(INFs):
        def _outcomes(self, x):
            return (Normal(np.full(len(x), 0.5), np.full(len(x), 2.0)),) * 2

        def _propensity(self, x):
            return special.expit(0.7 * x[:, 0] - 0.4)

    errors = {}
    for correction in (True, False):
        model = fit(Wrong(correction=correction, steps=1, target_steps=300, target_lr=0.03), make_table(8000))
        distributions = zip(map(model.interventional_distribution, (0, 1)), [(0, 1.25**0.5), (2, 1.5)], strict=True)
        levels = np.linspace(0.02, 0.98, 49)
        errors[correction] = [
            np.abs(distribution.cdf(stats.norm.ppf(levels, *truth)) - levels).max()
            for distribution, truth in distributions
        ]
    assert max(errors[True]) < 0.025
    assert min(errors[False]) > 0.2


def test_rows_unlikely_to_be_in_their_arm_give_no_correction():
    control, treated = correction_weights(np.array([True, True, False, True]), np.array([0.25, 0.049, 0.5, 0.0]))
    assert_allclose(treated, [4, 0, 0, 0])
    assert_allclose(control, [0, 0, 2, 0])


def test_negative_masses_are_pooled_and_not_clipped():
    assert_allclose(Histogram(np.arange(5.0), np.array([0.3, 0.4, -0.2, 0.5])).proper().masses, [0.3, 0.3, 0, 0.4])


@pytest.mark.parametrize("head", [SplineHead(6), SplineHead(6, shift=True), MixtureHead(3), NormalHead()], ids=repr)
def test_a_heads_distribution_is_the_density_that_it_trains(head):
    rng, box = np.random.default_rng(0), np.array([1.0, 5.0])
    raw, y = rng.normal(0, 0.7, (40, head.outputs + head.free)), rng.normal(0, 4, 40)
    outputs, free = torch.tensor(raw.T)[None, None].split([head.outputs, head.free], dim=2)
    trained = head.log_density(torch.tensor(y).view(1, 1, 1, -1), outputs, free, torch.tensor(box[None]))
    distribution = head.distribution(raw, box)
    assert_allclose(distribution.log_prob(y), trained.ravel(), atol=1e-8)
    assert_allclose(distribution.cdf(distribution.quantile(0.2)), 0.2, atol=1e-6)
    assert mass(distribution[0]) == pytest.approx(1, abs=1e-3)
    assert_allclose(distribution.mean(), distribution.quantile((np.arange(4000) + 0.5) / 4000).mean(axis=1), atol=0.02)


def test_an_average_of_rows_is_their_mixture_far_into_the_tails():
    rng = np.random.default_rng(0)
    rows = Normal(rng.normal(0, 3, 900) ** 2, np.exp(rng.normal(0, 0.5, 900)))
    distribution, points = average(rows), np.r_[-40, np.linspace(-3, 30, 50)]
    exact = stats.norm(rows.loc[:, None], rows.scale[:, None])
    assert_allclose(distribution.cdf(points), exact.cdf(points).mean(axis=0), atol=5e-4)
    assert_allclose(
        distribution.log_prob(points), special.logsumexp(exact.logpdf(points), 0, 1 / 900), atol=0.05, rtol=0.01
    )
    same = NormalMixture(rows.loc[None], rows.scale[None], np.full((1, 900), -np.log(900)))
    assert_allclose([distribution.mean(), distribution.std()], [same.mean(), same.std()], rtol=5e-3)
    cut = truncate(rows, 0.05)
    assert_allclose(average(cut).cdf(points), cut.cdf(points[None]).mean(0), atol=2e-3)
    assert average(Discrete(np.array([0.0, 1.0]), np.array([[0.2, 1], [0.6, 1]]))).mean() == pytest.approx(0.6)
    assert average(EmpiricalDistribution(np.array([[0.0, 1.0], [2.0, 3.0]]))).cdf(0.5) == pytest.approx(0.25, abs=0.01)


def test_the_series_is_the_projection_onto_its_cosines():
    def density(y):
        return (1 + 0.5 * np.cos(3 * np.pi * (y - 2) / 4)) / 4

    edges, points = np.linspace(2, 6, 2001), np.linspace(2, 6, 9)
    cells = Histogram(edges, density(edges[1:] - 0.001) * 0.002)
    assert_allclose(series_density(cells, 2, 6, 10, points), density(points), atol=1e-5)


def test_the_kernel_estimate_is_scipys_at_silvermans_bandwidth():
    y, points = np.random.default_rng(0).uniform(0, 4, 3000), np.linspace(0, 4, 9)
    distribution = kernel_estimate(y, np.full(3000, 1 / 3000), y, y)
    assert_allclose(np.exp(distribution.log_prob(points)), stats.gaussian_kde(y, 0.9 * 3000**-0.2)(points), rtol=5e-3)


def test_dkme_weights_are_those_of_kernel_ridge_regression(make_table):
    table = make_table(200)
    gamma = 1 / (5 * np.median(pdist(table.x, "sqeuclidean")))
    ridge = KernelRidge(alpha=table.t.sum() * 0.01, kernel="rbf", gamma=gamma).fit(table.x[table.t], table.y[table.t])
    weights = DKME(scale=5, ridge=0.01).weights(table.x, table.t)
    assert weights @ table.y[table.t] == pytest.approx(ridge.predict(table.x).mean())


def test_wasserstein_is_scipys():
    y = np.random.default_rng(0).exponential(2, 700)
    expected = stats.wasserstein_distance(y, stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000, 1, 1.5))
    assert wasserstein(Normal(np.array([1.0]), np.array([1.5])), y) == pytest.approx(expected, rel=5e-3)


def test_what_cannot_be_answered_is_refused(make_table):
    table = make_table(60)
    for model in (INFs(), DKME()):
        with pytest.raises(InputError, match="only 2 values"):
            fit(model, replace(table, y=1.0 * (table.y > 1)))
    with pytest.raises(Unsupported, match="population alone"):
        fit(DKME(), table).effect(table.x)
    old = load(Path(__file__).parent / "saved" / "format1_constant.model")
    with pytest.raises(Unsupported, match="rows as X"):
        old.interventional_distribution(1)


def test_the_population_is_the_training_rows_as_they_were(make_table):
    table = make_table(80)
    model, rows = fit(Noflite(steps=5), table), table.x.copy()
    table.x[:] = 9
    mean = model.interventional_distribution(1).mean()
    assert mean == pytest.approx(model.interventional_distribution(1, rows).mean())
    assert mean == pytest.approx(model.outcome_distribution(rows, 1).mean().mean(), abs=1e-3)


@pytest.fixture
def trained(monkeypatch):
    """The class of each stack's network, in the order of training."""
    names, original = [], Stack.train
    monkeypatch.setattr(Stack, "train", lambda self: names.append(type(self.first.network).__name__) or original(self))
    return names


def test_a_first_stage_is_reused_only_from_the_given_cache(trained, make_table, tmp_path):
    table, counts, effects = make_table(60), [], []
    for cache in (tmp_path / "shared", tmp_path / "shared", None):
        model = CNF(steps=5, random_state=0)
        assert fit_many([model], [table], cache) == [None]
        counts.append(len(trained))
        effects.append(model.effect(table.x))
    assert counts == [1, 1, 2]
    assert_allclose(effects[1], effects[0], rtol=0)


def test_a_first_stage_is_trained_once_for_the_methods_that_share_it(trained):
    for name in ("infs", "cnf_ts", "cnf", "infs_uncorrected"):
        steps = ["model.steps=5"]
        if name.startswith("infs"):
            steps.append("model.target_steps=5")
        (cell,) = run(compose(["dataset=polynomial", "replications=1", f"model={name}", *steps])).cells
        assert len(cell.values) == 8
    assert trained == ["NuisanceNetwork", "TargetFlows", "NuisanceNetwork", "TargetFlows"]

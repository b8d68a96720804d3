"""INFs, their comparators, and the population distributions of every other model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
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
from scipy import integrate, signal, special, stats
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge

from noflite import AutoNoflite, INFs, Noflite, load
from noflite.cli import main
from noflite.distributions import Discrete, EmpiricalDistribution, Normal, NormalMixture, average, truncate
from noflite.errors import InputError, Unsupported
from noflite.harness.composing import compose
from noflite.harness.runner import run
from noflite.metrics.population import wasserstein
from noflite.models.batch import fit_many
from noflite.models.infs.correction import Histogram, correction_weights, one_step
from noflite.models.infs.heads import SplineHead
from noflite.models.infs.target import TargetFlows
from noflite.observed import Observed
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


def class_name(model):
    return type(model).__name__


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


def peaks(distribution, points):
    """The density's heights at its peaks, without those that rise less than a twentieth of the highest."""
    density = np.exp(distribution.log_prob(points)).ravel()
    return density[signal.find_peaks(density, prominence=density.max() / 20)[0]]


class Wrong(INFs):
    """Its outcome model ignores the data."""

    def _outcomes(self, x):
        return (Normal(np.full(len(x), 0.5), np.full(len(x), 2.0)),) * 2


def test_the_roughness_penalty_removes_a_spike_that_few_rows_show():
    edges, points, flows = np.linspace(-4, 4, 161), np.linspace(-1, 1, 2001), TargetFlows(1, SplineHead(10))
    masses = 0.98 * np.diff(stats.norm.cdf(edges)) + 0.02 * (np.arange(160) == 80)
    cells = TargetFlows.settings([Histogram(edges, masses)] * 2, 0, 1)
    settings = cells | {"lr": 0.03, "smoothing": INFs().smoothing / np.array([100_000, 200])}
    (weights,) = train([Member(flows, 1000, 0, (0, 0), {}, settings)])
    many, few = np.exp(flows.distributions(weights, cells["box"]).log_prob(points[None])).max(axis=1)
    assert few < 0.5 < many


def test_one_heavily_weighted_row_gets_no_spike():
    rng = np.random.default_rng(0)
    x, y, t = rng.normal(size=(400, 1)), rng.normal(size=400), np.arange(400) % 2 == 0
    propensity = np.full(400, 0.5)
    propensity[0], y[0] = 0.051, 1.0  # this row is 5% of the treated arm's estimate
    model = Wrong(steps=1, target_steps=500, target_lr=0.03, random_state=0)
    model.fit(x, y, treatment=t, propensity=propensity)
    assert peaks(model.interventional_distribution(1), np.linspace(-4, 4, 2001)) == pytest.approx([0.39], abs=0.07)


def test_rows_beyond_an_arms_outcomes_make_no_spike():
    data = Polynomial(b=3)
    table, points = data.load(8).train, np.linspace(-10, 25, 2001)
    model = fit(INFs(target_steps=500, target_lr=0.03), table)
    for arm, truth in enumerate(data.populations()):
        assert peaks(model.interventional_distribution(arm), points).max() < 1.5 * peaks(truth, points).max()
        assert model.outcome_distribution(table.x, arm).std().min() > 0.5  # the noise's SD is 1


@pytest.mark.parametrize("settings", [{}, {"shift": False, "sparsity": 0, "bins": 20, "noise_r": 0.1}], ids=str)
def test_a_dozen_treated_rows_make_no_comb(settings):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(1000, 3)), np.arange(1000) < 12
    table = Observed(x, t, x[:, 0] + t + rng.normal(size=1000))
    model = fit(INFs(steps=400, target_steps=500, target_lr=0.03, **settings), table)
    (height,) = peaks(model.interventional_distribution(1), np.linspace(-6, 8, 2001))
    assert height < 2 * stats.norm(1, 2**0.5).pdf(1)


def test_a_rare_arm_is_corrected():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(4000, 2)), np.arange(4000) < 110
    table = Observed(x, t, 3 * t + rng.normal(size=4000))
    model = fit(Wrong(steps=600, target_steps=300, target_lr=0.03), table)
    assert model.interventional_distribution(1).mean()[0] == pytest.approx(3, abs=0.3)
    assert one_step(model, table)[1].effective_rows == pytest.approx(110, rel=0.1)


def test_a_known_propensity_replaces_the_learned_one():
    rng = np.random.default_rng(0)
    x, stratum = rng.normal(size=(4000, 1)), rng.random(4000) < 0.5  # the design used a stratum that x lacks
    propensity = np.where(stratum, 0.8, 0.2)
    t = rng.random(4000) < propensity
    y = 2 * stratum + t + rng.normal(size=4000)
    model = INFs(steps=100, target_steps=300, target_lr=0.03, random_state=0)
    assert model.fit(x, y, treatment=t).quantile_effect(0.5) > 2
    assert model.fit(x, y, treatment=t, propensity=propensity).quantile_effect(0.5) == pytest.approx(1, abs=0.2)
    with pytest.raises(InputError, match="correction=True"):
        INFs(correction=False).fit(x, y, treatment=t, propensity=propensity)


def test_the_correction_rescues_a_wrong_outcome_model(make_table):
    class RightPropensity(Wrong):
        def _propensity(self, x):
            return special.expit(0.7 * x[:, 0] - 0.4)

    errors = {}
    for correction in (True, False):
        model = fit(RightPropensity(correction=correction, steps=1, target_steps=300, target_lr=0.03), make_table(8000))
        distributions = zip(map(model.interventional_distribution, (0, 1)), [(0, 1.25**0.5), (2, 1.5)], strict=True)
        levels = np.linspace(0.02, 0.98, 49)
        errors[correction] = [
            np.abs(distribution.cdf(stats.norm.ppf(levels, *truth)) - levels).max()
            for distribution, truth in distributions
        ]
    assert max(errors[True]) < 0.025
    assert min(errors[False]) > 0.2


def test_the_cut_on_the_correction_is_relative_to_the_arms_share():
    control, treated = correction_weights(np.array([True, True, False, False]), np.array([0.25, 0.049, 0.5, 0.951]))
    assert_allclose(treated, [4, 0, 0, 0])
    assert_allclose(control, [0, 0, 2, 0])
    _, treated = correction_weights(np.arange(100) < 2, np.r_[0.002, 0.001, np.full(98, 0.02)])
    assert_allclose(treated[:2], [500, 0])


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


NOT_CONTINUOUS = {
    "binary": (lambda y, t: 1.0 * (y > 1), "only 2 values"),
    "a scale of five": (lambda y, t: y.round().clip(-1, 3), "only 5 values"),
    "mostly zero": (lambda y, t: np.exp(y) * (np.arange(len(y)) % 10 < 3), "is 0 in .* of the control rows"),
    "zero in one arm": (lambda y, t: np.where(t, y, y.clip(0)), "is 0 in .* of the control rows"),
    "a ceiling": (lambda y, t: y.clip(max=3), "is 3 in .* of the treated rows"),
    "often unchanged": (lambda y, t: y * (np.arange(len(y)) % 4 > 0), "is 0 in"),
    "small counts": (lambda y, t: np.floor(np.exp(y)), "is 0 in"),
}


@pytest.mark.parametrize("kind", NOT_CONTINUOUS)
@pytest.mark.parametrize("model", [Noflite(steps=1), INFs(steps=1, target_steps=1), DKME()], ids=class_name)
def test_an_outcome_without_a_density_is_refused(model, kind, make_table):
    table = make_table(400)
    outcome, message = NOT_CONTINUOUS[kind]
    with pytest.raises(InputError, match=f"{message}.*Use AutoNoflite"):
        fit(model, replace(table, y=outcome(table.y, table.t)))


@pytest.mark.parametrize("model", [Noflite(steps=1), INFs(steps=1, target_steps=1)], ids=class_name)
def test_a_rounded_or_repeated_outcome_is_fitted(model, make_table):
    table = make_table(400)
    counts = np.random.default_rng(0).poisson(6 + 2 * table.t).astype(float)
    copies = table[np.tile(np.arange(60), 5)]
    for rows in (replace(table, y=(2 * table.y).round()), replace(table, y=counts), copies):
        assert np.isfinite(fit(model, rows).effect(table.x[:3])).all()


@pytest.mark.parametrize("name", ["noflite", "infs"])
def test_the_command_refuses_a_mostly_zero_outcome(name, make_table, tmp_path, capsys):
    table = make_table(200)
    pd.DataFrame({"x": table.x[:, 0], "t": table.t, "y": (table.y - 2).clip(0)}).to_csv(tmp_path / "a.csv", index=False)
    arguments = ["fit", str(tmp_path / "a.csv"), "--treatment", "t", "--outcome", "y", "--model", name]
    assert main([*arguments, "--all-covariates", "--out", str(tmp_path / "model")]) == 1
    assert "--model noflite_auto" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


def test_what_cannot_be_answered_is_refused(make_table):
    table = make_table(60)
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

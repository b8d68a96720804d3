import numpy as np
import pytest
from noflite.baselines import cmgp, cmgp_torch
from noflite.baselines.cmgp import CMGP
from noflite.baselines.cmgp_gpy import GPyProcess
from noflite.baselines.cmgp_torch import TorchProcess
from numpy.testing import assert_allclose

from noflite.errors import InputError


@pytest.fixture
def problem(make_table):
    pytest.importorskip("GPy")
    table = make_table(80).controls_first()
    start = cmgp._start(table)
    return table, start.with_values(np.random.default_rng(0).uniform(0.3, 2, len(start.values())))


@pytest.mark.parametrize(("limit", "tolerance"), [(0, 1e-5), (np.inf, 2e-3)], ids=["double", "single"])
def test_marginal_likelihood_and_gradient_equal_gpy(problem, limit, tolerance, monkeypatch):
    monkeypatch.setattr(cmgp_torch, "_SINGLE_PRECISION_CONDITION", limit)
    table, kernel = problem
    ours, theirs = TorchProcess(table, "cpu").log_likelihood(kernel), GPyProcess(table).log_likelihood(kernel)
    assert_allclose(ours[0], theirs[0], atol=tolerance)
    assert_allclose(ours[1].values(), theirs[1].values(), atol=tolerance)


def test_posterior_equals_gpy(problem, make_table):
    (table, kernel), x = problem, make_table(30, seed=1).x
    ours, theirs = TorchProcess(table, "cpu").posterior(kernel, x), GPyProcess(table).posterior(kernel, x)
    assert_allclose(ours.means, theirs.means, atol=1e-6)
    assert_allclose(ours.covariances, theirs.covariances, atol=1e-6)
    variances = theirs.covariances[:, 0, 0] + theirs.covariances[:, 1, 1] - 2 * theirs.covariances[:, 0, 1]
    assert_allclose(ours.effect(0).std() ** 2, variances + kernel.noise.sum(), atol=1e-6)


def test_the_backends_fit_alike(problem):
    table, _ = problem
    models = (CMGP(backend=backend, evaluations=10) for backend in ("torch", "gpy"))
    ours, theirs = (model.fit(table.x, table.y, treatment=table.t).effect_distribution(table.x) for model in models)
    assert_allclose(ours.interval(), theirs.interval(), atol=0.01)


def test_a_subset_sets_the_hyperparameters_and_all_rows_the_posterior(make_table, monkeypatch):
    sizes, table, original = [], make_table(400), TorchProcess.__init__
    monkeypatch.setattr(
        TorchProcess, "__init__", lambda self, *args: sizes.append(len(args[0])) or original(self, *args)
    )
    CMGP(subset=100, evaluations=3).fit(table.x, table.y, treatment=table.t).effect(table.x)
    assert_allclose(sorted(sizes), [100, 400], atol=1)


def test_too_many_rows_are_refused(make_table):
    table = make_table(cmgp.MOST_ROWS + 1)
    with pytest.raises(InputError, match="at most 10,000 rows"):
        CMGP().fit(table.x, table.y, treatment=table.t)


def test_repeated_rows_without_noise_leave_the_kernel_invertible(make_table):
    table = make_table(40)[np.tile(np.arange(40), 5)]
    model = CMGP(subset=100, random_state=0).fit(table.x, np.sin(table.x[:, 0]) + 2 * table.t, treatment=table.t)
    assert_allclose(model.effect(table.x), 2, atol=0.05)

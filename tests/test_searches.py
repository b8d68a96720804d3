import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

from noflite.models.auto.learners.base import Options
from noflite.models.auto.learners.mars import MARS
from noflite.models.auto.learners.pi_method import PiMethod
from noflite.models.auto.search.factors import ABOVE, POWER, RISE, Factor, term_values
from noflite.models.auto.search.knots import Bins, KnotGrid
from noflite.models.auto.search.pi_candidates import Candidates
from noflite.models.auto.search.pi_curves import constant, exponential
from noflite.models.auto.search.pi_least_squares import Product, SumOfProducts, basis_on
from noflite.models.auto.search.pi_moves import factor_moves
from noflite.models.auto.search.weights import RowWeights
from noflite.observed import Observed


def fitted(mean, rows=1500, noise=0.3, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    x, t = rng.standard_normal((rows, columns)), rng.random(rows) < 0.5
    return PiMethod.fit(Observed(x, t, mean(x, t) + noise * rng.standard_normal(rows)), Options(rows, effort=0.36))


def truth(mean, x):
    return np.column_stack([mean(x, 0), mean(x, 1)])


def formula(x, size, bend, slope, lib=np):
    return size * (1 + bend * x[:, 0].clip(0)) * lib.exp(slope * x[:, 1])


def product_of(x, size, bend, slope):
    curves = {
        0: {constant(0): 1.0, Factor(0, RISE, 0.0): bend},
        1: {exponential(1): size, Factor(1, POWER, 1.0): slope},
    }
    return Product(curves, basis_on(x))


def test_derivatives_span_autograds_jacobian():
    x, weights = np.random.default_rng(0).standard_normal((30, 2)), (2.0, 0.7, -0.4)
    jacobian = torch.func.jacrev(lambda w: formula(torch.tensor(x), *w, torch))(torch.tensor(weights, dtype=float))
    product = product_of(x, *weights)
    assert_allclose(product.values, formula(x, *weights))
    derivatives = np.transpose(product.derivatives)
    assert derivatives.shape == (30, 3)
    assert_allclose(derivatives @ np.linalg.lstsq(derivatives, jacobian.numpy())[0], jacobian, atol=1e-9)


def test_a_refitted_model_equals_scipys_least_squares():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((400, 2))
    y = formula(x, 2, 0.7, -0.4) + 0.1 * rng.standard_normal(400)
    best = optimize.curve_fit(formula, x, y, (1, 0.2, 0.1))[0]
    model = SumOfProducts([product_of(x, 1, 0.2, 0.1)], y).refitted()
    assert_allclose(model.residual, y - formula(x, *best), atol=0.02)


@pytest.mark.parametrize("weighted", [False, True])
def test_predicted_gains_are_exact_for_a_linear_model(weighted):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.poisson(3, (300, 2)), rng.random(300) < 0.5]).astype(float)
    candidates = Candidates(x)
    y = x[:, 0] ** 2 + 9 * (x[:, 1] > 3) + rng.standard_normal(300)
    start = [{2: {constant(2): 1.0}}, {0: {Factor(0, POWER, 1.0): 1.0}}, {1: {Factor(1, ABOVE, 1.5): 1.0}}]
    weights = RowWeights(rng.uniform(0.2, 3, 300) if weighted else None)
    model = SumOfProducts([Product(curves, candidates.basis) for curves in start], y, weights).refitted()
    moves = factor_moves(model, candidates, (), grow=False)
    linear = [move for move in moves if move.product_index and len(move.products[0]) == 1]
    assert len(linear) == 2
    for move in linear:
        products = [curves for index, curves in enumerate(start) if index != move.product_index] + move.products
        design = np.vstack([candidates.basis(tuple(curve)).values for curves in products for curve in curves.values()])
        saved = model.residual @ model.residual - np.linalg.lstsq(weights.scaled(design).T, weights.scaled(y))[1][0]
        assert move.gain + move.cost == pytest.approx(saved / model.noise_variance, rel=1e-4)


@pytest.mark.parametrize(
    "mean",
    [
        lambda x, t: (x[:, 0] ** 2 - x[:, 0]) * (1 + x[:, 1]) * t + x[:, 2],
        lambda x, t: t * np.exp(0.6 * x[:, 0] + 0.5 * x[:, 1]) + x[:, 2],
    ],
    ids=["polynomial", "exponential"],
)
def test_a_smooth_interaction_usually_keeps_its_shape_beyond_the_rows(mean):
    far = np.array([[5.0, 3, 0, 0, 0, 0], [3, 4.5, 1, 0, 0, 0]])
    errors = [np.abs(fitted(mean, seed=seed).predict(far)[-1, :, 1] / mean(far, 1) - 1).max() for seed in range(7)]
    assert np.median(errors) < 0.1  # a greedy search sometimes ends in a poor local optimum


def test_steps_are_placed():
    def mean(x, t):
        return 2 * (x[:, 0] > 0.3) * (x[:, 1] < 0.5) + t * np.maximum(x[:, 3], 0)

    new = np.random.default_rng(1).standard_normal((1000, 6))
    assert np.abs(fitted(mean).predict(new)[-1] - truth(mean, new)).mean() < 0.04


def test_pure_noise_gives_a_constant():
    found = fitted(lambda x, t: 0, columns=30).predict(np.random.default_rng(1).standard_normal((50, 30)))
    assert np.ptp(found) == 0


def test_rows_beyond_those_searched_still_count(monkeypatch):
    monkeypatch.setattr("noflite.models.auto.learners.pi_method._SEARCHED_ROWS", 200)
    rng = np.random.default_rng(0)
    x, t = rng.standard_normal((2000, 1)), rng.random(2000) < 0.5
    y = 3 * x[:, 0] + rng.standard_normal(2000)
    found = PiMethod.fit(Observed(x, t, y), Options(len(y), effort=0.36)).predict(x)[0, :, 0]
    assert_allclose(found, np.polyval(np.polyfit(x[:, 0], y, 1), x[:, 0]), atol=0.04)


@pytest.mark.parametrize("seed", range(12))
def test_awkward_tables_give_finite_means(seed):
    rng = np.random.default_rng(seed)
    rows = (16, 60, 300)[seed % 3]
    x, t = rng.standard_cauchy((rows, 4)), np.arange(rows) % 2 > 0
    x = np.column_stack([(x - x.mean(0)) / x.std(0), np.zeros(rows), t, np.arange(rows) == 3, t])
    y = (np.exp(3 * x[:, 0].clip(-3, 3)), 1.0 * (x[:, 1] > 0), x[:, 0] * x[:, 1], rng.standard_cauchy(rows))[seed % 4]
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        assert np.isfinite(
            PiMethod.fit(Observed(x, t, (y - y.mean()) / y.std()), Options(len(y))).predict(100 * x)
        ).all()


@pytest.mark.parametrize("with_parents", [False, True])
def test_knot_sums_equal_the_factors_own(with_parents):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.poisson(2, 50), rng.random(50) < 0.3, rng.normal(size=50)])
    vectors = rng.normal(size=(50, 2))
    parents = rng.normal(size=(3, 50)).clip(0) if with_parents else None
    grid = KnotGrid([Bins.of(x, column, 50) for column in range(3)], 50, parents)
    knotted = np.setdiff1d(np.arange(len(grid.knots)), grid.last_positions)
    for shape in range(4):
        values = term_values(x, [(grid.factor(shape, position),) for position in range(len(grid.knots))])
        values = values * parents[grid.columns].T if with_parents else values
        assert_allclose(grid.inner_products(vectors)[shape], values.T @ vectors, atol=1e-9)
        for vector in vectors.T:
            assert_allclose(grid.squared_norms(vector)[shape], (values**2).T @ vector, atol=1e-9)
        assert_allclose(grid.support_sizes(np.ones(50))[shape, knotted], (values != 0).sum(axis=0)[knotted])


def test_mars_finds_steps_and_interactions():
    def mean(x, t):
        return 2 * (x[:, 0] > 0.3) * (x[:, 1] < 0.5) + x[:, 2] + t * np.maximum(x[:, 3], 0)

    rng = np.random.default_rng(0)
    x, new = rng.standard_normal((2, 1500, 8))
    t = rng.random(1500) < 0.5
    table = Observed(x, t, mean(x, t) + 0.3 * rng.standard_normal(1500))
    found = MARS.fit(table, Options(1500, effort=0.36)).predict(new)[-1]
    assert np.abs(found - truth(mean, new)).mean() < 0.05


@pytest.mark.parametrize("learner", [MARS, PiMethod])
def test_the_saved_state_is_plain_and_gives_the_same_predictions(learner):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 3))
    t = rng.random(300) < 0.5
    y = t * np.exp(x[:, 0]) + x[:, 1] * (x[:, 2] > 0) + 0.1 * rng.standard_normal(300)
    model = learner.fit(Observed(x, t, y), Options(300, effort=0.36))
    assert "Factor" not in repr(model.state())
    assert_array_equal(learner.from_state(model.state()).predict(x), model.predict(x))


@pytest.mark.parametrize("learner", [MARS, PiMethod])
@pytest.mark.parametrize("searched_rows", [800, 12_000])
def test_a_sample_selected_by_its_outcome_gives_weighted_least_squares(learner, searched_rows, monkeypatch):
    monkeypatch.setattr(f"{learner.__module__}._SEARCHED_ROWS", searched_rows)
    rng = np.random.default_rng(0)
    x, t = 1.0 * (rng.random((6000, 3)) < 0.5), rng.random(6000) < 0.5
    y = 2 * x[:, 0] + t + rng.standard_normal(6000)
    chance = 0.15 + 0.85 * special.expit(3 * (y - 2))
    table = Observed(x, t, y, weight=1 / chance)[rng.random(6000) < chance]
    design = np.column_stack([np.ones(len(table)), table.x[:, 0], table.t])
    roots = np.sqrt(table.weight)
    expected = np.linalg.lstsq(design * roots[:, None], table.y * roots)[0]
    assert_allclose(expected, [0, 2, 1], atol=0.1)
    assert np.abs(np.linalg.lstsq(design, table.y)[0] - expected).max() > 0.2

    found = learner.fit(table, Options(len(table), effort=0.36)).predict(table.x)[-1]
    assert_allclose(found[np.arange(len(table)), table.t.astype(int)], design @ expected, atol=1e-4)


@pytest.mark.parametrize("learner", [MARS, PiMethod])
def test_the_search_follows_the_rows_that_have_the_weight(learner):
    rng = np.random.default_rng(0)
    x, t, counts = rng.standard_normal((1000, 4)), rng.random(1000) < 0.5, rng.random(1000) < 0.3
    y = np.where(counts, x[:, 0] > 0.5, -3 * (x[:, 0] > -0.5) + x[:, 1]) + 0.1 * rng.standard_normal(1000)
    model = learner.fit(Observed(x, t, y, weight=np.where(counts, 3.3, 1e-5)), Options(1000, effort=0.36))
    assert np.abs(model.predict(x)[-1, :, 0] - (x[:, 0] > 0.5)).mean() < 0.03


@pytest.mark.parametrize("learner", [MARS, PiMethod])
def test_uneven_weights_do_not_make_noise_a_signal(learner):
    rng = np.random.default_rng(0)
    x, t, y = rng.standard_normal((2000, 10)), rng.random(2000) < 0.5, rng.standard_normal(2000)
    weight = rng.choice([0.2, 8.2], 2000, p=[0.9, 0.1])
    found = learner.fit(Observed(x, t, y, weight=weight), Options(2000, effort=0.36)).predict(x)[-1]
    assert_allclose(found, np.average(y, weights=weight), atol=1e-6)

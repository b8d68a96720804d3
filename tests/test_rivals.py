"""BCF, BART and the causal forest, against their libraries and against known effects."""

import numpy as np
import pytest
from noflite.baselines import causal_forest, sampled_trees
from noflite.baselines.bart import BART
from noflite.baselines.bcf import BCF
from noflite.baselines.causal_forest import CausalForest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

from noflite.errors import InputError

RIVALS = {
    "bart": BART(trees=30, draws=100),
    "bcf": BCF(warm_starts=5, draws=100, prognostic_trees=30, effect_trees=30),
    "causal_forest": CausalForest(trees=200),
}


@pytest.fixture(scope="module")
def fitted(make_table):
    """Each rival on outcomes whose mean effect is 100 (2 + x1), and whose noise has an SD of 50."""
    table = make_table(600)
    models = {name: clone(model).set_params(random_state=0) for name, model in RIVALS.items()}
    return {name: model.fit(table.x, 100 * table.y + 7, treatment=table.t) for name, model in models.items()}


@pytest.mark.parametrize("name", RIVALS)
def test_the_interval_holds_the_true_mean_effect_and_not_the_noise(name, fitted, make_table):
    x = make_table(200, seed=1).x
    model = fitted[name]
    truth = 100 * (2 + x[:, 1])
    low, high = model.effect_interval(x)
    assert np.mean((low <= truth) & (truth <= high)) > 0.7
    assert np.mean(high - low) < 130  # an interval for the realised effect is 277 wide
    inner_low, inner_high = model.effect_interval(x, level=0.5)
    assert ((low < inner_low) & (inner_low < inner_high) & (inner_high < high)).all()


@pytest.mark.parametrize("name", RIVALS)
def test_a_row_is_answered_alike_alone_and_in_any_block(name, fitted, make_table, monkeypatch):
    x = make_table(30, seed=1).x[:7]
    model = fitted[name]
    whole = np.array(model.effect_interval(x))
    assert_allclose(model.effect(x[:1]), model.effect(x)[:1])
    for module in (causal_forest, sampled_trees):
        monkeypatch.setattr(module, "_ROWS_AT_ONCE", 3)
    assert_allclose(model.effect_interval(x), whole)


def test_bcf_gives_stochtrees_own_mean_and_interval(fitted, make_table):
    x = make_table(30, seed=1).x
    model = fitted["bcf"]
    given = {"X": model.scaling_.covariates(x), "Z": np.ones(30), "terms": "cate"}
    own = model.forests_.compute_posterior_interval(**given, level=0.8)
    assert_allclose(model.effect(x), model.scaling_.y_scale * model.forests_.predict(**given, type="mean"))
    assert_allclose(model.effect_interval(x, 0.8), model.scaling_.y_scale * np.array([own["lower"], own["upper"]]))
    assert model.forests_.internal_propensity_model


def test_the_forest_gives_econmls_own_interval(fitted, make_table):
    x = make_table(30, seed=1).x
    model = fitted["causal_forest"]
    own = np.hstack(model.effect_forest_.predict(model.scaling_.covariates(x), interval=True, alpha=0.2))
    assert_allclose(np.c_[model.effect(x), *model.effect_interval(x, 0.8)], model.scaling_.y_scale * own)


@pytest.mark.parametrize("name", ["bcf", "causal_forest"])
def test_each_arms_interval_holds_new_outcomes(name, fitted, make_table):
    new = make_table(600, seed=1)
    for arm in (0, 1):
        rows = new[new.t == arm]
        pit_values = fitted[name].outcome_distribution(rows.x, arm).cdf(100 * rows.y + 7)
        assert stats.kstest(pit_values, "uniform").statistic < 0.12


def test_the_forest_stays_bounded_where_one_arm_is_absent():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 2))
    t = (x[:, 0] > 0.5) & (rng.random(600) < 0.6)
    model = CausalForest(trees=100, random_state=0).fit(x, x[:, 0] + t + 0.3 * rng.normal(size=600), treatment=t)
    assert np.abs(model.effect(x) - 1).max() < 2
    assert model.effect(x[t]).mean() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("name", ["bcf", "causal_forest"])
def test_the_seed_fixes_the_interval(name, make_table):
    table = make_table(60)
    models = [clone(RIVALS[name]).set_params(random_state=seed) for seed in (1, 1, 2)]
    first, again, other = (model.fit(table.x, table.y, treatment=table.t).effect_interval(table.x) for model in models)
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_the_forest_names_what_it_cannot_use(make_table, monkeypatch):
    table = make_table(30)
    with pytest.raises(InputError, match="trees must be an even number"):
        CausalForest(trees=101).check_settings()
    with pytest.raises(InputError, match="at least 5 rows in each arm"):
        CausalForest().fit(table.x, table.y, treatment=np.arange(30) < 3)
    with pytest.raises(InputError, match="can't honour groups"):
        CausalForest().fit(table.x, table.y, treatment=table.t, groups=np.arange(30) // 2)
    monkeypatch.setattr(causal_forest, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"extra \"\[econml\]\""):
        CausalForest().check_settings()

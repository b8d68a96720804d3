"""The splitter, cross-fitting, the propensity and its trimming, and scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from noflite.baselines.constant import Constant
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from noflite import Noflite, assess, load
from noflite.data.splitting import split
from noflite.errors import InputError
from noflite.nuisance.crossfitting import cross_fit
from noflite.nuisance.propensity import BoostedPropensity, fit_propensity
from noflite.nuisance.r_loss import r_loss
from noflite.nuisance.trimming import Trimming
from noflite.observed import Observed


@pytest.mark.parametrize("seed", range(10))
def test_folds_share_out_each_arm_and_no_row_is_predicted_by_a_fit_that_saw_it(seed):
    rng = np.random.default_rng(seed)
    t, count = rng.random(rng.integers(20, 90)) < rng.random(), rng.integers(2, 7)
    folds = split(t, count, rng=rng)
    for arm in (t, ~t):
        assert np.ptp([arm[rows].sum() for rows in folds.held_out]) <= 1

    def report(training, held_out):
        return np.column_stack([held_out, np.isin(held_out, training), np.full(len(held_out), len(training))])

    rows, seen, sizes = cross_fit(report, folds, "").T
    assert (list(rows), seen.any()) == (list(range(len(t))), False)
    assert_allclose(sizes, len(t) * (1 - 1 / count), atol=1)


def test_a_cluster_is_never_divided_and_follows_its_rows():
    cluster = np.repeat(np.arange(30), 4)
    table = Observed(np.zeros((120, 1)), cluster % 3 == 0, np.arange(120), weight=cluster + 1.0, cluster=cluster)
    for rows in split(table.t, 5, cluster=cluster, rng=np.random.default_rng(0)).held_out:
        part = table[rows]
        assert set(np.bincount(part.cluster)) == {0, 4}
        assert_array_equal(part.weight, part.y // 4 + 1)
        assert (part.arm_sizes, part.propensity) == ((16, 8), None)


def test_the_copied_trees_predict_as_scikit_learns_do():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 1500, 4)).round(1)
    t = rng.normal(size=1500) < x[:, 0] * x[:, 1]
    own = HistGradientBoostingClassifier(max_iter=60, max_depth=3, max_bins=63, early_stopping=False, random_state=0)
    assert_allclose(BoostedPropensity.fit(x, t)(new), own.fit(x, t).predict_proba(new)[:, 1])


@pytest.mark.parametrize(
    ("log_odds", "error"),
    [
        (lambda x: x[:, 0] - x[:, 1], 0.03),
        (lambda x: 1.5 * np.abs(x[:, 0]) - 1, 0.04),
        (lambda x: 3 * (x[:, 0] > 0.5) * (x[:, 1] > 0) - 1, 0.06),
    ],
    ids=["linear", "bent", "interaction"],
)
def test_the_propensity_is_learned_and_saved_whatever_its_shape(log_odds, error):
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 3000, 4))
    t = rng.random(3000) < special.expit(log_odds(x))
    propensity, held_out = fit_propensity(x, Observed(x, t, np.zeros(3000)))
    assert np.abs(held_out - special.expit(log_odds(x))).mean() < error
    assert np.abs(propensity(new, new) - special.expit(log_odds(new))).mean() < error
    model = Constant().fit(x, rng.normal(size=3000), treatment=t)
    model.save("model")
    assert_array_equal(load("model").overlap_.propensity(new, new), model.assignment_.overlap.propensity(new, new))


def test_trimming_is_relative_to_the_arms_shares():
    assert_allclose(Trimming().bounds, [0.05, 0.95])
    rare = Trimming(treated_share=0.1)
    assert_allclose(rare.bounds, [1 / (1 + 9 * 19), 19 / (19 + 9)])
    assert_array_equal(rare.is_extreme(np.array([0.005, 0.01, 0.6, 0.7])), [True, False, False, True])
    t, propensity = np.array([True, True, False, False]), np.array([0.01, 0.99, 0.01, 0.99])
    assert_allclose(Trimming().inverse_weights(t, propensity), [20, 1 / 0.99, 1 / 0.99, 20])
    assert_allclose(Trimming().inverse_weights(t, propensity, drop=True), [0, 1 / 0.99, 1 / 0.99, 0])


def test_the_average_effects_interval_covers(make_table):
    tables = (make_table(300, seed) for seed in range(30))
    found = (assess(Constant(), table.x, table.y, treatment=table.t, n_jobs=1) for table in tables)
    intervals = [checks.population_average_effect.confidence_interval() for checks in found]
    assert sum(low < 2 < high for low, high in intervals) >= 26


def test_arms_given_as_numbers_or_by_a_control_label_keep_their_meaning(make_table):
    table = make_table(300)
    difference = table.y[table.t].mean() - table.y[~table.t].mean()
    assert_allclose(Constant().fit_observed(Observed(table.x, 1 * table.t, table.y)).effect(table.x), difference)
    model = Constant().fit(table.x, table.y, treatment=1 * table.t, control=1)
    checks = assess(model, table.x, table.y, treatment=1 * table.t)
    assert checks.population_average_effect.estimate == pytest.approx(-2, abs=0.4)
    with pytest.raises(InputError, match="model's arms"):
        model.score(table.x, table.y, treatment=1 + table.t)
    for question in (checks.coverage, checks.population_average_effect.confidence_interval):
        with pytest.raises(InputError, match="level must be"):
            question(95)
    for cost in (np.nan, [1, 2]):
        with pytest.raises(InputError, match="cost must be"):
            model.summary(table.x, cost=cost)


def test_the_r_loss_grows_as_the_effects_squared_error(make_table):
    table = make_table(4000)
    true, propensity = 2 + table.x[:, 1], special.expit(0.7 * table.x[:, 0] - 0.4)
    least, shifted = (r_loss(table, effects).mean() for effects in (true, true + 1))
    assert least == pytest.approx(0.25, abs=0.06)  # the noise's variance
    assert shifted - least == pytest.approx(np.mean(propensity * (1 - propensity)), 0.2)


def test_a_pipeline_and_a_grid_search_work(make_table):
    table = make_table(400)
    x, arm = pd.DataFrame(table.x, columns=list("abc")), np.where(table.t, "drug", "placebo")
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), Noflite(n_jobs=1, random_state=0))
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, {"noflite__steps": [1, 200]}, cv=2, error_score="raise")
        search.fit(x, table.y, treatment=arm, control="placebo")
    assert search.best_params_ == {"noflite__steps": 200}
    assert np.abs(search.predict(x) - 2 - x.b).mean() < 0.3
    assert list(search.best_estimator_[-1].feature_names_in_) == ["a", "b", "c"]

    pipeline.set_params(noflite__steps=200).fit(x, table.y, noflite__treatment=table.t)
    assert_allclose(pipeline.predict(x), search.predict(x))
    with pytest.raises(InputError, match="enable_metadata_routing"):
        pipeline.score(x, table.y)

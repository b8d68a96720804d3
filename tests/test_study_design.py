"""Sampling weights, clusters, a known propensity, the order of the rows, the arms' labels and wild values."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from noflite.baselines.constant import Constant
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.model_selection import GroupKFold, cross_validate

from noflite import AutoNoflite, Noflite, assess, load
from noflite.cli import main
from noflite.data.ordering import arrange
from noflite.data.outliers import fences, is_wild
from noflite.data.splitting import split
from noflite.distributions import Normal
from noflite.errors import InputError, WildValueWarning
from noflite.estimator import Estimator
from noflite.observed import Observed

EVERYTHING = frozenset({"sample_weight", "groups", "propensity"})
FIT = "fit table.csv --treatment t --outcome y --all-covariates --model constant --n-jobs 1 --out model"


class Line(Estimator):
    """A weighted line in the first covariate for each arm. It keeps the table that it saw."""

    honours = EVERYTHING
    n_jobs = 1
    random_state = 0

    def _fit(self, table):
        self.table_ = table
        arms = table[~table.t], table[table.t]
        self.lines_ = [np.polyfit(a.x[:, 0], a.y, 1, w=None if a.weight is None else a.weight**0.5) for a in arms]

    def _outcomes(self, x):
        return tuple(Normal(np.polyval(line, x[:, 0]), np.ones(len(x))) for line in self.lines_)


def study(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    x, t = rng.normal(size=(rows, 2)), rng.random(rows) < 0.5
    return x, x[:, 0] + t * (1 + x[:, 0]) + rng.normal(size=rows), t


def frame_of(x, y, t):
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "t": t.astype(int), "y": y})


@pytest.fixture
def run(capsys):
    """Fit a frame from the command line, and give the exit status and all that was printed, on one line."""

    def fit(frame, options="", **csv):
        frame.to_csv("table.csv", index=False, **csv)
        status = main([*FIT.split(), *options.split()])
        return status, " ".join("".join(capsys.readouterr()).split())

    return fit


def test_a_model_sees_relative_weights_codes_and_a_propensity_a_row():
    x, y, t = study()
    weight, school = np.arange(200) % 4, np.array(list("edcba"))[np.arange(200) % 5]
    y[0] = np.nan  # in a row of weight 0
    seen = Line().fit(x, y, treatment=t, sample_weight=7.3 * weight, groups=school, propensity=0.4).table_
    rows = [np.flatnonzero(y == value)[0] for value in seen.y]
    assert sorted(rows) == list(np.flatnonzero(weight))
    assert_allclose(seen.weight, weight[rows] / 2, rtol=1e-6)
    assert_array_equal(np.array(list("abcde"))[seen.cluster], school[rows])
    assert_array_equal(seen.propensity, np.full(150, 0.4))
    assert_array_equal(Line().fit(x, y, treatment=t, sample_weight=weight).table_.weight, seen.weight)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_weights_of_zero_and_one_only_choose_rows_so_any_model_takes_them(form):
    x, y, t = study()
    kept = x[:, 1] > 0
    model = Constant().fit(form(x), y, treatment=t, sample_weight=3 * kept)
    assert_array_equal(model.means_, Constant().fit(x[kept], y[kept], treatment=t[kept]).means_)
    assert hasattr(model, "feature_names_in_") == (form is pd.DataFrame)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sample_weight": np.r_[np.ones(199), -1]}, "data row 200, '-1.0' is negative"),
        ({"sample_weight": np.r_[np.ones(199), np.nan]}, "sample_weight is missing in 1"),
        ({"sample_weight": np.r_[np.ones(199), np.inf]}, "is infinite"),
        ({"sample_weight": np.zeros(200)}, "0 in every row"),
        ({"sample_weight": np.ones(7)}, "sample_weight has 7"),
        ({"sample_weight": ["heavy"] * 200}, "isn't a number"),
        ({"groups": [None, *range(199)]}, "groups is missing in 1"),
        ({"groups": "school"}, "each row's cluster"),
        ({"groups": np.ones((200, 2))}, "one value a row"),
        ({"groups": np.ones(200)}, "too few clusters"),
        ({"propensity": 1}, "above 0 and below 1"),
        ({"propensity": np.nan}, "above 0 and below 1"),
        ({"propensity": "half"}, "above 0 and below 1"),
        ({"propensity": np.linspace(0, 0.5, 200)}, "data row 1, '0.0' is out of range"),
    ],
)
def test_a_bad_design_gets_a_clear_error(given, message):
    x, y, t = study()
    with pytest.raises(InputError, match=message):
        Line().fit(x, y, treatment=t, **given)


@pytest.mark.parametrize("given", [{"sample_weight": np.arange(1, 201)}, {"propensity": 0.5}])
def test_a_model_refuses_what_it_cannot_honour(given):
    x, y, t = study()
    for call in (Constant().fit, lambda *data, **named: assess(Constant(), *data, **named)):
        with pytest.raises(InputError, match=f"Constant can't honour {next(iter(given))}.*AutoNoflite"):
            call(x, y, treatment=t, **given)


def test_metadata_routing_passes_the_design():
    x, y, t = study()
    given = {"treatment": t, "sample_weight": 1 + t, "groups": np.arange(200) // 10, "propensity": np.full(200, 0.5)}
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(Line(), x, y, params=given, cv=GroupKFold(2), return_estimator=True)
    seen = found["estimator"][0].table_
    assert (len(set(seen.weight)), len(set(seen.cluster)), set(seen.propensity)) == (2, 10, {0.5})
    assert np.isfinite(found["test_score"]).all()


def test_the_population_and_its_average_effect_are_the_weighted_ones():
    x, y, t = study(2000)
    given = {"treatment": t, "sample_weight": np.where(x[:, 0] > 0, 9, 1), "propensity": 0.5}
    mean_x = 0.8 * np.sqrt(2 / np.pi)
    assert Line().fit(x, y, **given).interventional_distribution(1).mean() == pytest.approx(1 + 2 * mean_x, abs=0.1)
    checks = assess(Line(), x, y, **given)
    assert checks.population_average_effect.estimate == pytest.approx(1 + mean_x, abs=0.15)
    inside = np.abs(checks.held_out.pit - 0.5) <= 0.25
    assert checks.coverage(0.5) == pytest.approx(np.average(inside, weights=given["sample_weight"]))


def test_a_known_propensity_is_not_trimmed():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 2))
    propensity = np.where(x[:, 1] > 0, 0.99, 0.01)
    t = rng.random(20_000) < propensity
    checks = assess(Line(), x, 3 * (x[:, 1] > 0) + rng.normal(size=20_000), treatment=t, propensity=propensity)
    assert_array_equal(checks.held_out.propensity, propensity)
    assert abs(checks.population_average_effect.estimate) < 0.5  # trimmed at 0.05, it is 2


def test_intervals_hold_when_schools_are_randomised_whole():
    school, held = np.arange(450) // 15, []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, t = rng.normal(size=(450, 1)), rng.permutation(30)[school] < 15
        y = x[:, 0] + t + rng.normal(size=30)[school] + rng.normal(size=450)
        average = assess(Line(), x, y, treatment=t, groups=school, propensity=0.5).population_average_effect
        low, high = average.confidence_interval()
        held.append(low < 1 < high)
    assert sum(held) >= 36
    assert high - low == pytest.approx(2 * stats.t.ppf(0.975, 29) * average.standard_error)


def test_clusters_are_whole_and_every_fold_gets_its_share_of_a_rare_arm():
    rng = np.random.default_rng(0)
    cluster = rng.integers(100_000, size=300_000)
    t = cluster < 10
    folds = split(t, 5, cluster=cluster, rng=rng).held_out
    assert sum(len(np.unique(cluster[rows])) for rows in folds) == len(np.unique(cluster))
    assert_allclose([len(rows) for rows in folds], 60_000, rtol=0.01)
    assert all(t[rows].any() for rows in folds)


def test_few_clusters_give_fewer_folds_or_a_clear_error():
    x, y, t = study()
    three = np.arange(200) % 3
    assert len(split(t, 5, cluster=three)) == 3
    with pytest.raises(InputError, match="the controls are in 3 and the treated in 1"):
        split(t, 5, cluster=np.where(t, 3, three))
    with pytest.raises(InputError, match="checking a model needs each arm in at least 4"):
        assess(Constant(), x, y, treatment=t, groups=three)


def test_the_arranged_rows_depend_on_neither_order_nor_units_nor_sparsity():
    rng = np.random.default_rng(0)
    x, t = rng.integers(-1, 2, (600, 3)).astype(float), rng.random(600) < 0.5
    table = Observed(x, t, rng.integers(2, size=600) * 1.0, rng.integers(1, 3, 600) / 7, rng.integers(40, size=600))
    arranged, order = arrange(table)
    for other in (table[rng.permutation(600)], arranged):
        for name in ("x", "t", "y", "weight", "cluster"):
            assert_array_equal(getattr(arrange(other)[0], name), getattr(arranged, name))
    assert_array_equal(arrange(replace(table, x=sparse.csr_array(x)))[1], order)
    assert_array_equal(arrange(replace(table, x=x * [2, 0.1, 1e6] + 5, y=3 * table.y - 1))[1], order)
    assert abs(np.corrcoef(arranged.x[:, 0], np.arange(600))[0, 1]) < 0.15


@pytest.mark.parametrize("model", [Line(), AutoNoflite(effort=0.01, random_state=0, n_jobs=1)], ids=["line", "auto"])
def test_held_out_answers_ignore_the_order_and_come_back_in_it(model):
    x, y, t = study()
    order = np.argsort(y)
    first = assess(model, x, y, treatment=t)
    second = assess(model.fit(x, y, treatment=t), x[order], y[order], treatment=t[order])
    assert first.population_average_effect == second.population_average_effect
    assert_array_equal(first.held_out.outcome, y)
    for name in ("means", "propensity", "pit", "log_likelihood"):
        assert_array_equal(getattr(first.held_out, name)[order], getattr(second.held_out, name))
    if model.cross_fits:
        assert_allclose(model.held_out_.outcomes(np.arange(200))[1].mean(), first.held_out.means[:, 1], atol=1e-5)


def test_a_given_population_ignores_the_order():
    x, y, t = study()
    model = Line().fit(x, y, treatment=t)
    assert_array_equal(*(model.interventional_distribution(1, rows).std() for rows in (x, x[::-1])))


def test_a_fit_is_reused_only_under_the_same_design(make_table):
    table = arrange(make_table())[0]
    model = Line().fit_observed(table)
    assert model.is_fitted_to(table)
    assert not model.is_fitted_to(replace(table, propensity=np.full(300, 0.5)))


def test_the_command_ignores_the_order(run):
    frame = frame_of(*study())
    first, page = run(frame), Path("model.html").read_text()
    assert run(frame.sort_values("y")) == first
    assert Path("model.html").read_text() == page


def clusters_found(x, y, t):
    cluster = arrange(Observed(x, t, y))[0].cluster
    return len(y) if cluster is None else cluster.max() + 1


@pytest.mark.parametrize("discrete_x", [False, True])
@pytest.mark.parametrize("outcome", [lambda y: y, lambda y: 1.0 * (y > 0), lambda y: y * (y > 2)])
def test_every_row_five_times_counts_once(discrete_x, outcome):
    x, y, t = study()
    x, y, rows = 1.0 * (x > 0) if discrete_x else x, outcome(y), np.tile(np.arange(200), 5)
    assert clusters_found(x, y, t) == 200
    assert clusters_found(x[rows], y[rows], t[rows]) == 200


def test_some_rows_copied_count_once():
    x, y, t = study()
    rows = np.r_[:200, :30, :10]
    assert clusters_found(x[rows], 1.0 * (y[rows] > 0), t[rows]) == 200
    assert clusters_found(1.0 * (x[rows] > 0), y[rows], t[rows]) == 200


@pytest.mark.parametrize("columns", [1, 3, 8, 12, 16])
@pytest.mark.parametrize("rate", [0.02, 0.5])
def test_rows_that_are_equal_by_chance_are_different_people(columns, rate):
    rng = np.random.default_rng(columns)
    x, t, event = 1.0 * (rng.random((1000, columns)) < 0.5), rng.random(1000) < 0.5, rng.random(1000) < rate
    for y in (1.0 * event, event * rng.lognormal(size=1000), rng.normal(size=1000).round(2)):
        assert clusters_found(x, y, t) == 1000


def test_copies_do_not_shrink_the_standard_error_unless_groups_say_that_they_are_people():
    x, y, t = study()
    rows = np.tile(np.arange(200), 5)

    def error(rows, **given):
        checks = assess(Line(), x[rows], y[rows], treatment=t[rows], propensity=0.5, **given)
        return checks.population_average_effect.standard_error

    assert error(rows) == pytest.approx(error(rows[:200]), rel=0.05)
    assert error(rows, groups=np.arange(1000)) == pytest.approx(error(rows) / np.sqrt(5), rel=0.05)


def test_the_command_says_when_it_finds_clusters(run):
    frame = frame_of(*study())
    assert "Clusters" not in run(frame.assign(person=[None, None, *range(198)]), "--id person")[1]
    assert "1,000 rows are exact copies of another, so the 1,000 rows count as 200" in run(pd.concat([frame] * 5))[1]
    visits = frame.assign(person=frame.index // 5)
    assert "share their person with another, so the 200 rows count as 40 clusters" in run(visits, "--id person")[1]
    assert "count as 40 clusters" in Path("model.html").read_text()
    assert (
        "count as 40 clusters" in run(pd.concat([visits, visits.assign(person=visits.person + 99)]), "--id person")[1]
    )
    printed = run(visits.assign(town=frame.index // 20), "--id person --cluster town")[1]
    assert "Clusters: town, 10 of them. Rows in each: always 20." in printed
    assert "count as" not in printed


def test_the_command_reads_the_design(run, monkeypatch):
    frame = frame_of(*study()).assign(w=np.arange(200) % 3 * 1.125, school=np.arange(200) // 10, p=0.25)
    options = "--weight W --cluster school --propensity p"
    status, printed = run(frame, options)
    assert status == 1
    assert "can't honour sample_weight (--weight). AutoNoflite (--model noflite_auto) can." in printed
    monkeypatch.setattr(Constant, "honours", EVERYTHING)
    status, printed = run(frame, options, sep=";", decimal=",")
    assert status == 0
    for fact in ("67 of weight 0", "weights: w, 1.125 or 2.25", "school, 20 of them", "treated: p, always 0.25"):
        assert fact in printed
    assert list(load("model").feature_names_in_) == ["a", "b"]
    assert "as given, is 0.4 for every row" in run(frame, "--propensity 0.4")[1]
    assert "line 7, '-1.0' is negative" in run(frame.assign(w=frame.w.where(frame.index != 5, -1)), options)[1]
    assert "above 0 and below 1, unlike 50.0" in run(frame, "--propensity 50")[1]
    assert "only one role" in run(frame, "--cluster t")[1]


@pytest.mark.parametrize(
    ("labels", "controls", "treated", "ambiguous"),
    [
        ((1, 2), [0, "1"], [2, 2.0, np.int64(2)], [1, 1.0]),
        ((2, 1), [0, 2], [1], []),
        ((1, 0), [], [], [0, 1]),
        ((-1, 0), [-1], [1], [0]),
        ((True, False), [], [], [True, False, 0, 1]),
        ((False, True), [0, False], [1, True, np.True_], []),
        (("yes", "no"), [0, "yes"], [1, "no"], []),
        (("placebo", "drug"), [0, "placebo"], [1, "Drug"], []),
    ],
)
def test_an_arm_is_asked_for_by_its_label_its_role_or_its_number(labels, controls, treated, ambiguous):
    x, y, t = study()
    model = Constant().fit(x, y, treatment=np.array(labels)[t.astype(int)], control=labels[0])
    for arm, names in enumerate([[*controls, "control"], [*treated, "treated"]]):
        for name in names:
            assert_allclose(model.outcome_distribution(x[:1], name).mean(), y[t == arm].mean())
            assert_allclose(model.interventional_distribution(name, x[:5]).mean(), y[t == arm].mean(), atol=1e-3)
    for name in ambiguous:
        with pytest.raises(InputError, match=r"ambiguous.*treatment='control' or treatment='treated'"):
            model.outcome_distribution(x, name)
    for name in (7, "other", None, [0, 1]):
        with pytest.raises(InputError, match="must be 0 or 1"):
            model.interventional_distribution(name)
    assert model.quantile_effect(0.5) == pytest.approx(y[t].mean() - y[~t].mean(), abs=1e-3)


def test_the_interval_of_the_mean_follows_the_other_answers(run, monkeypatch):
    run(frame_of(*study()))
    predict = ["predict", "model", "table.csv", "--n-jobs", "1", "--out", "effects.csv"]
    assert main(predict) == 0
    before = list(pd.read_csv("effects.csv"))
    monkeypatch.setattr(Constant, "_effect_interval", lambda self, x, level: (x[:, 0] - level, x[:, 0] + level))
    assert main(predict) == main(predict) == 0  # either kind of earlier output is replaced
    effects = pd.read_csv("effects.csv")
    assert list(effects) == [*before, "mean_low", "mean_high"]
    assert_allclose(effects.mean_high - effects.mean_low, 1.9, atol=1e-4)


def test_mean_effects_need_no_distribution(monkeypatch):
    x, y, t = study()
    model = Line().fit(x, y, treatment=t)
    monkeypatch.setattr(Line, "_mean_effect", lambda self, x: x[:, 1])
    monkeypatch.setattr(Line, "_outcomes", None)
    assert_array_equal(model.effect(x), x[:, 1])
    assert_array_equal(model.recommend(x, cost=0.5), x[:, 1] > 0.5)


@pytest.mark.parametrize(("rows", "wild"), [(1000, [100]), (400, [9999] * 4), (400, [-999, 1e6])])
def test_fences_hold_the_rest_and_move_with_the_units(rows, wild):
    values = np.r_[np.random.default_rng(0).normal(0, 1.7, rows), wild]
    assert list(values[is_wild(values)]) == wild
    assert_allclose(fences(5 - 3 * values), 5 - 3 * np.array(fences(values))[::-1])


def test_a_code_among_few_values_is_wild_unless_it_is_common():
    scale = np.arange(400) % 5
    assert is_wild(np.r_[scale, 9999]).sum() == 1
    assert not is_wild(np.r_[scale, [9999] * 50]).any()
    assert fences([1, 2, 1000]) == fences([]) == (-np.inf, np.inf)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(0, 1.5, 1000),
        lambda rng: rng.pareto(1.5, 1000),
        lambda rng: rng.standard_t(4, 1000),
        lambda rng: 1.0 * (rng.random(1000) < 0.003),
        lambda rng: (rng.random(1000) < 0.01) * rng.lognormal(5, 1.5, 1000),
        lambda rng: rng.poisson(rng.lognormal(-1, 1.5, 1000)),
    ],
)
def test_an_honest_tail_is_hardly_ever_wild(draw):
    rng = np.random.default_rng(0)
    assert sum(is_wild(draw(rng)).any() for _ in range(200)) <= 4


def test_the_heaviest_symmetric_tail_with_a_variance_is_seldom_wild():
    rng = np.random.default_rng(0)
    assert sum(is_wild(rng.standard_t(3, 1000)).any() for _ in range(200)) <= 10


def test_fit_warns_of_wild_values_by_their_given_positions():
    x, y, t = study()
    frame = pd.DataFrame({"kind": np.where(x[:, 1] > 0, "u", "v"), "size": x[:, 0]})
    with warnings.catch_warnings(action="error"):
        Constant().fit(frame, y, treatment=t)
    y[17], frame.loc[40, "size"] = 9999, 1e6
    with pytest.warns(WildValueWarning, match="9999 at position 17.*'size'.*1000000 at position 40") as caught:
        Noflite(steps=2, n_jobs=1).fit(frame, y, treatment=t, sample_weight=np.arange(200) > 5)
    assert caught[0].filename == __file__


def test_the_command_names_wild_values_and_gives_the_average_without_them(run):
    frame = frame_of(*study())
    frame.loc[2, "y"] = None
    clean = re.search(r"average effect (.*) \(doubly robust\)", run(frame.drop(17))[1])[1]
    frame.loc[17, ["y", "b"]] = 9999, -999
    printed = run(frame)[1]
    assert "'y' has 1 value far beyond all its others: 9999 in line 19." in printed
    assert "-999 in line 19" in Path("model.html").read_text()
    assert f"That keeps the 1 row with a wild outcome. Without it the average is {clean}." in printed

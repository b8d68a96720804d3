import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

from noflite.data.columns.cells import Cells
from noflite.data.encoding import MOST_LEVELS, fit_encoder
from noflite.data.features import Features, Screen
from noflite.data.preparing import prepare
from noflite.data.scaling import LinearInputs, Scaling
from noflite.errors import InputError
from noflite.nuisance.propensity import LogisticPropensity
from noflite.observed import Observed, dense

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def encoder_of(frame):
    return fit_encoder(frame, Cells("y", pd.Series(np.arange(len(frame), dtype=float))))[0]


def sites(rows, levels):
    return pd.DataFrame({"age": np.linspace(20, 80, rows), "site": [f"s{row % levels}" for row in range(rows)]})


def people(rows, rng):
    """Age, an income that is often 0, sex and a year."""
    income = rng.lognormal(10, 0.5, rows) * (rng.random(rows) < 0.7)
    return np.column_stack([rng.normal(50, 10, rows), income, rng.random(rows) < 0.5, rng.integers(1990, 2020, rows)])


def block(kind, rows, rng):
    """Three hundred columns of one kind. Words and diagnoses follow one of twenty topics."""
    if kind == "levels":
        return np.eye(300)[np.arange(rows) % 300]
    if kind == "measurements":
        return rng.normal(size=(rows, 300))
    rates = np.where(np.arange(rows)[:, None] % 20 == np.arange(300) % 20, 1, 0.01)
    return 1.0 * (rng.poisson(2 * rates) if kind == "words" else rng.random(rates.shape) < 0.16 * rates)


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def test_a_category_keeps_every_level_and_a_wide_one_is_sparse():
    frame = sites(3000, 300)
    encoder = encoder_of(frame)
    x, unfamiliar = encoder.encode(frame)
    expected = pd.get_dummies(frame, prefix_sep=" = ", dtype=float)[encoder.features]
    assert isinstance(x, sparse.csr_array)
    assert x.shape == (3000, 301)
    assert_array_equal(x.toarray(), expected)
    assert not unfamiliar.any()
    assert isinstance(encoder_of(sites(3000, 200)).encode(frame)[0], np.ndarray)


def test_an_unseen_level_among_many_is_the_average_of_the_common_ones():
    frame = sites(3000, 300)
    frame.loc[:1499, "site"] = "a"
    x, unfamiliar = encoder_of(frame).encode(pd.DataFrame({"age": [30], "site": ["new"]}))
    assert x.data.tolist() == [30, 0.5]
    assert unfamiliar.all()


@pytest.mark.parametrize("dtype", [str, "category"])
def test_a_category_of_too_many_levels_is_refused(dtype):
    frame = sites(5 * MOST_LEVELS, MOST_LEVELS + 1).astype({"site": dtype})
    with pytest.raises(InputError, match=r"'site' has 5,001 different texts.* at most 5,000 levels"):
        encoder_of(frame)


def test_a_large_category_hides_no_exact_outcome_and_no_separation():
    rng = np.random.default_rng(0)
    frame = sites(3000, 600)[["site", "age"]].assign(dose=rng.normal(size=3000), smokes=rng.random(3000) < 0.3)
    y, t = rng.normal(size=3000), rng.random(3000) < 0.5
    assert prepare(frame, y, t)[0].x.shape == (3000, 603)
    assert prepare(frame[["site"]], y, t)[0].x.shape == (3000, 600)
    with pytest.raises(InputError, match="worked out exactly from 'age', 'smokes'"):
        prepare(frame, frame.age - 5 * frame.smokes, t)
    with pytest.raises(InputError, match="tell exactly who was treated"):
        prepare(frame, y, (frame.age > 50) & (frame.dose > 0))


def test_thousands_of_levels_are_never_held_densely():
    frame = sites(20_000, 2000)
    tracemalloc.start()
    try:
        x = encoder_of(frame).encode(frame)[0]
        Features.fit(x)(x)
        LinearInputs.fit(x)(x)
        Screen.fit(Observed(x, np.arange(20_000) % 3 == 0, frame.age.to_numpy()))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.2 * 8 * np.prod(x.shape)


@pytest.mark.parametrize("kind", ["levels", "diagnoses", "words"])
def test_a_wide_table_keeps_its_ordinary_columns_and_only_words_are_counts(kind):
    rng = np.random.default_rng(0)
    ordinary = people(1500, rng)
    x = np.hstack([ordinary[:, :2], block(kind, 1500, rng), ordinary[:, 2:]])
    features = Features.fit(x)
    assert features.counts == (kind == "words")
    assert features.kept.tolist() == [0, 1, 302, 303]
    assert_allclose(features(x)[:, :4], standardised(ordinary), atol=1e-9)


def test_words_that_are_only_marked_are_told_from_many_categories():
    rng = np.random.default_rng(0)
    marks = rng.random((400, 2000)) < rng.uniform(0.005, 0.025, (400, 1))
    categories = np.eye(80)[rng.integers(80, size=(400, 25))]
    assert Features.fit(1.0 * marks).counts
    assert not Features.fit(categories.reshape(400, -1)).counts
    assert not Features.fit(categories[:, :, 1:].reshape(400, -1)).counts


@pytest.mark.parametrize("kind", ["diagnoses", "words"])
def test_the_components_hold_what_the_columns_share(kind):
    x = block(kind, 3000, np.random.default_rng(0))
    topics = np.eye(20)[np.arange(3000) % 20]
    design = np.column_stack([np.ones(3000), Features.fit(x)(x)[:, :20]])
    assert (design @ np.linalg.lstsq(design, topics)[0] - topics).var() < 0.5 * topics.var()


@pytest.mark.parametrize("kind", ["levels", "diagnoses", "words", "measurements"])
def test_features_are_the_same_for_a_sparse_table_and_in_another_order(kind):
    rng = np.random.default_rng(0)
    x = np.hstack([people(900, rng), block(kind, 900, rng)])
    x[5, 0], x[6, 3] = 1e6, 0
    expected = Features.fit(x)(x)
    assert_allclose(Features.fit(sparse.csr_array(x[::-1]))(sparse.csr_array(x)), expected, atol=1e-6)


def test_many_levels_leave_the_propensity_as_it_is_without_them():
    rng = np.random.default_rng(0)
    x = np.hstack([people(1500, rng), block("levels", 1500, rng)])
    truth = expit((x[:, 0] - 50) / 10)
    features = Features.fit(x)(x)
    assert np.abs(LogisticPropensity.fit(features, rng.random(1500) < truth)(features) - truth).mean() < 0.03


def test_a_lone_category_still_gives_a_feature():
    x = block("levels", 900, None)
    assert Features.fit(x)(x).std(axis=0) == pytest.approx([1])


@FORMS
@pytest.mark.parametrize("kind", [None, "levels", "words", "measurements"])
@pytest.mark.parametrize(("column", "value"), [(0, 1e6), (1, 1e300), (3, 0), (2, -999)])
def test_a_wild_value_leaves_the_other_rows_features_alone(kind, column, value, form):
    rng = np.random.default_rng(0)
    clean = people(600, rng) if kind is None else np.hstack([people(600, rng), block(kind, 600, rng)])
    x = clean.copy()
    x[0, column] = value
    features = Features.fit(form(x))
    found, expected = features.winsorised(form(x)), Features.fit(clean)(clean)
    assert_allclose(found[1:], features(form(x))[1:])
    assert np.abs(found[0]).max() < 5
    # Components of nearly equal variance may turn, so the rows' lengths are compared.
    assert_allclose(np.linalg.norm(found[1:], axis=1), np.linalg.norm(expected[1:], axis=1), rtol=0.1)


def test_a_row_to_predict_lies_beyond_the_training_rows_if_it_is_far_out():
    x = np.random.default_rng(0).normal(size=(500, 2))
    x[:3, 0] = 1e6
    features = Features.fit(x)
    training = features.winsorised(x)
    beyond = (features(np.array([[1e6, 0], [30, 0], [0, 1e3]])) - training.max(axis=0)) / np.ptp(training, axis=0)
    assert_allclose(beyond[:2, 0], 1)
    assert beyond[2, 1] > 100


def test_a_long_tail_is_not_clipped():
    x = np.random.default_rng(0).lognormal(0, 1.5, (2000, 5))
    assert_allclose(Features.fit(x).winsorised(x), standardised(x))


@FORMS
def test_linear_inputs_are_tame_and_scaled_but_indicators_stay(form):
    rng = np.random.default_rng(0)
    clean = np.hstack([people(900, rng), 50 * block("levels", 900, rng)[:, :1], block("levels", 900, rng)])
    x = clean.copy()
    x[0, 0], x[1, 3] = 1e6, 0
    found = LinearInputs.fit(form(x))(form(x))
    assert sparse.issparse(found) == sparse.issparse(form(x))
    found = dense(found)
    assert_allclose(found[2:, [0, 1, 3]], standardised(clean[:, [0, 1, 3]])[2:], atol=0.05)
    assert found[0, 0] == found[1:, 0].max()
    assert found[1, 3] == found[2:, 3].min()
    assert_array_equal(found[:, 2], x[:, 2])
    assert_allclose(found[:, 4], x[:, 4] / 50)
    assert_array_equal(found[:, 5:], x[:, 5:])


def test_a_sparse_tables_full_columns_are_centred():
    rng = np.random.default_rng(0)
    x = np.hstack([people(900, rng), block("levels", 900, rng)])
    found = Scaling.of_covariates(sparse.csr_array(x)).covariates(sparse.csr_array(x))
    assert found.nnz <= np.count_nonzero(x)
    assert_allclose(found[:, [0, 3]].toarray(), standardised(x[:, [0, 3]]))


@FORMS
def test_screening_weights_a_row_as_that_many_copies(form):
    rng = np.random.default_rng(0)
    copies = rng.integers(1, 6, 300)
    table = Observed(form(block("words", 300, rng)), rng.random(300) < 0.5, rng.normal(size=300))
    weighted = Screen.fit(Observed(table.x, table.t, table.y, weight=copies / copies.mean())).columns
    assert_array_equal(weighted, Screen.fit(table[np.repeat(np.arange(300), copies)]).columns)
    assert set(weighted) != set(Screen.fit(table).columns)


def test_screening_finds_a_column_that_has_a_wild_value():
    rng = np.random.default_rng(0)
    x = block("measurements", 400, rng)
    y = x[:, 7].copy()
    x[:2, 7] = 1e6
    screen = Screen.fit(Observed(x, np.arange(400) % 2 == 0, y))
    screened = screen.joined(np.empty((400, 0)), x)[:, screen.columns.tolist().index(7)]
    assert_allclose(screened[2:], standardised(y)[2:], atol=0.2)

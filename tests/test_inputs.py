"""Columns in memory: numbers, dates, labels and arms."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from noflite.baselines.constant import Constant
from numpy.testing import assert_allclose, assert_array_equal

from noflite.data.arms import read_arms
from noflite.data.columns.cells import Cells
from noflite.data.encoding import fit_encoder
from noflite.data.preparing import prepare
from noflite.errors import InputError

MANY = [str(number) for number in range(1, 20)]


def encoder_of(x):
    return fit_encoder(x, Cells("y", pd.Series(np.zeros(len(x)))))[0]


def column_of(values):
    return encoder_of(pd.DataFrame({"c": values})).columns[0]


def encoded(values):
    frame = pd.DataFrame({"c": values})
    return encoder_of(frame).encode(frame)[0][:, 0]


@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        (["1 200,5", "\N{MINUS SIGN}3", "1e3"], [1200.5, -3, 1000]),
        (["12%", "0", "150 %"], [0.12, 0, 1.5]),
        (["R$ 10,50", "R$ 3"], [10.5, 3]),
        (["₹10700", "5"], [10700, 5]),
        (["7 kr", "8.5 kr"], [7, 8.5]),
        (["1", r"\N", "#NV", "3"], [1, 2, 2, 3]),
        (["02JAN1970:12:00:00"], [1.5]),
        (["$1,234.50", "($3,000)", "-$2", "$ -", "7 $"], [1234.5, -3000, -2, 0, 7]),
        (["1'234.5", "1,23,456", "\uff11\uff12", " 3\u200b"], [1234.5, 123456, 12, 3]),
        (["1,234.50", "-", "0.00", "9"], [1234.5, 9, 0, 9]),
        (["1", "#DIV/0!", "#VALUE!", "3"], [1, 2, 2, 3]),
        ([1.234, "7,5", Decimal("2.5"), True], [1.234, 7.5, 2.5, 1]),
        (["05", *MANY], [5, *range(1, 20)]),
        ([datetime.date(1970, 1, 3), None, datetime.date(1970, 1, 5)], [2, 3, 4]),
        (["Jan 3, 1970", "4 January 1970", "05JAN1970", "Tue, 6 Jan 1970 12:00"], [2, 3, 4, 5.5]),
        (pd.to_datetime(["1970-01-02 06:00+06:00", None, "1969-12-31 06:00+06:00"]), [1, 0, -1]),
        (pd.array([datetime.date(1970, 1, 3), None], "date32[pyarrow]"), [2, 2]),
        (["1970-02", "1970-03"], [31, 59]),
        (pd.to_timedelta(["36h", None, "12h"]), [1.5, 1, 0.5]),
        (pd.array([True, None, True, False], "boolean"), [1, 1, 1, 0]),
        (pd.Categorical([3, 1, 2, 1]), [0, 1, 0, 1]),
    ],
)
def test_numbers_and_dates(values, numbers):
    assert_allclose(encoded(values), numbers)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["10³", *MANY], "'10³' isn't a number"),
        (["1½", *MANY], "isn't a number"),
        (["12€50", *MANY], "isn't a number"),
        (["1.5", "2.5", "3,5"], "data row 3, '3,5' doesn't have the column's decimal mark"),
        (["12%", "50"], "'50' isn't in %"),
        (["$100", "€90"], "'€90' isn't in \\$"),
        ([f"{number} kg" for number in MANY] * 5, "followed by 'kg'"),
        (["1,234", "2"], "--decimal"),
        (["1,234.50", " - "], "may mean zero"),
        (["9" * 20_000, "1"], r"9\.\.\.' is infinite, or too large"),
        (["9" * 20_000 + "x", *MANY], "isn't a number"),
        (["13/01/2024", "01/13/2024"], "day or the month first"),
        (["06-Aug-22", "10-Mar-22"], "four-digit year"),
        (["2024-01-05", "2024-01-06", "45000"], "'45000' isn't a date"),
        ([[1], [2, 3]], "holds lists"),
    ],
)
def test_a_cell_in_doubt_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        column_of(values)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["Male", "male", " MALE", "Male", "Female"], ["Female", "Male"]),
        (["East", "East.", "east", "East", "yes", "Yes", "Yes", "1"], ["1", "Yes", "East"]),
        (["M", "m", "M", "F", "f", "F"], ["F", "M"]),
        (["Zo\u00eb", "Zoe\u0308", "x"], ["x", "Zo\u00eb"]),
        (["BB", "Bb", "bb"], ["BB", "Bb", "bb"]),
        (["AABB", "Aabb", "aabb", "aBc", "AbC"], ["AABB", "Aabb", "aabb", "AbC", "aBc"]),
        (["NA", "", "Asia"], ["", "Asia", "NA"]),
        (["NA", "EU"], ["EU", "NA"]),
        (["NA", "Asia"], ["", "Asia"]),
        (["+", "-"], ["+", "-"]),
        (["red", "-"], ["", "red"]),
        (["02", "2", "3"], ["02", "2", "3"]),
        (["250.1", "250.10", "V70"], ["250.1", "250.10", "V70"]),
        (["2009-10", "2010-11", "2011-12"], ["2009-10", "2010-11", "2011-12"]),
        (["Decision 2020", "Mayo 2021"], ["Decision 2020", "Mayo 2021"]),
        (pd.Categorical(["Male", "male", "NA", None, "1", "1.0"]), ["", "1", "1.0", "Male", "male", "NA"]),
    ],
)
def test_words_are_merged_and_codes_are_kept_apart(values, levels):
    frame = pd.DataFrame({"c": values})
    encoder = encoder_of(frame)
    x, novel = encoder.encode(frame)
    assert list(encoder.columns[0].levels) == levels
    assert_allclose(x.mean(axis=0), encoder.columns[0].shares)
    assert not novel.any()


@pytest.mark.parametrize(
    ("fitted", "new", "places"),
    [
        (["North", "South", None], ["NORTH ", "south", "NA", "west"], [1, 2, 0, None]),
        (pd.Categorical([1, 2]), ["2", "1.0", 2.0, "3"], [1, 0, 1, None]),
        (["AA", "Aa", "Other"], ["Aa", "aa", "other"], [1, None, 2]),
        (["+", "-"], ["-", None], [1, None]),
    ],
)
def test_a_new_spelling_joins_its_level_and_an_unseen_one_is_averaged(fitted, new, places):
    encoder = encoder_of(pd.DataFrame({"c": fitted}))
    x, novel = encoder.encode(pd.DataFrame({"c": new}))
    width = x.shape[1]
    assert_allclose(x, [np.full(width, 1 / width) if place is None else np.eye(width)[place] for place in places])
    assert list(novel) == [place is None for place in places]


@pytest.mark.parametrize(
    ("fitted", "new", "value"),
    [
        (["0.2", "0.9"], "50%", 0.5),
        (["20%", "90%"], 0.5, 0.5),
        (["$20", "$90"], "50", 50),
        (["20", "90"], "50%", None),
        (["yes", "no"], "0", 0),
        (["yes", "no"], "2", None),
        (["20%", "90%"], "50", None),
        (["$20", "$90"], "€50", None),
    ],
)
def test_new_numbers_must_be_in_the_fitted_unit(fitted, new, value):
    encoder, new = encoder_of(pd.DataFrame({"c": fitted})), pd.DataFrame({"c": [new]})
    if value is None:
        with pytest.raises(InputError, match="may be in another unit"):
            encoder.encode(new)
    else:
        assert encoder.encode(new)[0] == value


def test_a_gap_gets_the_median_and_is_marked_if_training_had_none():
    assert_allclose(encoder_of([[1.0], [np.nan], [5.0]]).encode([[np.nan]])[0], [[3, 1]])
    x, novel = encoder_of([[1.0], [2.0], [5.0]]).encode([[np.nan], [0]])
    assert (x.tolist(), novel.tolist()) == ([[2], [0]], [True, False])


def arms_of(labels, control=None):
    return read_arms(Cells("t", pd.Series(labels)), control)


@pytest.mark.parametrize(
    ("labels", "control"),
    [
        ([1, 0, 1.0], None),
        (["1", "0", "1.0"], None),
        ([True, False, True], None),
        (["YES", "No", " yes"], None),
        (["Treated", "CONTROL", "treated"], None),
        (["A", "B", "a"], "b"),
        (["Aa", "aa", "Aa"], "aa"),
        (["+", "-", "+"], "-"),
        (["Drug", "NA", "Drug"], "NA"),
        (["Y", "N", "y"], None),
        (pd.Categorical(["EU", "NA", "EU"]), "NA"),
        ([1, 2, 1], "2"),
        ([0, 1, 0], 1),
    ],
)
def test_arms(labels, control):
    treated, arms = arms_of(labels, control)
    assert_array_equal(treated, [True, False, True])
    assert arms.control == str(labels[1])


@pytest.mark.parametrize(
    ("labels", "control", "message"),
    [
        ([1, 2], None, "Name the control"),
        (["A", "B"], "C", "not 'C'"),
        ([0, 0, 1, 1, 2], 0, "it has 3: '0', '1', '2'. The rarest, '2', is first in data row 5"),
        (["AA", "Aa", "bb"], "bb", "it has 3"),
        (["0", "1", "NA"], None, "missing in 1 rows"),
    ],
)
def test_arms_are_never_guessed(labels, control, message):
    with pytest.raises(InputError, match=message):
        arms_of(labels, control)


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(size=60), "site": rng.choice(["north", "south"], 60)})
    return frame, rng.normal(size=60), np.arange(60) % 2


@pytest.mark.parametrize("form", [pa.table, dict, lambda frame: frame.to_records(index=False)])
def test_other_kinds_of_table_are_read_as_a_data_frame_is(study, form):
    x, y, t = study
    found, columns = prepare(form(x), pa.array(y), pa.chunked_array([t]), None)
    expected = prepare(x, y, t, None)[0]
    for part in ("x", "y", "t"):
        assert_array_equal(getattr(found, part), getattr(expected, part))
    assert_array_equal(columns.encoder.encode(form(x[["site", "age"]]))[0], expected.x)


def test_a_masked_cell_is_missing(study):
    x, y, t = study
    hidden = np.arange(60) == 7
    masked = np.ma.masked_array(np.where(hidden, 1e9, x.age), hidden)[:, None]
    assert_array_equal(prepare(masked, y, t, None)[0].x, prepare(masked.filled(np.nan), y, t, None)[0].x)
    with pytest.raises(InputError, match="outcome is missing or infinite in 1 rows, the first at position 7"):
        prepare(x, np.ma.masked_array(y, hidden), t, None)
    with pytest.raises(InputError, match="treatment is missing in 1 rows, the first at position 7"):
        prepare(x, y, np.ma.masked_array(t, hidden), None)


def test_an_outcome_may_be_yes_or_no_but_no_duration_or_date(study):
    x, y, t = study
    assert_array_equal(prepare(x, np.where(y > 0, "Yes", "no"), t, None)[0].y, y > 0)
    assert_array_equal(prepare(x, np.where(y > 0, "t", "f"), t, None)[0].y, y > 0)
    with pytest.raises(InputError, match="holds durations"):
        prepare(x, pd.to_timedelta(y, "D"), t, None)
    with pytest.raises(InputError, match="isn't a number"):
        prepare(x, pd.to_datetime(y, unit="D"), t, None)


@pytest.mark.parametrize("index", [np.arange(60)[::-1], np.arange(60) + 5])
def test_indexes_that_differ_are_refused(study, index):
    x, y, t = study
    with pytest.raises(InputError, match="X and y have different indexes"):
        Constant().fit(x, pd.Series(y, index), treatment=t)
    with pytest.raises(InputError, match="X and cost have different indexes"):
        Constant().fit(x, y, treatment=t).recommend(x, cost=pd.Series(y, index))
    with pytest.raises(InputError, match="same number of rows, but X has 60, y has 59"):
        Constant().fit(x, y[1:], treatment=t)


@pytest.mark.parametrize("rows", [[3], [3, 8, 20, 21]])
def test_a_code_for_missing_in_two_columns_is_no_exact_relation(study, rows):
    x, y, t = study
    x.loc[rows, "age"] = y[rows] = 999_999
    assert len(prepare(x, y, t, None)[0]) == 60
    with pytest.raises(InputError, match="exactly from 'age'"):
        prepare(x, 2 * x.age + 1, t, None)

import csv
import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from noflite.errors import InputError
from noflite.inputs import files
from noflite.inputs.arms import read_arms
from noflite.inputs.encoding import Encoder
from noflite.inputs.files import read_table

TABLE = pd.DataFrame(
    {
        "income": [1234.5, 20.25, None, -3000.0],
        "dose": [1.234, 2.5, 0.125, 3.0],
        "region": ["North, far", "süd", "North, far", None],
        "member": [True, False, True, True],
        "joined": pd.to_datetime(["2024-01-02", "2023-12-25", "2020-02-29", None]),
    }
)
NUMBERS = [
    [1234.5, 0, 1.234, 0, 1, 0, 1, 19724, 0],
    [20.25, 0, 2.5, 0, 0, 1, 0, 19716, 0],
    [20.25, 1, 0.125, 0, 1, 0, 1, 18321, 0],
    [-3000, 0, 3, 1, 0, 0, 1, 19716, 1],
]


def text(table=TABLE, **options):
    return table.to_csv(index=False, **options)


def encoded(column):
    frame = pd.DataFrame({"c": column})
    return Encoder.fit(frame).encode(frame)[0][:, 0]


SPELLINGS = {
    "plain": text(),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "european": text(sep=";", decimal=",", date_format="%d.%m.%Y"),
    "excel": "\ufeffsep=;\r\n" + text(sep=";", lineterminator="\r\n"),
    "title": 'Trial, "2024"\n\n,,,,\n' + text(),
    "empty rows": text().replace("\n", "\n,,,,\n  \n\n"),
    "capitals": text().upper(),
    "padded": text(sep=";").replace(";", " ; "),
    "quoted": text(quoting=csv.QUOTE_ALL, na_rep="N/A"),
    "american": text(date_format="%m/%d/%Y").replace("1234.5", '"$1,234.50"').replace("-3000.0", '"($3,000)"'),
    "british": text(date_format="%d/%m/%Y %H:%M").replace("True", "Yes").replace("False", "no"),
    "month names": text(date_format="%d %b %Y"),
    "reordered": text(TABLE.assign(other="x").iloc[:, ::-1]),
    "index column": TABLE.to_csv(),
}


@pytest.mark.parametrize("name", [*SPELLINGS, "xlsx", "parquet"])
def test_a_table_reads_the_same_however_it_was_saved(name):
    path = Path("table.csv" if name in SPELLINGS else f"table.{name}")
    if name == "xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
            TABLE.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    elif name == "parquet":
        TABLE.to_parquet(path)
    else:
        path.write_bytes(SPELLINGS[name].encode())
    frame = read_table(path, list(TABLE), everything=False)
    assert_allclose(Encoder.fit(TABLE).encode(frame)[0], NUMBERS)
    if name != "reordered":
        assert_allclose(Encoder.fit(frame).encode(frame)[0], NUMBERS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a;b\n1.234;1\n2;2\n", "--decimal"),
        (b'a,b\n"1,234",1\n2,2\n', "--decimal"),
        (b"a,b\n01/02/2024,1\n03/04/2024,2\n", "day or the month first"),
        (b"a,b\n25/02/24,1\n03/04/24,2\n", "four-digit year"),
        (b"a,b\n2024-02-30,1\n2024-02-03,2\n", "isn't a date"),
        (b"a,b\n1,2\n1,2,3\n", "Expected 2 columns"),
        (b"a,a,b\n1,2,3\n", "2 columns are named 'a'"),
        (b"a,b\n", "no rows"),
        (b"a,b\n" + b"".join(b"19%d.5,1\n" % n for n in range(10, 30)) + b"#DIV/0!,1\n", "isn't a number"),
        (b"", "no rows"),
        ("a,b\nsüd,1\n".encode("cp1252"), "UTF-8"),
        ("a,b\n1,1\n".encode("utf-16"), "UTF-8"),
        (b"a,b\n" + b"".join(b"%d,1\n" % n for n in range(20)) + b"<5,1\n", "data row 21, '<5' isn't a number"),
        (b"a,b\n" + b"".join(b"%d kg,1\n" % n for n in range(20)), "remove their units"),
    ],
)
def test_what_is_unclear_is_refused_by_name(content, message):
    Path("table.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Encoder.fit(read_table(Path("table.csv"), ["a", "b"], everything=True))


@pytest.mark.parametrize(("decimal", "value"), [(",", 1234), (".", 1.234)])
def test_the_decimal_mark_can_be_given(decimal, value):
    Path("table.csv").write_text("a;b\n1.234;1\n")
    frame = read_table(Path("table.csv"), ["a"], everything=False, decimal=decimal)
    assert Encoder.fit(frame).encode(frame)[0] == value


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setitem(files.MOST_BYTES, "other", 5)
    Path("table.csv").write_text(text())
    with pytest.raises(InputError, match="larger than"):
        read_table(Path("table.csv"), [], everything=True)


def test_columns_in_memory():
    assert_allclose(encoded(["12%", "1 200,5", "\N{MINUS SIGN}3", "1e3"]), [0.12, 1200.5, -3, 1000])
    assert_allclose(encoded([datetime.date(1970, 1, 3), None, datetime.date(1970, 1, 5)]), [2, 3, 4])
    assert_allclose(encoded(pd.array([True, None, True, False], "boolean")), [1, 1, 1, 0])
    assert_allclose(encoded(pd.Categorical([3, 1, 2, 1])), [0, 1, 0, 1])
    assert_allclose(Encoder.fit([[1.0], [np.nan], [5.0]]).encode([[np.nan]])[0], [[3, 1]])


def test_unseen_categories_and_gaps_are_averaged_and_marked():
    new = TABLE.head(3).assign(region=["NORTH,  FAR ", "west", "süd"], dose=[1, 1, None])
    x, novel = Encoder.fit(TABLE).encode(new)
    assert_allclose(x[:, 2:6], [[1, 0, 1, 0], [1, 0.25, 0.5, 0.25], [1.867, 0, 0, 1]])
    assert_array_equal(novel, [False, True, True])


@pytest.mark.parametrize(
    ("labels", "control"),
    [
        ([1, 0, 1.0], None),
        ([True, False, True], None),
        (["YES", "No", " yes"], None),
        (["Treated", "CONTROL", "treated"], None),
        (["A", "B", "a"], "b"),
        ([1, 2, 1], "2"),
        ([0, 1, 0], 1),
    ],
)
def test_arms(labels, control):
    treated, arms = read_arms(labels, control)
    assert_array_equal(treated, [True, False, True])
    assert float(arms.control) == labels[1] if arms.control[0].isdigit() else arms.control == str(labels[1])


@pytest.mark.parametrize(
    ("labels", "control", "message"),
    [([1, 2], None, "Name the control"), (["A", "B"], "C", "not 'C'"), ([0, 1, 2], 0, "it has 3: '0', '1', '2'")],
)
def test_arms_are_never_guessed(labels, control, message):
    with pytest.raises(InputError, match=message):
        read_arms(labels, control)

"""Files as people save them give the clean result, or an error that names the cause."""

import csv
import gzip
import uuid
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from noflite.cli.outputs import write_answers
from noflite.data.columns.conventions import Conventions
from noflite.errors import InputError
from noflite.io.tables import delimited, reading, table, workbooks
from noflite.io.tables.study import Roles, covariate_for, read_study

FILES = Path(__file__).parent / "files"
ROLES = Roles("t", "y", None)
TABLE = pd.DataFrame(
    {
        "income": [1234.5, 20.25, None, -3000.0],
        "dose": [1.234, 2.5, 0.125, 3.0],
        "region": ["North, far", "süd", "North, far", None],
        "member": [True, False, True, True],
        "joined": pd.to_datetime(["2024-01-02", "2023-12-25", "2020-02-29", None]),
        "t": [0, 1, 0, 1],
        "y": [1.5, 2.0, 3.0, 4.25],
    }
)
NUMBERS = [
    [1.234, 1234.5, 0, 19724, 0, 1, 0, 1, 0],
    [2.5, 20.25, 0, 19716, 0, 0, 0, 0, 1],
    [0.125, 20.25, 1, 18321, 0, 1, 0, 1, 0],
    [3, -3000, 0, 19716, 1, 1, 1, 0, 0],
]


def text(frame=TABLE, **options):
    return frame.to_csv(index=False, **options)


def read(content, roles=ROLES, decimal=None, name="table.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_study(Path(name), roles, decimal)


def assert_clean(data):
    assert_allclose(data.encoder.encode(data.x)[0], NUMBERS)
    assert (list(data.y), list(data.treated)) == (list(TABLE.y), list(TABLE.t))
    assert data.table.rows_in_file == len(data.y) + sum(data.left_out.values())


def rows(count=30, last=""):
    return "id,x,t,y,note\n" + "".join(f"p{n},{n}.5,{n % 2},{n * n % 7},{last}\n" for n in range(count))


SPELLINGS = {
    "plain": text(),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "spaces": text(sep=" ", na_rep="NA"),
    "european": text(sep=";", decimal=",", date_format="%d.%m.%Y"),
    "excel": "\ufeffsep=;\r\n" + text(sep=";", lineterminator="\r\n"),
    "old mac": text(lineterminator="\r"),
    "no last line end": text().rstrip(),
    "title": 'Trial, "2024\n\n,,,,\n' + text(),
    "empty rows": text().replace("\n", "\n,,,,,,\n  \n\n,,\n"),
    "separator after the header": text().replace("\n", ",\n", 1),
    "separator after each row": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "capitals": text().upper(),
    "padded": text(sep=";").replace(";", " ; "),
    "quoted": text(quoting=csv.QUOTE_ALL, na_rep="N/A"),
    "line break in a cell": text().replace("North, far", "North,\nfar"),
    "american": text(date_format="%m/%d/%Y").replace("1234.5", '"$1,234.50"').replace("-3000.0", '"($3,000)"'),
    "british": text(date_format="%d/%m/%Y %H:%M").replace("True", "Yes").replace("False", "no"),
    "month names": text(date_format="%d %b %Y"),
    "reordered": text(TABLE.iloc[:, ::-1]),
    "index column": TABLE.to_csv(),
    "two files joined": text(TABLE[:2]) + "\ufeff" + text(TABLE[2:]),
    "R's write.table": TABLE.to_csv(sep=" ", index_label=False).replace("\n0 ", '\n"1" '),
    "notes": text() + "\nFigures are provisional, and may change\nSource: registry,,,,,,\n",
    "totals": text() + "Total,6.859,,,,2,10.75\n",
    "windows-1252": text().encode("cp1252"),
    "utf-16": text(sep="\t").encode("utf-16"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_reads_the_same_however_it_was_saved(name):
    assert_clean(read(SPELLINGS[name]))


def workbook(path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        TABLE.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)


def parquet_folder(path):
    """A column's type differs between the parts."""
    path.mkdir()
    TABLE[:1].astype({"t": "int8"}).to_parquet(path / "a.parquet")
    TABLE[1:].to_parquet(path / "b.parquet")


WRITERS = {
    "table.xlsx": workbook,
    "table.XLSM": workbook,
    "table.parquet": TABLE.to_parquet,
    "folder": parquet_folder,
    "table.csv.gz": lambda path: TABLE.to_csv(path, index=False),
    "table.dta": lambda path: TABLE.to_stata(path, write_index=False),
    "table.sav": lambda path: pyreadstat.write_sav(TABLE, path),
    "table.xpt": lambda path: pyreadstat.write_xport(TABLE, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_the_same(name):
    WRITERS[name](Path(name))
    assert_clean(read_study(Path(name), ROLES, None if "csv" in name else ","))  # a stored number has no decimal mark


@pytest.mark.parametrize("name", [name for name in WRITERS if "." in name])
def test_a_file_cut_short_is_refused(name):
    WRITERS[name](Path(name))
    content = Path(name).read_bytes()
    with pytest.raises(InputError, match=name):
        read(content[: len(content) // 2 if "dta" in name else -41], name=name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;t;y\n1.234;0;1\n2;1;2\n", "line 2, '1.234' may hold a decimal mark.*--decimal"),
        ("x\tt\ty\n1.200\t0\t1\n950\t1\t2\n", "--decimal"),
        ("x\tt\ty\n1,234\t0\t1\n2\t1\t2\n", "--decimal"),
        ("x,t,y\n01/02/2024,0,1\n03/04/2024,1,2\n", "day or the month first"),
        ("x,t,y\n25/02/24,0,1\n03/04/24,1,2\n", "four-digit year"),
        ("x,t,y\n2024-02-30,0,1\n2024-02-03,1,2\n", "isn't a date"),
        ("x,t,y\n1,0,7\n2,1,-\n3,1,5\n", "line 3, '-' may mean zero"),
        ("x,x,t,y\n1,2,3,4\n", "2 columns are named 'x'"),
        ("x,t,y\n", "no rows"),
        ("", "no rows"),
        (b"\x81\x8d\xff\x00" * 9, "isn't text"),
        ("Title\n\n" + rows().replace("p20,20.5", "\n\np20,<5"), "line 26, '<5' isn't a number"),
        (rows().replace("p3,", '"p\n3",').replace("p20,20.5", "p20,<5"), "line 23, '<5' isn't a number"),
        (rows().replace(".5", " kg"), "remove their units"),
        (rows().replace("p7,7.5,", "p7,"), "line 9 has 4 cells, but the header has 5"),
        (rows().replace("p7,", "Doe, J,"), "line 9 has 6 cells"),
        (rows()[:-9], "line 31 has 2 cells"),
        (rows(200).replace(",\n", "\n"), "line 2 has 4 cells"),
        (rows(last="a").replace(",note", ""), "line 2 has 5 cells, but the header has 4"),
        (rows().replace(",\np8", ',"big\np8'), "quote.* on line 9"),
        (rows().replace(",\np8", ',"big\np8').replace(",\np9", ',5 ft 10"\np9'), "quote.* on line 9"),
        (rows().replace("p7,", '"p7,').replace("p8,", 'p8",'), "quote.* on line 9"),
        (rows().replace("p7,", 'p7,"'), "quote.* on line 9"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_is_unclear_is_refused_by_line(content, message):
    with pytest.raises(InputError, match=message):
        read(content, Roles("t", "y", ["x"]))


def test_an_open_quote_is_found_beyond_the_parsers_reach(monkeypatch):
    monkeypatch.setattr(delimited, "_LONGEST_ROW", 100)
    with pytest.raises(InputError, match=r"quote.* on line 9"):
        read(rows().replace(",\np8", ',"big\np8'))


def test_prose_over_several_lines_is_one_cell():
    data = read(
        rows(last='"Seen, well, at home, alone, twice.\n\nThen, at last, here, too, once."'), Roles("t", "y", ["x"])
    )
    assert_allclose(data.x.x, np.arange(30) + 0.5)


@pytest.mark.parametrize(
    ("footer", "left_out"),
    [
        (",450,15,57,\n", {"of totals (line 32)": 1}),
        ("Total,450,15,57,\nMean,15,0.5,1.9,\n", {"of totals (line 32)": 1, "of totals (line 33)": 1}),
        ("p30,450,1,57,\n", {}),
        (",,,,\np30,,1,,\np31,,,2,\n,,,,\n", {"without an outcome": 1, "without a treatment": 1, "empty": 2}),
    ],
)
def test_every_row_is_used_or_counted(footer, left_out):
    data = read(rows() + footer, Roles("t", "y", ["x"]))
    assert data.left_out == left_out
    assert len(data.y) + sum(left_out.values()) == data.table.rows_in_file == 30 + footer.count("\n")


@pytest.mark.parametrize("separator", [",", "\t"])
def test_only_columns_in_use_show_the_decimal_mark(separator):
    frame = pd.DataFrame({"x": range(30), "t": [0, 1] * 15, "y": "4,188", "ticked": ["2,4", "1,3", "2"] * 10})
    if separator == ",":
        assert set(read(text(frame), Roles("t", "y", ["x"])).y) == {4188}
        assert set(read(text(frame), Roles("t", "y", None, categorical=["ticked"])).y) == {4188}
    with pytest.raises(InputError, match="--decimal"):  # in use, it casts doubt but settles nothing
        read(text(frame, sep=separator))
    assert set(read(text(frame.assign(x=frame.x + 0.5), sep=separator, decimal=",")).y) == {4.188}


@pytest.mark.parametrize(("decimal", "value"), [(",", 1234), (".", 1.234)])
def test_the_decimal_mark_can_be_given(decimal, value):
    assert read("x;t;y\n1.234;0;1\n1;1;1\n", decimal=decimal).x.x.iloc[0] == value


@pytest.mark.parametrize(
    ("pay", "rate", "day", "separator", "expected"),
    [
        ("4.680", "2", "06/08/2022", ";", (4680, "2022-08-06")),
        ("4.680", "2", "06/08/2022", "\t", (4680, "2022-08-06")),
        ("4.680", "2.5", "06/18/2022", ";", (4.68, "2022-06-18")),
        ("4.68", "2", "2022-08-06", ",", (4.68, "2022-08-06")),
        ("4.680", "2", "2022-08-06", ",", None),
    ],
)
def test_a_new_table_is_read_as_the_fitted_one_unless_it_shows_otherwise(pay, rate, day, separator, expected):
    encoder = read("pay;rate;day;t;y\n1.200;1;25/01/2022;0;7,05\n3.400;2;01/02/2022;1;6,5\n").encoder
    new, file = pd.DataFrame({"pay": [pay], "rate": rate, "day": day}), Conventions(separator=separator)
    if expected is None:
        with pytest.raises(InputError, match="--decimal"):
            encoder.parse(new, file)
    else:
        found = encoder.parse(new, file)
        assert (found.pay[0], found.day[0]) == (expected[0], pd.Timestamp(expected[1]))


def test_any_covariate_can_be_declared_categorical():
    content = "zip,when,t,y\n" + "".join(f"{n % 15:03},{n % 2 + 1}/3/24,{n % 2},{n}\n" for n in range(30))
    when, code = read(content, Roles("t", "y", None, categorical=["ZIP", "when"])).encoder.columns
    assert (sorted(code.levels), when.levels) == ([f"{n:03}" for n in range(15)], ("1/3/24", "2/3/24"))
    with pytest.raises(InputError, match="'y' isn't one"):
        read(content, Roles("t", "y", None, categorical=["y"]))


@pytest.mark.parametrize(("name", "write"), [("a.sav", pyreadstat.write_sav), ("a.dta", pyreadstat.write_dta)])
def test_value_labels_are_categories(name, write):
    frame = pd.DataFrame({"site": [1, 2, 3] * 10, "age": range(60, 90), "t": [0, 1] * 15, "y": [1, 2, 2] * 10})
    labels = {
        "site": {1: "York", 2: "Other", 3: "Other"},
        "age": {89: "89 or older"},
        "t": {0: "Placebo", 1: "Drug"},
        "y": {1: "Yes", 2: "No"},
    }
    write(frame, name, variable_value_labels=labels)
    data = read_study(Path(name), ROLES)
    assert data.encoder.features == ["age", "site = Other (2)", "site = Other (3)", "site = York"]
    assert (data.arms.control, list(data.y[:3])) == ("Placebo", [1, 0, 0])
    assert read_study(Path(name), Roles("t", "y", None, control="1")).arms.control == "Drug"


def test_a_new_table_is_read_by_its_labels_or_its_codes_as_the_model_knows_them():
    frame = pd.DataFrame({"smokes": [1, 2], "kids": [1, 2], "site": [1, 2], "t": [0, 1], "y": [1, 2]})
    labels = {"smokes": {1: "Yes", 2: "No"}, "kids": {1: "0", 2: "1"}, "site": {1: "York", 2: "Hull"}}
    pyreadstat.write_sav(frame, "a.sav", variable_value_labels=labels)
    labelled = read_study(Path("a.sav"), ROLES)
    kids, site, smokes = read("smokes,kids,site,t,y\nYes,0,York,0,1\nNo,3,Hull,1,2\n").encoder.columns
    assert list(smokes.read(covariate_for(smokes, labelled.table))) == [1, 0]
    assert list(site.read(covariate_for(site, labelled.table))) == [1, 0]
    with pytest.raises(InputError, match="other numbers than its codes"):
        covariate_for(kids, labelled.table)

    coded = read(text(frame))
    for column in coded.encoder.columns[1:]:
        assert list(column.read(covariate_for(column, labelled.table))) == [1, 2]
    for column in labelled.encoder.columns[1:]:
        assert list(column.read(covariate_for(column, coded.table))) == [1, 0]


def test_an_outcome_of_yes_no_and_something_else_is_refused():
    frame = pd.DataFrame({"x": [1, 2, 3], "t": [0, 1, 0], "y": [1, 2, 9]})
    pyreadstat.write_sav(frame, "a.sav", variable_value_labels={"y": {1: "Yes", 2: "No", 9: "Unsure"}})
    with pytest.raises(InputError, match="'Unsure' isn't a number"):
        read_study(Path("a.sav"), ROLES)


def test_statas_short_numbers_keep_their_digits():
    TABLE.astype({"dose": "float32"}).to_stata("a.dta")
    assert list(read_study(Path("a.dta"), ROLES).x.dose) == list(TABLE.dose)


def test_parquets_counting_index_and_uuids_are_ids():
    TABLE.set_axis(pd.RangeIndex(5, 9, name="id")).to_parquet("a.parquet")
    ids = [uuid.UUID(int=number) for number in range(4)]
    pq.write_table(pa.table(TABLE).append_column("id", pa.array([one.bytes for one in ids], pa.uuid())), "b.parquet")
    for name, expected in (("a.parquet", range(5, 9)), ("b.parquet", ids)):
        data = read_study(Path(name), Roles("t", "y", None, id="id"))
        assert_clean(data)
        assert data.table.column("id").spellings == list(map(str, expected))


def test_a_single_column_may_have_decimal_commas():
    Path("a.csv").write_text("x\n1,5\n2\n")
    assert list(reading.read_table(Path("a.csv"), table.Wanted(["x"])).frame.x) == ["1,5", "2"]


def test_parquet_keeps_declared_categories_and_refuses_lists_only_in_use():
    TABLE.assign(site=pd.Categorical([3, 1, 3, 2]), visits=[[1], [2], [], [3]]).to_parquet("a.parquet")
    assert read_study(Path("a.parquet"), Roles("t", "y", ["site"])).encoder.columns[0].levels == ("1", "2", "3")
    with pytest.raises(InputError, match="'visits' holds lists"):
        read_study(Path("a.parquet"), ROLES)


def sheet_with(cells):
    book = openpyxl.Workbook()
    for row in [["x", "t", "y", "other"], *([n + 0.5, n % 2, n] for n in range(6))]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save("a.xlsx")
    return book


def rewrite_sheet(old, new):
    with zipfile.ZipFile("a.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))


def test_an_error_cell_is_missing_and_a_merged_cell_fills_its_rows():
    book = sheet_with({"A3": "#N/A", "C4": "#DIV/0!", "D2": "#REF!"})
    book.active.merge_cells("A6:A7")
    book.save("a.xlsx")
    data = read_study(Path("a.xlsx"), ROLES)
    assert_array_equal(data.x.x, [0.5, np.nan, 3.5, 4.5, 4.5])
    assert data.left_out == {"without an outcome": 1}


@pytest.mark.parametrize("result", [b"<v />", b"<v>0</v>", b"<v>9</v>"])
def test_a_formula_needs_a_saved_result_if_its_column_is_used(result):
    sheet_with({"D3": "=A3*6"})
    rewrite_sheet(b"</f><v />", b"</f>" + result)
    assert len(read_study(Path("a.xlsx"), Roles("t", "y", None, excluded=["other"])).y) == 6
    if b"9" in result:
        assert read_study(Path("a.xlsx"), ROLES).x.other.max() == 9
    else:
        with pytest.raises(InputError, match="cell D3 of column 'other' is a formula"):
            read_study(Path("a.xlsx"), ROLES)


@pytest.mark.parametrize("corner", ["XFD1048576", "CA1000000"])
def test_a_stray_cell_far_away_is_named(corner):
    sheet_with({corner: " "})
    with pytest.raises(InputError, match=f"reaches to cell {corner}"):
        read_study(Path("a.xlsx"), ROLES)


def test_an_encrypted_workbook_is_refused_as_such():
    with pytest.raises(InputError, match="is encrypted"):
        read_study(FILES / "encrypted.xlsx", ROLES)


def test_an_old_workbook_is_read():
    data = read_study(FILES / "excel97.xls", ROLES)
    assert (list(data.x.x), list(data.y)) == ([1.234, 2], [5, 6.5])


@pytest.mark.parametrize(
    ("name", "module", "limit", "message"),
    [
        ("table.parquet", reading, "MOST_BYTES", "larger than"),
        ("table.csv.gz", delimited, "MOST_BYTES", "holds more than"),
        ("table.xlsx", workbooks, "MOST_UNZIPPED_BYTES", "when unzipped"),
        ("folder", table, "MOST_VALUES", "4 rows of 7 columns"),
        ("table.dta", table, "MOST_VALUES", "4 rows of 7 columns"),
    ],
)
def test_a_file_past_a_limit_is_refused(name, module, limit, message, monkeypatch):
    monkeypatch.setattr(module, limit, 5)
    WRITERS[name](Path(name))
    with pytest.raises(InputError, match=message):
        read_study(Path(name), ROLES)


LABELS = [
    ["AA", "Aa", "aa"],
    ["NA", "EU", None],
    ["+", "-", None],
    ["01", "1", "B"],
    ["Zürich", 'say "no"', "a;b,c|d"],
    ["2018-19", "2019-20"],
    ["two\nlines", "€ 5"],
]


def random_table(rng):
    count = rng.integers(4, 40)

    def numbers():
        return (rng.normal(size=count) * 10.0 ** rng.integers(0, 6)).round(rng.integers(0, 5))

    ids = [[f"{n:05}" for n in range(count)], np.arange(count) + 10**14, [f"é {n},'x" for n in range(count)]]
    frame = pd.DataFrame(
        {
            "id": ids[rng.integers(3)],
            "amount": np.where(rng.random(count) < 0.1, np.nan, numbers()),
            "day": pd.Timestamp("2000-01-01") + pd.to_timedelta(rng.integers(0, rng.choice([9, 9000]), count), "D"),
            "label": np.resize(np.array(LABELS[rng.integers(len(LABELS))], object), count),
            "t": np.arange(count) % 2,
            "y": numbers(),
        }
    )
    return frame[rng.permutation(frame.columns)]


def write_at_random(frame, rng):
    suffix = rng.choice([".csv"] * 6 + [".csv.gz", ".xlsx", ".parquet", ".dta", ".sav", ".xpt", ".sas7bdat"])
    path = Path(f"random{suffix}")
    if suffix == ".xlsx":
        frame.to_excel(path, index=False, startrow=rng.integers(3))
    elif suffix == ".parquet":
        frame.to_parquet(path)
    elif not suffix.startswith(".csv"):
        stored = frame.astype({"id": float}) if frame.id.dtype.kind == "i" else frame
        getattr(pyreadstat, f"write_{suffix[1:].replace('xpt', 'xport')}")(stored, path)
    else:
        separator = rng.choice(list(",;\t|"))
        # Where no number shows it, only a file separated by semicolons is expected to have a decimal comma.
        marks = str.maketrans(",.", ".,") if separator == ";" and rng.random() < 0.7 else {}
        form = rng.choice(["{:.4f}", "{:,.10g}", "{:.10g}", "{:.9e}"]) if separator == ";" else "{:,.10g}"
        content = rng.choice(["", "A title\n\n"]) + text(
            frame,
            sep=separator,
            float_format=lambda number: form.format(number).translate(marks),
            date_format=rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]).item(),
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item(),
            lineterminator=rng.choice(["\n", "\r\n"]),
        )
        content = content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
        path.write_bytes(gzip.compress(content) if suffix == ".csv.gz" else content)
    return path


def test_a_random_table_comes_back_the_same_from_any_form():
    refused = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        frame = random_table(rng)
        try:
            data = read_study(write_at_random(frame, rng), Roles("t", "y", None, id="id"))
        except InputError as error:
            refused.append(str(error))
            continue
        assert_allclose(np.column_stack([data.x.amount, data.y]), frame[["amount", "y"]], 1e-9, err_msg=str(seed))
        assert list(data.x.day) == list(frame.day), seed
        assert_array_equal(data.treated, frame.t)
        features = data.encoder.encode(data.x)[0]
        levels = np.array(data.encoder.columns[-1].levels)
        assert list(levels[features[:, -len(levels) :].argmax(axis=1)]) == list(
            frame.label.fillna("").str.replace("\n", " ")
        ), seed
        write_answers(pd.DataFrame({"mean": data.y}), data.table.column("id"), Path("ids.csv"))
        assert list(pd.read_csv("ids.csv", dtype=str).id) == list(frame.id.astype(str)), seed
    assert len(refused) < 30
    assert [message for message in refused if not ("day or the month" in message or "--decimal" in message)] == []

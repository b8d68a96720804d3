"""`noflite fit`, `noflite predict`, and the answers that they rest on."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from matplotlib.figure import Figure
from noflite.baselines.cevae import CEVAE
from noflite.baselines.constant import Constant
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from noflite import AutoNoflite, Noflite, assess, load, plots
from noflite.cli import main
from noflite.distributions import Discrete, Exponential, Normal, difference

FIT = ["fit", "table.csv", "--treatment", "arm", "--outcome", "gain", "--out", "model"]
QUICK = [*FIT, "--model", "constant"]
ANSWERS = "mean sd q05 q50 q95 p_positive p_positive_low p_positive_high recommended outside_overlap"


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    age, region = rng.normal(50, 10, 500).round(1), rng.choice(["north", "south"], 500)
    treated = rng.random(500) < special.expit((age - 50) / 15)
    gain = age / 10 + treated * np.where(region == "north", 3, -1) + rng.normal(0, 0.5, 500)
    people = [f"{number:04}" for number in range(500)]
    columns = {"person": people, "age": age, "region": region, "arm": np.where(treated, "Yes", "No"), "gain": gain}
    frame = pd.DataFrame(columns)
    frame.to_csv("table.csv", index=False)
    return frame


def test_from_a_table_to_answers(table, capsys):
    table.loc[3, "gain"], table.loc[4, "arm"], table.loc[5, "age"], table.loc[6, "person"] = None, None, None, "=1+1"
    table.assign(**{"<script>": 1}).to_csv("table.csv", index=False)
    assert main([*FIT, "--all-covariates", "--exclude", "<script>", "--id", "Person", "--model", "noflite"]) == 0
    printed, page = capsys.readouterr().out, Path("model.html").read_text()
    for fact in ("Control: arm = No", "1 without an outcome and 1 without a treatment", "region (category)", "precede"):
        assert fact in printed
        assert fact in page
    assert "<script>" not in page
    assert "://" not in page

    table.loc[0, "age"], table.loc[1, "region"] = 200, "west"
    table[["region", "person", "age"]].to_csv("new.tsv", sep="\t", index=False)
    assert main(["predict", "model", "new.tsv", "--cost", "1", "--out", "effects.csv"]) == 0
    effects = pd.read_csv("effects.csv", dtype={"person": str})
    assert list(effects) == ["person", *ANSWERS.split()]
    assert list(effects.person[5:8]) == ["0005", "'=1+1", "0007"]
    assert_array_equal(effects.recommended[2:], table.region[2:] == "north")
    assert_allclose(effects["mean"][7:].groupby(table.region).mean(), [3, -1], atol=0.25)
    assert effects.outside_overlap[:2].all()
    assert effects.outside_overlap.mean() < 0.03
    assert_allclose(effects.iloc[:, 1:], load("model").summary(table, cost=1), rtol=1e-4, atol=1e-9)

    assert main(["predict", "model", "new.tsv", "--rho", "0.8", "--out", "coupled.parquet"]) == 0
    assert (pd.read_parquet("coupled.parquet").sd < effects.sd).all()


@pytest.mark.parametrize(
    ("change", "extra", "message"),
    [
        (lambda t: t.assign(arm="Yes"), [], "two arms, but it has 1"),
        (lambda t: t.assign(arm=t.index % 3), [], "it has 3"),
        (lambda t: t.assign(arm=1 + (t.arm == "Yes")), [], "Name the control"),
        (lambda t: t.assign(arm=t.index < 5), [], "too small"),
        (lambda t: t.assign(gain=7), [], "7 in every row"),
        (lambda t: t.assign(gain=t.index < 3), [], "same in all but 3 rows"),
        (lambda t: t.assign(gain=None), [], "No row has both"),
        (lambda t: t.assign(gain=t.gain.where(t.index != 9, np.inf)), [], "line 11, 'inf' is infinite"),
        (lambda t: t.assign(age=t.age.where(t.index != 9, np.inf)), [], "line 11, 'inf' is infinite"),
        (lambda t: t.rename(columns={"gain": "gains"}), [], "Did you mean 'gains'"),
        (lambda t: t.assign(pill=np.where(t.arm == "Yes", "red", "blue")), [], "'pill = blue' copies the treatment"),
        (lambda t: t.assign(after=t.age + t.gain), [], "exactly from 'after', 'age'"),
        (lambda t: t.assign(arm=t.age > 50), [], "don't overlap at all in 'age'"),
        (lambda t: t.assign(arm=(t.age - 50).abs() > 7), [], "don't overlap at all"),
        (lambda t: t.assign(size=t.index % 37, arm=t.age + t.index % 37 > 70.05), [], "don't overlap at all"),
        (lambda t: t, ["--exclude", "gain"], "only one role"),
        (lambda t: t, ["--out", "table.csv"], "overwrite an input"),
        (lambda t: t, ["--out", "."], "can't be written"),
        (lambda t: t, ["--out", "table.csv", "--force"], "overwrite an input"),
        (lambda t: t, ["--out", "table.csv/model"], "overwrite an input"),
        (lambda t: t, ["--out", "x" * 300], "too long"),
        (lambda t: t, ["--model", "bart"], "can be saved"),
    ],
)
def test_a_bad_table_gets_a_clear_error_and_writes_nothing(table, change, extra, message, capsys):
    change(table).to_csv("table.csv", index=False)
    assert main([*QUICK, "--all-covariates", "--id", "person", *extra]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["table.csv"]


def test_predict_never_overwrites_its_input(table, capsys):
    assert main([*QUICK, "--covariates", "age,region"]) == 0
    before = Path("table.csv").read_bytes()
    Path("link.csv").symlink_to("table.csv")
    assert main(["predict", "model", "table.csv", "--out", "link.csv"]) == 1
    assert "overwrite an input" in capsys.readouterr().err
    assert Path("table.csv").read_bytes() == before


def test_what_was_read_is_printed_before_pytorch_is_imported(table):
    table.loc[5, "age"] = None
    table.assign(seen="2024-01-31", région=table.region).to_csv("table.csv", index=False)
    program = "import sys; sys.modules['noflite.cli.fitting'] = None; from noflite.cli import main\n"
    program += "try: main(sys.argv[1:])\nexcept ImportError: print('torch' in sys.modules)"
    command = [sys.executable, "-c", program, *FIT, "--covariates", "age,seen,région"]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    north = (table.region == "north").sum()
    for fact in (
        "Read 500 rows from table.csv",
        f"age (number): {table.age.min():g} to {table.age.max():g}; 1 gap.",
        f"(category): 'north' ({north}), 'south' ({500 - north}); no gaps.",
        "seen (date): 2024-01-31 to 2024-01-31",
    ):
        assert fact in printed
    assert printed.endswith("False\n")


def test_the_saved_model_keeps_the_files_conventions(table):
    pay, day = (1000 + 10 * table.index).astype(str), pd.date_range("2022-01-01", periods=500)
    table = table.assign(pay=pay.str[0] + "." + pay.str[1:], day=day.strftime("%d/%m/%Y"))
    table.to_csv("table.csv", sep="\t", decimal=",", index=False)
    assert main([*QUICK, "--covariates", "pay,day"]) == 0
    new = table.loc[[217], ["pay", "day"]]
    assert_allclose(load("model").training_columns_.encoder.encode(new)[0], [[(day[217] - pd.Timestamp(0)).days, 3170]])
    new.to_csv("new.tsv", sep="\t", index=False)
    assert main(["predict", "model", "new.tsv", "--out", "effects.csv"]) == 0
    assert list(pd.read_csv("effects.csv").outside_overlap) == [0]


@pytest.mark.parametrize(
    ("ids", "texts"),
    [
        (pa.array([1234567.0, 0.1 + 0.2, None]), ["1234567", "0.30000000000000004", ""]),
        (pa.array([2**63 - 1, None, 2**63 - 2]), ["9223372036854775807", "", "9223372036854775806"]),
        (pa.array(["007", "NA", " a "]), ["007", "NA", " a "]),
        (pa.array(["b", "B", None]).dictionary_encode(), ["b", "B", ""]),
    ],
)
def test_ids_come_out_as_they_went_in(table, ids, texts):
    assert main([*QUICK, "--covariates", "age", "--id", "person"]) == 0
    pq.write_table(pa.table({"person": ids, "age": [40, 50, 60]}), "new.parquet")
    for out in ("effects.csv", "effects.parquet"):
        assert main(["predict", "model", "new.parquet", "--out", out]) == 0
    assert list(pd.read_csv("effects.csv", dtype=str, na_filter=False).person) == texts
    assert pq.read_table("effects.parquet")["person"].to_pylist() == ids.to_pylist()


@pytest.mark.parametrize(
    ("covariates", "content"),
    [("age,region", "age,region\n50,north\n,\n\n55,south\n,\n"), ("age", "age\n50\n\n55\n\n")],
)
def test_an_empty_row_keeps_its_place_among_the_answers(table, covariates, content, capsys):
    assert main([*QUICK, "--covariates", covariates]) == 0
    Path("new.csv").write_text(content)
    assert main(["predict", "model", "new.csv", "--out", "effects.csv"]) == 0
    assert list(pd.read_csv("effects.csv").outside_overlap) == [0, 1, 0]
    assert "'age' has what the model never saw in 1 row, such as a gap in line 3" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["model", "model.html", "effects.csv", "effects.parquet"])
def test_only_an_empty_file_or_an_earlier_output_is_replaced(table, name, capsys):
    command = [*QUICK, "--covariates", "age"]
    if name.startswith("effects"):
        assert main(command) == 0
        command = ["predict", "model", "table.csv", "--out", name]
    path = Path(name)
    path.touch(0o600)
    assert main(command) == main(command) == 0
    assert path.stat().st_mode & 0o777 == 0o600

    path.write_text("mean,sd\n1,2\n")
    assert main(command) == 1
    assert (path.read_text(), f"{name} exists" in capsys.readouterr().err) == ("mean,sd\n1,2\n", True)
    path.symlink_to(path.rename("mine"))
    assert main(command) == 1
    assert "is a link" in capsys.readouterr().err
    assert main([*command, "--force"]) == 0
    assert path.is_symlink()
    assert Path("mine").stat().st_size > 100

    path.unlink()
    os.mkfifo(path)
    assert main([*command, "--force"]) == 1
    assert path.is_fifo()


@pytest.mark.parametrize(("cause", "words"), [(errno.ENOSPC, "No space left"), (errno.EROFS, "Read-only")])
def test_a_failed_write_is_one_line_and_loses_nothing(table, cause, words, monkeypatch, capsys):
    def fail(_):
        raise OSError(cause, "refused")

    commands = {"model": [*QUICK, "--covariates", "age"], "a.csv": ["predict", "model", "table.csv", "--out", "a.csv"]}
    assert [main(command) for command in commands.values()] == [0, 0]
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(os, "fsync", fail)
    for name, command in commands.items():
        capsys.readouterr()
        assert main(command) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith(f"noflite: {name} can't be written: {words}")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupted_fit_promises_no_resume(table, monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("noflite.cli.fitting.predict_held_out", interrupt)
    assert main([*QUICK, "--covariates", "age"]) == 130
    assert capsys.readouterr().err == "noflite: interrupted.\n"


def test_a_model_without_finite_answers_writes_none(table, capsys):
    model = Constant().fit(table[["age"]], table.gain, treatment=table.arm)
    model.quantile_effect(0.5)
    model.means_[0] = np.nan
    model.save("model")
    assert main(["predict", "model", "table.csv", "--out", "effects.csv"]) == 1
    assert "no finite answer for 500 rows" in capsys.readouterr().err
    assert not Path("effects.csv").exists()


def test_the_average_effect_survives_a_wrong_outcome_model(make_table):
    table = make_table(4000)
    found = assess(Constant(random_state=0), table.x, table.y, treatment=table.t)
    low, high = found.population_average_effect.confidence_interval()
    assert low < 2 < high < low + 0.3
    assert table.y[table.t].mean() - table.y[~table.t].mean() > high + 0.3
    assert found.coverage(0.9) == pytest.approx(0.9, abs=0.02)


def test_held_out_checks_expose_an_overfitted_model(make_table):
    table = make_table(120, columns=20)
    found = assess(Noflite(l1=0, flow_layers=0, steps=300, random_state=0), table.x, table.y, treatment=table.t)
    assert found.coverage(0.9) < 0.6
    assert found.held_out.log_likelihood.mean() < found.held_out.baseline_log_likelihood.mean()


def test_held_out_predictions_are_the_same_in_blocks(make_table, monkeypatch):
    table = make_table(300)
    whole = assess(Constant(random_state=0), table.x, table.y, treatment=table.t, n_jobs=1).held_out
    monkeypatch.setattr("noflite.analysis.held_out._ROWS_AT_ONCE", 37)
    parts = assess(Constant(random_state=0), table.x, table.y, treatment=table.t, n_jobs=1).held_out
    for name in ("means", "pit", "log_likelihood", "baseline_log_likelihood"):
        assert_allclose(getattr(parts, name), getattr(whole, name), atol=1e-3)


def test_a_model_that_only_samples_is_checked_too(make_table):
    table = make_table(200)
    rows = assess(CEVAE(steps=5, hidden=4, draws=50, n_jobs=1), table.x, table.y, treatment=table.t).held_out
    assert rows.baseline_log_likelihood.mean() == pytest.approx(-1.7, abs=0.25)
    assert rows.log_likelihood.mean() < rows.baseline_log_likelihood.mean() + 0.1


def test_held_out_checks_of_a_binary_outcome(make_table):
    table = make_table(600)
    found = assess(AutoNoflite(effort=0.15, random_state=0), table.x, table.y > 1, treatment=table.t)
    assert stats.kstest(found.held_out.pit, "uniform").pvalue > 1e-3
    entropies = [stats.bernoulli(np.mean(table.y[table.t == arm] > 1)).entropy() for arm in table.t]
    assert found.held_out.baseline_log_likelihood.mean() == pytest.approx(-np.mean(entropies), abs=0.02)
    assert found.held_out.log_likelihood.mean() > found.held_out.baseline_log_likelihood.mean() + 0.1


@pytest.mark.parametrize("rho", [-1, -0.6, 0, 0.7, 1])
def test_rho_and_the_bounds_against_simulated_couplings(rho):
    first, second = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 200_000).T
    counts, one = np.arange(30.0), np.ones(1)
    skewed = [(Exponential(0 * one, 2 * one), stats.expon(0, 2)), (Normal(one, one), stats.norm(1))]
    counted = [
        (Discrete(counts, distribution.cdf(counts)[None]), distribution)
        for distribution in (stats.poisson(3), stats.poisson(2))
    ]
    for (treated, true1), (control, true0) in (skewed, counted):
        effects = true1.ppf(special.ndtr(first)) - true0.ppf(special.ndtr(second))
        distribution, (low, high) = (
            difference(treated, control, rho),
            difference(treated, control).prob_positive_bounds(),
        )
        assert_allclose(
            [distribution.prob_positive()[0], distribution.std()[0]], [np.mean(effects > 0), effects.std()], 0.01, 0.004
        )
        assert low - 0.004 <= np.mean(effects > 0) <= high + 0.004


def test_the_arm_is_chosen_by_expected_utility():
    rng = np.random.default_rng(0)
    x, t = rng.standard_normal((4000, 1)), rng.random(4000) < 0.5
    model = Constant().fit(x, rng.normal(2 * t, 1), treatment=t)  # the effect is N(2, 2), worth 1 to this utility
    costs = [0.8, 1.2, 2.2]
    assert_array_equal(model.recommend(x[:3], cost=costs), [1, 1, 0])
    assert_array_equal(model.recommend(x[:3], lambda effect: -np.exp(-effect), costs), [1, 0, 0])


def test_rows_that_one_arm_lacks_are_marked():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, 3))
    x[:, 2] = x[:, 1] + 0.1 * x[:, 2]
    model = Constant().fit(x, rng.normal(size=3000), treatment=rng.random(3000) < special.expit(3 * x[:, 0]))
    rows = [[0, 0, 0], [0.3, 1, 1], [2, 0, 0], [-2, 0, 0], [0, 1, -1], [0, 9, 9]]
    assert_array_equal(model.outside_overlap(rows), [0, 0, 1, 1, 1, 1])


def test_plots_draw_the_distributions():
    distribution, figure = Normal(np.array([0.0, 3.0]), np.ones(2)), Figure()
    person, people, population, coin = figure.subplots(4)
    points, heights = plots.plot_person(distribution, 1, person).lines[0].get_data()
    assert_allclose(heights, stats.norm.pdf(points, 3), atol=1e-3)
    assert len(plots.plot_people(distribution, [0, 1], axes=people).lines) == 2
    points, heights = plots.plot_population(distribution, population).lines[0].get_data()
    assert_allclose(heights, (stats.norm.pdf(points) + stats.norm.pdf(points, 3)) / 2, atol=1e-3)
    masses = plots.plot_person(Discrete(np.array([0.0, 1.0]), np.array([[0.3, 1]])), 0, coin).lines[0].get_ydata()
    assert_allclose(masses, [0.3, 0.7])

"""Any two numbers in one column may be compared, or one of them is plainly set apart."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from noflite.cli import main
from noflite.harness.notices import notices
from noflite.harness.store import Batch, Cell, Store
from noflite.io import fingerprint
from noflite.report import formats, page, population_figures, population_tables, score_figures, tables, tuning
from noflite.report.results import Results
from noflite.report.summary import summarise

HARD = np.array([1.0, 1, 1, 1, 1, 1, 1, 1, 30, 50, 70, 90])
"""Errors on twelve replications, of which the first eight are easy."""


def batch(model, values, metrics=("sqrt_pehe",), *, variant="", seed=0, dataset="ihdp", stage="test", **made):
    """`made` may give the code of the model, the data set and the metrics, and the data, draws and stock settings."""
    made = {"code": "a", "data_code": "a", "metric_code": "a", "data": "a", "draws": 500, "settings": {}} | made
    config = {"dataset": made.get("of_data", {}), "model": made["settings"], "stage": stage}
    config["metrics"] = {"names": list(metrics), "draws": made["draws"]}
    code = {"model": made["code"], "dataset": made["data_code"], "metrics": made["metric_code"]}
    cells = [
        Cell(number, 0, made["data"], "", "key", dict.fromkeys(metrics, float(value)), {"calibration": [1] * 20})
        if np.isfinite(value)
        else Cell(number, 0, made["data"], "", "key", error="Diverged")
        for number, value in enumerate(values)
    ]
    recipe = fingerprint.of_values(model, variant, made | {"data": None})
    return Batch(dataset, model, variant, seed, recipe, config, {"code": code, "keys": "syntax"}, cells)


def add(*given, **named):
    Store("out").add(batch(*given, **named))


def results():
    return Results.read(Path("out"))


def column():
    return summarise(results(), "ihdp", "sqrt_pehe")


def apart():
    return {run.label.rpartition(",")[0] for run in results().runs if run.apart}


@pytest.mark.parametrize(
    "smaller",
    [{"values": HARD[:2]}, {"draws": 50}, {"metrics": ["sqrt_pehe"]}, {"seeds": [0]}, {"values": HARD * np.nan}],
    ids=["replications", "draws", "metrics", "seeds", "failures"],
)
def test_a_smaller_run_is_set_apart_until_it_is_as_full(smaller):
    def run(code, values=HARD, metrics=("sqrt_pehe", "crps"), seeds=(0, 1), draws=500):
        for seed in seeds:
            add("mine", values + (code == "new"), metrics, seed=seed, draws=draws, code=code)

    run("old")
    run("new", **smaller)
    assert column()["mine"].mean == pytest.approx(HARD.mean())
    assert apart() == {"mine [other code"}
    assert any(note.startswith("Set apart") for note in results().notes)
    run("new")
    assert column()["mine"].mean == pytest.approx(HARD.mean() + 1)
    assert results().methods() == ["mine"]
    assert "Superseded" in results().notes[0]


def test_seeds_of_different_code_are_not_averaged():
    add("mine", HARD, code="old")
    add("mine", HARD + 2, code="new", seed=1)
    assert sorted(summary.mean for summary in column().values()) == pytest.approx([HARD.mean(), HARD.mean() + 2])
    assert results().scores_csv().groupby("model").seed.nunique().tolist() == [1, 1]


@pytest.mark.parametrize(
    ("odd", "label"),
    [
        ({"draws": 50}, "50 draws"),
        ({"data": "b"}, "other data"),
        ({"data_code": "b"}, "other data set code"),
        ({"metric_code": "b"}, "other metric code"),
    ],
)
def test_a_model_that_was_scored_otherwise_is_set_apart_until_the_others_follow(odd, label):
    add("bart", HARD + 1)
    add("cmgp", HARD + 2)
    add("mine", HARD, **odd)
    assert apart() == {f"mine [{label}"}
    assert [method for method, summary in column().items() if summary.best] == ["bart"]
    assert [np.isnan(summary.p_against_best) for summary in column().values() if summary.apart] == [True]
    if "draws" not in odd:
        add("bart", HARD + 1, **odd)
        assert apart() == {f"cmgp [{label}"}
        assert column()["mine"].best


@pytest.mark.parametrize("values", [[0.5], [0.5] * 8, [0.5] * 20, [0.5] * 11 + [np.nan]], ids=len)
def test_a_model_on_other_replications_moves_no_bold(values):
    add("bart", HARD)
    add("cmgp", HARD / 2 + 1)
    before = column()
    add("mine", values)
    after = column()
    assert after["cmgp"].best
    assert (after["bart"], after["mine"].apart, after["mine"].tied) == (before["bart"], True, False)
    for table in (
        *tables.table2(results()),
        *tables.details(results()),
        *tables.leaderboards(results(), ["sqrt_pehe"]),
    ):
        assert sum("‡" in cell for row in table.rows for cell in row) == 1
        assert "‡: set apart" in table.notes[0]
        assert "‡" not in formats.latex(table)
    ((_, figure),) = score_figures.calibration(results())
    assert [text.get_text() for text in figure.legends[0].texts] == ["bart", "cmgp", "mine‡ (set apart)"]


def test_a_missing_split_sets_a_model_apart():
    for model, splits in {"bart": 2, "cmgp": 2, "mine": 1}.items():
        whole = batch(model, HARD)
        Store("out").add(replace(whole, cells=[replace(c, split=n) for c in whole.cells for n in range(splits)]))
    assert [method for method, summary in column().items() if summary.apart] == ["mine"]


def test_variants_of_other_stock_settings_are_not_compared():
    add("mine", HARD, variant="model.k=1", settings={"k": 1, "lr": 0.1})
    add("mine", HARD, variant="model.k=2", settings={"k": 2, "lr": 0.2})
    add("mine", HARD + 1, settings={"k": 0, "lr": 0.2})
    assert apart() == {"mine (k=1) [other settings"}
    (table,) = tables.variants(results())
    assert {row["change"] for row in table.numbers} == {"k=2"}


def test_a_new_variant_of_newer_code_leaves_the_model_in_the_comparison():
    add("mine", HARD)
    add("mine", HARD, variant="model.k=1", code="b")
    assert apart() == {"mine (k=1) [other code"}


def test_no_row_or_curve_spans_data_sets_with_different_code():
    for b, code in ((2, "first"), (3, "second"), (4, "second")):
        data = {"dataset": "polynomial", "variant": f"dataset.b={b}", "of_data": {"b": b, "rows": 9}}
        add("mine", HARD, ["ll_kde", "log_prob_out_0"], code=code, **data)
    rows = [row for row in next(tables.table2(results())).rows if row[0] == "ll_kde"]
    ran = {row[1]: [cell != "other code" for cell in row[2:]] for row in rows}
    assert ran == {"mine": [False, True, True], "mine [code first]": [True, False, False]}
    for draw in (population_figures.against_shift, score_figures.calibration):
        ((_, figure),) = draw(results())
        assert [text.get_text() for text in figure.legends[0].texts] == list(ran)


def test_a_setting_on_fewer_replications_changes_no_ranking():
    for variant, values in {"": -HARD, "model.k=1": -HARD / 2 - 1, "model.k=2": [0]}.items():
        add("mine", values, ["validation_ll"], variant=variant, stage="tune")
    (table,) = tuning.rankings(results().tuning)
    assert [(row[0], row[1], row[3]) for row in table.rows] == [
        ("1", "mine (k=1)", "12"),
        ("2", "mine", "12"),
        ("n/a", "mine (k=2)", "1"),
    ]


def test_tuning_of_other_code_than_the_test_scores_says_so():
    add("mine", HARD, ["validation_ll"], stage="tune")
    add("mine", HARD, code="b")
    (table,) = tuning.rankings(results().tuning)
    assert "was tuned with other code" in table.notes[1]
    assert results().scores_csv().groupby("model").metric.nunique().tolist() == [1, 1]


def test_a_model_on_fewer_replications_changes_no_share_of_wins():
    metrics = ["log_prob_in_0", "log_prob_in_1"]
    for model, values in {"infs": -HARD, "mdn": -HARD / 2 - 1, "kde": [0]}.items():
        add(model, values, metrics, dataset="acic2016")
    (table,) = population_tables.win_shares(results())
    shares = {row[0]: row[1].partition(" (")[0] for row in table.rows}
    assert (shares["infs"], shares["mdn"], shares["kde"]) == ("66.7", "33.3", "set apart‡")


def test_the_truncation_figures_baseline_rests_on_the_curves_replications():
    add("noflite", HARD[:8], ["sqrt_pehe", "sqrt_pehe@0", "sqrt_pehe@0.1"])
    add("bart", HARD + 1)
    add("cmgp", [0.1])
    ((_, figure),) = score_figures.truncation(results())
    baseline = figure.axes[0].lines[-1]
    assert (baseline.get_label(), baseline.get_ydata()[0]) == ("best baseline: bart", 2)


def test_the_page_and_the_terminal_mark_ties(capsys):
    add("bart", HARD)
    add("cmgp", HARD + np.resize([0.5, -0.4], 12))
    page.write_index(results(), [], [], [])
    assert Path("out/index.html").read_text().count("†</td>") == 1
    assert main(["report", "out"]) == 0
    printed = capsys.readouterr().out
    assert ["†" in line for line in printed.splitlines() if line.startswith((" bart", " cmgp"))] == [False, True]
    assert "†: not told apart" in printed


def test_a_report_leaves_no_comparison_that_no_longer_holds():
    for model in ("infs", "mdn"):
        add(model, HARD, ["log_prob_in_0", "log_prob_in_1"], dataset="acic2016")
    assert main(["report", "out"]) == 0
    assert Path("out/tables/acic_best.md").exists()
    add("mdn", HARD, ["log_prob_in_0", "log_prob_in_1"], dataset="acic2016", metric_code="b")
    assert main(["report", "out"]) == 0
    assert list(Path("out/tables").glob("acic_best.*")) == []


@pytest.mark.parametrize(
    ("planned", "words"),
    [
        (batch("bart", HARD), None),
        (batch("bart", HARD[:2], seed=1), None),
        (batch("mine", HARD), None),
        (batch("bart", HARD, code="b"), "supersedes bart on ihdp (12 replications"),
        (batch("bart", HARD[:2], code="b"), "fewer replications than bart on ihdp (12 replications"),
        (batch("bart", HARD, draws=50), "set apart as bart [50 draws"),
        (batch("mine", HARD[:8]), "set apart: mine on ihdp will have 8 replications"),
    ],
)
def test_what_a_run_says_before_it_fits(planned, words):
    lines = notices([batch("bart", HARD), batch("cmgp", HARD)], [planned])
    assert [words in line for line in lines] == ([True] if words else [])


@pytest.mark.parametrize("override", ["replications=2", "metrics.draws=50"])
def test_a_smaller_run_hides_none_of_the_committed_scores(override, capsys):
    shutil.copytree(Path(__file__).parents[1] / "results/scores/edu_sim", "out/scores/edu_sim")
    before = summarise(results(), "edu_sim", "sqrt_pehe")
    assert main(["run", "dataset=edu_sim", "model=constant", override, "out=out"]) == 0
    assert capsys.readouterr().out.startswith("This run will be set apart as constant [other code")
    after = summarise(results(), "edu_sim", "sqrt_pehe")
    (added,) = set(after) - set(before)
    assert after.pop(added).apart
    assert repr(after) == repr(before)

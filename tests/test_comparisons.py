"""Any two numbers in one column may be compared, or one of them is plainly set apart."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from noflite.cli import main
from noflite.harness.composing import compose
from noflite.harness.current import STOCK_DRAWS
from noflite.harness.notices import notices
from noflite.harness.store import Batch, Cell, Store
from noflite.io import fingerprint
from noflite.report import formats, page, tables, tuning
from noflite.report.calibration import calibration
from noflite.report.papers import infs_figures, infs_tables, truncation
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
    config_hash = fingerprint.of_values(model, variant, made | {"data": None})
    overrides = (variant,) if variant else ()
    return Batch(dataset, model, overrides, seed, config_hash, config, {"code": code, "keys": "syntax"}, cells)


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
    assert apart() == {"mine [50 draws" if "draws" in smaller else "mine [newer code"}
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
        ({"data": "b"}, "newer data"),
        ({"data_code": "b"}, "newer data set code"),
        ({"metric_code": "b"}, "newer metric code"),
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
        assert apart() == {f"cmgp [{label.replace('newer', 'older')}"}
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
        *tables.overviews(results()),
        *tables.details(results()),
        *tables.leaderboards(results(), ["sqrt_pehe"]),
    ):
        assert sum("‡" in cell for row in table.rows for cell in row) == 1
        assert "‡: set apart" in table.notes[0]
        assert "‡" not in formats.latex(table)
    ((_, figure),) = calibration(results())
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
    assert apart() == {"mine (k=1) [older settings"}
    (table,) = tables.variants(results())
    assert {row["change"] for row in table.numbers} == {"k=2"}


def test_a_new_variant_of_newer_code_leaves_the_model_in_the_comparison():
    add("mine", HARD)
    add("mine", HARD, variant="model.k=1", code="b")
    assert apart() == {"mine (k=1) [newer code"}


def test_no_row_or_curve_spans_data_sets_with_different_code():
    for b, code in ((2, "first"), (3, "second"), (4, "second")):
        data = {"dataset": "polynomial", "variant": f"dataset.b={b}", "of_data": {"b": b, "rows": 9}}
        add("mine", HARD, ["ll_kde", "log_prob_out_0"], code=code, **data)
    rows = [row for row in next(tables.overviews(results())).rows if row[0] == "ll_kde"]
    ran = {row[1]: [cell != "other code" for cell in row[2:]] for row in rows}
    assert ran == {"mine": [False, True, True], "mine [code first]": [True, False, False]}
    for draw in (infs_figures.against_shift, calibration):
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
    assert "was tuned with older code" in table.notes[1]
    assert results().scores_csv().groupby("model").metric.nunique().tolist() == [1, 1]


def test_a_model_on_fewer_replications_changes_no_share_of_wins():
    metrics = ["log_prob_in_0", "log_prob_in_1"]
    for model, values in {"infs": -HARD, "mdn": -HARD / 2 - 1, "kde": [0]}.items():
        add(model, values, metrics, dataset="acic2016")
    (table,) = infs_tables.win_shares(results())
    shares = {row[0]: row[1].partition(" (")[0] for row in table.rows}
    assert (shares["infs"], shares["mdn"], shares["kde"]) == ("66.7", "33.3", "set apart‡")


def test_the_truncation_figures_baseline_rests_on_the_curves_replications():
    add("noflite", HARD[:8], ["sqrt_pehe", "sqrt_pehe@0", "sqrt_pehe@0.1"])
    add("bart", HARD + 1)
    add("cmgp", [0.1])
    ((_, figure),) = truncation.figures(results())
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
        (batch("bart", HARD, code="b"), "will supersede bart [older code"),
        (batch("bart", HARD[:2], code="b"), "fewer replications than bart on ihdp (12 replications"),
        (batch("bart", HARD, draws=50), "set apart as bart [50 draws"),
        (batch("mine", HARD[:8]), "set apart: mine on ihdp will have 8 replications"),
    ],
)
def test_what_a_run_says_before_it_fits(planned, words):
    lines = notices([batch("bart", HARD), batch("cmgp", HARD)], [planned])
    assert [words in line for line in lines] == ([True] if words else [])


# Which code the label names depends on what has been edited since the scores were committed.
@pytest.mark.parametrize(
    ("override", "tag"), [("replications=2", "newer (data set |metric )?code"), ("metrics.draws=50", "50 draws")]
)
def test_a_smaller_run_hides_none_of_the_committed_scores(override, tag, capsys):
    shutil.copytree(Path(__file__).parents[1] / "results/scores/edu_sim", "out/scores/edu_sim")
    before = summarise(results(), "edu_sim", "sqrt_pehe")
    assert main(["run", "dataset=edu_sim", "model=constant", override, "out=out"]) == 0
    assert re.match(rf"This run will be set apart as constant \[{tag}", capsys.readouterr().out)
    after = summarise(results(), "edu_sim", "sqrt_pehe")
    (added,) = set(after) - set(before)
    assert after.pop(added).apart
    assert repr(after) == repr(before)


def bold(data="ihdp"):
    return [method for method, summary in summarise(results(), data, "sqrt_pehe").items() if summary.best]


def odd():
    return {method for method, summary in column().items() if summary.apart}


@pytest.mark.parametrize("trial", [[0.1], [0.1] * 5, [0.1] * 8 + [np.nan] * 4], ids=["one", "several", "crashed"])
@pytest.mark.parametrize(
    "names", [[("mine", f"model.k={k}") for k in (1, 2, 3)], [(name, "") for name in "abc"]], ids=["variants", "models"]
)
def test_smaller_runs_never_take_a_column(trial, names):
    add("bart", HARD)
    add("cmgp", HARD[:11])
    for model, variant in names:
        add(model, trial, variant=variant)
    assert set(column()) - odd() == {"bart"}
    add("bart", HARD, code="fixed")
    assert set(column()) - odd() == {"bart"}


def test_variants_of_one_model_keep_no_column_from_a_fuller_model():
    for k in range(3):
        add("mine", HARD[:8], variant=f"model.k={k}")
    add("bart", HARD)
    assert set(column()) - odd() == {"bart"}


def test_trials_of_several_models_give_way_to_the_first_full_run():
    for model in "abc":
        add(model, [0.1])
    add("bart", HARD)
    assert odd() == set("abc")


@pytest.mark.parametrize("seed", range(20))
def test_a_notice_names_exactly_the_runs_that_the_report_newly_sets_apart(seed):
    rng = np.random.default_rng(seed)
    before = set()
    for index in range(7):
        made = {"variant": f"model.k={index}", "draws": int(rng.choice([500, 500, 500, 50]))}
        planned = batch(str(rng.choice(["a", "b", "c"])), HARD[: rng.choice([1, 5, 8, 12])], **made)
        lines = notices(Store("out").batches(), [planned])
        Store("out").add(planned)
        found = results()
        marked = {
            method.partition(" [")[0]
            for data in found.data_labels
            for method, summary in summarise(found, data, "sqrt_pehe").items()
            if summary.apart or data != "ihdp"
        }
        own = f"{planned.model} (k={index})"
        assert all(any(method in line for line in lines) for method in marked - before)
        assert any(line.startswith("This run will be") and own in line for line in lines) == (own in marked)
        before = marked


@pytest.mark.parametrize("values", [HARD[:4], HARD], ids=["as many replications", "more"])
def test_a_sweep_with_fewer_draws_takes_no_column(values):
    add("bart", HARD[:4])
    add("mine", HARD[:4] + 1)
    for k in (2, 3, 4):
        add("mine", values / 2, variant=f"model.k={k}", draws=50)
    assert bold() == ["bart"]
    assert apart() == {f"mine (k={k}) [50 draws" for k in (2, 3, 4)}


def test_few_draws_are_named_until_the_usual_number_takes_the_column():
    add("bart", HARD, draws=50)
    add("cmgp", HARD + 1, draws=50)
    assert results().notes == ["The scores on ihdp rest on 50 draws, where 500 are usual."]
    add("mine", HARD)
    assert results().methods("ihdp") == ["mine"]
    assert compose([]).config["metrics"]["draws"] == STOCK_DRAWS


def test_runs_on_corrected_data_are_compared_with_each_other_and_break_up_no_others():
    for model, shift in {"bart": 1, "cmgp": 0, "oracle": -1}.items():
        add(model, HARD + shift)
    add("bart", HARD + 1, seed=1)
    add("bart", HARD, data="fixed")
    history = Store("out").batches()
    add("cmgp", HARD + 1, data="fixed")
    plain, corrected = results().data_labels
    assert corrected.startswith("ihdp [newer data, ")
    assert (bold(plain), bold(corrected), apart()) == (["cmgp"], ["bart"], set())
    assert set(results().scores_csv().dataset) == {plain, corrected}
    assert "compared with each other, but not with those on ihdp" in results().notes[0]
    assert "in a column of its own" in notices(history, Store("out").batches()[-1:])[0]
    own_table = Path("out/tables", f"{tables.file_name(corrected)}.md")
    assert (main(["report", "out"]), own_table.exists()) == (0, True)

    add("bart", HARD, data="fixed", seed=1)
    assert (main(["report", "out"]), own_table.exists()) == (0, False)
    assert (results().data_labels, bold(), apart()) == (["ihdp"], ["bart"], {"oracle [older data"})


def test_a_variant_of_newer_code_leaves_the_older_variant_beside_its_main_run():
    add("mine", HARD)
    add("mine", HARD + 1, variant="model.k=1")
    add("mine", HARD + 2, variant="model.k=1", code="b")
    assert (set(column()) - odd(), apart()) == ({"mine", "mine (k=1)"}, {"mine (k=1) [newer code"})


def test_tuning_ranks_the_newest_code_however_small_its_run():
    for k, score in {1: -3, 10: -2, 100: -1}.items():
        add("mine", [score] * 4, ["validation_ll"], variant=f"model.k={k}", stage="tune")
    for k, score in {10: -5, 30: -6}.items():
        add("mine", [score] * 2, ["validation_ll"], variant=f"model.k={k}", stage="tune", code="fixed")
    (table,) = tuning.rankings(results().tuning)
    assert [row[1] for row in table.rows[:2]] == ["mine (k=10)", "mine (k=30)"]
    assert [(row[0], "[older code" in row[1]) for row in table.rows[2:]] == [("n/a", True)] * 3
    assert table.notes[1:] == ["The best mine on ihdp: dataset=ihdp model=mine model.k=10"]


def test_a_winner_on_older_data_comes_with_a_warning():
    add("mine", HARD, ["validation_ll"], stage="tune")
    add("mine", HARD[:2], ["validation_ll"], stage="tune", data="fixed")
    (table,) = tuning.rankings(results().tuning)
    assert "leaves out the newest run, mine [newer data" in table.notes[1]


def test_a_failed_tuning_point_shows_its_count_and_chooses_no_replications():
    add("mine", [1] * 4, ["validation_ll"], variant="model.k=1", stage="tune")
    add("mine", [2, 2, np.nan, np.nan], ["validation_ll"], variant="model.k=2", stage="tune")
    (table,) = tuning.rankings(results().tuning)
    assert [row[3] for row in table.rows] == ["4", "2, 2 failed"]
    planned = batch("mine", [1] * 8, ["validation_ll"], variant="model.k=3", stage="tune")
    (line,) = notices(Store("out").batches(), [replace(planned, cells=planned.cells[4:])])
    assert line.endswith("another set of 4 replications.")


def test_a_superseded_run_has_one_name_in_the_notice_and_in_the_report():
    add("mine", HARD)
    (old,) = Store("out").batches()
    name = f"mine [older code, {old.config_hash[:6]}] on ihdp (12 replications, stored {old.stored[:10]})"
    (line,) = notices([old], [batch("mine", HARD, code="b")])
    assert line.startswith(f"This run will supersede {name} once it is complete.")
    add("mine", HARD, code="b")
    assert results().notes[0].endswith(f"not shown: {name}.")


def test_the_leaderboards_say_when_code_differs_between_data_sets():
    add("mine", HARD, code="first")
    add("mine", HARD, code="second", dataset="edu")
    note = "The code of mine differs between data sets: code second on edu; code first on ihdp."
    assert results().notes == [note]
    assert [table.notes for table in tables.leaderboards(results(), ["sqrt_pehe"])] == [[note], [note]]


def test_uneven_seeds_are_noted():
    for model in ("bart", "mine"):
        add(model, HARD)
    add("mine", HARD[:2], seed=1)
    assert results().notes[0].endswith("is uneven: 1 for bart and 1 to 2 for mine.")
    for model in ("bart", "mine"):
        add(model, HARD, seed=1)
    assert results().notes == []


def test_three_releases_are_listed_with_commas():
    for model, release in {"bart": "0.2.0", "cmgp": "0.3.0", "mine": "0.4.0"}.items():
        Store("out").add(replace(batch(model, HARD), provenance={"versions": {"noflite": release}}))
    assert "by noflite 0.2.0, 0.3.0 and 0.4.0," in results().notes[0]

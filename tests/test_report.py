import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from noflite.cli import main
from noflite.harness.store import Batch, Cell, Store
from noflite.report import formats, page, tables
from noflite.report.papers import infs_tables, published
from noflite.report.results import Results
from noflite.report.summary import summarise

COMMITTED = Path(__file__).parents[1] / "results"


def add(model, values, metric="ll_kde", seed=0, overrides=()):
    keys = [f"{model}{metric}{seed}{number}" for number in range(len(values))]
    cells = [Cell(n, 0, "data", keys[n], keys[n], {metric: float(value)}) for n, value in enumerate(values)]
    Store("out").add(Batch("ihdp", model, overrides, seed, "hash", {"dataset": {}}, {"files": {}}, cells))


def results():
    return Results.read(Path("out"))


def test_seeds_are_averaged_within_a_replication():
    add("noflite", [1, 2, 9])
    add("noflite", [3, 4], seed=1)
    summary = summarise(results(), "ihdp", "ll_kde")["noflite"]
    assert (summary.mean, summary.median, summary.replications) == pytest.approx((14 / 3, 3, 3))
    assert summary.se == pytest.approx(stats.sem([2, 3, 9]))


def test_the_best_is_found_on_shared_replications_and_tested_in_pairs():
    base, noise = np.random.default_rng(0).normal(0, [[10], [0.1]], (2, 30))
    for model, values in {
        "oracle": base + 9,
        "noflite": base + 1,
        "ccn": base + noise,
        "cmgp": base + 0.99 + noise - noise.mean(),
    }.items():
        add(model, values)
    add("bart", base[:3] + noise[:3])
    found = summarise(results(), "ihdp", "ll_kde")
    assert [method for method, summary in found.items() if summary.best] == ["noflite"]
    assert found["ccn"].p_against_best == pytest.approx(stats.wilcoxon(noise - 1).pvalue)
    assert found["bart"].p_against_best == pytest.approx(stats.ttest_1samp(noise[:3], 1).pvalue)
    assert [method for method, summary in found.items() if summary.tied] == ["cmgp"]


@pytest.mark.parametrize(
    ("model", "metric", "values", "verdict"),
    [
        ("noflite", "published_ll", [-1.53] * 100, "matches"),
        ("noflite", "published_ll", [-1.54] * 100, "worse"),
        ("noflite", "published_ll", [-1.54 - 1, -1.54 + 1] * 50, "matches"),
        ("noflite", "published_ll", [-1.49] * 99, "incomplete"),
        ("noflite", "published_sqrt_pehe", [0.5] * 100, "better"),
        ("ganite", "published_ll", [-500] * 100, "matches"),
        ("ganite", "published_ll", [-5] * 100, "better"),
    ],
)
def test_verdicts_against_the_paper(model, metric, values, verdict):
    add(model, values, metric)
    (table,) = published.comparison(results())
    (row,) = (row for row in table.rows if row[5] != "not run")
    assert (row[5], bool(row[6])) == (verdict, verdict in ("better", "worse"))


def test_labels_stay_text(tmp_path):
    add("=cmd", [1, 2], overrides=(r"model.name=<b>a|b_c</b> \input{x} 5%",))
    formats.write_table(next(tables.overviews(results())), tmp_path)
    assert r"\<b\>a\|b_c" in (tmp_path / "table2.md").read_text()
    assert r"\textbackslash{}input\{x\} 5\%" in (tmp_path / "table2.tex").read_text()
    assert pd.read_csv(tmp_path / "table2.csv").method[0].startswith("'=cmd")


def test_the_report_has_every_table_and_figure(capsys):
    common = ["run", "dataset=ihdp_sim", "replications=2", "out=out"]
    assert main([*common, "model.steps=5", "metrics=truncation"]) == main([*common, "model=constant"]) == 0
    assert main(["report", "out"]) == 0
    assert "The report is in out" in capsys.readouterr().out
    scores = pd.read_csv("out/scores.csv")
    assert list(scores) == ["dataset", "model", "variant", "seed", "replication", "split", "metric", "value"]
    mean = scores.query("model == 'constant' and metric == 'crps'").value.mean()
    assert f"{mean:.3f} ± " in Path("out/tables/ihdp_sim.md").read_text()
    assert {path.suffix for path in Path("out/tables").glob("table2.*")} == {".md", ".tex", ".csv"}
    assert {path.suffix for path in Path("out/figures").glob("calibration.*")} == {".png", ".pdf"}


def test_each_split_and_arm_is_a_contest():
    def cell(model, split, *arms):
        values = {f"log_prob_{rows}_{arm}": value for rows in ("in", "out") for arm, value in enumerate(arms)}
        return Cell(0, split, "data", "", f"{model}{split}", values, error=None if arms else "Diverged")

    entered = {"infs": [(-1, -2), (-9, -9), (0, 0)], "mdn": [(-2, -2), ()], "oracle": [(0, 0)] * 3}
    for model, splits in entered.items():
        cells = [cell(model, split, *values) for split, values in enumerate(splits)]
        Store("out").add(Batch("acic2016", model, (), 0, "hash", {"dataset": {}}, {"files": {}}, cells))
    (table,) = infs_tables.win_shares(results().populations)
    assert table.header[1] == "acic2016, in-sample, 4 contests"
    rows = {row[0]: row[1:] for row in table.rows}
    assert rows["infs"] == ["87.5 (37.7)", "87.5 (30.4)"]
    assert (rows["mdn"][0], rows["kde"][0]) == ("12.5 (29.0)", "not run (1.0)")


def test_population_scores_get_their_own_tables_and_figures():
    sweep = ["dataset=polynomial", "dataset.b=2.0,3.0", "model=oracle,dkme", "replications=2", "out=out"]
    assert main(["run", "-m", *sweep]) == main(["report", "out"]) == 0
    assert {path.stem for path in Path("out/tables").iterdir()} == {
        "table1",
        "population",
        "population_medians",
        "population_tests",
    }
    assert {"densities_polynomial", "score_against_shift"} <= {path.stem for path in Path("out/figures").iterdir()}
    means = results().values("polynomial", "log_prob_in_0").mean()
    assert means["oracle"] > means["dkme"]


def test_the_page_needs_nothing_else_and_keeps_text_as_text():
    add("noflite", [1, 2, 4], overrides=("model.name=<script>alert(1)</script>",))
    page.write_index(results(), [], [], [])
    text = Path("out/index.html").read_text()
    assert "&lt;script&gt;alert" in text
    assert (text.count("<script"), text.count("<path")) == (1, 3)
    assert re.findall(r'(?:src|href)="(?!data:|#)', text) == []


def test_an_empty_folder_is_refused(capsys):
    assert main(["report", "nowhere"]) == 1
    assert "holds no results" in capsys.readouterr().err
    assert not Path("nowhere").exists()


def test_a_variant_is_compared_with_the_row_that_lacks_one_override():
    add("noflite", [1, 2, 3])
    add("noflite", [2, 3, 4.3], overrides=("model.l1=1",))
    add("noflite", [0, 0, 0], overrides=("model.flow_layers=0", "model.l1=1"))
    (table,) = tables.variants(results())
    found = {(row["method"], row["change"]): row["difference"] for row in table.numbers if row["metric"] == "ll_kde"}
    assert found == pytest.approx({("noflite", "l1=1"): 1.1, ("noflite (l1=1)", "flow_layers=0"): -3.1})


def test_a_folder_where_nothing_could_run_still_reports(capsys):
    assert main(["run", "dataset=edu", "out=out"]) == 1
    assert main(["report", "out"]) == 0
    assert "edu was not run" in capsys.readouterr().out


@pytest.mark.parametrize(
    "folder",
    [COMMITTED, COMMITTED / "unseen_acic", COMMITTED / "weak_effects", COMMITTED / "ablations"],
    ids=lambda p: p.name,
)
def test_the_committed_report_follows_from_the_committed_scores(folder):
    shutil.copytree(folder / "scores", "out/scores")
    assert main(["report", "out"]) == 0
    for part in ("tables", "figures"):
        assert {path.name for path in Path("out", part).iterdir()} == {path.name for path in (folder / part).iterdir()}
    for path in Path("out/tables").glob("*.md"):
        assert path.read_text() == (folder / "tables" / path.name).read_text()


def test_a_folder_of_the_first_release_still_opens_and_grows():
    shutil.copytree(Path(__file__).parent / "saved" / "format1_results", "out")
    (stored,) = (json.loads(path.read_text()) for path in Path("out/scores").rglob("*.json"))
    assert main(["run", "dataset=ihdp_sim", "model=constant", "replications=1", "out=out"]) == 0
    assert main(["report", "out"]) == 0
    found = pd.read_csv("out/scores.csv").query("dataset == 'ihdp' and metric == 'crps'").value
    assert list(found) == pytest.approx([cell["values"]["crps"] for cell in stored["cells"]])


def test_scores_whose_classes_no_longer_import_still_report(capsys):
    shutil.copytree(Path(__file__).parent / "saved" / "format1_results", "out")
    (path,) = Path("out/scores").rglob("*.json")
    stored = json.loads(path.read_text())
    for group in ("model", "dataset"):
        stored["config"][group]["_target_"] = "noflite.long_gone.Class"
    path.write_text(json.dumps(stored))
    assert main(["report", "out"]) == 0
    assert stored["model"] in capsys.readouterr().out
    assert len(pd.read_csv("out/scores.csv")) == sum(len(cell["values"]) for cell in stored["cells"])

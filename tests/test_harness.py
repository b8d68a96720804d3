import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reproduce
from noflite.baselines.constant import Constant
from noflite.datasets.ihdp_sim import IHDPSim
from sklearn.ensemble import RandomForestRegressor

from noflite.benchmark import Outcomes, Protocol, Truth
from noflite.cli import main
from noflite.distributions import EmpiricalDistribution
from noflite.errors import InputError, Unsupported
from noflite.harness import fitting
from noflite.harness.composing import compose
from noflite.harness.runner import run
from noflite.harness.seeding import Seeds, SplitId
from noflite.harness.store import Store
from noflite.io import fingerprint
from noflite.report.results import Results

SMALL = ["dataset=ihdp_sim", "replications=3", "out=out"]
TINY = [*SMALL, "model=oracle", "replications=1", "metrics.names=[sqrt_pehe]"]
STORE_FILES = ("store.json", "plans/*", "scores/*/*/*")


@pytest.fixture(scope="module")
def small_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    run(compose([*TINY, f"out={folder}"]))
    return folder


def counts(*overrides):
    result = run(compose([*SMALL, *overrides]))
    assert not result.failures
    return result.fitted, result.reused


def scores():
    return Results.read(Path("out")).scores_csv()


def stored():
    return {path: path.read_bytes() for path in Path("out/scores").rglob("[!.]*.json")}


def edit_code(monkeypatch, part):
    original = fingerprint.of_code

    def edited(module, settings=()):
        return original(module, settings) + ("edited" if part in module else "")

    monkeypatch.setattr(fingerprint, "of_code", edited)


def test_a_run_records_how_it_was_made_and_resumes():
    assert counts("model.steps=5", "replications=[2]") == (1, 0)
    assert counts("model.steps=5") == (2, 1)
    before = stored()
    assert counts("model.steps=5") == (0, 3)
    assert stored() == before
    batch = Store("out").batches()[0]
    assert (batch.variant, batch.seed, batch.config["model"]["hidden"]) == ("model.steps=5", 0, 16)
    assert batch.provenance["versions"]["numpy"] == np.__version__
    assert batch.cells[0].data_checksum == IHDPSim().load(2).checksum(IHDPSim.decimals)
    assert {"at", "device", "fit_seconds"} <= set(batch.cells[0].made)


def test_a_replication_scores_the_same_alone_and_again():
    jobs = (compose([*SMALL, "model.steps=60", f"replications={n}", f"out={i}"]) for i, n in enumerate([4, 4, "[3]"]))
    first, again, alone = (run(job).cells[-1].values for job in jobs)
    assert first == again
    assert alone == pytest.approx(first, rel=1e-4)


def test_other_settings_and_seeds_are_kept_apart():
    for overrides in (["model.steps=5"], ["model.steps=6"], ["model.steps=6", "seed=1"]):
        assert counts(*overrides) == (3, 0)
    assert counts("model.steps=5", "model.hidden=16") == (0, 3)
    assert len(scores().groupby(["variant", "seed"])) == 3


def test_new_metrics_or_metric_code_need_no_refit(monkeypatch):
    counts("model=constant", "metrics.names=[crps]")
    assert counts("model=constant", "metrics.names=[iou]") == (0, 0)
    assert set(scores().metric) == {"crps", "iou"}
    edit_code(monkeypatch, "tasks")
    assert counts("model=constant", "metrics.names=[iou]") == (0, 0)
    assert set(scores().query("model == 'constant'").metric) == {"crps", "iou"}
    assert counts("model=constant", "metrics.names=[crps]") == (0, 0)
    assert set(scores().model) == {"constant"}
    assert "Superseded" in Results.read(Path("out")).notes[0]


def test_changed_code_is_never_mixed_and_going_back_restores(monkeypatch):
    counts("model=constant")
    original, before = scores(), stored()
    with monkeypatch.context() as patch:
        edit_code(patch, "constant")
        assert counts("model=constant", "replications=4") == (4, 0)
    assert set(scores().replication) == {0, 1, 2, 3}
    assert counts("model=constant", "replications=4") == (1, 3)
    assert Results.read(Path("out")).runs[0].key == compose([*SMALL, "model=constant"]).config_hash[:6]
    with monkeypatch.context() as patch:
        edit_code(patch, "constant")
        assert counts("model=constant") == (0, 3)
        assert Results.read(Path("out")).runs[0].key == compose([*SMALL, "model=constant"]).config_hash[:6]
    pd.testing.assert_frame_equal(scores().query("replication < 3"), original)
    assert before.items() <= stored().items()


def test_changed_data_is_refitted_and_sets_other_models_apart(monkeypatch):
    counts("model=constant")
    counts("model=oracle")
    load = IHDPSim.load
    monkeypatch.setattr(IHDPSim, "load", lambda self, number: load(self, number or 50))
    assert counts("model=constant") == (1, 2)
    constant, oracle = sorted(set(scores().model))
    assert (constant, oracle[:18]) == ("constant", "oracle [older data")
    assert list(scores().groupby("model").replication.nunique()) == [3, 3]


@pytest.mark.parametrize("name", ["ihdp_sim", "edu_sim", "news_sim", "varied_sim"])
@pytest.mark.parametrize(("change", "standing"), [(1e-15, {"constant", "oracle"}), (1e-4, {"oracle"})])
def test_another_processors_rounding_of_a_simulation_outdates_nothing(monkeypatch, name, change, standing):
    job = [f"dataset={name}", "replications=1", "metrics.names=[sqrt_pehe]"]
    counts(*job, "model=constant")
    dataset = compose(job).dataset
    data = dataset.load(0)
    nudged = replace(data, truth=replace(data.truth, y1=data.truth.y1 * (1 + change)))
    assert nudged.checksum() != data.checksum()
    monkeypatch.setattr(type(dataset), "load", lambda self, number: nudged)
    counts(*job, "model=oracle")
    assert {run.label for run in Results.read(Path("out")).runs if not run.apart} == standing


def test_a_failed_fit_is_counted_and_tried_again(monkeypatch, capsys):
    fit, doomed = Constant._fit, IHDPSim().load(1).train.y[0]
    with monkeypatch.context() as patch:
        patch.setattr("noflite.harness.runner.workers_on", lambda *_: 1)
        patch.setattr(Constant, "_fit", lambda self, table: 1 / 0 if doomed in table.y else fit(self, table))
        assert main(["run", *SMALL, "model=constant"]) == 1
    assert "replication 1 failed. ZeroDivisionError" in capsys.readouterr().out
    assert "failed once" in Results.read(Path("out")).notes[0]
    assert counts("model=constant") == (1, 2)
    assert not Results.read(Path("out")).notes


def test_a_damaged_prediction_is_made_again():
    counts("model=constant")
    next(Path("out/predictions").iterdir()).write_bytes(b"PK")
    assert counts("model=constant", "metrics.draws=50") == (1, 0)


def test_killed_and_concurrent_runs_lose_nothing():
    overrides = [*SMALL, "model=cmgp", "model.evaluations=2", "replications=24"]
    command = [sys.executable, "-m", "noflite", "run", *overrides]
    victim = subprocess.Popen(command, start_new_session=True)
    while len(stored()) < 2 and victim.poll() is None:
        time.sleep(0.01)
    os.killpg(victim.pid, signal.SIGKILL)
    victim.wait()
    before = stored()
    assert [process.wait() for process in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    assert before.items() <= stored().items()
    assert list(scores().query("metric == 'crps'").replication) == list(range(24))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("replications=101", "count from 1 to 100"),
        ("replications=[-1]", "from 0 to 99"),
        ("model.lr=0", "lr must be"),
        ("+model.colour=3", "colour"),
        ("+model.random_state=3", "Set seed="),
        ("seed=-1", "seed must be"),
        ("metrics.names=[]", "None of these metrics applies"),
        ("stage=train", "test or tune"),
        ("shard=1", "below shards"),
        ("grid={lr:0.1}", "a list for each"),
        ("grid={rate:[1]}", "no setting named 'rate'"),
        ("wandb.mode=on", "disabled, offline, online"),
        ("model=forest", "Could not find 'model/forest'"),
        ("model._target_=builtins.dict", "must have the methods fit"),
        ("+rho=0.7", "no setting named 'rho'"),
        ("+replication=2", "Did you mean replications?"),
        ("replication=2", "Did you mean replications?"),
        ("+metrics.draw=50", "Did you mean metrics.draws?"),
        ("metrics.draw=50", "Did you mean metrics.draws?"),
        ("+wandb.tags=[a]", "no setting named 'wandb.tags'"),
        ("model.hiden=3", "no setting named 'model.hiden'"),
        ("modle=constant", "Did you mean model?"),
        ("~seed", "seed can't be removed"),
        ("~dataset", "needs a data set and a model"),
        ("metrics.names=crps", "must be a list"),
        ("seed=${nothing}", "nothing"),
        ("n_jobs=0", "n_jobs must be"),
        ("+model.n_jobs=2", "Set n_jobs="),
        ("device=tpu", "auto, cpu or cuda"),
        ("metrics.names=[pehe]", "no metric named 'pehe'"),
        ("dataset=ihdp", "ihdp_npci_1-100.train.npz is missing"),
    ],
)
def test_bad_runs_are_refused_with_the_cause(override, message, capsys):
    assert main(["run", *SMALL, override]) == 1
    printed = capsys.readouterr().err
    assert message in printed
    assert "use +" not in printed


def test_a_flag_between_overrides_is_told_to_come_first(capsys):
    assert main(["run", "dataset=ihdp_sim", "-m", "model=oracle"]) == 1
    assert "-m must come first" in capsys.readouterr().err
    assert main(["run", *TINY, "-m"]) == 0


def test_a_whole_number_for_a_float_is_the_same_setting():
    stock, whole = compose(SMALL), compose([*SMALL, "model.mmd=1"])
    assert (whole.overrides, whole.config_hash) == ((), stock.config_hash)
    assert compose([*SMALL, "model.mmd=2", "model.steps=2"]).overrides == ("model.mmd=2.0", "model.steps=2")


def test_a_failure_of_other_metrics_is_cleared_by_a_good_rerun(monkeypatch):
    counts("model=constant")
    with monkeypatch.context() as patch:
        patch.setattr("noflite.metrics.scores.truncation_curve", lambda *_: 1 / 0)
        assert main(["run", *SMALL, "model=constant", "metrics=truncation", "n_jobs=1"]) == 1
    assert "failed 3 times" in Results.read(Path("out")).notes[0]
    assert counts("model=constant") == (0, 3)
    assert Results.read(Path("out")).notes == []


def test_overrides_are_stored_as_a_list_beside_the_released_keys():
    overrides = compose([*TINY, "+model.note='a,model.b=c'"]).overrides
    Store("out").add(replace(compose(TINY).batch(), overrides=overrides))
    assert Store("out").batches()[0].overrides == ("model.note=a,model.b=c",)
    released = next((Path(__file__).parent / "saved/format1_results/scores").rglob("*.json"))
    (path,) = stored()
    content = json.loads(path.read_text())
    assert list(content) == list(json.loads(released.read_text()))

    path.write_text(json.dumps(content | {"variant": "dataset.b=2.0,~model.k,model.a=[1, 2]", "provenance": {}}))
    assert Store("out").batches()[0].overrides == ("dataset.b=2.0", "~model.k", "model.a=[1, 2]")


def test_a_newer_or_damaged_store_is_refused():
    counts("model=oracle")
    path = next(iter(stored()))
    path.write_text("{")
    with pytest.raises(InputError, match=path.name):
        scores()
    Path("out/store.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        scores()


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        *((pattern, lambda _, whole=whole: whole) for pattern in STORE_FILES for whole in ([], {}, None, 3, [[1, 2]])),
        ("store.json", lambda _: {"format": "1"}),
        ("plans/*", lambda plan: plan | {"places": [1]}),
        ("plans/*", lambda plan: plan | {"row": []}),
        *(
            ("scores/*/*/*", lambda batch, change=change: batch | change)
            for change in (
                {"config": []},
                {"config": {"dataset": {}, "metrics": {"names": 3}}},
                {"provenance": {"files": []}},
                {"cells": {}},
                {"seed": "0"},
                {"stored": None},
                {"surplus": 1},
            )
        ),
        *(
            ("scores/*/*/*", lambda batch, change=change: batch | {"cells": [batch["cells"][0] | change]})
            for change in ({"values": {"crps": "1"}}, {"values": []}, {"details": {"calibration": [1]}}, {"made": 1})
        ),
    ],
)
def test_a_store_file_of_the_wrong_shape_is_named(pattern, damage, small_store, capsys):
    shutil.copytree(small_store, "out")
    path = next(Path("out").glob(pattern))
    path.write_text(json.dumps(damage(json.loads(path.read_text()))))
    assert main(["report", "out"]) == 1
    assert f"{path} is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("folder", ["résultats", "run(1)", "my runs/it's [new]", "a=b", "007", "1e3", "null"])
@pytest.mark.parametrize("flags", [[], ["-m"]], ids=["single", "multirun"])
def test_any_name_will_do_for_the_folder(folder, flags):
    assert main(["run", *flags, *TINY, f"out={folder}"]) == 0
    assert [batch.model for batch in Store(folder).batches()] == ["oracle"]


def test_hydras_own_ways_of_naming_folders_still_work():
    assert main(["run", "-m", *TINY, "out=a,b"]) == main(["run", *TINY, "out='c,d'"]) == 0
    assert main(["run", *TINY, "out=e,f"]) == main(["run", *TINY, "out=é${seed}", "wandb.group=été"]) == 0
    assert {path.parent.name for path in Path().glob("*/store.json")} == {"a", "b", "c,d", "e,f", "é0"}


def test_reproduce_takes_any_folder_and_says_what_it_sets_apart(capsys):
    folder = Path("l'été (2)")
    part = reproduce.Part(
        "dataset=ihdp_sim", ["model=oracle replications=2", "model=oracle replications=1 metrics.draws=9"]
    )
    assert reproduce.run_part(part, folder) == 0
    assert "will be set apart as oracle [9 draws" in capsys.readouterr().out
    assert len(Results.read(folder).runs) == 2


@pytest.mark.parametrize("command", [["run", *TINY], ["run", "-m", *TINY, "seed=1,2"], ["report", "out"]], ids=" ".join)
@pytest.mark.parametrize("cause", [errno.ENOSPC, errno.EROFS])
def test_a_refused_write_gives_one_line(command, cause, small_store, monkeypatch, capsys):
    def refuse(*_):
        raise OSError(cause, os.strerror(cause))

    shutil.copytree(small_store, "out")
    monkeypatch.setattr(os, "fsync", refuse)
    assert main([*command, "dataset=edu_sim"] if command[0] == "run" else command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("noflite: out")
    assert os.strerror(cause) in line


def test_a_sweep_that_cannot_start_writing_gives_one_line(capsys):
    Path("out").touch()
    assert main(["run", "-m", *TINY, "seed=0,1"]) == 1
    assert capsys.readouterr().err == "noflite: out/sweeps can't be used: Not a directory.\n"


def test_n_jobs_reaches_the_workers_and_the_estimator_but_no_key(monkeypatch):
    asked = []
    monkeypatch.setattr("noflite.harness.runner.workers_on", lambda *given: asked.append(given) or 1)
    assert counts("model=constant", "n_jobs=3") == (3, 0)
    assert counts("model=constant") == (0, 3)
    assert asked == [("cpu", 3), ("cpu", None)]
    assert {(batch.variant, "n_jobs" in batch.config) for batch in Store("out").batches()} == {("", False)}
    forest = fitting.unfitted(RandomForestRegressor(), Seeds.of(0, SplitId(0)), "cpu", 3)
    assert forest.n_jobs == 3


def test_each_batch_is_stored_before_the_next_is_fitted(monkeypatch):
    seen, fit = [], Constant._fit
    monkeypatch.setattr("noflite.harness.runner.fits_at_once", lambda *_: 2)
    monkeypatch.setattr(Constant, "_fit", lambda self, table: seen.append(len(stored())) or fit(self, table))
    counts("model=constant", "replications=5", "n_jobs=1")
    assert seen == [0, 0, 1, 1, 2]


def test_a_sweep_lands_in_one_store():
    assert main(["run", "-m", *SMALL, "model=oracle,constant", "seed=0,1"]) == 0
    assert len(scores().groupby(["model", "seed"])) == 4


def test_each_pair_gets_its_own_valid_settings():
    conf = files("noflite.conf")
    for family, dataset in {"edu": "edu_sim", "news": "news", "general": "acic2016_10", "hcmnist": "hcmnist"}.items():
        for entry in (conf / "settings" / family).iterdir():
            model = f"model={entry.name.removesuffix('.yaml')}"
            job = compose([f"dataset={dataset}", model])
            job.check()
            assert job.variant == ""
            assert job.config["model"] != compose([model]).config["model"]
    job = compose(["dataset=edu", "model.hidden=3"])
    assert (job.model.hidden, job.model.flow_layers, job.variant) == (3, 4, "model.hidden=3")


def test_every_job_of_every_plan_is_valid():
    parts = [part for plan in reproduce.PLANS.values() for part in plan()]
    pairs = {overrides: part.stand_in or part.data for part in parts for overrides in part.jobs}
    for overrides, data in {*pairs.items(), *((part.jobs[0], part.stand_in or part.data) for part in parts)}:
        job = compose([*data.split(), *overrides.split()])
        job.check()
        assert job.replications


def test_reproduce_marks_missing_data_runs_the_stand_in_and_fails_last(monkeypatch, capsys):
    part = reproduce.Part("dataset=ihdp", ["model=constant", "model=oracle"], "dataset=ihdp_sim replications=2")
    monkeypatch.setitem(reproduce.PLANS, "quick", lambda: [part])
    assert reproduce.main(["quick", "first"]) == 0
    assert "put it at" in capsys.readouterr().out
    assert "| sqrt_pehe | oracle | not run | 0.000 ± 0.000 (2) |" in Path("first/tables/table2.md").read_text()
    monkeypatch.setattr("noflite.harness.runner.workers_on", lambda *_: 1)
    monkeypatch.setattr(Constant, "_fit", lambda *_: 1 / 0)
    assert reproduce.main(["quick", "second", "--compare", "first"]) == 1
    verdicts = reproduce.comparison(Results.read(Path("second")), Results.read(Path("first"))).rows
    assert {(row[1], row[-1]) for row in verdicts} == {("oracle", "same"), ("constant", "in one only")}


def with_truth(monkeypatch, make_truth):
    """Give `ihdp_sim` another kind of truth about its test rows, and no paper's scoring."""
    load = IHDPSim.load

    def edited(self, number):
        data = load(self, number)
        return replace(data, truth=make_truth(data.truth))

    monkeypatch.setattr(IHDPSim, "load", edited)
    monkeypatch.setattr(IHDPSim, "protocol", Protocol())


def test_an_interval_for_the_mean_is_scored_from_the_stored_prediction(monkeypatch):
    counts("model=constant", "seed=1")
    assert not scores().metric.str.startswith("cate").any()
    shutil.rmtree("out")

    def interval(self, x, level):
        return np.full(len(x), 4 - level), np.full(len(x), 4.0)

    monkeypatch.setattr(Constant, "_effect_interval", interval)
    assert counts("model=constant", "n_jobs=1", "metrics.names=[crps]") == (3, 0)
    assert counts("model=constant", "n_jobs=1", "metrics.names=[cate_coverage,cate_width]") == (0, 0)
    found = scores().query("replication == 0").set_index("metric").value
    means = IHDPSim().load(0).truth.law.mean()
    assert found["cate_width"] == pytest.approx(0.95)
    assert found["cate_coverage"] == pytest.approx(np.mean((means >= 3.05) & (means <= 4)), abs=1e-5)


def test_a_point_truth_is_scored_and_reported(monkeypatch):
    with_truth(monkeypatch, lambda truth: Truth(truth.y0, truth.y1, EmpiricalDistribution(truth.effect[:, None])))
    for model in ("oracle", "constant"):
        counts(f"model={model}", "n_jobs=1", "metrics=truncation")
    assert {name.partition("@")[0] for name in scores().metric} == {"sqrt_pehe", "crps", "ate_error"}
    assert scores().query("model == 'oracle'").value.abs().max() < 1e-9
    assert main(["report", "out"]) == 0


def test_realised_effects_are_scored_only_where_the_protocol_asks(monkeypatch, capsys):
    with_truth(monkeypatch, lambda truth: Outcomes(truth.y0, truth.y1))
    (cell,) = run(compose([*SMALL, "model=constant", "replications=1", "out=other"])).cells
    assert all(name.startswith(("log_prob", "wasserstein")) for name in cell.values)

    monkeypatch.setattr(IHDPSim, "protocol", Protocol(realised_effects=True))
    data = IHDPSim().load(0)
    errors = data.train.y[data.train.t].mean() - data.train.y[~data.train.t].mean() - data.truth.effect
    (cell,) = run(compose([*SMALL, "model=constant", "replications=1"])).cells
    assert set(cell.values) == {"ll_kde", "ll_exact", "sqrt_pehe_realised", "coverage", "width", "crps", "ate_error"}
    assert cell.values["sqrt_pehe_realised"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    with pytest.raises(Unsupported, match="no oracle"):
        counts("model=oracle")
    assert main(["report", "out"]) == 0
    assert "sqrt_pehe_realised" in capsys.readouterr().out


def test_a_metric_that_only_some_replications_have_sets_nothing_apart(capsys):
    for model in ("oracle", "constant"):
        counts("dataset=varied_sim", "dataset.rows=100", "replications=[120,121]", f"model={model}", "n_jobs=1")
    assert set(scores().query("metric == 'll_kde'").replication) == {120}
    assert "set apart" not in capsys.readouterr().out

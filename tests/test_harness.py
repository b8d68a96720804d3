import json
import os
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

from noflite import fingerprint
from noflite.cli import main
from noflite.errors import InputError
from noflite.harness.composing import compose
from noflite.harness.runner import run
from noflite.harness.store import Store
from noflite.report.results import Results

SMALL = ["dataset=ihdp_sim", "replications=3", "out=out"]


def counts(*overrides):
    outcome = run(compose([*SMALL, *overrides]))
    assert not outcome.failures
    return outcome.fitted, outcome.reused


def scores():
    return Results.read(Path("out")).scores_csv()


def stored():
    return {path: path.read_bytes() for path in Path("out/scores").rglob("[!.]*.json")}


def edit_code(monkeypatch, part):
    original = fingerprint.of_code
    monkeypatch.setattr(fingerprint, "of_code", lambda module: original(module) + "edited" * (part in module))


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
    edit_code(monkeypatch, "questions")
    assert counts("model=constant", "metrics.names=[iou]") == (0, 0)
    assert set(scores().metric) == {"iou"}


def test_changed_code_is_never_mixed_and_going_back_restores(monkeypatch):
    counts("model=constant")
    original, before = scores(), stored()
    with monkeypatch.context() as patch:
        edit_code(patch, "constant")
        assert counts("model=constant", "replications=1") == (1, 0)
    assert set(scores().replication) == {0}
    assert counts("model=constant") == (0, 3)
    pd.testing.assert_frame_equal(scores(), original)
    assert before.items() <= stored().items()


def test_changed_data_is_refitted_and_outdates_other_models(monkeypatch):
    counts("model=constant")
    counts("model=oracle")
    load = IHDPSim.load
    monkeypatch.setattr(IHDPSim, "load", lambda self, number: load(self, number or 50))
    assert counts("model=constant") == (1, 2)
    assert set(scores().query("model == 'oracle'").replication) == {1, 2}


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
    assert set(scores().model) == standing


def test_a_fingerprint_follows_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text("import numpy\ndef fit():\n    from helper import SIZE\n")
    found = []
    for size, other in ((1, 1), (1, 2), (2, 2)):
        (tmp_path / "helper.py").write_text(f"SIZE = {size}")
        (tmp_path / "other.py").write_text(f"SIZE = {other}")
        fingerprint.of_code.cache_clear()
        fingerprint._read.cache_clear()
        found.append(fingerprint.of_code("mine"))
    assert found[0] == found[1] != found[2]


def test_a_failed_fit_is_counted_and_tried_again(monkeypatch, capsys):
    fit, doomed = Constant._fit, IHDPSim().load(1).train.y[0]
    with monkeypatch.context() as patch:
        patch.setattr("noflite.harness.runner.workers_on", lambda _: 1)
        patch.setattr(Constant, "_fit", lambda self, table: 1 / 0 if table.y[0] == doomed else fit(self, table))
        assert main(["run", *SMALL, "model=constant"]) == 1
    assert "replication 1 failed. ZeroDivisionError" in capsys.readouterr().out
    assert "failed 1 times" in Results.read(Path("out")).notes[0]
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
        ("device=tpu", "auto, cpu or cuda"),
        ("metrics.names=[pehe]", "no metric named 'pehe'"),
        ("dataset=ihdp", "ihdp_npci_1-100.train.npz is missing"),
    ],
)
def test_bad_runs_are_refused_with_the_cause(override, message, capsys):
    assert main(["run", *SMALL, override]) == 1
    assert message in capsys.readouterr().err


def test_a_newer_or_damaged_store_is_refused():
    counts("model=oracle")
    path = next(iter(stored()))
    path.write_text("{")
    with pytest.raises(InputError, match=path.name):
        scores()
    Path("out/store.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        scores()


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
    monkeypatch.setattr("noflite.harness.runner.workers_on", lambda _: 1)
    monkeypatch.setattr(Constant, "_fit", lambda *_: 1 / 0)
    assert reproduce.main(["quick", "second", "--compare", "first"]) == 1
    verdicts = reproduce.comparison(Results.read(Path("second")), Results.read(Path("first"))).rows
    assert {(row[1], row[-1]) for row in verdicts} == {("oracle", "same"), ("constant", "in one only")}

"""Tuning, grids, shards, and models and data from outside the package."""

import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from noflite.baselines.constant import Constant
from noflite.datasets.ihdp_sim import IHDPSim
from scipy import special, stats

from noflite import INFs
from noflite.cli import main
from noflite.distributions import Discrete, EmpiricalDistribution, Normal
from noflite.harness import app
from noflite.harness.composing import compose
from noflite.harness.seeding import SplitId
from noflite.metrics.validation import weighted_log_likelihood
from noflite.report.results import Results
from noflite.report.tuning import rankings
from noflite.training.stack import Stack

EXAMPLE = Path(__file__).parents[1] / "docs" / "example"
CONF = files("noflite.conf")
SMALL = ["dataset=ihdp_sim", "replications=2", "out=out"]


def scores(folder="out"):
    return Results.read(Path(folder)).scores_csv()


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "noflite", "run", *arguments], capture_output=True, text=True)


def test_the_tuning_score_weights_rows_by_their_inverse_propensity(make_table):
    train, held = make_table(20_000), make_table(300, seed=1)
    weights = 1 / special.expit((2 * held.t - 1) * (0.7 * held.x[:, 0] - 0.4))
    expected = np.average(stats.norm.logpdf(held.y, 1, 2), weights=weights)
    distributions = [Normal(np.ones(size), np.full(size, 2.0)) for size in held.arm_sizes]
    assert weighted_log_likelihood(distributions, train, held, 500, 0) == pytest.approx(expected, abs=0.01)
    drawn = [EmpiricalDistribution(distribution.sample(2000, 0)) for distribution in distributions]
    assert weighted_log_likelihood(drawn, train, held, 2000, 0) == pytest.approx(expected, abs=0.05)
    coins = [Discrete(np.array([0.0, 1.0]), np.tile([0.999, 1], (size, 1))) for size in held.arm_sizes]
    assert weighted_log_likelihood(coins, train, replace(held, y=0 * held.y), 500, 0) == pytest.approx(np.log(0.999))


def test_tuning_holds_out_a_tenth_and_reads_no_test_row(monkeypatch):
    job = compose([*SMALL, "stage=tune"])
    data, whole, load = job.load(SplitId(0)), IHDPSim().load(0), IHDPSim.load
    assert (len(data.train), len(data.held_out), data.truth, data.train_truth) == (604, 68, None, None)
    assert sorted([*data.train.y, *data.held_out.y]) == sorted(whole.train.y)
    monkeypatch.setattr(IHDPSim, "load", lambda *given: replace(load(*given), test_x=None, truth=None))
    assert job.load(SplitId(0)).checksum() == data.checksum()


def test_a_sweeper_gets_the_score_and_the_report_names_the_winner(monkeypatch, capsys):
    returned, run = [], app._run
    monkeypatch.setattr(app, "_run", lambda *given: returned.append(run(*given)))
    shared = [*SMALL, "model.steps=40", "model.prior=student"]
    assert main(["run", "-m", *shared, "stage=tune", "model.lr=1e-6,0.02,1e30"]) == 0
    assert -np.inf == returned[2] < returned[0] < returned[1]
    assert main(["run", *shared, "model.lr=1e-6"]) == main(["report", "out"]) == 0
    results = Results.read(Path("out"))
    (table,) = rankings(results.tuning)
    assert [row[2] for row in table.rows] == [f"{returned[1]:.3f}", f"{returned[0]:.3f}", "n/a"]
    assert results.individuals.methods() == ["noflite (lr=1e-06, prior=student, steps=40)"]
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("The best"))
    assert compose(shlex.split(line.partition(": ")[2])).variant == compose([*shared, "model.lr=0.02"]).variant


def test_a_grid_is_one_stack_and_scores_as_its_points_do_alone(monkeypatch):
    sizes, train = [], Stack.train
    monkeypatch.setattr(Stack, "train", lambda self: sizes.append(len(self.members)) or train(self))
    monkeypatch.setattr("noflite.training.parallel.cpu_count", lambda: 1)
    shared = [*SMALL, "replications=1", "model.steps=20"]
    assert main(["run", *shared, "grid={lr:[0.01,0.003],l2:[0.0,0.1]}"]) == 0
    assert sizes == [4]
    assert main(["run", "-m", *shared, "model.lr=0.01,0.003", "model.l2=0.0,0.1", "out=alone"]) == 0
    pd.testing.assert_frame_equal(scores(), scores("alone"), rtol=1e-3)
    assert scores().variant.nunique() == 4


def test_both_search_files_have_one_space_that_spans_the_papers_settings():
    lines = yaml.safe_load((CONF / "experiment/search.yaml").read_text())["hydra"]["sweeper"]["params"]
    parsed = OverridesParser.create().parse_overrides([f"{name}={line}" for name, line in lines.items()])
    space = {part.key_or_group: list(part.sweep_iterator()) for part in parsed}
    sweep = yaml.safe_load((CONF / "sweeps/noflite.yaml").read_text())
    assert space == {name: part["values"] for name, part in sweep["parameters"].items()}
    papers = [compose([f"dataset={name}"]).config["model"] for name in ("ihdp", "edu", "news")]
    for name in set(papers[0]) - {"truncation"}:  # which acts on predictions alone
        assert {paper[name] for paper in papers} <= set(space.get(f"model.{name}", [papers[0][name]])), name
    fixed = [word for word in sweep["command"] if "=" in word]
    compose([*fixed, *(f"{name}={values[-1]}" for name, values in space.items())]).check()


def test_infs_default_has_the_estimators_own_defaults():
    model = compose(["model=infs_default", "model.compile=false"]).model
    assert model.get_params() == INFs().get_params()


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_shards_give_the_single_process_its_scores(launcher):
    job = [*SMALL, "replications=5", "model.steps=20"]
    done = command("-m", *job, f"hydra/launcher={launcher}", "shards=2", "shard=0,1")
    assert done.returncode == 0, done.stderr
    assert main(["run", *job, "out=single"]) == 0
    pd.testing.assert_frame_equal(scores(), scores("single"), rtol=1e-3)


def test_a_job_that_fails_under_a_launcher_fails_the_sweep_and_spares_the_rest():
    done = command("-m", *SMALL, "model=constant", "hydra/launcher=joblib", "seed=-1,1")
    assert (done.returncode, "seed must be" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert set(scores().seed) == {1}


def test_the_report_names_missing_cells_until_they_are_run(monkeypatch):
    job = ["run", *SMALL, "replications=7", "model=constant", "shards=3"]
    assert main([*job, "shard=0"]) == 0
    with monkeypatch.context() as patch:
        patch.setattr(Constant, "_fit", lambda *_: 1 / 0)
        assert main([*job, "shard=1"]) == 1
    missing, failed = Results.read(Path("out")).notes
    assert "constant on ihdp_sim (seed 0) is missing 2 fits, of replications 2, 5" in missing
    assert "failed 2 times" in failed
    assert main([*job, "shard=1"]) == main([*job, "shard=2"]) == 0
    assert Results.read(Path("out")).notes == []


def test_the_documented_model_and_data_set_plug_in():
    shutil.copytree(EXAMPLE, "mine")
    job = ["--config-dir", "mine", "dataset=waves", "replications=2", "out=out"]
    assert main(["run", "-m", *job, "model=forest,constant"]) == 0
    means = scores().groupby(["metric", "model"]).value.mean()
    assert means["sqrt_pehe", "forest"] < 0.5 * means["sqrt_pehe", "constant"]
    assert means["coverage", "forest"] == pytest.approx(0.9, abs=0.05)
    assert main(["run", *job, "model=forest", "stage=tune", "grid={trees:[30,40]}"]) == 0
    assert len(scores().query("metric == 'validation_ll'")) == 4
    assert main(["run", *job, "model=forest", "out=again"]) == 0
    assert list(scores("again").value) == list(scores().query("model == 'forest' and variant == ''").value)

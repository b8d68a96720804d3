"""A user's own model and data set: edited between runs, failing, and drawing from the global generators."""

import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from test_fingerprint import forget as forget_code

from noflite.cli import main
from noflite.harness import runner
from noflite.harness.composing import compose
from noflite.harness.store import Store
from noflite.report import tables, tuning
from noflite.report.results import Results

MODEL = """import random
import numpy as np
import torch

class Mine:
    def __init__(self, k):
        self.k = k
        self.start = {start}

    def fit(self, X, y, treatment):
        self.means = [y[treatment == arm].mean() for arm in (0, 1)]
        self.shift = {shift}

    def sample(self, X, treatment, count, rng):
        return rng.normal(self.means[treatment] + treatment * self.shift + {noise}, 2, (len(X), count))
"""
DATA = """import numpy as np
from noflite.benchmark import Dataset, Replication, Truth

class Rows(Dataset):
    def __len__(self):
        return 4

    def load(self, replication):
        rng = np.random.default_rng(replication)
        x, t = rng.normal(size=(80, 2)), np.arange(80) % 2 == 0
        effect = {effect}
        truth = Truth.with_unit_noise(rng.normal(x[:, 0]), rng.normal(x[:, 0] + effect), x[:, 0], x[:, 0] + effect)
        return Replication.at_random(x, t, truth, test_rows=16, seed=replication)
"""
JOB = ["--config-dir", "own", "dataset=rows", "model=mine", "out=out", "n_jobs=1", "metrics.names=[sqrt_pehe]"]


def write(name, text):
    """As if a new process were started after the edit."""
    path = Path("own", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    forget()


def forget():
    for module in ("own_model", "own_data", "own_link"):
        sys.modules.pop(module, None)
    forget_code()


def write_model(start="0", shift="0", noise="0"):
    write("own_model.py", MODEL.format(start=start, shift=shift, noise=noise))


@pytest.fixture(autouse=True)
def own(isolated, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write("model/mine.yaml", "_target_: own_model.Mine\nk: 0\n")
    write("dataset/rows.yaml", "_target_: own_data.Rows\n")
    write("own_data.py", DATA.format(effect="1"))
    write_model()
    yield
    forget()


def run(*overrides):
    flags = [word for word in overrides if word == "-m"]
    return main(["run", *flags, *JOB, *(word for word in overrides if word != "-m")])


def results(folder="out"):
    return Results.read(Path(folder))


def test_a_fixed_bug_is_no_ablation_and_wins_no_tuning(capsys):
    write_model(shift="5")
    assert run("-m", "model.k=0,1", "stage=test,tune") == 0
    write_model(shift="9")
    capsys.readouterr()
    assert run("-m", "stage=test,tune") == 0
    printed = capsys.readouterr().out
    assert printed.index("will supersede mine [older code") < printed.index("4 scored")
    assert "will set apart mine (k=1) on rows" in printed
    (variants,), (ranking,) = tables.variants(results().individuals), tuning.rankings(results().tuning)
    assert [row[3:] for row in variants.rows] == [["not compared"] * 3]
    assert [(row[0], row[1][:22]) for row in ranking.rows] == [("1", "mine"), ("n/a", "mine (k=1) [older code")]
    assert set(results().scores_csv().query("model == 'mine'").variant) == {""}

    assert run("-m", "model.k=1", "stage=test,tune") == 0
    (variants,) = tables.variants(results().individuals)
    assert variants.rows[0][-1] == "+0.000 (p 1, n 4)"


def test_a_comment_refits_nothing(capsys):
    assert run() == 0
    write_model(shift="0  # none for now")
    capsys.readouterr()
    assert run() == 0
    assert capsys.readouterr().out.startswith("mine on rows: 4 scored (0 fitted, 4 already")


def test_a_small_run_on_edited_data_takes_no_score_from_other_models():
    assert run("-m", "model=mine,constant") == 0
    before = results().scores_csv()
    write("own_data.py", DATA.format(effect="2"))
    assert run("replications=1") == 0
    after = results().scores_csv()
    tagged = after.model.str.startswith("mine [newer data")
    assert tagged.sum() == 1
    pd.testing.assert_frame_equal(after[~tagged].reset_index(drop=True), before)


def test_an_unknown_key_in_an_experiment_is_refused(capsys):
    write("experiment/trial.yaml", "# @package _global_\nreplication: 2\n")
    assert run("experiment=trial") == 1
    assert "no setting named 'replication'" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["_target_: [", "k: 0", "_target_: absent.Mine"])
def test_a_bad_yaml_file_is_refused(text, capsys):
    write("model/mine.yaml", text)
    assert run() == 1
    assert "mine" in capsys.readouterr().err.lower()


@pytest.mark.parametrize(("part", "line"), [("start", 8), ("shift", 12), ("noise", 15)])
def test_every_failed_job_prints_its_place_and_keeps_its_traceback(part, line, capsys):
    write_model(**{part: "{}[f'width{self.k}']"})
    assert run("-m", "model.k=0,1") == 1
    first, second = capsys.readouterr().err.splitlines()
    assert f"KeyError: 'width0' (own/own_model.py:{line}, in " in first
    assert f"KeyError: 'width1' (own/own_model.py:{line}, in " in second
    kept = [path.read_text() for path in Path("out/failures").iterdir()]
    assert len(kept) == 2
    assert all(text.startswith("Traceback") and f'own_model.py", line {line}' in text for text in kept)


def test_the_place_is_in_the_users_code_when_a_library_raises(capsys):
    write_model(shift="np.linalg.inv(np.zeros((2, 2)))")
    assert run("n_jobs=2") == 1
    assert "0, 1, 2, 3 failed. LinAlgError: Singular matrix (own/own_model.py:12, in fit)" in capsys.readouterr().out
    assert "own/own_model.py:12" in results().notes[0]


def test_a_syntax_error_is_placed(capsys):
    write_model(shift="(")
    assert run() == 1
    assert "(own/own_model.py:12)" in capsys.readouterr().err


def test_a_data_set_that_fails_on_one_replication_spares_the_rest(capsys):
    write("own_data.py", DATA.format(effect="[1, 1, 1][replication]"))
    assert run() == 1
    printed = capsys.readouterr().out
    assert "3 scored" in printed
    assert "replication 3 failed. IndexError: list index out of range (own/own_data.py:11, in load)" in printed


def test_jobs_that_fail_in_a_launchers_processes_are_all_printed():
    write_model(shift="{}[self.k]")
    command = [sys.executable, "-m", "noflite", "run", "-m", *JOB, "model.k=0,1", "hydra/launcher=submitit_local"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert [done.stderr.count(f"KeyError: {k} (own/own_model.py:12") for k in (0, 1)] == [1, 1]


@pytest.mark.parametrize("part", ["start", "shift", "noise"])
def test_a_score_depends_on_the_seed_and_the_replication_alone(part):
    write_model(**{"shift": "self.start", part: "torch.randn(1).item() + np.random.rand() + random.random()"})
    found = []
    for index, overrides in enumerate([[], ["replications=[3]"], ["n_jobs=2"], ["seed=1"]]):
        torch.manual_seed(index)
        random.seed(index)
        np.random.seed(index)  # noqa: NPY002
        assert run(*overrides, f"out=out{index}") == 0
        found.append(results(f"out{index}").scores_csv().query("replication == 3").value.item())
    assert found[0] == found[1] == found[2] != found[3]


def test_work_carries_all_that_a_worker_started_elsewhere_needs(monkeypatch):
    def spread(work, batches, label, workers):
        sent, folder = pickle.dumps(work), Path.cwd()
        sys.path.remove(str(folder / "own"))
        forget()
        os.chdir(folder / "own" / "model")
        parts = [pickle.loads(sent)(batch) for batch in batches]
        os.chdir(folder)
        return parts

    write_model(start="lambda: 'which no pickle can hold'")
    monkeypatch.setattr(runner, "spread", spread)
    assert run() == 0
    assert len(Store("out").batches()) == 4


@pytest.mark.parametrize(
    ("settings", "shift"),
    [
        ("k: 0", "(sys.path.insert(0, 'own/vendor'), __import__('own_link').f())[1]"),
        ("k:\n  _target_: hydra.utils.get_method\n  path: vendor.own_link.f", "self.k()"),
    ],
    ids=["sys.path", "get_method"],
)
def test_an_edit_to_a_helper_that_is_loaded_late_is_never_averaged_with_the_old(settings, shift, capsys):
    write("model/mine.yaml", f"_target_: own_model.Mine\n{settings}\n")
    write("own_model.py", "import sys\n" + MODEL.format(start="0", shift=shift, noise="0"))

    def fitted_after(name, text, replications):
        for module in ("vendor", "vendor.own_link"):
            sys.modules.pop(module, None)
        sys.path[:] = [entry for entry in sys.path if "vendor" not in entry]
        write(name, text)
        assert run(f"replications={replications}") == 0
        return capsys.readouterr().out.partition(" scored (")[2].partition(" ")[0]

    assert fitted_after("vendor/own_link.py", "def f(): return 1", 2) == "2"
    assert fitted_after("vendor/unrelated.py", "def f(): return 2", 3) == "1"
    assert fitted_after("vendor/own_link.py", "def f(): return 30", 4) == "4"


def test_a_model_without_a_density_is_scored_on_all_but_the_truncations():
    assert run("metrics=truncation") == 0
    assert (set(results().scores_csv().metric), results().notes) == ({"sqrt_pehe"}, [])


@pytest.mark.parametrize(("part", "line"), [("start", 8), ("shift", 12), ("noise", 15)])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_model_that_exits_has_failed_and_the_sweep_goes_on(part, line, n_jobs, capsys):
    write_model(**{part: "__import__('sys').exit()"})
    assert run("-m", "model=mine,constant", f"n_jobs={n_jobs}") == 1
    assert f"Exited: sys.exit() was called (own/own_model.py:{line}, in " in capsys.readouterr().err
    assert set(results().scores_csv().model) == {"constant"}


def test_a_data_set_that_exits_spares_its_other_replications(capsys):
    write("own_data.py", DATA.format(effect="__import__('sys').exit(3) if replication == 3 else 1"))
    assert run() == 1
    assert "replication 3 failed. Exited: sys.exit(3) was called (own/own_data.py:11" in capsys.readouterr().out


def test_an_int_and_a_float_are_plainly_two_variants_unless_the_class_asks_for_a_float():
    assert run("-m", "model.k=0,0.0") == 0
    assert (results().methods(), results().notes) == (["mine", "mine (k=0.0)"], [])
    write("own_model.py", MODEL.format(start="0", shift="0", noise="0").replace("(self, k)", "(self, k: float)"))
    assert run("-m", "model.k=0,0.0,2,2.0", "out=typed") == 0
    assert (results("typed").methods(), results("typed").notes) == (["mine", "mine (k=2.0)"], [])
    assert compose(["dataset=ihdp_sim", "model.standardize=0"]).overrides == ("model.standardize=0",)


def test_a_fit_whose_third_argument_has_another_name_is_told_so(capsys):
    write("own_model.py", MODEL.format(start="0", shift="0", noise="0").replace("y, treatment)", "y, t)"))
    assert run() == 1
    assert "its third argument must be named treatment" in capsys.readouterr().err

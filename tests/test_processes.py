"""Workers, with fork and without, and `n_jobs`."""

import importlib
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from noflite.baselines.constant import Constant
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from noflite import AutoNoflite, INFs, Noflite, assess, load
from noflite.cli import main
from noflite.errors import NofliteError
from noflite.models.batch import fit_many
from noflite.nuisance import overlap
from noflite.training import layers, parallel, workers

TESTS = Path(__file__).parent
PATIENCE = 120  # seconds after which something counts as hung
MODELS = [AutoNoflite(effort=0.03), Noflite(steps=20), INFs(steps=20, target_steps=20)]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
spread = partial(parallel.spread, label="", workers=2)


@pytest.fixture
def without_fork(monkeypatch):
    monkeypatch.setattr(parallel, "_can_fork", lambda: False)


@pytest.fixture(params=[True, False], ids=["forked", "reused"])
def fork(request, monkeypatch):
    if request.param and not parallel._can_fork():
        pytest.skip("this process can't fork")
    monkeypatch.setattr(parallel, "_can_fork", lambda: request.param)
    return request.param


def worker_ids():
    return set(spread(lambda _: os.getpid(), [0, 1]))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def program(code):
    """Python in a process group of its own, none of which outlives the block."""
    command = [sys.executable, "-c", f"import sys; sys.path += {[str(TESTS)]}\n{code}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(code):
    with program(code) as process:
        errors = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 0, errors


def test_progress_gives_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr("noflite.training.progress._LOG_SECONDS", 0)
    parallel.spread(abs, [1, 2], "Work", workers=1)
    assert "Work: 50%, 0:00:00 left" in capsys.readouterr().err


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_one_job_is_one_thread_and_no_process(model, make_table, monkeypatch):
    def counting(function):
        def counted(*arguments):
            threads.update({torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())})
            return function(*arguments)

        return counted

    threads, table, model = set(), make_table(60), clone(model).set_params(n_jobs=1)
    monkeypatch.setattr(parallel, "cpu_count", lambda: 4)
    monkeypatch.setattr(parallel, "in_processes", lambda *_, **__: pytest.fail("a process was started"))
    assess(model, table.x, table.y, treatment=table.t)
    assess(Constant(), table.x, table.y, treatment=table.t, n_jobs=1)
    monkeypatch.setattr(overlap, "fit_propensity", counting(overlap.fit_propensity))
    with threadpool_limits(2):
        model.fit(table.x, table.y, treatment=table.t)
        monkeypatch.setattr(layers._Product, "apply", counting(layers._Product.apply))
        model.summary(table.x)
        model.quantile_effect(0.5)
        assert {pool["num_threads"] for pool in threadpool_info()} == {2}
    assert threads == {1}
    assert fit_many([model, clone(model)], [table, table]) == [None, None]


@pytest.mark.parametrize("model", ["noflite_auto", "noflite", "infs"])
def test_one_job_starts_no_process_in_a_benchmark(model, monkeypatch):
    monkeypatch.setattr(parallel, "cpu_count", lambda: 4)
    monkeypatch.setattr(parallel, "in_processes", lambda *_, **__: pytest.fail("a process was started"))
    brief = {
        "noflite_auto": ["model.effort=0.01"],
        "noflite": ["model.steps=5"],
        "infs": ["model.steps=5", "model.target_steps=5"],
    }
    assert main(["run", "dataset=ihdp_sim", "replications=2", f"model={model}", *brief[model], "n_jobs=1"]) == 0


def test_one_job_starts_no_process_in_fit_or_predict(make_table, monkeypatch):
    monkeypatch.setattr(parallel, "cpu_count", lambda: 4)
    monkeypatch.setattr(parallel, "in_processes", lambda *_, **__: pytest.fail("a process was started"))
    table = make_table(80)
    pd.DataFrame(table.x, columns=["a", "b", "c"]).assign(t=table.t, y=table.y).to_csv("rows.csv", index=False)
    roles = ["--treatment", "t", "--outcome", "y", "--all-covariates"]
    assert main(["fit", "rows.csv", *roles, "--out", "model", "--n-jobs", "1"]) == 0
    assert main(["predict", "model", "rows.csv", "--out", "answers.csv", "--n-jobs", "1"]) == 0


def test_only_a_worker_process_is_held_to_one_core():
    assert parallel.spread(parallel.cores, [3, 3], "", workers=1) == [3, 3]
    assert parallel.spread(parallel.cores, [3, 3], "", workers=2) == [1, 1]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_results_do_not_depend_on_n_jobs(model, make_table):
    tables, effects = [make_table(130, seed) for seed in range(3)], []
    for n_jobs in (1, 3):
        copies = [clone(model).set_params(n_jobs=n_jobs, random_state=0) for _ in tables]
        fit_many(copies, tables)
        effects.append([copy.effect_distribution(tables[0].x).sample(2) for copy in copies])
    assert_allclose(*effects, atol=1e-5)  # other neighbours in a stack may change the rounding


def test_a_model_saved_without_n_jobs_has_the_default():
    assert load(TESTS / "saved/format3_auto.model").get_params()["n_jobs"] is None


def test_without_fork_workers_start_once(without_fork, make_table, monkeypatch):
    monkeypatch.setattr(parallel, "cpu_count", lambda: 2)
    first, table = worker_ids(), make_table(60)
    monkeypatch.setattr(workers, "_Worker", lambda: pytest.fail("a worker was started"))
    effects = [
        AutoNoflite(effort=0.01, n_jobs=n_jobs, random_state=0).fit(table.x, table.y, treatment=table.t).effect(table.x)
        for n_jobs in (None, 1)
    ]
    assert_array_equal(*effects)
    assess(Constant(), table.x, table.y, treatment=table.t)
    assert main(["run", "-m", "dataset=ihdp_sim", "replications=2", "model=constant", "seed=0,1", "out=out"]) == 0
    assert len(first) == 2
    assert worker_ids() == first


def test_reused_workers_follow_the_callers_surroundings_and_code(without_fork, tmp_path, monkeypatch):
    monkeypatch.setenv("NOFLITE_OLD", "1")
    first = worker_ids()
    (tmp_path / "mine").mkdir()
    source = tmp_path / "mine/late_plug_in.py"
    source.write_text("import os\ndef look(name): return os.environ.get(name), os.getcwd()")
    monkeypatch.syspath_prepend(source.parent)
    monkeypatch.chdir(source.parent)
    monkeypatch.setenv("NOFLITE_NEW", "2")
    monkeypatch.delenv("NOFLITE_OLD")
    module = importlib.import_module("late_plug_in")
    assert spread(module.look, ["NOFLITE_OLD", "NOFLITE_NEW"]) == [(None, str(Path.cwd())), ("2", str(Path.cwd()))]
    assert worker_ids() == first
    source.write_text("def look(name): return 'edited'")
    assert spread(importlib.reload(module).look, [0, 1]) == ["edited", "edited"]


def test_a_worker_that_died_while_idle_is_replaced(without_fork):
    dead, living = worker_ids()
    os.kill(dead, signal.SIGKILL)
    wait_until(lambda: has_ended(dead))
    assert worker_ids() & {dead, living} == {living}


def test_spread_keeps_order_and_passes_errors_on(fork):
    assert spread(abs, range(-9, 0)) == list(range(9, 0, -1))
    with pytest.raises(ValueError, match="invalid literal"):
        spread(int, ["1", "x", "3"])
    with pytest.raises(NofliteError, match="worker process was killed"):
        spread(os._exit, [1, 1])


@on_linux
@pytest.mark.parametrize("ending", ["Ctrl-C", "pre-emption", "kill"])
def test_workers_end_with_their_parent_and_run_none_of_its_handlers(ending, fork):
    code = f"""
import os, pathlib, signal, time
from noflite.training import parallel

def handle(*_):
    pathlib.Path(f"handled {{os.getpid()}}").touch()
    sys.exit(3)

def work(_):
    pathlib.Path(f"worker {{os.getpid()}}").touch()
    time.sleep(1000)

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGUSR2, handle)
parallel._can_fork = lambda: {fork}
try:
    parallel.spread(work, range(9), "", workers=2)
except KeyboardInterrupt:
    sys.exit(130)
"""

    def ids(kind):
        return [int(path.name.split()[1]) for path in Path().glob(f"{kind} *")]

    with program(code) as process:
        wait_until(lambda: len(ids("worker")) == 2)
        if ending == "kill":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT if ending == "Ctrl-C" else signal.SIGUSR2)
        errors = process.communicate(timeout=PATIENCE)[1]
        wait_until(lambda: all(map(has_ended, ids("worker"))))
    assert process.returncode == {"Ctrl-C": 130, "pre-emption": 3, "kill": -signal.SIGKILL}[ending]
    assert ids("handled") == ([process.pid] if ending == "pre-emption" else [])
    assert "Traceback" not in errors


@on_linux
def test_a_forked_child_fits_and_predicts_after_its_parent_used_threads():
    run("""
import multiprocessing, numpy as np, torch
from noflite import assess
from test_estimators import MODELS, POPULATION_MODELS, brief

rng = np.random.default_rng(0)
x, t, y = rng.standard_normal((300, 3)), rng.random(300) < 0.5, rng.standard_normal(300)

def use():
    for name in ("auto", "noflite", "infs", "cmgp", "bart", "dkme"):
        model = brief(name).fit(x, y, treatment=t)
        model.quantile_effect(0.5)
        if model.for_individuals:
            model.effect_distribution(x).prob_positive_bounds()
    assess(brief("constant"), x, y, treatment=t, n_jobs=1)

torch.set_num_threads(2)
torch.ones(1 << 20).exp()
use()
assert torch.get_num_threads() == 2
child = multiprocessing.get_context("fork").Process(target=use)
child.start()
child.join()
sys.exit(child.exitcode)
""")


@on_linux
@pytest.mark.skipif(torch.cuda.is_available(), reason="the stand-in needs a machine with no accelerator")
def test_a_visible_accelerator_costs_fork_only_once_pytorch_forbids_it():
    run("""
import torch
from noflite.training import parallel
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

def gradient(value):
    weight = torch.tensor(value, requires_grad=True)
    return torch.autograd.grad(weight * weight, weight)[0].item()

_setup_privateuseone_for_python_backend()
assert parallel._can_fork()
assert parallel.spread(gradient, [1.0, 2.0], "", workers=2) == [2, 4]
gradient(1.0)
assert parallel.spread(gradient, [1.0, 2.0], "", workers=2) == [2, 4]
assert not parallel._can_fork()
parallel._has_autograd_threads = lambda: False  # as when the thread has yet to name itself
assert parallel.spread(gradient, [1.0, 2.0], "", workers=2) == [2, 4]
""")

"""Choosing a device, and the GPU check. But for the parity test, the CPU stands in for the card."""

from types import SimpleNamespace

import gpu_check
import psutil
import pytest
import torch
from noflite.baselines.cmgp import CMGP
from numpy.testing import assert_allclose
from torch.overrides import TorchFunctionMode

from noflite import AutoNoflite, INFs, Noflite, assess, load
from noflite.errors import InputError
from noflite.models.batch import fits_at_once
from noflite.training import graphs, parallel
from noflite.training.trainer import resolve_device


class OnTheCpu(TorchFunctionMode):
    """Runs on the CPU what is sent to CUDA, and counts it."""

    sent = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(*map(self.moved, args), **{name: self.moved(value) for name, value in (kwargs or {}).items()})

    def moved(self, value):
        if isinstance(value, str) and value == "cuda":
            self.sent += 1
            return "cpu"
        return value


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (80 << 30, 80 << 30))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Stand-in")
    monkeypatch.setattr(graphs, "_capture", lambda work, warm_up: work)
    monkeypatch.setattr(parallel, "cpu_count", lambda: 1)
    with OnTheCpu() as mode:
        yield mode


def fit(model, table):
    return model.fit(table.x, table.y, treatment=table.t)


def test_auto_is_the_cpu_and_asks_cuda_nothing(make_table, monkeypatch):
    could_fork, table = parallel._can_fork(), make_table(60)
    for name in ("is_available", "device_count", "init"):
        monkeypatch.setattr(torch.cuda, name, lambda: pytest.fail("CUDA was asked"))
    assert resolve_device("auto") == "cpu"
    assert parallel._can_fork() == could_fork
    for model in (Noflite(steps=2), AutoNoflite(effort=0.01), CMGP(evaluations=2)):
        assert len(fit(model, table).summary(table.x)) == 60


@pytest.mark.parametrize("model", [Noflite, AutoNoflite, INFs, CMGP])
def test_cuda_without_a_gpu_is_refused(model, make_table, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    table = make_table()
    with pytest.raises(InputError, match="no GPU"):
        fit(model(device="cuda"), table)
    with pytest.raises(InputError, match="no GPU"):
        assess(model(device="cuda"), table.x, table.y, treatment=table.t)


def test_a_card_that_pytorch_has_no_kernels_for_is_refused(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    with pytest.raises(InputError, match=r"can't use this GPU: CUDA error: no kernel image .* device\. Use auto"):
        resolve_device("cuda")


def test_a_model_fitted_on_a_gpu_predicts_without_it(card, make_table):
    table = make_table(60)
    models = [fit(model, table) for model in (Noflite(steps=2, device="cuda"), CMGP(evaluations=2, device="cuda"))]
    assert card.sent
    card.sent = 0
    models[0].save("model")
    assert_allclose(load("model").effect(table.x), models[0].effect(table.x))
    assert len(models[1].summary(table.x)) == 60
    assert card.sent == 0


def test_a_stack_on_a_gpu_is_bounded_by_a_count_and_by_both_memories(card, make_table, monkeypatch):
    model, small, large = Noflite(device="cuda"), make_table(), make_table(20_000, columns=100)
    assert fits_at_once(model, small, 1000) == 32
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=256 << 20))
    assert fits_at_once(model, large, 1000) == 3
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (1 << 20, 80 << 30))
    assert fits_at_once(model, small, 1000) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu():
    gaps = {name: gpu_check.disagreement(model, "cuda") for name, model in gpu_check.models().items()}
    assert all(gap <= gpu_check.TOLERANCE for gap in gaps.values()), gaps


def test_the_gpu_check_fails_without_a_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="no usable GPU, so nothing was checked"):
        gpu_check.main()


def test_the_gpu_check_compares_and_times_every_model(card, monkeypatch, capsys):
    monkeypatch.setattr(gpu_check, "_TIMING", gpu_check._PARITY)
    monkeypatch.setattr(gpu_check, "_TIMING_ROWS", 50)
    monkeypatch.setattr(gpu_check, "_TIMING_FITS", 1)
    gpu_check.main()
    printed = capsys.readouterr().out
    for name in ("noflite", "noflite_auto", "infs", "cmgp", "ccn", "cevae", "ganite", "cnf", "kde", "mdn", "tarnet"):
        assert printed.count(f"| {name} |") == 2
    assert printed.endswith("The GPU agrees with the CPU for every model.\n")


def test_the_gpu_check_fails_a_card_that_does_not_train(card, monkeypatch, capsys):
    chosen = {name: model for name, model in gpu_check.models().items() if name in ("cmgp", "infs", "noflite")}
    monkeypatch.setattr(gpu_check, "models", lambda: chosen)
    monkeypatch.setattr(gpu_check, "_TIMING_SECONDS", -1)
    monkeypatch.setattr(graphs, "_capture", lambda work, warm_up: lambda: None)
    with pytest.raises(SystemExit, match=r"failed for infs, noflite\."):
        gpu_check.main()
    assert "| cmgp | skipped for lack of time" in capsys.readouterr().out

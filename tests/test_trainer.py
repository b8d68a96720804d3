import logging
import multiprocessing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from noflite.baselines.ganite import GANITE
from numpy.testing import assert_allclose
from plain_noflite import PlainNoflite
from scipy import sparse

from noflite import Noflite
from noflite.errors import Diverged
from noflite.harness.composing import compose
from noflite.io.files import cache_folder
from noflite.observed import Observed
from noflite.training import compiler, graphs, parallel, trainer
from noflite.training.layers import linear, projected_noise
from noflite.training.optimizers import Optimizer, schedule
from noflite.training.stack import Stack, _changed_by
from noflite.training.trainer import train

SGD = partial(torch.optim.SGD, momentum=0.9)


def member_of(estimator, table, seed=0):
    return estimator._member(table, estimator._scaling(table), seed)


def assert_same(first, second, atol):
    for name, weight in first.items():
        assert_allclose(weight, second[name], atol=atol, rtol=0, err_msg=name)


def plain_weights(plain):
    """The ordinary model's parameters, by the stacked weight and the copy that each corresponds to."""
    for part in ("balancer", "encoder", "mean", "log_scale"):
        for copy, net in enumerate([plain.balancer] if part == "balancer" else getattr(plain, part)):
            for index, layer in enumerate(net[::2]):
                yield f"net.{part}.{index}.weight0", copy, layer.weight.data.T
                yield f"net.{part}.{index}.bias", copy, layer.bias.data[:, None]


def test_stacked_steps_equal_an_ordinary_pytorch_loop(make_table):
    table = make_table(200)
    tables = [table, replace(table, y=30 * table.y)]  # the second one's gradient is clipped
    paper = compose(["model.steps=25", "model.lr=0.003", "device=cpu"]).estimator((0, 0))
    members = [member_of(paper, table, seed) for seed, table in enumerate(tables)]
    for member, trained in zip(members, train(members), strict=True):
        alone, plain = Stack([member]), PlainNoflite(3, lr=0.003)
        for name, copy, weight in plain_weights(plain):
            weight.copy_(alone._weights(alone.state)[name][0, copy])
        x, y, t = (torch.tensor(member.tables[name], dtype=torch.float32) for name in "xyt")
        (block,) = alone._blocks(member.network.stages()[0])
        for _, rows, noise in block.calls[0]:
            rows = rows.flatten()
            plain.step(x[rows], y[rows] + 0.5 * noise.flatten(), t[rows] > 0, torch.tensor(member.settings["shares"]))
        for name, copy, weight in plain_weights(plain):
            assert_allclose(trained[name][copy], weight, atol=2e-5, err_msg=name)


def test_optimizers_and_annealing_equal_pytorch():
    for rule, kind in (("rmsprop", torch.optim.RMSprop), ("adam", torch.optim.Adam), ("sgd", SGD)):
        ours, weight = Optimizer(rule, anneal=True), torch.ones(1, 5, dtype=torch.float64)
        theirs = kind([weight], lr=0.1)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(theirs, 20)
        state = [weight.clone(), *(torch.zeros_like(weight) for _ in ours.state_names[1:])]
        for tick in torch.tensor(schedule(np.arange(20), 20)):
            weight.grad = torch.sin(weight * torch.arange(5) + tick[0])
            state = ours.step(state, weight.grad, {"schedule": tick, "lr": torch.tensor([0.1], dtype=torch.float64)})
            theirs.step()
            scheduler.step()
        assert_allclose(state[0], weight, atol=1e-9)


def test_a_member_does_not_depend_on_its_neighbours(make_table):
    model = Noflite(steps=150, device="cpu")
    members = [member_of(model, make_table(rows, seed), seed) for seed, rows in enumerate([90, 300, 1000, 1500, 41])]
    members[0] = replace(members[0], settings={**members[0].settings, "lr": 0.003})
    for together, member in zip(train(members), members, strict=True):
        assert_same(together, train([member])[0], atol=1e-4)


def test_a_diverged_member_leaves_the_others_intact(make_table):
    table = make_table()
    healthy = member_of(Noflite(steps=30, standardize=False, flow_layers=0, device="cpu"), table)
    wild = replace(healthy, tables={**healthy.tables, "y": table.y * 1e30})
    first, failed, last = Stack([healthy, wild, healthy]).train()
    assert isinstance(failed, Diverged)
    assert_same(first, last, atol=0)
    assert_same(first, train([healthy])[0], atol=1e-5)
    with pytest.raises(Diverged, match="learning rate"):
        Noflite(steps=30, standardize=False, flow_layers=0).fit(table.x, table.y * 1e30, treatment=table.t)


def test_sparse_covariates_train_like_dense_ones(make_table):
    table, x = make_table(), sparse.random_array((300, 400), density=0.03, rng=0, format="csr")
    model = Noflite(steps=20, standardize=False, noise_x=0.5, l1=0, device="cpu")
    members = [member_of(model, Observed.checked(matrix, table.y, table.t)) for matrix in (x, x.toarray())]
    assert "x" not in members[0].tables
    assert_same(*train(members), atol=1e-3)


def test_projected_noise_has_the_distribution_and_mean_gradient_of_noise_on_every_input():
    torch.manual_seed(0)
    weight = torch.randn(1, 1, 12, 3, dtype=torch.float64, requires_grad=True)
    found = []
    for spread, size in ((projected_noise, 3), (linear, 12)):
        noise = spread(weight, torch.randn(1, 1, size, 400_000, dtype=torch.float64))[0, 0]
        assert_allclose(noise.detach().cov(), (weight.mT @ weight).detach()[0, 0], atol=0.15)
        found.append(torch.autograd.grad(torch.cos(noise.sum(0) / 5).mean(), weight)[0])
    assert_allclose(*found, atol=0.03 * found[1].abs().max().item())


@pytest.mark.skipif(not compiler.can_compile(), reason="needs a C++ compiler")
def test_compiled_step_equals_the_eager_one_and_is_cached(make_table, monkeypatch, caplog):
    monkeypatch.setattr(trainer, "_STEPS_WORTH_COMPILING", 1)
    model = Noflite(steps=20, hidden=4, flow_layers=0, device="cpu", compile=True)
    members = [member_of(model, make_table(300 + 900 * seed, seed), seed) for seed in range(3)]
    with caplog.at_level(logging.WARNING):
        together, alone = train(members), train(members[1:2])
    assert [record.message[:9] for record in caplog.records if record.name == compiler.__name__] == ["Compiling"]
    assert_same(together[1], alone[0], atol=0)
    assert_same(together[1], train([replace(members[1], compile=False)])[0], atol=1e-4)


@pytest.fixture
def builds(monkeypatch):
    """Compile even a short training, with the build replaced by a given function. Each call leaves a line in a file."""
    monkeypatch.setattr(trainer, "_STEPS_WORTH_COMPILING", 1)
    monkeypatch.setattr(trainer, "can_compile", lambda: True)

    def use(write):
        def build(step, example, tables, path):
            with Path("builds").open("a") as log:
                log.write("built\n")
            write(path)

        monkeypatch.setattr(compiler, "_build", build)
        return lambda: Path("builds").read_text().count("built")

    return use


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"native c\0de"),
        lambda path: path.write_bytes(b""),
        lambda path: path.with_suffix(".sha256").write_bytes(b"\xff"),
        lambda path: path.with_suffix(".sha256").unlink(),
    ],
    ids=["one byte", "emptied", "its checksum", "no checksum"],
)
def test_a_damaged_step_is_rebuilt_and_never_loaded(damage, builds, make_table, monkeypatch):
    class Loader:
        def __init__(self, path, *_):
            loaded.append(Path(path).read_bytes())
            self.run = list

    loaded, count = [], builds(lambda path: path.write_bytes(b"native code"))
    monkeypatch.setattr(torch._C._aoti, "AOTIModelPackageLoader", Loader)
    stack = Stack([member_of(Noflite(), make_table())])
    assert (stack.compile(), stack.compile(), count()) == (True, True, 1)
    damage(next(cache_folder().glob("*.pt2")))
    assert (stack.compile(), count()) == (True, 2)
    assert loaded == [b"native code"] * 3


def test_after_a_failed_build_the_stack_trains_uncompiled_with_no_padding(builds, make_table, monkeypatch, caplog):
    count, sizes, train_stack = builds(lambda _: 1 / 0), [], Stack.train
    monkeypatch.setattr(Stack, "train", lambda self: sizes.append(len(self.members)) or train_stack(self))
    member = member_of(GANITE(steps=5, hidden=4), make_table())
    assert_same(train([replace(member, compile=True)])[0], train([member])[0], atol=0)
    assert (sizes, count()) == ([1, 1], 1)
    assert "without compilation" in caplog.text


def test_a_failed_build_is_tried_once_by_all_workers_and_again_by_the_next_program(builds, make_table, monkeypatch):
    if not parallel._can_fork():
        pytest.skip("the workers must inherit the replaced build")
    count, member = builds(lambda _: 1 / 0), member_of(Noflite(steps=2, compile=True), make_table())
    for _ in range(2):
        assert len(train([member] * 30, n_jobs=2)) == 30
    assert count() == 1
    monkeypatch.setattr(multiprocessing, "parent_process", lambda: psutil.Process().parent())
    train([member])
    assert count() == 2


def test_a_step_on_fixed_addresses_trains_as_the_plain_one_does(make_table, monkeypatch):
    """All of the CUDA graph's path but the capture itself, with several updates that share their state."""

    def prepare(self, stage, number, index, example):
        changed = self._positions(_changed_by(stage[index]))
        return graphs.graphed(partial(self._step, stage[index]), list(self.state.values()), example, changed)

    member = member_of(GANITE(steps=30, hidden=4, device="cpu"), make_table())
    (plain,) = Stack([member]).train()
    monkeypatch.setattr(graphs, "_capture", lambda work, warm_up: warm_up() and work)
    monkeypatch.setattr(Stack, "_fastest_step", prepare)
    assert_same(Stack([member]).train()[0], plain, atol=0)


def test_stacks_fit_the_memory(make_table, monkeypatch):
    member = member_of(Noflite(device="cpu"), make_table())
    assert trainer.stack_size(member, 1000) > 20
    monkeypatch.setattr(trainer, "_MEMORY_PER_PROCESS", 5 << 20)
    assert trainer.stack_size(member, 1000) <= 4

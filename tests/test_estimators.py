"""The contract that every model keeps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from noflite.baselines.bart import BART
from noflite.baselines.bcf import BCF
from noflite.baselines.causal_forest import CausalForest
from noflite.baselines.ccn import CCN
from noflite.baselines.cevae import CEVAE
from noflite.baselines.cmgp import CMGP
from noflite.baselines.cnf_ts import CNFSeries
from noflite.baselines.constant import Constant
from noflite.baselines.dkme import DKME
from noflite.baselines.ganite import GANITE
from noflite.baselines.kde import KDE
from noflite.baselines.mdn import MDN
from noflite.baselines.tarnet import TARNet
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch.overrides import TorchFunctionMode

from noflite import AutoNoflite, INFs, Noflite, load
from noflite.distributions import Continuous
from noflite.distributions.uncertain import UncertainEffect
from noflite.errors import InputError, Unsupported
from noflite.models.batch import fit_many
from noflite.models.neural import NeuralEstimator
from noflite.training.stack import Stack

MODELS = {
    "noflite": Noflite(steps=300),
    "auto": AutoNoflite(effort=0.3),
    "infs": INFs(steps=300, target_steps=5),
    "mdn": MDN(steps=500, optimizer="adam", lr=0.02),
    "tarnet": TARNet(steps=400, optimizer="adam", lr=0.02),
    "constant": Constant(),
    "cmgp": CMGP(evaluations=25),
    "bart": BART(trees=30, draws=100),
    "bcf": BCF(warm_starts=5, draws=100, prognostic_trees=30, effect_trees=30),
    "causal_forest": CausalForest(trees=100, leaf_size=5),
    "cevae": CEVAE(steps=800, hidden=32, latent=3, lr=3e-3, batch_size=256, draws=200),
    "ganite": GANITE(steps=500, hidden=32, alpha=10, beta=10, draws=200),
    "ccn": CCN(steps=250, lr=5e-3, encoder_lr=1e-3, tiny_start=False),
}
POPULATION_MODELS = {"kde": KDE(), "cnf_ts": CNFSeries(), "dkme": DKME()}
every_model = pytest.mark.parametrize("name", MODELS)


def brief(name, seed=0):
    model = clone((MODELS | POPULATION_MODELS)[name]).set_params(random_state=seed)
    little = {"steps": 4, "target_steps": 4, "evaluations": 4, "effort": 0.01}
    return model.set_params(**{key: value for key, value in little.items() if key in model.get_params()})


def fit(model, table):
    return model.fit(table.x, table.y, treatment=table.t)


@every_model
def test_learns_an_effect_distribution(name, make_table):
    table, x = make_table(500), make_table(40, seed=1).x
    model = fit(clone(MODELS[name]).set_params(random_state=0), table)
    distribution, arms = model.effect_distribution(x), [model.outcome_distribution(x, treatment=arm) for arm in (0, 1)]
    error = np.sqrt(np.mean((model.effect(x) - 2 - x[:, 1]) ** 2))
    if name == "constant":
        assert_allclose(model.effect(x), table.y[table.t].mean() - table.y[~table.t].mean())
    else:
        assert error < 0.55  # the best constant misses by 0.84
    if name not in ("constant", "ganite"):
        assert 0.5 < distribution.std().mean() < 1.1
    assert_allclose(distribution.mean(), arms[1].mean() - arms[0].mean(), atol=1e-6)
    assert distribution.sample(9).shape == (40, 9)
    assert_allclose(distribution.cdf(distribution.quantile(0.3)), 0.3, atol=0.01)
    assert_allclose(distribution.expected_utility(lambda effect: effect), distribution.mean(), atol=5e-3)
    assert model.interventional_distribution(1, x).mean() == pytest.approx(arms[1].mean().mean(), abs=0.02)
    low, high = distribution.prob_positive_bounds()
    if isinstance(distribution, UncertainEffect):  # its bounds are averaged over the error of its mean
        assert_allclose(distribution.prob_positive().clip(low, high), distribution.prob_positive(), atol=1e-3)
    else:
        grid = np.linspace(-12, 12, 4000)[None]
        gaps = arms[0].cdf(grid) - arms[1].cdf(grid)
        assert_allclose((low, high), (gaps.max(axis=1).clip(0), 1 + gaps.min(axis=1).clip(max=0)), atol=0.02)
    assert_array_equal(model.effect_distribution(x).interval(), distribution.interval())
    assert_allclose(model.effect(x[5:8]), distribution.mean()[5:8], atol=1e-4)
    if isinstance(distribution, Continuous):
        assert np.isfinite(distribution.log_prob(0.0)).all()
        coupled = model.effect_distribution(x[:5], rho=0.6)
        assert_allclose(coupled.mean(), distribution.mean()[:5], atol=1e-4)
        assert (coupled.std() < distribution.std()[:5]).all()
    else:
        with pytest.raises(Unsupported, match="rho"):
            model.effect_distribution(x, rho=0.6)


@every_model
def test_the_seed_reaches_everything(name, make_table):
    table = make_table(60)
    first, again, other = (fit(brief(name, seed), table) for seed in (1, 1, 2))
    draws = [model.effect_distribution(table.x).sample(3) for model in (first, again, other)]
    assert_array_equal(draws[0], draws[1])
    assert not np.allclose(draws[0], draws[2])
    if name not in ("constant", "cmgp"):  # their fits draw nothing here
        other.seed_ = first.seed_  # predictions now draw alike, so only the training can differ
        assert not np.allclose(first.effect(table.x), other.effect(table.x))


@pytest.mark.parametrize("name", [*MODELS, *POPULATION_MODELS])
def test_the_order_of_the_rows_changes_nothing(name, make_table):
    table = make_table(60)
    models = [fit(brief(name), rows) for rows in (table, table[np.argsort(table.y)])]
    assert_array_equal(*(model.quantile_effect([0.2, 0.5]) for model in models))
    if models[0].for_individuals:
        assert_array_equal(*(model.effect(table.x) for model in models))


@every_model
def test_fitting_many_equals_fitting_each(name, make_table):
    tables, models = [make_table(50), make_table(80, seed=1)], [brief(name, seed) for seed in (0, 1)]
    assert fit_many(models, tables) == [None, None]
    for model, table in zip(models, tables, strict=True):
        assert_allclose(model.effect(table.x), fit(clone(model), table).effect(table.x), atol=1e-3)


@pytest.mark.parametrize("name", [*MODELS, *POPULATION_MODELS])
def test_a_bad_table_fails_alone(name, make_table):
    good = make_table(50)
    bad = [replace(good, t=np.ones(50, bool)), replace(good, y=good.y[1:]), replace(good, x=good.x * np.nan)]
    coarse = replace(good, y=1.0 * (good.y > 0))  # a valid table, which the density estimators refuse
    models = [brief(name) for _ in range(5)]
    *failures, doubtful, last = fit_many(models, [*bad, coarse, good])
    assert [type(error) for error in failures] == [InputError] * 3
    assert (doubtful is not None) == (models[0].for_populations or name == "noflite")
    assert last is None
    assert_allclose(models[-1].quantile_effect(0.5), fit(brief(name), good).quantile_effect(0.5), atol=1e-3)
    with pytest.raises(NotFittedError):
        models[0].quantile_effect(0.5)


@pytest.mark.parametrize(("name", "stage"), [("infs", "_target_member"), ("kde", "_smooth")])
def test_a_failed_second_stage_fails_alone(name, stage, make_table):
    models, table = [brief(name), brief(name)], make_table(50)
    setattr(models[0], stage, lambda *_: 1 / 0)
    failure, success = fit_many(models, [table, table])
    assert (type(failure), success) == (ZeroDivisionError, None)
    assert_allclose(models[1].quantile_effect(0.5), fit(brief(name), table).quantile_effect(0.5), atol=1e-3)


@every_model
def test_the_callers_torch_modes_change_nothing_and_are_kept(name, make_table):
    def state():
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
        return modes, torch.get_num_threads(), torch.get_rng_state().tolist()

    table = make_table(60)
    plain = fit(brief(name), table).effect(table.x)
    for mode in (torch.inference_mode(), torch.no_grad(), torch.autocast("cpu")):
        with mode:
            before = state()
            assert_array_equal(fit(brief(name), table).effect(table.x), plain)
            assert state() == before


@pytest.mark.parametrize("flushing", [False, True])
def test_fitting_keeps_the_callers_handling_of_denormals(flushing, make_table):
    torch.set_flush_denormal(flushing)
    try:
        fit(brief("noflite"), make_table(60))
        assert (torch.tensor(1e-30) * 1e-10 == 0) == flushing
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize(
    ("name", "setting"),
    [("noflite", {"truncation": 0.2}), ("ccn", {"truncation": 0.2}), ("cevae", {"draws": 3})],
)
def test_the_population_follows_set_params(name, setting, make_table):
    table = make_table(60)
    model = fit(brief(name), table)
    before = model.interventional_distribution(1).std()
    after = model.set_params(**setting).interventional_distribution(1).std()
    assert after != before
    assert_allclose(after, model.interventional_distribution(1, table.x).std())


def test_a_loaded_model_refuses_a_population_of_other_settings(make_table):
    model = fit(brief("noflite"), make_table(60))
    expected = model.quantile_effect(0.9)
    model.save("model")
    loaded = load("model").set_params(n_jobs=1, steps=9, truncation=0.0)
    assert_allclose(loaded.quantile_effect(0.9), expected)
    with pytest.raises(Unsupported, match="for these settings"):
        loaded.set_params(truncation=0.2).quantile_effect(0.9)


@pytest.mark.parametrize(
    ("name", "setting"),
    [("infs", {"target_bins": 3}), ("bart", {"per_arm": False}), ("auto", {"without": ["widening"]})],
)
def test_a_setting_of_the_fit_waits_for_the_next_fit(name, setting, make_table):
    table = make_table(60)
    model = fit(brief(name), table)
    before = model.quantile_effect(0.9)
    assert_array_equal(model.set_params(**setting).quantile_effect(0.9), before)
    assert fit(model, table).quantile_effect(0.9) != before


@every_model
@pytest.mark.parametrize("scale", [1e-7, 1e9])
def test_units_do_not_matter(name, scale, make_table):
    table = make_table(60)
    plain = fit(brief(name), table).effect_distribution(table.x)
    x = (table.x + 50) * [scale, 1, 1 / scale]
    scaled = brief(name).fit(x, (table.y + 1000) * scale, treatment=table.t).effect_distribution(x)
    assert_allclose(np.array(scaled.interval()) / scale, plain.interval(), atol=0.02)


@every_model
def test_takes_data_frames_and_sparse_matrices(name, make_table):
    table = make_table(60)
    frame = pd.DataFrame(table.x, columns=["a", "b", "c"]).assign(same=1.0)
    model = brief(name).fit(frame, pd.Series(table.y), treatment=pd.Series(table.t))
    assert_array_equal(model.effect(frame.assign(extra="text").iloc[:, ::-1]), model.effect(frame.to_numpy()))
    with pytest.raises(InputError, match="no column named 'b'"):
        model.effect(frame.drop(columns="b"))
    words = sparse.random_array((60, 200), density=0.05, rng=0)
    model = brief(name).fit(words, table.y, treatment=table.t)
    assert_allclose(model.effect(words), model.effect(words.toarray()), atol=1e-6)


@every_model
def test_refuses_to_predict_before_fitting(name):
    with pytest.raises(NotFittedError):
        brief(name).effect([[0.0]])


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if isinstance(model, NeuralEstimator)])
def test_a_step_stays_on_its_device(name, make_table):
    """The meta device stands in for a GPU: mixing it with the CPU, or reading a value, is an error too.

    A CUDA graph can't capture a tensor made on the host either, so after a warm-up there must be none.
    """

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            assert function not in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
            return function(*args, **kwargs or {})

    table, model = make_table(60), brief(name)
    member = model._member(table, model._scaling(table), 0)
    stack = Stack([type(member)(**vars(member) | {"device": "meta"})])
    for stage in member.network.stages():
        for update in stage:
            inputs = [*stack.state.values(), *stack._draw_calls(update, 0, 1, stack.rngs)[0]]
            stack._step(update, inputs)
            with Watch():
                changed = stack._step(update, inputs)
            assert {tensor.device.type for tensor in changed} == {"meta"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y, t: (x, y, t * 0), "two arms, but it has 1"),
        (lambda x, y, t: (x, y, t + 1), "Name the control"),
        (lambda x, y, t: (x, y, np.r_[t[1:], np.nan]), "treatment is missing in 1 rows"),
        (lambda x, y, t: (x, y * 0 + 3, t), "3 in every row"),
        (lambda x, y, t: (x, np.r_[y[1:], np.nan], t), "outcome is missing or infinite in 1 rows"),
        (lambda x, y, t: (x + np.inf, y, t), "is infinite"),
        (lambda x, y, t: (x[1:], y, t), "same number of rows"),
        (lambda x, y, t: (pd.DataFrame(x), pd.Series(y)[::-1], t), "different orders"),
    ],
)
def test_bad_data_is_named(change, message, make_table):
    table = make_table(30)
    x, y, t = change(table.x, table.y, table.t.astype(int))
    with pytest.raises(InputError, match=message):
        Constant().fit(x, y, treatment=t)


@pytest.mark.parametrize(
    "setting", [{"flow": "planar"}, {"steps": 0}, {"lr": -1}, {"df": 2}, {"truncation": 0.5}, {"n_jobs": 0}]
)
def test_bad_settings_are_named(setting, make_table):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be"):
        fit(Noflite(**setting), make_table(30))

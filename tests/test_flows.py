import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import special, stats

from noflite.models.noflite.flows import LAYERS, Flow, Gaussianization, Sigmoidal
from noflite.models.noflite.priors import StudentPrior

POINTS = np.array([-1e6, -1e3, -40, -4.5, -1, 0, 0.3, 2, 3.9, 7, 60, 1e3, 1e6])
every_flow = pytest.mark.parametrize("kind", LAYERS)


def random_flow(kind, depth=3, rows=20):
    flow = Flow(LAYERS[kind](4), depth)
    return flow, flow.start() + np.random.default_rng(0).standard_normal((rows, len(flow.start())))


@every_flow
def test_log_slope_equals_autograd(kind):
    flow, raw = random_flow(kind)
    values = torch.tensor(np.tile(POINTS[1:-1], (len(raw), 1, 1)), requires_grad=True)
    latents, log_slope = flow(values, torch.tensor(raw)[:, :, None])
    (slope,) = torch.autograd.grad(latents.sum(), values)
    assert_allclose(log_slope.detach(), slope.log(), atol=1e-6)


@every_flow
def test_inverts_far_into_the_tails(kind):
    flow, raw = random_flow(kind)
    points, forward = np.tile(POINTS, (len(raw), 1)), flow.of_rows(raw)
    latents, _ = forward(np.arange(len(raw)), points)
    assert (np.diff(latents) > 0).all()
    assert_allclose(flow.inverse(latents, raw), points, rtol=1e-6, atol=1e-6)


@every_flow
def test_reaches_the_whole_line(kind):
    flow, raw = random_flow(kind, depth=2)
    latents = np.tile([-300.0, -30, 30, 300], (len(raw), 1))
    assert_allclose(flow.of_rows(raw)(np.arange(len(raw)), flow.inverse(latents, raw))[0], latents, rtol=1e-7)


@every_flow
def test_starts_near_the_identity(kind):
    flow, values = Flow(LAYERS[kind](4), 1), torch.linspace(-2, 2, 9, dtype=torch.float64)[None]
    assert_allclose(flow(values, torch.tensor(flow.start())[:, None])[0], values, atol=0.1)


@every_flow
def test_gradients_stay_finite_in_single_precision(kind):
    flow, raw = random_flow(kind)
    raw = torch.tensor(raw[:, :, None], dtype=torch.float32, requires_grad=True)
    latents, log_slope = flow(torch.tensor(POINTS[1:-1], dtype=torch.float32).expand(len(raw), 1, -1), raw)
    assert torch.autograd.grad((latents + log_slope).sum(), raw)[0].isfinite().all()


def test_mixture_layers_equal_their_formulas():
    y, (a, b, w) = np.linspace(-3, 3, 7), np.random.default_rng(1).standard_normal((3, 4, 1))
    units = special.expit((np.log1p(np.exp(a)) + 1e-4) * y + b)
    found = Sigmoidal(4)(torch.tensor(y)[None], torch.tensor(np.vstack([a, b, w])))[0][0]
    assert_allclose(found, special.logit((special.softmax(w) * units).sum(0)), atol=1e-9)
    found = Gaussianization(4)(torch.tensor(y)[None], torch.tensor(np.vstack([a, b])))[0][0]
    assert_allclose(found, special.ndtri(units.mean(0)), atol=1e-9)


def test_student_prior_equals_scipy():
    prior = StudentPrior(3.5)
    assert_allclose(prior.log_density(torch.tensor(POINTS)), stats.t.logpdf(POINTS, 3.5))
    assert_allclose(prior.latent(prior.score(POINTS)[0]), POINTS, rtol=1e-6, atol=1e-9)

import numpy as np
import pytest
from noflite.datasets.ihdp import PROTOCOL
from numpy.testing import assert_allclose
from scipy import stats

from noflite.benchmark import Protocol, Truth
from noflite.distributions import EmpiricalDistribution, Normal, with_truncation
from noflite.metrics import rows, scores


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    mu0, mu1 = rng.normal([[0], [4]], 2, (2, 4000))
    return Truth.with_unit_noise(rng.normal(mu0), rng.normal(mu1), mu0, mu1)


def score(distribution, truth, protocol=PROTOCOL, names=tuple(scores.METRICS)):
    return scores.score(scores.Case(distribution, truth, protocol, 500, 0), names)


def test_kde_equals_scipy():
    draws, points = np.random.default_rng(0).standard_t(3, (4, 500)), np.array([0.0, -2, 9, 400])
    expected = [stats.gaussian_kde(row).logpdf(point)[0] for row, point in zip(draws, points, strict=True)]
    assert_allclose(rows.kde_log_density(draws, points), expected, rtol=1e-10)


def test_crps_equals_its_definition():
    draws = np.sort(np.random.default_rng(0).standard_normal((1, 50)))
    assert_allclose(
        rows.crps(draws, np.ones(1)), np.abs(draws - 1).mean() - np.abs(draws - draws.T).sum() / (2 * 50 * 49)
    )


def test_iou():
    assert_allclose(
        rows.iou((np.zeros(3), np.full(3, 2.0)), (np.array([1, 3, 0.5]), np.array([3, 4, 1]))), [1 / 3, 0, 0.25]
    )


def test_the_true_distribution_gets_the_closed_forms(truth):
    found, half = score(truth.law, truth), stats.norm.ppf(0.95) * 2**0.5
    exact = {"sqrt_pehe": 0, "ate_error": 0, "iou": 1, "width": 2 * half, "decision_accuracy": 1}
    sampled = {
        "ll_exact": -stats.norm(0, 2**0.5).entropy(),
        "ll_kde": -stats.norm(0, 2**0.5).entropy(),
        "coverage": 0.9,
        "crps": (2 / np.pi) ** 0.5,
        "published_ll": stats.norm.logpdf(0, 0, (2 * (1 + 500**-0.4)) ** 0.5),
        "published_iou": 1.96 / half,
        "published_sqrt_pehe": (2 / 500) ** 0.5,
    }
    assert {name: found[name] for name in exact} == pytest.approx(exact)
    assert {name: found[name] for name in sampled} == pytest.approx(sampled, abs=0.02)


def test_a_wrong_distribution_gets_the_closed_forms(truth):
    mean = truth.law.mean()
    found = score(Normal(mean + 1, np.ones(4000)), truth)
    assert (found["sqrt_pehe"], found["ate_error"]) == pytest.approx((1, 1))
    assert found["decision_accuracy"] == pytest.approx(np.mean((mean < 3) | (mean > 4)))


def test_protocols_choose_targets_and_metrics(truth):
    news = score(truth.law, truth, Protocol(published=True, published_on_realised=True))
    assert news["published_sqrt_pehe"] == pytest.approx(2**0.5, abs=0.03)
    assert news["published_ll"] == news["ll_kde"]
    assert not {"published_iou", "decision_accuracy"} & set(news)
    assert not [name for name in score(truth.law, truth, Protocol()) if name.startswith("published")]
    assert "ll_exact" not in score(EmpiricalDistribution(truth.law.sample(500, 0)), truth)


def test_truncation_flatters_only_the_published_likelihood(truth):
    truth = truth[np.arange(500)]
    case = scores.Case(with_truncation(truth.law, 0.01), truth, PROTOCOL, 500, 0)
    assert scores.score(case, ["ll_exact"]) == pytest.approx(score(truth.law, truth, names=["ll_exact"]))
    curve = scores.truncation_curve(case, ["ll_kde", "published_ll"], [0, 0.01, 0.1])
    assert curve["ll_kde@0.01"] == scores.score(case, ["ll_kde"])["ll_kde"]
    assert curve["ll_kde@0.1"] < curve["ll_kde@0"]
    assert curve["published_ll@0.1"] > curve["published_ll@0"]


@pytest.mark.parametrize("value", [np.nan, 1.0])
def test_a_row_that_cannot_be_scored_is_never_dropped(truth, value):
    draws = truth.law.sample(500, 0)
    draws[7] = value
    with pytest.raises(scores.Unscorable, match="1 of 4000"):
        score(EmpiricalDistribution(draws), truth)

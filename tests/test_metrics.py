import numpy as np
import pytest
from noflite.datasets.ihdp import PROTOCOL
from numpy.testing import assert_allclose
from scipy import stats

from noflite.benchmark import Outcomes, Protocol, Truth
from noflite.distributions import Discrete, EmpiricalDistribution, Normal, with_truncation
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


def test_the_interval_for_the_mean_is_scored_against_the_true_mean(truth):
    estimates = np.random.default_rng(1).normal(truth.law.mean(), 0.1)
    case = scores.Case(truth.law, truth, Protocol(), 500, 0, cate_interval=(estimates - 0.1, estimates + 0.1))
    names = ["cate_coverage", "cate_width"]
    expected = {"cate_coverage": 2 * stats.norm.cdf(1) - 1, "cate_width": 0.2}
    assert scores.score(case, names) == pytest.approx(expected, abs=0.015)
    assert score(truth.law, truth, names=names) == {}


def test_realised_outcomes_get_every_metric_that_needs_no_more(truth):
    full = score(truth.law, truth, Protocol(threshold=1))
    found = score(truth.law, Outcomes(truth.y0, truth.y1), Protocol(threshold=1))
    assert found.pop("sqrt_pehe_realised") == pytest.approx(2**0.5, abs=0.03)
    assert found.pop("ate_error") == pytest.approx(abs(truth.law.mean().mean() - np.mean(truth.y1 - truth.y0)))
    assert found == {name: full[name] for name in ("ll_kde", "ll_exact", "coverage", "width", "crps")}
    assert "sqrt_pehe_realised" not in full


@pytest.mark.parametrize("draws", [1, 5])
def test_a_point_truth_gets_only_the_metrics_that_mean_something(truth, draws):
    mean = truth.law.mean()
    noise = np.random.default_rng(0).normal(size=(4000, draws))
    law = EmpiricalDistribution((mean[:, None] + noise) - noise)  # a point, but for rounding
    shared = Truth(truth.y0, truth.y0 + mean, law)
    assert score(law, shared, Protocol()) == pytest.approx({"sqrt_pehe": 0, "crps": 0, "ate_error": 0}, abs=1e-9)
    expected = {"sqrt_pehe": 0, "crps": 2 * stats.norm.pdf(0) - np.pi**-0.5, "ate_error": 0}
    assert score(Normal(mean, np.ones(4000)), shared, Protocol()) == pytest.approx(expected, abs=0.005)


def test_a_truth_made_of_draws_is_scored_like_its_distribution(truth):
    drawn = Truth(truth.y0, truth.y1, EmpiricalDistribution(truth.law.sample(1000, 1)))
    assert score(truth.law, drawn, Protocol()) == pytest.approx(score(truth.law, truth, Protocol()), abs=0.05)


def test_a_discrete_truth_has_no_likelihood_and_is_calibrated_with_itself():
    chance = np.linspace(0, 0.5, 4000)
    law = Discrete(np.array([0.0, 1.0]), np.column_stack([1 - chance, np.ones(4000)]))
    coins = Truth(np.zeros(4000), 1.0 * (np.random.default_rng(1).random(4000) < chance), law)
    assert score(law, coins, names=["iou", "ll_kde", "ll_exact"]) == {"iou": 1}  # a tenth of the intervals are [0, 0]
    assert score(Normal(chance, np.ones(4000)), coins, names=["ll_kde", "ll_exact"]) == {}
    assert score(law, Outcomes(coins.y0, coins.y1), names=["ll_kde", "ll_exact"]) == {}
    assert stats.chisquare(scores.calibration(scores.Case(law, coins, Protocol(), 500, 0))).pvalue > 1e-3


def test_iou_of_points():
    assert rows.iou((np.zeros(3), np.zeros(3)), (np.array([0, 1, -1.0]), np.array([0, 1, 1.0]))).tolist() == [1, 0, 0]

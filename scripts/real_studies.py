"""Score AutoNoflite's outcome distributions on real studies, beside a quantile forest's, on held-out rows."""

import numpy as np
from noflite.datasets.studies import STUDIES
from quantile_forest import RandomForestQuantileRegressor

from noflite import AutoNoflite
from noflite.arrays import Array
from noflite.observed import Observed

_MOST_ROWS = 8000
_TEST_SHARE = 0.25
_LEAST_TEST_ROWS = 1500  # a smaller study is held out in all four parts in turn
_LEVELS = (np.arange(200) + 0.5) / 200


def tables() -> dict[str, Observed]:
    """Give each study, with the NSW trial's treated rows joined to each of its two comparison groups."""
    found = {name: study.load() for name, study in STUDIES.items()}
    trial = found["nsw"][found["nsw"].t]
    for name in ("cps", "psid"):
        controls = found[name].sample(_MOST_ROWS - len(trial))
        found[name] = Observed(np.r_[trial.x, controls.x], np.r_[trial.t, controls.t], np.r_[trial.y, controls.y])
    return found


def crps(quantiles: Array, y: Array) -> Array:
    """Give each row's CRPS, which is twice its pinball loss averaged over evenly spaced levels."""
    errors = y[:, np.newaxis] - quantiles
    return 2 * np.maximum(_LEVELS * errors, (_LEVELS - 1) * errors).mean(axis=1)


def scores(train: Observed, test: Observed, rng: np.random.Generator) -> Array:
    """Give, for each test row, whether AutoNoflite's 90% interval holds its PIT value, and both models' CRPS."""
    model = AutoNoflite(random_state=0).fit_observed(train)
    forest = RandomForestQuantileRegressor(500, min_samples_leaf=20, max_samples_leaf=None, max_features=0.5)
    forest.set_params(n_jobs=-1, random_state=0).fit(np.column_stack([train.x, train.t]), train.y)
    parts = []
    for arm in (0, 1):
        rows = test[test.t == arm]
        predicted = model.outcome_distribution(rows.x, arm)
        below, through = predicted.cdf(rows.y - 1e-6), predicted.cdf(rows.y)
        pit = below + rng.random(len(rows)) * (through - below)
        rival = forest.predict(np.column_stack([rows.x, rows.t]), quantiles=_LEVELS.tolist())
        parts.append([np.abs(pit - 0.5) <= 0.45, crps(predicted.quantile(_LEVELS), rows.y), crps(rival, rows.y)])
    return np.hstack(parts)


def main() -> None:
    """Print a line for each study."""
    print("study      test rows  90% coverage  CRPS / the forest's")
    ratios = []
    for name, table in tables().items():
        rng = np.random.default_rng(0)
        order = rng.permutation(len(table))[:_MOST_ROWS]
        parts = np.array_split(order, round(1 / _TEST_SHARE))
        if len(parts[0]) >= _LEAST_TEST_ROWS:
            parts = parts[:1]
        found = np.hstack([scores(table[np.setdiff1d(order, part)], table[part], rng) for part in parts])
        coverage, ours, theirs = found.mean(axis=1)
        ratios.append(ours / theirs)
        print(f"{name:<10} {found.shape[1]:>9,} {coverage:>13.1%} {ratios[-1]:>20.3f}", flush=True)
    print(f"mean {np.mean(ratios):>50.3f}")


if __name__ == "__main__":
    main()

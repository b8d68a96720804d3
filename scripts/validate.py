"""Compare a model's settings on held-out factual rows, as a user without the truth could.

    python scripts/validate.py dataset=ihdp model=ccn replications=10 -- "" "model.steps=5000 model.lr=3e-4"

Each candidate is fitted to 90% of the training rows. It is scored on the other 10%, each row weighted by the
inverse of a logistic propensity. No test row or counterfactual is read.
"""

import sys
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from noflite.distributions import Continuous, truncate
from noflite.estimator import Estimator
from noflite.harness.app import compose
from noflite.harness.job import Job
from noflite.metrics.rows import crps, kde_log_density
from noflite.observed import Observed
from noflite.parallel import cores, spread
from noflite.scaling import Scaling


def factual_scores(model: Estimator, train: Observed, held: Observed) -> tuple[float, ...]:
    """The weighted log-likelihood, CRPS and root mean squared error."""
    scaling = Scaling.of(train, x=True, y=False)
    propensity = LogisticRegression(max_iter=1000).fit(scaling.covariates(train.x), train.t)
    weights = 1 / propensity.predict_proba(scaling.covariates(held.x))[np.arange(len(held)), held.t * 1].clip(0.05)
    log_density, distance, error = np.empty((3, len(held)))
    for arm in (0, 1):
        rows = held.t == arm
        law, y = model.outcome_distribution(held.x[rows], arm), held.y[rows]
        draws = np.sort(law.sample(500))
        log_density[rows] = truncate(law, 0).log_prob(y) if isinstance(law, Continuous) else kde_log_density(draws, y)
        distance[rows], error[rows] = crps(draws, y), law.mean() - y
    means = np.average([log_density, distance, error**2], axis=1, weights=weights)
    return means[0], means[1], np.sqrt(means[2])


def validate(job: Job, replications: list[int]) -> list[tuple[float, ...]]:
    splits = []
    for replication in replications:
        table = job.dataset.load(replication).train
        rows = train_test_split(np.arange(len(table)), test_size=0.1, stratify=table.t, random_state=replication)
        splits.append([table[part] for part in rows])
    models = [job.estimator(replication) for replication in replications]
    errors = type(models[0]).fit_many(models, [train for train, _ in splits])
    return [
        (-np.inf, np.inf, np.inf) if error else factual_scores(model, *split)
        for model, split, error in zip(models, splits, errors, strict=True)
    ]


def main(arguments: list[str]) -> None:
    shared, candidates = arguments[: arguments.index("--")], arguments[arguments.index("--") + 1 :]
    for candidate in candidates:
        job = compose(shared + candidate.split())
        parts = [part.tolist() for part in np.array_split(job.replications, cores()) if part.size]
        log_likelihood, distance, error = np.concatenate(
            spread(partial(validate, job), parts, candidate, workers=cores())
        ).T
        print(
            f"log-likelihood {log_likelihood.mean():.3f} (median {np.median(log_likelihood):.3f})  "
            f"CRPS {distance.mean():.3f}  RMSE {error.mean():.3f}  {candidate or 'as configured'}",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])

"""Fitting many models at once, as benchmarks do. Networks share stacks, and other models are fitted in turn."""

from collections.abc import Sequence
from pathlib import Path

from noflite.estimator import Estimator
from noflite.models.neural import NeuralEstimator, recording_error
from noflite.observed import Observed


def fit_many(
    estimators: Sequence[Estimator], tables: Sequence[Observed], cache: Path | None = None
) -> list[Exception | None]:
    """Fit each estimator to its own table.

    Parameters
    ----------
    estimators : sequence of Estimator
        Of one class. Their settings may differ.
    tables : sequence of Observed
        One for each estimator.
    cache : Path, optional
        A folder for the first stages that several methods train alike, so that each is trained once.

    Returns
    -------
    list of Exception or None
        The error of each fit that failed. Such an estimator is left unfitted, and the others are unaffected.
    """
    for estimator in estimators:
        estimator.check_settings()
    neural = [estimator for estimator in estimators if isinstance(estimator, NeuralEstimator)]
    if neural:
        return type(neural[0]).fit_stacked(neural, tables, cache)
    errors: list[Exception | None] = [None] * len(estimators)
    for index, (estimator, table) in enumerate(zip(estimators, tables, strict=True)):
        with recording_error(errors, index):
            estimator.fit_observed(table)
    return errors


def fits_at_once(estimator: Estimator, table: Observed, count: int) -> int:
    """Choose how many of `count` tables like this one to give to one call of `fit_many`."""
    if isinstance(estimator, NeuralEstimator):
        return estimator.stack_size(table, count)
    return 1

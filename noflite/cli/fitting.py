"""`noflite fit`, once its table is read."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from noflite.analysis.assessment import Assessment, check_assessable
from noflite.analysis.average_effect import AverageEffect
from noflite.analysis.description import cautions, for_terminal
from noflite.analysis.findings import Findings
from noflite.analysis.held_out import predict_held_out
from noflite.analysis.page import write_checks
from noflite.data.copies import join_clusters
from noflite.data.ordering import arrange
from noflite.data.outliers import is_wild
from noflite.data.preparing import Columns, encode_and_check
from noflite.errors import InputError
from noflite.estimator import Estimator
from noflite.io.schema import MODELS
from noflite.io.tables.study import StudyData
from noflite.observed import Observed
from noflite.training.threads import one_thread
from noflite.training.trainer import resolve_device


def fit(data: StudyData, model_name: str, settings: dict[str, Any], out: Path, page: Path) -> None:
    """Fit a model, check it on held-out rows, save it, and report.

    Parameters
    ----------
    data : StudyData
    model_name : str
        A key of `schema.MODELS`.
    settings : dict
        ``random_state``, ``device`` and ``n_jobs``. A model that runs no network has no use for the last two.
    out, page : Path
        Where the model and the page of checks go.
    """
    resolve_device(settings["device"])  # a GPU that is asked for must be there, whatever the model
    model = MODELS[model_name].kind()
    model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})
    table = _observed(data)
    model.check_design(table)
    if noted := cautions(data, table):
        print(for_terminal(noted), flush=True)
    table, order = arrange(table)
    check_assessable(table)
    model.fit_observed(table, Columns(data.encoder, data.arms, data.id))
    assessment = Assessment(predict_held_out(model, table, settings["n_jobs"]), order)
    model.save(out)

    findings = Findings(data, model, assessment, noted, _without_wild_outcomes(model, table, settings["n_jobs"]))
    write_checks(findings, page)
    print(for_terminal(findings.sections()), f"\nThe model is in {out}, and these checks are in {page}.", sep="\n")


def _observed(data: StudyData) -> Observed:
    """Give the rows as numbers. Unless clusters were named, repeated ids and copies make them."""
    with one_thread():
        table = encode_and_check(data.encoder, data.x, data.y, data.treated, data.design)
    if "cluster" in data.design_columns:
        return table
    arranged, order = arrange(replace(table, cluster=None))
    copies = None if arranged.cluster is None else arranged.cluster[np.argsort(order)]
    return replace(table, cluster=join_clusters(table.cluster, copies))


def _without_wild_outcomes(model: Estimator, table: Observed, n_jobs: int | None) -> AverageEffect | None:
    """Cross-fit again without such rows, since they may have spoiled the other rows' predictions too."""
    wild = is_wild(table.y)
    if not wild.any():
        return None
    table, order = arrange(table[~wild])
    try:
        check_assessable(table)
    except InputError:
        return None
    return Assessment(predict_held_out(model, table, n_jobs), order).population_average_effect

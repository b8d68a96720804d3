"""`noflite fit`, once its table is read."""

from pathlib import Path
from typing import Any

from noflite.analysis.assessment import Assessment, check_assessable
from noflite.analysis.description import for_terminal
from noflite.analysis.findings import Findings
from noflite.analysis.held_out import predict_held_out
from noflite.analysis.page import write_checks
from noflite.data.preparing import Columns, encode_and_check
from noflite.io.schema import MODELS
from noflite.io.tables.study import StudyData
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
    with one_thread():
        table = encode_and_check(data.encoder, data.x, data.y, data.treated)
    check_assessable(table)
    model.fit_observed(table, Columns(data.encoder, data.arms, data.id))
    assessment = Assessment(predict_held_out(model, table, settings["n_jobs"]))
    model.save(out)

    findings = Findings(data, model, assessment)
    write_checks(findings, page)
    print(for_terminal(findings.sections()), f"\nThe model is in {out}, and these checks are in {page}.", sep="\n")

"""`noflite fit`, once its table is read."""

from pathlib import Path
from typing import Any

from noflite import saving
from noflite.assessment import assess
from noflite.study.description import for_terminal
from noflite.study.findings import Findings
from noflite.study.page import write_checks
from noflite.study.reading import StudyData
from noflite.training.trainer import resolve_device


def fit(data: StudyData, model_name: str, settings: dict[str, Any], out: Path, page: Path) -> None:
    """Check a model on held-out rows, fit it to all the rows, save it, and report.

    Parameters
    ----------
    data : StudyData
    model_name : str
        A key of `saving.MODELS`.
    settings : dict
        ``random_state``, ``device`` and ``n_jobs``. A model that runs no network has no use for the last two.
    out, page : Path
        Where the model and the page of checks go.
    """
    resolve_device(settings["device"])  # a GPU that is asked for must be there, whatever the model
    model = saving.class_named(saving.MODELS[model_name])()
    model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})
    assessment = assess(model, data.x, data.y, treatment=data.treated, n_jobs=settings["n_jobs"])
    model.fit(data.x, data.y, treatment=data.treated)
    # The model was given parsed columns. It must also know how the file wrote them.
    model.encoder_, model.arms_, model.id_column_ = data.encoder, data.arms, data.id
    model.save(out)

    findings = Findings(data, model, assessment)
    write_checks(findings, page)
    print(for_terminal(findings.sections()), f"\nThe model is in {out}, and these checks are in {page}.", sep="\n")

"""Real studies, which have no ground truth. `planted` adds known effects to them, and docs/data.md credits them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from noflite.arrays import Array
from noflite.observed import Observed

from . import nhefs
from .fetching import File

if TYPE_CHECKING:
    import pandas as pd

_GITHUB = "https://raw.githubusercontent.com"
_LALONDE = f"{_GITHUB}/xuyiqing/lalonde/c179a80e397178185983c272e1c1105d7ca53bf3/data/lalonde"
_LALONDE_COVARIATES = "age education black hispanic married nodegree re74 re75"


@dataclass(frozen=True)
class Study:
    """One real study, and the roles of its columns. Most files also hold columns measured after the treatment.

    Attributes
    ----------
    file : File
    treatment, outcome : str
    covariates : str
        Their names, separated by spaces. ``first:last`` stands for a run of columns.
    control : object
        The control arm's label.
    missing : float, optional
        The file's code for a missing value.
    """

    file: File
    treatment: str
    outcome: str
    covariates: str
    control: object = 0
    missing: float | None = None

    def load(self) -> Observed:
        """Give the rows that have an outcome, with every arm but the control as treated.

        Categories are one-hot encoded, and a gap in a covariate is filled with its median.
        """
        import pandas as pd

        with self.file.reading() as path:
            frame = _read(path)
            if self.missing is not None:
                frame = frame.replace(self.missing, np.nan)
            frame = frame.dropna(subset=[self.outcome])
            runs = [name.split(":") for name in self.covariates.split()]
            x = pd.get_dummies(pd.concat([frame.loc[:, run[0] : run[-1]] for run in runs], axis=1)).astype(float)
            treated: Array = (frame[self.treatment] != self.control).to_numpy(bool)
            return Observed(x.fillna(x.median()).to_numpy(), treated, frame[self.outcome].to_numpy(float))


def read_r_object(path: Path) -> Any:
    """Give the one object in an R data file."""
    import rdata

    with warnings.catch_warnings(action="ignore"):  # of classes and encodings that these files leave unstated
        (content,) = rdata.read_rda(path).values()
    return content


def _read(path: Path) -> pd.DataFrame:
    import pandas as pd

    if path.suffix in (".rda", ".RData"):
        return read_r_object(path)
    if path.suffix == ".dta":
        return pd.read_stata(path)
    return pd.read_csv(path, sep=" " if path.suffix == ".txt" else ",")


def _file(name: str, folder: str) -> File:
    return File(f"studies/{name}", (folder,))


STUDIES = {
    "actg175": Study(
        _file("ACTG175.txt", f"{_GITHUB}/cran/speff2trial/9fa954e262daa0dd8d078d8a843537467f7603df/data"),
        treatment="arms",
        outcome="cd420",
        covariates="age:z30 preanti:symptom cd40 cd80",
    ),
    "cps": Study(_file("cps_controls.dta", _LALONDE), "treat", "re78", _LALONDE_COVARIATES),
    "hillstrom": Study(
        File(
            "studies/hillstrom.csv",
            (f"{_GITHUB}/W-Tran/uplift-modelling/0b9b1787a33a0f67bd66dda6910b08fa67c1564d/data/hillstrom",),
            published_name="Kevin_Hillstrom_MineThatData_E-MailAnalytics_DataMiningChallenge_2008.03.20.csv",
        ),
        treatment="segment",
        outcome="spend",
        covariates="recency history:channel",
        control="No E-Mail",
    ),
    "job_corps": Study(
        _file("JC.RData", f"{_GITHUB}/cran/causalweight/5dcd6d7b449480b5a893eab242f9259ca6862563/data"),
        treatment="assignment",
        outcome="earny4",
        covariates="female:alcoholmis",
    ),
    "nhefs": Study(
        nhefs.FILE,
        treatment="qsmk",
        outcome="wt82_71",
        covariates="sex race age education smokeintensity smokeyrs exercise active wt71",
    ),
    "nsw": Study(_file("nsw_dw.dta", _LALONDE), "treat", "re78", _LALONDE_COVARIATES),
    "pension": Study(
        _file("pension.rda", f"{_GITHUB}/cran/hdm/82e5d709a5887ee593f720c27076fdc571940b13/data"),
        treatment="e401",
        outcome="net_tfa",
        covariates="age inc educ fsize marr twoearn db pira hown",
    ),
    "psid": Study(_file("psid_controls.dta", _LALONDE), "treat", "re78", _LALONDE_COVARIATES),
    "rhc": Study(
        _file("RHC.rda", f"{_GITHUB}/cran/ATbounds/c93a883c60cc50035bc74c58c5926c1f7d2d964a/data"),
        treatment="RHC",
        outcome="survival",
        covariates="age:wt0",
    ),
    "welfare": Study(
        _file("welfare.rda", f"{_GITHUB}/itamarcaspi/experimentdatar/f71a9d072aabadf4da95e71baa757842a2d295c9/data"),
        treatment="w",
        outcome="y",
        covariates="year age educ income partyid polviews sex race marital childs wrkstat attblack",
        missing=-999,
    ),
}
"""By name. ``cps`` and ``psid`` are the comparison groups of the NSW trial, so they have only controls."""

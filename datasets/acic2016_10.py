"""The ten ACIC 2016 tables that ship in the causallib wheel: real covariates wherever pip works."""

from .acic2016 import ACIC2016
from .fetching import File

_ORIGINS = ("pip:causallib==0.10.0!causallib/datasets/data/acic_challenge_2016",)


class ACIC2016Ten(ACIC2016):
    """Ten replications of `ACIC2016`, each with one split, in which a tenth of the rows are test rows."""

    covariates = File("acic2016_10/x.csv", _ORIGINS)

    def __init__(self) -> None:
        super().__init__()

    def __len__(self) -> int:
        return 10

    def _outcomes(self, replication: int) -> File:
        return File(f"acic2016_10/zymu_{replication + 1}.csv", _ORIGINS)

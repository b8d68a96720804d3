"""ACIC 2017: Hahn, Dorie and Murray (2019). One replication is one setting."""

from functools import cached_property
from typing import Any

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Dataset, Replication, Source, Truth, potential_outcomes
from noflite.distributions import EmpiricalDistribution

from .fetching import File, fetch_all
from .studies import read_r_object

_ORIGIN = "https://raw.githubusercontent.com/vdorie/aciccomp/282d26659b2d3d6fd060dde6d32feeb8f1e8ab5a/2017"
_COVARIATES = File("acic2017/input_2017.RData", (f"{_ORIGIN}/data",))
_OUTCOMES = File("acic2017/testData.RData", (f"{_ORIGIN}/inst",))
_SETTINGS = 32
_ADDITIVE_SETTINGS = 24


class ACIC2017(Dataset):
    """The data of the 2017 Atlantic Causal Inference Conference's competition: real covariates, strong confounding.

    Replication r is one draw of setting r + 1, with a tenth of its 4,302 rows as test rows. The noise is correlated
    in groups in settings 1 to 8, uneven in 9 to 16, even in 17 to 24, and not additive in 25 to 32. Within each eight,
    effect size, noise and confounding count up in binary, confounding fastest.

    All settings share one surface, and both outcomes share their noise. The truth's ``law`` holds only the mean effect.
    """

    def __len__(self) -> int:
        return _SETTINGS

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Fetch the two files, which hold every setting."""
        return fetch_all([_COVARIATES, _OUTCOMES], download=download)

    def load(self, replication: int) -> Replication:
        """Read a setting."""
        with _OUTCOMES.reading():
            columns = self._settings[replication][["z", "y", "y.cf", "alpha"]].to_numpy(float)
            t, factual, counterfactual, alpha = np.asarray_chkfinite(columns).T
            y0, y1 = potential_outcomes(t, factual, counterfactual)
            # The file's `alpha` is wrong in settings 9 to 16. Additive noise cancels, so y1 - y0 is the mean effect.
            mean_effect = y1 - y0 if replication < _ADDITIVE_SETTINGS else alpha
            truth = Truth(y0, y1, EmpiricalDistribution(mean_effect[:, np.newaxis]))
            return Replication.at_random(self._x, t, truth, test_rows=len(t) // 10, seed=replication)

    @cached_property
    def _settings(self) -> list[Any]:
        return read_r_object(_OUTCOMES.path)

    @cached_property
    def _x(self) -> Array:
        import pandas as pd

        with _COVARIATES.reading() as path:
            return np.asarray_chkfinite(pd.get_dummies(read_r_object(path)).to_numpy(float))

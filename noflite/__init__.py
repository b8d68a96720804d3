"""Predict the whole distribution of a treatment's effect on each individual, by normalizing flows.

- `AutoNoflite` is the model to start with. It needs no tuning.
- `Noflite` is the NOFLITE paper's model of individual effects.
- `INFs`, interventional normalizing flows, estimates each potential outcome's distribution over a population.
- `assess` checks a model on held-out rows, and estimates the average treatment effect (ATE).
- `load` opens a model that ``model.save(path)`` wrote.

The models are scikit-learn estimators, which assume unconfoundedness and overlap. They predict a
`noflite.distributions.Distribution`, which `noflite.plots` draws. To add a model or a benchmark, see
`noflite.estimator.Estimator` or `noflite.benchmark.Dataset`. The command ``noflite --help`` covers tables in files and
the benchmarks.

Examples
--------
>>> import numpy as np
>>> from noflite import AutoNoflite
>>> rng = np.random.default_rng(0)
>>> X = rng.normal(size=(300, 3))
>>> t = rng.random(300) < 0.5
>>> y = X[:, 0] + t * (1 + X[:, 1]) + rng.normal(size=300)
>>> model = AutoNoflite(effort=0.1, random_state=0).fit(X, y, treatment=t)
>>> effect = model.effect_distribution(X[:5])  # one distribution for each row
>>> effect.mean().shape, effect.prob_positive().shape, effect.quantile([0.05, 0.95]).shape
((5,), (5,), (5, 2))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from noflite.analysis.assessment import assess
    from noflite.io.saving import load
    from noflite.models.auto.estimator import AutoNoflite
    from noflite.models.infs.estimator import INFs
    from noflite.models.noflite import Noflite

__version__ = "0.5.0"
__all__ = ["AutoNoflite", "INFs", "Noflite", "assess", "load"]

# Imported on first use, so that the command line starts without PyTorch.
_MODULES = {
    "AutoNoflite": "noflite.models.auto.estimator",
    "INFs": "noflite.models.infs.estimator",
    "Noflite": "noflite.models.noflite",
    "assess": "noflite.analysis.assessment",
    "load": "noflite.io.saving",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'noflite' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)

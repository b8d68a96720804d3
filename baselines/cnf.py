"""The conditional normalizing flow of the INFs paper: the nuisance flow alone, averaged over the training rows."""

from dataclasses import dataclass
from typing import ClassVar

from noflite.models.infs.heads import SplineHead
from noflite.rules import SIZE, Rule

from .comparator import Comparator


@dataclass(kw_only=True, eq=False, repr=False)
class CNF(Comparator):
    """A conditional normalizing flow: each row's outcome is a rational-quadratic spline of a normal variable.

    Its population distribution is the plug-in estimate: the average of the training rows' distributions, with no
    correction. It is the first step of `INFs` alone.

    Parameters
    ----------
    bins : int, default=20
        The number of bins in the flow's spline.
    hidden : int, default=10
        The width of the representation and of the hidden layers.
    noise_r : float, default=0.1
        The SD of the training noise on the representation.
    noise_y : float, default=0.05
        The SD of the training noise on the standardised outcome.
    optimizer : {"adam", "sgd"}, default="sgd"
        Adam's learning rate falls to 0 along a cosine. SGD has a momentum of 0.9.
    lr : float, default=0.001
        The learning rate.
    batch_size : int, default=64
        The number of rows in a batch, half from each arm.
    steps : int, default=5000
        The number of gradient steps.
    compile, device, n_jobs, random_state
        As for `Noflite`.

    References
    ----------
    Melnychuk, Frauen and Feuerriegel (2023). Normalizing Flows for Interventional Density Estimation. ICML.
    """

    rules: ClassVar[dict[str, Rule]] = Comparator.rules | {"bins": SIZE}

    bins: int = 20
    noise_r: float = 0.1
    noise_y: float = 0.05
    lr: float = 0.001

    def _head(self) -> SplineHead:
        return SplineHead(self.bins)

"""The settings of the INFs paper's neural comparators."""

from dataclasses import dataclass
from typing import Literal

from noflite.models.infs.first_stage import FirstStage


@dataclass(kw_only=True, eq=False, repr=False)
class Comparator(FirstStage):
    """A `FirstStage` with the settings that the comparators share. `INFs` describes each of them.

    The settings are the fields of a dataclass, so that a subclass lists only those that it adds or changes. Comparison
    and printing are left to scikit-learn.
    """

    hidden: int = 10
    noise_r: float = 0.01
    noise_y: float = 0.01
    optimizer: Literal["adam", "sgd"] = "sgd"
    lr: float = 0.005
    batch_size: int = 64
    steps: int = 5000
    compile: bool = False
    device: str = "auto"
    n_jobs: int | None = None
    random_state: int | None = None

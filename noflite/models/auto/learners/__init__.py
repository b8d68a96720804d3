"""AutoNoflite's base learners, one a file.

To add one, subclass `Learner` in a new file and put it in `LEARNERS`. It is then cross-fitted, stacked and saved, and
``without`` and ``learner_weights_`` know it by its name. Mention it in `AutoNoflite`'s docstring, and freeze the
seeded fits again, as tests/test_frozen.py describes.
"""

from noflite.models.auto.learners.base import Learner
from noflite.models.auto.learners.mars import MARS
from noflite.models.auto.learners.networks import Networks
from noflite.models.auto.learners.per_arm import PerArm
from noflite.models.auto.learners.pi_method import PiMethod
from noflite.models.auto.learners.ridge import Ridge

__all__ = ["LEARNERS", "Learner"]

LEARNERS: list[type[Learner]] = [
    Networks,
    MARS,
    PiMethod,
    Ridge,
    PerArm,
]
"""In the order in which they are fitted. A learner may be skipped because of the weights of those before it, as the Π
method is, so a new one goes last."""

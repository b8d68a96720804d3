"""What AutoNoflite asks of a base learner."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, Self

from noflite.arrays import Array
from noflite.observed import Observed
from noflite.training.parallel import cores, spread
from noflite.training.stack import LossCurve


@dataclass(frozen=True)
class Options:
    """The settings of a fit of AutoNoflite, as its parts receive them.

    Attributes
    ----------
    rows : int
        The size of the whole table, of which each fold's training set is a part.
    effort : float
        Scales the work. 1 is the usual amount.
    without : collection of str
        The names of the ingredients to leave out.
    seed : int
    device : {"cpu", "cuda"}
    n_jobs : int or None
        The most processes to use.
    curves : list of LossCurve
        Networks add their training curves to it.
    """

    rows: int
    effort: float = 1.0
    without: Collection[str] = ()
    seed: int = 0
    device: str = "cpu"
    n_jobs: int | None = None
    curves: list[LossCurve] = field(default_factory=list)


@dataclass(frozen=True)
class Learner(ABC):
    """A regression of the outcome on the features and the arm, fitted to the training rows of one fold.

    A subclass is a frozen dataclass whose fields hold what it learned. It sets ``name``, and writes `fit` and
    `predict`. One fit may give several *members*, such as the models along a penalty path. Stacking weights each.

    Attributes
    ----------
    name : str
        Its name in saved models, so it must never change. Unless it overrides `ingredients` and `member_names`, that
        is also its name in ``without`` and in ``learner_weights_``.
    reads_columns : bool
        Whether it is given the table's own columns, unscaled and perhaps sparse, in place of the features.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> @dataclass(frozen=True)
    ... class ArmMeans(Learner):
    ...     name = "arm_means"
    ...     means: np.ndarray
    ...
    ...     @classmethod
    ...     def fit(cls, table, options):
    ...         return cls(np.array([table.y[~table.t].mean(), table.y[table.t].mean()]))
    ...
    ...     def predict(self, x):
    ...         return np.tile(self.means, (1, len(x), 1))
    """

    name: ClassVar[str]
    reads_columns: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, table: Observed, options: Options) -> Self:
        """Fit to one fold's training rows.

        Parameters
        ----------
        table : Observed
            Its rows are in random order, its covariates are standardised float32, and its outcome is standardised.
            One of those features is the propensity. If it has weights, the fit must honour them.
        options : Options

        Returns
        -------
        Learner
        """

    @abstractmethod
    def predict(self, x: Array) -> Array:
        """Predict the mean of the standardised outcome in each arm.

        Parameters
        ----------
        x : ndarray of float32, of shape (rows, features)

        Returns
        -------
        ndarray of shape (members, rows, 2)
            The control arm comes first. Every fold must give the same members.
        """

    @classmethod
    def fit_folds(cls, tables: Sequence[Observed], options: Options) -> list[Self]:
        """Fit to each fold's training rows, in parallel. Override it if fitting all folds at once is quicker.

        Returns
        -------
        list of Learner
            One a fold, or none if the learner has nothing to offer.
        """
        return spread(partial(cls.fit, options=options), tables, f"Fitting {cls.name}", workers=cores(options.n_jobs))

    @classmethod
    def ingredients(cls) -> tuple[str, ...]:
        """Give the names by which ``without`` leaves out this learner, or parts of it."""
        return (cls.name,)

    @classmethod
    def is_worth_fitting(cls, weights: Mapping[str, float]) -> bool:
        """Tell whether to fit at all, given the stacking weights of the learners before it, by name."""
        return True

    def member_names(self, count: int) -> list[str]:
        """Give the ingredient that each of its `count` members belongs to."""
        return [self.name] * count

    def state(self) -> dict[str, Any]:
        """Give what a saved model keeps of it: numbers, text and arrays, in lists, tuples and dicts by text.

        By default that is its fields. Renaming one then needs a migration, or an override of this and `from_state`.
        """
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Make the learner again from what `state` gave."""
        return cls(**state)

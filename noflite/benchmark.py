"""What a benchmark data set gives: observed rows for the model, and the truth for the metrics alone.

To add a data set, start from `Dataset`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.data.splitting import split
from noflite.distributions import Distribution, Normal, difference
from noflite.io import fingerprint
from noflite.observed import Observed, arrays_of

_TUNING_FOLDS = 10  # one of them is held out


@dataclass(frozen=True)
class Outcomes:
    """Each row's two potential outcomes, as they were realised. Indexing by row numbers or a mask gives those rows.

    Parameters
    ----------
    y0, y1 : ndarray of shape (rows,)
        The outcomes under control and under treatment, noise included.
    """

    y0: Array
    y1: Array

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, **{part.name: getattr(self, part.name)[rows] for part in fields(self)})

    @property
    def effect(self) -> Array:
        """Each row's realised effect y1 - y0, which is its individual treatment effect (ITE)."""
        return self.y1 - self.y0

    def factual(self, t: Array) -> Array:
        """Give the outcome that each row shows in its arm `t`: y1 for the treated, and y0 for the controls."""
        return np.where(t, self.y1, self.y0)


@dataclass(frozen=True)
class Truth(Outcomes):
    """Each row's two potential outcomes, and the true distribution of its effect.

    Parameters
    ----------
    y0, y1 : ndarray of shape (rows,)
        The outcomes under control and under treatment, noise included.
    law : Distribution
        The distribution of Y1 - Y0 given each row's covariates. Its mean is the conditional average treatment effect
        (CATE). `noflite.distributions.difference` makes it from the distributions of the two outcomes. Where only the
        mean is known, or both outcomes share their noise, give an `EmpiricalDistribution` with one draw a row.
    """

    law: Distribution

    @classmethod
    def with_unit_noise(cls, y0: Array, y1: Array, mu0: Array, mu1: Array) -> Truth:
        """Make the truth for outcomes that are their means plus independent N(0, 1) noise.

        Parameters
        ----------
        y0, y1 : ndarray of shape (rows,)
            The outcomes under control and under treatment, noise included.
        mu0, mu1 : ndarray of shape (rows,)
            Their means given the covariates.

        Returns
        -------
        Truth
            Each row's effect has a normal distribution, with mean mu1 - mu0 and variance 2.
        """
        control = Normal(mu0, np.ones(len(mu0)))
        treated = Normal(mu1, np.ones(len(mu1)))
        return cls(y0, y1, difference(treated, control))


def potential_outcomes(t: Array, factual: Array, counterfactual: Array) -> tuple[Array, Array]:
    """Sort factual and counterfactual outcomes by arm.

    Parameters
    ----------
    t : ndarray of shape (rows,)
        1 for the treated and 0 for the controls.
    factual, counterfactual : ndarray of shape (rows,)
        Each row's outcome in its own arm and in the other.

    Returns
    -------
    y0, y1 : ndarray of shape (rows,)
        The outcomes under control and under treatment.
    """
    treated = t == 1
    return np.where(treated, counterfactual, factual), np.where(treated, factual, counterfactual)


@dataclass(frozen=True)
class Replication:
    """One sample of a data set, divided into training and test rows. `at_random` and `split` make one.

    A model sees only `train` and `test_x`.

    Parameters
    ----------
    train : Observed
        The training rows' covariates, arms and factual outcomes.
    test_x : ndarray or sparse array of shape (test rows, columns)
        The test rows' covariates.
    truth : Truth, Outcomes or None
        The truth about the test rows. Most metrics of individual effects need a `Truth` (but see `Protocol`), and those
        of populations need only `Outcomes`. A real study has None.
    train_truth : Truth or Outcomes, optional
        The truth about the training rows, for the metrics of populations.
    populations : tuple of Distribution, optional
        The exact distributions of the control and the treated outcome over the population, each as one row.
    held_out : Observed, optional
        The factual rows on which tuning scores a model. `for_tuning` sets them.
    """

    train: Observed
    test_x: Matrix
    truth: Outcomes | None
    train_truth: Outcomes | None = None
    populations: tuple[Distribution, Distribution] | None = None
    held_out: Observed | None = None

    @classmethod
    def split(cls, x: Matrix, t: Array, truth: Outcomes, train: Array, test: Array) -> Replication:
        """Divide a sample into the given training and test rows.

        Parameters
        ----------
        x : ndarray or sparse array of shape (rows, columns)
            The covariates.
        t : ndarray of shape (rows,)
            1 or True for the treated. It decides which outcome a training row shows.
        truth : Truth or Outcomes
            The truth about all the rows.
        train, test : ndarray of int
            The numbers of the training and of the test rows.

        Returns
        -------
        Replication
        """
        observed = Observed.checked(x[train], truth.factual(t)[train], t[train])
        return cls(observed, test_x=x[test], truth=truth[test], train_truth=truth[train])

    @classmethod
    def at_random(cls, x: Matrix, t: Array, truth: Outcomes, test_rows: int, seed: int | list[int]) -> Replication:
        """Divide a sample into training and test rows at random.

        Parameters
        ----------
        x : ndarray or sparse array of shape (rows, columns)
            The covariates.
        t : ndarray of shape (rows,)
            1 or True for the treated. It decides which outcome a training row shows.
        truth : Truth or Outcomes
            The truth about all the rows.
        test_rows : int
            How many rows are test rows.
        seed : int or list of int
            Fixes which ones they are.

        Returns
        -------
        Replication
        """
        order = np.random.RandomState(seed).permutation(len(t))
        return cls.split(x, t, truth, train=order[test_rows:], test=order[:test_rows])

    def for_tuning(self, seed: list[int]) -> Replication:
        """Hold out a tenth of each arm's training rows, and drop the test rows and the truth, which tuning mustn't see.

        Parameters
        ----------
        seed : list of int
            Fixes which rows are held out.

        Returns
        -------
        Replication
            Its `held_out` has those rows, and its `test_x` their covariates.
        """
        table = self.train[np.random.default_rng(seed).permutation(len(self.train))]
        table.require_arms(_TUNING_FOLDS, "holding out a tenth")
        folds = split(table.t, _TUNING_FOLDS)
        held_out = table[folds.held_out[0]]
        return Replication(table[folds.training(0)], test_x=held_out.x, truth=None, held_out=held_out)

    def checksum(self, decimals: int | None = None) -> str:
        """Give a checksum of the data, by which the store tells whether two scores are of the same sample.

        Parameters
        ----------
        decimals : int, optional
            Round every number to this many decimals first.

        Returns
        -------
        str
        """
        arrays = [*arrays_of(self.train.x), self.train.t, self.train.y, *arrays_of(self.test_x)]
        if self.truth:
            arrays += [self.truth.y0, self.truth.y1]
        if isinstance(self.truth, Truth):
            arrays.append(self.truth.law.mean())
        if self.held_out:
            arrays += [self.held_out.t, self.held_out.y]
        if decimals is None:
            return fingerprint.of_arrays(arrays)
        # Adding 0.0 turns -0.0 into 0.0, which has other bytes.
        return fingerprint.of_arrays(np.round(part.astype(float), decimals) + 0.0 for part in arrays)


@dataclass(frozen=True)
class Protocol:
    """The choices in scoring that belong to a data set.

    Parameters
    ----------
    threshold : float, optional
        The c in the decision "treat if E[(effect - c)³] > 0". Without it there is no ``decision_accuracy``.
    published : bool, default False
        Whether the NOFLITE paper scored this data set, so that the metrics named ``published_...`` apply.
    published_on_realised : bool, default False
        Whether the paper compared predictions with the realised effects, and not with the mean effects.
    published_half_width : float, optional
        If given, the paper's "true" 90% interval was the mean effect plus or minus this.
    realised_effects : bool, default False
        Whether individual effects are scored even where the truth is only `Outcomes`, by the metrics that need
        nothing but y1 - y0. Otherwise such a data set serves the metrics of populations alone.
    """

    threshold: float | None = None
    published: bool = False
    published_on_realised: bool = False
    published_half_width: float | None = None
    realised_effects: bool = False


@dataclass(frozen=True)
class Source:
    """The provenance of a file that a data set was read from.

    Attributes
    ----------
    sha256 : str
        The checksum of its bytes.
    official : bool
        Whether they are those of the official file.
    """

    sha256: str
    official: bool


class Dataset(ABC):
    """A benchmark: a numbered series of samples, called replications, on each of which a model is fitted and scored.

    Attributes
    ----------
    protocol : Protocol
        Its choices in scoring.
    splits : int
        The number of ways in which each replication is divided into training and test rows. The default is 1.
    decimals : int or None
        The decimals that its checksum covers, by default all. A simulation that uses ``np.sin``, ``@`` or the like
        should set 5, since their last digits depend on the processor.

    Notes
    -----
    To write a data set, subclass this, take any settings in ``__init__``, and write two methods:

    ``__len__(self)``
        Give the number of replications.
    ``load(self, replication)``
        Given a replication's number, from 0, give its `Replication`. It must depend on that number and the settings
        alone, so that every model and seed meets the same data.

    Two more are optional:

    ``load_split(self, replication, split)``
        Write it if `splits` is above 1. It is also given the split's number, from 0.
    ``fetch(self, replications, *, download=True)``
        Write it if the data are in files. It is given the numbers of the replications that are about to be loaded.

    Then name the class in a YAML file, ``dataset/NAME.yaml``, under ``conf/`` or under a folder that you pass as
    ``--config-dir``. The file holds ``_target_: module.Class`` and the settings, and ``dataset=NAME`` selects it.

    Examples
    --------
    >>> class Waves(Dataset):
    ...     decimals = 5
    ...
    ...     def __len__(self):
    ...         return 5
    ...
    ...     def load(self, replication):
    ...         rng = np.random.default_rng(replication)
    ...         x = rng.normal(size=(100, 3))
    ...         t = rng.random(100) < 0.5
    ...         mu0 = x[:, 0]
    ...         mu1 = mu0 + np.sin(x[:, 1])
    ...         truth = Truth.with_unit_noise(rng.normal(mu0), rng.normal(mu1), mu0, mu1)
    ...         return Replication.at_random(x, t, truth, test_rows=20, seed=replication)
    >>> data = Waves().load(0)
    >>> data.train.x.shape, data.test_x.shape, len(data.truth.law)
    ((80, 3), (20, 3), 20)
    """

    protocol = Protocol()
    splits = 1
    decimals: int | None = None

    @abstractmethod
    def __len__(self) -> int:
        """Give the number of replications."""

    @abstractmethod
    def load(self, replication: int) -> Replication:
        """Read or simulate one replication. If it has several splits, give the first.

        Parameters
        ----------
        replication : int
            Its number, from 0 to ``len(self) - 1``.

        Returns
        -------
        Replication
        """

    def load_split(self, replication: int, split: int) -> Replication:
        """Give one of the ways in which a replication is divided into training and test rows.

        Parameters
        ----------
        replication : int
            Its number, from 0 to ``len(self) - 1``.
        split : int
            The number of the division, from 0 to ``self.splits - 1``.

        Returns
        -------
        Replication
        """
        return self.load(replication)

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Make sure that the files of some replications are at hand.

        Parameters
        ----------
        replications : list of int
            Their numbers.
        download : bool, default True
            Whether to download a file that is missing.

        Returns
        -------
        dict of str to Source
            Each file's provenance, by its path in the data folder. A simulation has none.

        Raises
        ------
        DataUnavailable
            If a file is missing, and can't or mayn't be downloaded.
        """
        return {}

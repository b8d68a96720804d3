"""Interventional Normalizing Flows: Melnychuk, Frauen and Feuerriegel, ICML 2023."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np

from noflite.errors import InputError
from noflite.models.infs.correction import EDGES, one_step
from noflite.models.infs.first_stage import FirstStage
from noflite.models.infs.heads import SplineHead
from noflite.models.infs.target import TargetFlows
from noflite.models.neural import recording_error
from noflite.observed import Observed
from noflite.rules import RATE, SIZE, SWITCH, WEIGHT, Rule
from noflite.training.network import Member
from noflite.training.stack import Weights
from noflite.training.trainer import resolve_device


class INFs(FirstStage):
    """Interventional Normalizing Flows: the distribution of each potential outcome over a whole population.

    The estimate is doubly robust: it is consistent if either the outcome model or the propensity is. The outcome must
    be continuous: one with few values or a point mass, such as many zeros, is refused. The fit has three steps.

    1. A *nuisance flow* learns each row's conditional CDF F(y | x, a) in each arm a, as a rational-quadratic spline,
       and its propensity P(a | x). A `propensity` that is given to `fit` replaces the learned one.
    2. The *one-step estimate*, also called augmented inverse probability of treatment weighting (A-IPTW), averages
       those CDFs over the rows and corrects their bias. A row gives no correction if the odds of its own arm were below
       1 / 19 of that arm's odds in the whole table.
    3. A *target flow* for each arm is fitted to that estimate by cross-entropy, which makes it a proper density. The
       fewer rows the estimate rests on, the smoother the density is.

    The one-step estimate is::

        P(Y(a) <= y) ≈ mean of F(y | x_i, a) + 1[t_i = a] / P(a | x_i) * (1[y_i <= y] - F(y | x_i, a))

    `interventional_distribution` and `quantile_effect` answer from the target flows. The answers for single rows, such
    as `effect`, come from the nuisance flow, and aren't doubly robust. The paper's settings are in ``conf/``.

    Parameters
    ----------
    correction : bool, default=True
        Whether to correct the bias. Without that, the target flows learn the plain average of the rows' distributions.
    hidden : int, default=16
        The width of the nuisance flow's representation and hidden layers.
    bins : int, default=8
        The number of bins in the nuisance flow's spline.
    shift : bool, default=True
        Whether each arm has its own spline, and a shift with a linear trend in x. That lets it follow a trend to where
        the arm has few rows, and a ridge penalty keeps its shape steady there. The paper has no shift.
    sparsity : float, default=10
        The weight, against the summed log-likelihood, of a penalty that removes useless covariates.
    noise_r : float or "auto", default="auto"
        The SD of the normal noise that is added to the representation afresh at each step, as a regulariser. "auto" is
        5 * sqrt(min(columns / rows, 0.1)).
    noise_y : float or "auto", default="auto"
        The same for the standardised outcome. "auto" is 0.6 * sqrt(min(columns / rows, 0.1)).
    optimizer : {"adam", "sgd"}, default="adam"
        The nuisance flow's optimizer. Adam's learning rate falls to 0 along a cosine. SGD has a momentum of 0.9.
    lr : float, default=0.01
        The nuisance flow's learning rate.
    batch_size : int, default=256
        The number of rows in a batch, half from each arm.
    steps : int, default=2000
        The number of the nuisance flow's gradient steps.
    target_bins : int, default=10
        The number of bins in each target flow's spline.
    smoothing : float, default=1
        The weight of a penalty on a target flow's roughness, against the log-likelihood summed over the arm's effective
        sample size.
    target_lr : float, default=0.005
        The target flows' learning rate, for Adam.
    target_steps : int, default=4000
        The number of the target flows' gradient steps.
    compile : bool, default=False
        Whether to build a training of 1,000 steps or more on the CPU into native code. The first build takes 10 to 30
        seconds and a C++ compiler, and is cached.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where to train. "auto" is the CPU. Predictions are always made on the CPU.
    n_jobs : int, optional
        The most processes to use, when many models are fitted together. By default it is one for each core.
    random_state : int, optional
        The seed of the initial weights, the batches and the noise.

    Attributes
    ----------
    populations_ : tuple of SplineDistribution
        The target flows' distributions under control and under treatment.
    network_ : NuisanceNetwork
        The structure of the nuisance flow.
    weights_ : dict of str to ndarray
        Its weights, by name.
    scaling_ : Scaling
        How the covariates and the outcome were standardised.
    curves_ : list of LossCurve
        The course of the nuisance flow's loss and of the target flows'. They aren't saved.
    n_features_in_ : int
        The number of columns that the model was fitted to.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    References
    ----------
    Melnychuk, Frauen and Feuerriegel (2023). Normalizing Flows for Interventional Density Estimation. ICML.

    Examples
    --------
    Here the treatment adds 2 to everyone's outcome, and the first covariate confounds it.

    >>> import numpy as np
    >>> from noflite import INFs
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 3))
    >>> t = X[:, 0] + rng.normal(size=1000) > 0
    >>> y = X[:, 0] + 2 * t + rng.normal(size=1000)
    >>> model = INFs(steps=300, target_steps=300, target_lr=0.03, random_state=0).fit(X, y, treatment=t)
    >>> model.interventional_distribution(1).mean().round().tolist()
    [2.0]
    >>> model.quantile_effect([0.25, 0.75]).round().tolist()
    [2.0, 2.0]
    """

    rules: ClassVar[dict[str, Rule]] = FirstStage.rules | {
        **dict.fromkeys(("bins", "target_bins", "target_steps"), SIZE),
        **dict.fromkeys(("correction", "shift"), SWITCH),
        "target_lr": RATE,
        "smoothing": WEIGHT,
    }
    honours: ClassVar[frozenset[str]] = frozenset({"groups", "propensity"})

    def __init__(
        self,
        *,
        correction: bool = True,
        hidden: int = 16,
        bins: int = 8,
        shift: bool = True,
        sparsity: float = 10.0,
        noise_r: float | str = "auto",
        noise_y: float | str = "auto",
        optimizer: Literal["adam", "sgd"] = "adam",
        lr: float = 0.01,
        batch_size: int = 256,
        steps: int = 2000,
        target_bins: int = 10,
        smoothing: float = 1.0,
        target_lr: float = 0.005,
        target_steps: int = 4000,
        compile: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.correction = correction
        self.hidden = hidden
        self.bins = bins
        self.shift = shift
        self.sparsity = sparsity
        self.noise_r = noise_r
        self.noise_y = noise_y
        self.optimizer = optimizer
        self.lr = lr
        self.batch_size = batch_size
        self.steps = steps
        self.target_bins = target_bins
        self.smoothing = smoothing
        self.target_lr = target_lr
        self.target_steps = target_steps
        self.compile = compile
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def check_design(self, table: Observed) -> None:
        """Raise an `InputError` if a table has weights, or a propensity that no correction would use."""
        super().check_design(table)
        if table.propensity is not None and not self.correction:
            raise InputError("INFs uses a known propensity only in its correction, so it needs correction=True.")

    def _head(self) -> SplineHead:
        return SplineHead(self.bins, self.shift)

    def _needs_propensity(self) -> bool:
        return self.correction

    @classmethod
    def _fit_many(
        cls, estimators: Sequence[Self], tables: Sequence[Observed], cache: Path | None
    ) -> list[Exception | None]:
        """Train the nuisance flows, and then the target flows of the fits that haven't failed."""
        errors = super()._fit_many(estimators, tables, cache)
        members = {}
        for index, (estimator, table) in enumerate(zip(estimators, tables, strict=True)):
            if errors[index] is None:
                with recording_error(errors, index):
                    members[index] = estimator._target_member(table)
        for index, weights in cls._train(estimators, members, errors).items():
            with recording_error(errors, index):
                estimators[index]._set_populations(members[index], weights)
        return errors

    def _target_flows(self) -> TargetFlows:
        return TargetFlows(batch_size=EDGES, head=SplineHead(self.target_bins))

    def _target_member(self, table: Observed) -> Member:
        """Describe the target flows' training. It has no rows: the one-step estimate is among its settings."""
        arms = one_step(self, table)
        estimate = TargetFlows.settings([arm.smoothed() for arm in arms], self.scaling_.y_shift, self.scaling_.y_scale)
        smoothing = self.smoothing / np.array([arm.effective_rows for arm in arms])
        return Member(
            network=self._target_flows(),
            steps=self.target_steps,
            seed=self.seed_,
            arm_sizes=(0, 0),
            tables={},
            settings={"lr": self.target_lr, "smoothing": smoothing, **estimate},
            device=resolve_device(self.device),
            compile=self.compile,
        )

    def _set_populations(self, member: Member, weights: Weights) -> None:
        standardised = self._target_flows().distributions(weights, np.asarray(member.settings["box"]))
        by_arm = standardised.rescaled(self.scaling_.y_shift, self.scaling_.y_scale)
        self.populations_ = by_arm[0], by_arm[1]

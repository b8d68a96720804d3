"""Collaborating Causal Networks, and the example of a model on the stacked trainer.

Such a model has two classes. The `Network` holds no weights and no data: it says which weights there are and how they
are trained. The `NeuralEstimator` holds the user's settings, makes the network, and turns its outputs into
distributions.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from noflite.arrays import Array, Matrix
from noflite.data.scaling import Scaling
from noflite.distributions import Continuous, SplineDistribution, truncate
from noflite.models.neural import NeuralEstimator
from noflite.observed import Observed
from noflite.rules import RATE, SWITCH, TAIL, WEIGHT, Rule
from noflite.training.batches import Draw, column, covariates, row_mean, setting
from noflite.training.layers import MLP, Inputs, Tensors, Weight, cross_entropy, layout_of, of_arm
from noflite.training.network import Network, Stage, Update
from noflite.training.optimizers import Optimizer

_REPRESENTATION = 25  # the number of features in each of the two representations
_CRITIC_REPEATS = 5
_CRITIC_BOUND = 0.01
_THRESHOLD_MARGIN = 1  # the thresholds reach this many SDs beyond the training outcomes
_GRID_POINTS = 512
_ROWS_AT_ONCE = 8  # each row passes through the network once for every point of the grid
_SCORES = np.linspace(-3.3, 3.3, 45)  # the normal scores of the quantiles that a predicted distribution goes through


@dataclass(frozen=True)
class CcnNetwork(Network):
    """Each arm's conditional CDF at a threshold u, as a classifier of whether y < u.

    Its parts are connected like this::

        x -> balanced representation -> critic -> the Wasserstein distance between the arms
        x -> selection representation -> propensity
        (both representations, propensity, u) -> the classifier of arm t -> the logit of P(y < u | x, t)

    Attributes
    ----------
    columns : int
        The number of covariates.
    tiny_start : bool
        Whether the classifiers' weights start near zero.
    """

    # The fields hold all that changes the computation's shape. Numbers such as alpha are the members' settings.
    columns: int
    tiny_start: bool

    # The part of a name before the dot is the weights' group, by which `stages` gives them an optimizer.
    @cached_property
    def _balanced(self) -> MLP:
        return MLP("encoder.balanced", inputs=(self.columns,), widths=(100, _REPRESENTATION))

    @cached_property
    def _selection(self) -> MLP:
        return MLP("encoder.selection", inputs=(self.columns,), widths=(100, _REPRESENTATION))

    @cached_property
    def _propensity(self) -> MLP:
        return MLP("head.propensity", inputs=(_REPRESENTATION,), widths=(1,))

    @cached_property
    def _cdf(self) -> MLP:
        """The classifier, which has a copy for each arm. It reads the features that `_encode` gives, and u."""
        inputs = (2 * _REPRESENTATION + 1, 1)
        return MLP("head.cdf", inputs, widths=(100, 80, 1), copies=2, start="tiny" if self.tiny_start else "pytorch")

    @cached_property
    def _critic(self) -> MLP:
        return MLP("critic.net", inputs=(_REPRESENTATION,), widths=(50, 1))

    def layout(self) -> dict[str, Weight]:
        """Describe the weights of the five networks."""
        return layout_of(self._balanced, self._selection, self._propensity, self._cdf, self._critic)

    def stages(self) -> list[Stage]:
        """Train in one stage, whose every step updates the model once and then the critic five times."""
        rows = Draw("rows", (2, self.arm_batch))  # half of the batch from each arm
        model = Update(
            self.loss,
            optimizers={"encoder": Optimizer("rmsprop", lr="encoder_lr"), "head": Optimizer("adam", lr="lr")},
            draws={"rows": rows, "uniform": Draw("uniform", (2, 1, self.arm_batch))},
        )
        critic = Update(
            self.critic_loss,
            optimizers={"critic": Optimizer("rmsprop", lr="critic_lr", bound=_CRITIC_BOUND)},
            draws={"rows": rows},
            repeats=_CRITIC_REPEATS,
        )
        return [[model, critic]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute E[CE(cdf(x, t, u), 1[y < u]) + beta CE(propensity(x), t)] + alpha W.

        CE is the binary cross-entropy, each row draws its own u uniformly, and W is the critic's Wasserstein distance.

        Parameters
        ----------
        weights : mapping of str to Tensor
            Those of `layout`, each with a leading axis of members.
        batch : mapping of str to Tensor
            The tables, the draws that `stages` asked for, and the settings that `CCN` gave.

        Returns
        -------
        Tensor of shape (members,)
        """
        balanced, propensity_logit, features = self._encode(weights, covariates(batch))
        # These all have the shape (members, 2 arms, 1, batch).
        threshold = torch.lerp(setting(batch, "low"), setting(batch, "high"), batch["uniform"])
        is_below = (column(batch, "y") < threshold).to(threshold.dtype)
        cdf_loss = cross_entropy(self._cdf(weights, features, threshold), is_below)
        propensity_loss = cross_entropy(propensity_logit, column(batch, "t"))
        row_losses = cdf_loss + setting(batch, "beta") * propensity_loss
        return row_mean(batch, row_losses) + batch["alpha"] * self._wasserstein(weights, balanced)

    def critic_loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute -W, of shape (members,), so that the critic learns to tell the arms' representations apart."""
        return -self._wasserstein(weights, self._balanced(weights, covariates(batch)))

    def quantiles(self, grid: Array, weights: Tensors, x: Tensor) -> Tensor:
        """Predict quantiles of each row's standardised outcome, by inverting its CDF along a grid.

        Parameters
        ----------
        grid : ndarray of shape (points,)
            Increasing thresholds.
        weights : mapping of str to Tensor
            Of a stack of one.
        x : Tensor of shape (1, 1, columns, rows)

        Returns
        -------
        Tensor of shape (rows, 2, quantiles)
        """
        _, _, features = self._encode(weights, x)
        # The rows take the arms axis and the thresholds the batch axis, so that every row meets every threshold.
        features = features.transpose(1, 3)
        thresholds = x.new_tensor(grid).view(1, 1, 1, -1)
        logits = torch.cat([self._cdf(of_arm(weights, arm), features, thresholds) for arm in (0, 1)], dim=2)[0]
        cdfs = np.sort(logits.double().sigmoid().cpu().numpy())  # nothing in training makes a CDF increase
        cdfs[..., 0] = 0
        cdfs[..., -1] = 1
        levels = ndtr(_SCORES)
        return torch.from_numpy(np.array([[np.interp(levels, cdf, grid) for cdf in row] for row in cdfs]))

    def _encode(self, weights: Tensors, x: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """Give the balanced representation, the propensity's logit, and all the features that the classifier reads."""
        balanced = self._balanced(weights, x)
        selection = self._selection(weights, x)
        propensity_logit = self._propensity(weights, selection)
        features = torch.cat([balanced, selection, propensity_logit.sigmoid()], dim=2)
        return balanced, propensity_logit, features

    def _wasserstein(self, weights: Tensors, balanced: Tensor) -> Tensor:
        """Compute W, the treated rows' mean critic value less the control rows'."""
        arm_means = self._critic(weights, balanced).mean((2, 3))
        return arm_means[:, 1] - arm_means[:, 0]


class CCN(NeuralEstimator):
    """Collaborating Causal Networks in their adjusted form, FCCN: each potential outcome's CDF as a classifier.

    A network for each arm learns P(y < u | x) for random thresholds u. It reads two representations of x: one that a
    Wasserstein critic keeps balanced between the arms, and one that also predicts the treatment.

    Parameters
    ----------
    alpha : float, default=5e-4
        The weight of the Wasserstein distance between the arms' balanced representations.
    beta : float, default=1e-5
        The weight of the propensity's cross-entropy.
    lr : float, default=1e-4
        The learning rate of the classifiers and of the propensity, for Adam.
    encoder_lr : float, default=1e-4
        The learning rate of the two representations, for RMSprop.
    critic_lr : float, default=1e-3
        The learning rate of the critic, for RMSprop.
    tiny_start : bool, default=True
        Whether the classifiers' weights start with an SD of 0.001, rather than at PyTorch's usual scale.
    batch_size : int, default=128
        The number of rows in a batch, half from each arm.
    steps : int, default=20000
        The number of gradient steps. The critic takes five times as many.
    truncation : float, default=0
        The probability that is cut from each tail of each arm's distribution, at prediction only.
    standardize : bool, default=True
        Whether to standardise the covariates. The outcome always is.
    compile, device, n_jobs, random_state
        As for `Noflite`.

    References
    ----------
    Zhou, Carson and Carlson (2022). Estimating Potential Outcome Distributions with Collaborating Causal Networks.
    Transactions on Machine Learning Research.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> t = rng.random(500) < 0.5
    >>> y = X[:, 0] + 2 * t + 0.5 * rng.normal(size=500)
    >>> model = CCN(steps=150, lr=0.005, encoder_lr=0.001, tiny_start=False, random_state=0).fit(X, y, treatment=t)
    >>> round(model.effect(X[:20]).mean())
    2
    """

    rules: ClassVar[dict[str, Rule]] = NeuralEstimator.rules | {
        "alpha": WEIGHT,
        "beta": WEIGHT,
        "encoder_lr": RATE,
        "critic_lr": RATE,
        "tiny_start": SWITCH,
        "truncation": TAIL,
    }
    prediction_settings = ("truncation",)
    network_: CcnNetwork

    def __init__(
        self,
        *,
        alpha: float = 5e-4,
        beta: float = 1e-5,
        lr: float = 1e-4,
        encoder_lr: float = 1e-4,
        critic_lr: float = 1e-3,
        tiny_start: bool = True,
        batch_size: int = 128,
        steps: int = 20_000,
        truncation: float = 0.0,
        standardize: bool = True,
        compile: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.lr = lr
        self.encoder_lr = encoder_lr
        self.critic_lr = critic_lr
        self.tiny_start = tiny_start
        self.batch_size = batch_size
        self.steps = steps
        self.truncation = truncation
        self.standardize = standardize
        self.compile = compile
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _network(self, table: Observed) -> CcnNetwork:
        """Give the structure to train. Estimators whose networks are equal can share a stack."""
        return CcnNetwork(batch_size=self.batch_size, columns=table.x.shape[1], tiny_start=self.tiny_start)

    def _settings(self, table: Observed, scaling: Scaling) -> dict[str, Array | float]:
        """Give the numbers that the losses and optimizers read by name, besides "lr". The table is standardised."""
        return {
            "alpha": self.alpha,
            "beta": self.beta,
            "encoder_lr": self.encoder_lr,
            "critic_lr": self.critic_lr,
            "low": table.y.min() - _THRESHOLD_MARGIN,
            "high": table.y.max() + _THRESHOLD_MARGIN,
        }

    def _outcomes(self, x: Matrix) -> tuple[Continuous, Continuous]:
        """Run the trained network on new rows, and give each arm's distributions."""
        grid = np.linspace(self.settings_["low"], self.settings_["high"], _GRID_POINTS)
        standardised = self._predict(partial(self.network_.quantiles, grid), x, rows=_ROWS_AT_ONCE, dtype=np.float32)
        quantiles = self.scaling_.outcomes(standardised)
        control = SplineDistribution.through(quantiles[:, 0], _SCORES)
        treated = SplineDistribution.through(quantiles[:, 1], _SCORES)
        return truncate(control, self.truncation), truncate(treated, self.truncation)

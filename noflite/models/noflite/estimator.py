"""The NOFLITE estimator."""

from numbers import Real
from typing import ClassVar

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.data.observed import Observed
from noflite.data.scaling import Scaling
from noflite.distributions import Continuous, truncate
from noflite.models.neural import NeuralEstimator
from noflite.models.noflite.flows import LAYERS, Flow
from noflite.models.noflite.network import NofliteNetwork
from noflite.models.noflite.priors import NormalPrior, StudentPrior
from noflite.rules import COUNT, SIZE, SWITCH, TAIL, WEIGHT, WEIGHT_OR_AUTO, Rule, one_of

_L1_PER_TABLE = 8.0  # against the summed log-likelihood; chosen on varied_sim


class Noflite(NeuralEstimator):
    """Each arm's outcome as a normalizing flow over a prior, both conditioned on a balanced representation.

    docs/methods.md describes the settings. The defaults suit data of any scale; the paper's settings are in conf/.
    """

    rules: ClassVar[dict[str, Rule]] = NeuralEstimator.rules | {
        "metalearner": one_of("T", "S"),
        "prior": one_of("normal", "student"),
        "df": ("a number above 2", lambda value: isinstance(value, Real) and 2 < float(value) < np.inf),
        "flow": one_of(*LAYERS),
        "conditioning": one_of("x", "xt", "t", "none"),
        "l1": WEIGHT_OR_AUTO,
        "truncation": TAIL,
        **dict.fromkeys(("hidden", "balancer_layers", "prior_layers", "flow_units", "conditioner_width"), SIZE),
        **dict.fromkeys(("encoder_layers", "flow_layers", "conditioner_layers"), COUNT),
        **dict.fromkeys(("mmd", "l2", "noise_x", "noise_y"), WEIGHT),
        "anneal": SWITCH,
    }
    prediction_settings = ("truncation",)
    network_: NofliteNetwork

    def __init__(
        self,
        *,
        metalearner: str = "T",
        hidden: int = 16,
        balancer_layers: int = 1,
        encoder_layers: int = 0,
        prior_layers: int = 2,
        prior: str = "normal",
        df: float = 5.0,
        flow: str = "sigmoidal",
        flow_layers: int = 1,
        flow_units: int = 4,
        conditioning: str = "x",
        conditioner_layers: int = 1,
        conditioner_width: int = 16,
        mmd: float = 0.01,
        l1: float | str = "auto",
        l2: float = 0.0,
        noise_x: float = 0.0,
        noise_y: float = 0.02,
        truncation: float = 0.0,
        standardize: bool = True,
        lr: float = 0.01,
        anneal: bool = True,
        batch_size: int = 256,
        steps: int = 1500,
        compile: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.metalearner = metalearner
        self.hidden = hidden
        self.balancer_layers = balancer_layers
        self.encoder_layers = encoder_layers
        self.prior_layers = prior_layers
        self.prior = prior
        self.df = df
        self.flow = flow
        self.flow_layers = flow_layers
        self.flow_units = flow_units
        self.conditioning = conditioning
        self.conditioner_layers = conditioner_layers
        self.conditioner_width = conditioner_width
        self.mmd = mmd
        self.l1 = l1
        self.l2 = l2
        self.noise_x = noise_x
        self.noise_y = noise_y
        self.truncation = truncation
        self.standardize = standardize
        self.lr = lr
        self.anneal = anneal
        self.batch_size = batch_size
        self.steps = steps
        self.compile = compile
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _scaling(self, table: Observed) -> Scaling:
        return Scaling.of(table, x=self.standardize, y=self.standardize or self.flow_layers > 0)

    def _network(self, table: Observed) -> NofliteNetwork:
        return NofliteNetwork(
            batch_size=self.batch_size,
            columns=table.x.shape[1],
            per_arm=self.metalearner == "T",
            hidden=self.hidden,
            balancer_layers=self.balancer_layers,
            encoder_layers=self.encoder_layers,
            prior_layers=self.prior_layers,
            prior=NormalPrior() if self.prior == "normal" else StudentPrior(self.df),
            flow=Flow(LAYERS[self.flow](self.flow_units), self.flow_layers),
            conditioning=self.conditioning,
            conditioner=(self.conditioner_width,) * self.conditioner_layers,
            noisy_x=self.noise_x > 0,
            anneal=self.anneal,
        )

    def _settings(self, table: Observed, scaling: Scaling) -> dict[str, Array | float]:
        return {
            "mmd": self.mmd,
            "l1": _L1_PER_TABLE / len(table) if self.l1 == "auto" else float(self.l1),
            "l2": self.l2,
            "noise_x": self.noise_x,
            "noise_y": self.noise_y if self.standardize else self.noise_y / scaling.y_scale,
        }

    def _outcomes(self, x: Matrix) -> tuple[Continuous, Continuous]:
        parameters = self._predict(self.network_.parameters, x)
        distributions = (self.network_.distribution(parameters[:, arm]) for arm in (0, 1))
        control, treated = (
            truncate(distribution.rescaled(self.scaling_.y_shift, self.scaling_.y_scale), self.truncation)
            for distribution in distributions
        )
        return control, treated

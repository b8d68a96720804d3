"""The NOFLITE estimator."""

from numbers import Real
from typing import ClassVar

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.data.scaling import Scaling
from noflite.distributions import Continuous, truncate
from noflite.models.continuity import require_continuous
from noflite.models.neural import NeuralEstimator
from noflite.models.noflite.flows import LAYERS, Flow
from noflite.models.noflite.network import NofliteNetwork
from noflite.models.noflite.priors import NormalPrior, StudentPrior
from noflite.observed import Observed
from noflite.rules import COUNT, SIZE, SWITCH, TAIL, WEIGHT, WEIGHT_OR_AUTO, Rule, one_of

_AUTO_L1 = 8.0  # the L1 penalty's weight against the summed log-likelihood; chosen on varied_sim


class Noflite(NeuralEstimator):
    """NOFLITE: each row's potential outcomes as conditional normalizing flows.

    A *balancer* network maps the covariates x to a representation φ(x). From it, an *encoder* and two heads give the
    mean m and scale s of a prior, and a *conditioner* gives the parameters of an increasing map f, the flow, from the
    outcome to that prior. The outcome's density in arm t is then::

        p(y | x, t) = prior((f(y) - m) / s) f'(y) / s

    Adam minimises this loss over the weights w, with the gradient's norm clipped at 10::

        -E[log p(y | x, t)] + mmd ‖E[φ(x) | t = 1] - E[φ(x) | t = 0]‖² + l1 ‖w‖₁ + l2 ‖w‖² / 2

    The individual treatment effect is the difference of the two outcomes. They are taken to be independent given x,
    unless a prediction is given `rho`. The defaults suit data of any scale. The paper's settings are in ``conf/``.
    The outcome must be continuous: one with few values or a point mass, such as many zeros, is refused.

    Parameters
    ----------
    metalearner : {"T", "S"}, default="T"
        With "T", each arm has its own copy of the networks that follow the balancer. With "S", there is one copy, and
        the encoder reads the treatment.
    hidden : int, default=16
        The width of the balancer, the encoder and the prior's heads.
    balancer_layers : int, default=1
        The depth of the balancer.
    encoder_layers : int, default=0
        The depth of the encoder. With 0, the heads read the representation itself.
    prior_layers : int, default=2
        The depth of each of the prior's two heads.
    prior : {"normal", "student"}, default="normal"
        The distribution that the flow maps the outcome to.
    df : float, default=5
        The degrees of freedom of the Student prior. They must exceed 2.
    flow : {"sigmoidal", "spline", "gaussianization", "residual"}, default="sigmoidal"
        The kind of flow layer. `noflite.models.noflite.flows` gives each one's formula.
    flow_layers : int, default=1
        The number of flow layers. With 0, the outcome follows the prior.
    flow_units : int, default=4
        The number of mixture components, bins or hidden units in each flow layer.
    conditioning : {"x", "xt", "t", "none"}, default="x"
        What the conditioner reads: the representation, the treatment, both or neither. A conditioner that reads the
        treatment is shared by the arms.
    conditioner_layers : int, default=1
        The number of the conditioner's hidden layers.
    conditioner_width : int, default=16
        Their width.
    mmd : float, default=0.01
        The weight of the squared distance between the arms' mean representations, which is a maximum mean discrepancy.
    l1 : float or "auto", default="auto"
        The weight of the L1 penalty. "auto" is 8 / rows, and pulls the weights towards a network whose mean is linear
        in the representation, not towards 0. So a small table's signal is shrunk, as by a lasso, but isn't lost.
    l2 : float, default=0
        Adam's coupled weight decay.
    noise_x : float, default=0
        The SD of the normal noise that is added to the covariates afresh at each step, as a regulariser. It is in
        standardised units if `standardize` is true, and otherwise in the data's own.
    noise_y : float, default=0.02
        The same for the outcome.
    truncation : float, default=0
        The probability that is cut from each tail of each arm's distribution, below 0.5. It acts on predictions only,
        so `set_params` changes it on a fitted model at once.
    standardize : bool, default=True
        Whether to standardise the covariates and the outcome. A flow's input is standardised regardless.
    lr : float, default=0.01
        The learning rate.
    anneal : bool, default=True
        Whether the learning rate falls to 0 along a cosine.
    batch_size : int, default=256
        The number of rows in a batch, half from each arm.
    steps : int, default=1500
        The number of gradient steps.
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
    network_ : NofliteNetwork
        The structure that was trained.
    weights_ : dict of str to ndarray
        Its weights, by name.
    scaling_ : Scaling
        How the covariates and the outcome were standardised.
    curves_ : list of LossCurve
        The course of the training loss. It isn't saved.
    n_features_in_ : int
        The number of columns that the model was fitted to.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    See Also
    --------
    AutoNoflite : An ensemble that needs no settings.
    INFs : A doubly robust estimator of the outcome's distribution over a whole population.

    References
    ----------
    Vanderschueren, Berrevoets and Verbeke (2023). NOFLITE: Learning to Predict Individual Treatment Effect
    Distributions. Transactions on Machine Learning Research.

    Examples
    --------
    >>> import numpy as np
    >>> from noflite import Noflite
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 3))
    >>> t = rng.random(1000) < 0.5
    >>> y = X[:, 0] + t * (2 + X[:, 1]) + 0.5 * rng.normal(size=1000)
    >>> model = Noflite(steps=300, random_state=0).fit(X, y, treatment=t)
    >>> effect = model.effect_distribution([[0, -1, 0], [0, 1, 0]])
    >>> effect.mean().round().tolist()
    [1.0, 3.0]
    >>> effect.prob_positive().round(1).tolist()
    [0.9, 1.0]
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

    def _start_fit(self, table: Observed) -> Observed:
        table = super()._start_fit(table)
        require_continuous(table, self)
        return table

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
        l1 = {"l1": 0.0, "centred_l1": _AUTO_L1 / len(table)} if self.l1 == "auto" else {"l1": float(self.l1)}
        return {
            "mmd": self.mmd,
            **l1,
            "l2": self.l2,
            "noise_x": self.noise_x,
            "noise_y": self.noise_y if self.standardize else self.noise_y / scaling.y_scale,
        }

    def _outcomes(self, x: Matrix) -> tuple[Continuous, Continuous]:
        parameters = self._predict(self.network_.parameters, x)
        return self._outcome(parameters[:, 0]), self._outcome(parameters[:, 1])

    def _outcome(self, parameters: Array) -> Continuous:
        """Build one arm's distributions, in the outcome's own units."""
        standardised = self.network_.distribution(parameters)
        return truncate(standardised.rescaled(self.scaling_.y_shift, self.scaling_.y_scale), self.truncation)

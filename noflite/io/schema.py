"""The schema of saved models: which parts there are, under what tags, and with what state.

A saved model is a tree. Its leaves are numbers, text and arrays, and each of its parts is a `Node` with a tag.

- A **tag** never changes. It names a formula, so a part that comes to compute something else needs a new tag.
- The **state** is listed here, and includes each constant that might be tuned. Changing it needs a migration.
- A class may move or be renamed freely: only its line here changes.

Loading builds these classes alone, from plain data, so a file can't run code.
"""

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np

from noflite.errors import InputError, Unsupported


@dataclass
class Node:
    """One part of a saved model.

    Attributes
    ----------
    tag : str
    state : dict
        By name: numbers, text, arrays and nodes, or lists, tuples and dicts of them.
    """

    tag: str
    state: dict[str, Any]


@dataclass(frozen=True)
class Part:
    """How one class is saved.

    Attributes
    ----------
    path : str
        Where the class is, as ``module:Class`` under noflite. It is imported only when it is needed.
    state : str
        The names of the attributes that are saved, separated by spaces.
    """

    path: str
    state: str = ""

    @property
    def kind(self) -> Any:
        """The class."""
        return resolve_name(f"noflite.{self.path}")


_FITTED = "seed_ training_columns_ overlap_ populations_"
_NEURAL = f"{_FITTED} scaling_ network_ settings_ weights_"
MODELS = {
    "noflite_auto": Part(
        "models.auto.estimator:AutoNoflite",
        f"{_FITTED} features_ propensity_ ensemble_ stacking_ effect_stage_ epistemic_ likelihood_ noise_",
    ),
    "noflite": Part("models.noflite.estimator:Noflite", _NEURAL),
    "infs": Part("models.infs.estimator:INFs", _NEURAL),
    "constant": Part("baselines.constant:Constant", f"{_FITTED} means_ scales_"),
}
"""The models that can be saved, by tag, which is also their name on the command line. Their settings are saved too."""

_NETWORK = (
    "batch_size columns per_arm hidden balancer_layers encoder_layers prior_layers prior flow conditioning "
    "conditioner noisy_x anneal"
)
PARTS = {
    "columns": Part("data.preparing:Columns", "encoder arms id"),
    "arms": Part("data.arms:Arms", "control treated"),
    "encoder": Part("data.encoding:Encoder", "width columns named"),
    "quantity": Part("data.encoding:Quantity", "name is_date median had_gaps conventions unit"),
    "category": Part("data.encoding:Category", "name levels shares aliases"),
    "conventions": Part("data.columns.conventions:Conventions", "decimal day_first separator"),
    "scaling": Part("data.scaling:Scaling", "x_shift x_scale y_shift y_scale"),
    "features": Part("data.features:Features", "counts projection scaling kept limits outer_limits"),
    "screen": Part("data.features:Screen", "columns shift scale limits"),
    "linear_inputs": Part("data.scaling:LinearInputs", "limits scaling"),
    "overlap": Part("nuisance.overlap:Overlap", "features propensity trimming box whitening farthest"),
    "trimming": Part("nuisance.trimming:Trimming", "treated_share least"),
    "propensity.logistic": Part("nuisance.propensity:LogisticPropensity", "intercept coefficients bends"),
    "propensity.trees": Part(
        "nuisance.propensity:BoostedPropensity", "intercept roots depth feature threshold children value"
    ),
    "propensity.stacked": Part(
        "nuisance.propensity:StackedPropensity", "intercept members weights reads_columns columns"
    ),
    "distribution.spline": Part("distributions.spline:SplineDistribution", "values scores slopes"),
    "distribution.discrete": Part("distributions.discrete:Discrete", "support cumulative binned"),
    "network.noflite": Part("models.noflite.network:NofliteNetwork", _NETWORK),
    "network.noise": Part("models.auto.noise:NoiseNetwork", f"{_NETWORK} censored"),
    "network.mean": Part("models.auto.learners.networks:MeanNetwork", "batch_size columns width hidden whole"),
    "network.nuisance": Part("models.infs.first_stage:NuisanceNetwork", "batch_size columns hidden head rule sparse"),
    "head.spline": Part("models.infs.heads:SplineHead", "bins shift"),
    "prior.normal": Part("models.noflite.priors:NormalPrior"),
    "prior.student": Part("models.noflite.priors:StudentPrior", "df"),
    "flow": Part("models.noflite.flows:Flow", "layer depth"),
    "flow.sigmoidal": Part("models.noflite.flows:Sigmoidal", "units"),
    "flow.gaussianization": Part("models.noflite.flows:Gaussianization", "units"),
    "flow.spline": Part("models.noflite.flows:Spline", "units"),
    "flow.residual": Part("models.noflite.flows:Residual", "units"),
    "ensemble": Part("models.auto.ensemble:Ensemble", "screens learners member_names limits"),
    "stacking": Part("models.auto.stacking:Stacking", "weights groups trimmed"),
    "effect_stage": Part(
        "models.auto.effects.stage:EffectStage",
        "modifiers level level_variance sparse proportion centres weights weight_covariance trust "
        "trust_outside noise_scale noise_variance rows few_rows disagreement_factor parameters",
    ),
    "effect_stage.modifiers": Part("models.auto.effects.modifiers:Modifiers", "treated_share shift scale ranks"),
    "effect_stage.noise_scale": Part("models.auto.effects.noise_scale:NoiseScale", "coefficients rank_scales floor"),
    "effect_stage.ranks": Part("models.auto.effects.basis:Ranks", "knots ranks"),
    "effect_stage.sparse": Part("models.auto.effects.sparse:SparseEffect", "terms centres coefficients root"),
    "epistemic_variance": Part(
        "models.auto.epistemic:EpistemicVariance", "residual_variances propensity rows box parameters drift"
    ),
    "likelihood.additive": Part("models.auto.likelihoods:Additive", "shift scale arm_scales"),
    "likelihood.transformed": Part(
        "models.auto.likelihoods:Transformed", "shift scale link unit mean_limits arm_scales widest"
    ),
    "likelihood.ordered_probit": Part(
        "models.auto.ordered_probit:OrderedProbit", "shift scale support tops cuts spread mean_limits"
    ),
    "noise": Part("models.auto.noise:Noise", "network weights box"),
}
"""The dataclasses that models are made of, by tag. AutoNoflite's learners give their own state, under their names."""

_LEARNER = "learner."


def to_tree(value: Any) -> Any:
    """Describe a model, or any part of one, as nodes and plain data.

    Raises
    ------
    Unsupported
        If the schema lacks its class.
    """
    if value is None or isinstance(value, str | int | float | np.ndarray):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (list, tuple):
        return type(value)(map(to_tree, value))
    if isinstance(value, dict):
        if not all(isinstance(name, str) for name in value):
            raise Unsupported("A dict can be saved only if its keys are text.")
        return {name: to_tree(item) for name, item in value.items()}
    if isinstance(value, np.random.RandomState):  # it has done its work, which `seed_` records
        return None
    tag = tag_of(value)
    if tag.startswith(_LEARNER):
        return Node(tag, _learner_state(value))
    state = {name: getattr(value, name) for name in (MODELS.get(tag) or PARTS[tag]).state.split()}
    if tag in MODELS:
        state["settings"] = value.get_params(deep=False)
    return Node(tag, to_tree(state))


def from_tree(tree: Any) -> Any:
    """Build what `to_tree` described. Absent state, or a tag that no part has, raises a `KeyError`."""
    if isinstance(tree, list | tuple):
        return type(tree)(map(from_tree, tree))
    if isinstance(tree, dict):
        return {name: from_tree(item) for name, item in tree.items()}
    if not isinstance(tree, Node):
        return tree
    state = from_tree(tree.state)
    if tree.tag.startswith(_LEARNER):
        if tree.tag not in _learners():
            raise InputError(
                f"This model has the learner {tree.tag.removeprefix(_LEARNER)!r}, which this noflite lacks."
            )
        return _learners()[tree.tag].from_state(state)
    part = MODELS.get(tree.tag) or PARTS[tree.tag]
    attributes = {name: state[name] for name in part.state.split()}
    if tree.tag in PARTS:
        return part.kind(**attributes)
    model = part.kind(**state["settings"])
    vars(model).update(attributes)
    return model


def tag_of(value: Any) -> str:
    """Give the tag under which an object is saved, or raise `Unsupported` if it can't be."""
    kind = type(value)
    if tag := _tags_by_path().get(f"{kind.__module__}:{kind.__name__}"):
        return tag
    for tag, learner in _learners().items():
        if kind is learner:
            return tag
    models = ", ".join(part.path.partition(":")[2] for part in MODELS.values())
    raise Unsupported(f"A {kind.__name__} can't be saved. These can: {models}.")


def _learner_state(learner: Any) -> dict[str, Any]:
    try:
        return to_tree(learner.state())
    except Unsupported as error:
        cause = str(error).partition(" These can")[0]
        raise Unsupported(f"The state() of the learner {learner.name!r} must be plain data. {cause}") from error


@cache
def _tags_by_path() -> dict[str, str]:
    return {f"noflite.{part.path}": tag for tag, part in (MODELS | PARTS).items()}


def _learners() -> dict[str, Any]:
    return {_LEARNER + learner.name: learner for learner in resolve_name("noflite.models.auto.learners:LEARNERS")}

"""Bringing a saved model of an earlier format up to today's, on its stored tree.

Each migration takes one node, whose own parts are already migrated, and gives that node in the next format. No model
knows which format it came from. Constants are written out here, because they must stay what they were in that format.

Formats 1 to 3 tag a part by its class's name at the time. `_RETAGGED` and `_RESHAPED` give today's part for each: the
old ``Population`` is the ensemble, and ``Doubt`` the epistemic variance.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtr

from noflite.io.schema import Node

FORMAT = 5

Migration = Callable[[Node], Node]


def migrate(tree: Node, version: int) -> Node:
    """Give the tree of a model that was saved in format `version` as today's format would hold it."""
    for step in range(version, FORMAT):
        tree = _applied(_MIGRATIONS[step], tree)
    return tree


def _applied(migration: Migration, tree: Any) -> Any:
    if isinstance(tree, Node):
        return migration(Node(tree.tag, _applied(migration, tree.state)))
    if isinstance(tree, list | tuple):
        return type(tree)(_applied(migration, item) for item in tree)
    if isinstance(tree, dict):
        return {name: _applied(migration, item) for name, item in tree.items()}
    return tree


def _from_format_1(node: Node) -> Node:
    """Format 2 added the population's distributions, and the box beyond which AutoNoflite widens."""
    if node.tag in _MODELS:
        node.state["populations_"] = None
        if "without" in node.state:  # that ingredient is gone
            node.state["without"] = [name for name in node.state["without"] if name != "balancing"]
    if node.tag == "Doubt":
        node.state["box"] = None
    return node


def _from_format_2(node: Node) -> Node:
    """Format 3 added the Π method to the ensemble."""
    if node.tag == "Population":
        node.state["products"] = []
    return node


def _from_format_3(node: Node) -> Node:
    """Up to format 3 a tag was a class's name, and the state was all of an object's attributes."""
    if node.tag in _MODELS:
        return _model(node)
    if node.tag in _RESHAPED:
        return _RESHAPED[node.tag](node.state)
    return Node(_RETAGGED[node.tag], node.state)


def _from_format_4(node: Node) -> Node:
    """Format 5 added the effect stage, the stacked propensity and limits on wild values, and changed the probit."""
    if node.tag == "likelihood.ordered_probit":
        return _ordered_probit(node.state)
    if node.tag == "noflite_auto":
        node.state |= {"effect_stage_": None, "propensity_": _stacked_propensity([])}
    elif node.tag == "overlap":
        node.state["propensity"] = _stacked_propensity([node.state["propensity"]])
    elif node.tag == "features":
        node.state |= {"kept": None, "limits": None, "outer_limits": None}
    elif node.tag == "screen":
        node.state["limits"] = None
    return node


def _stacked_propensity(members: list[Node]) -> Node:
    count = len(members)
    state = {"intercept": 0.0, "members": members, "weights": np.ones(count), "reads_columns": [False] * count}
    return Node("propensity.stacked", state | {"columns": None})


def _ordered_probit(old: dict[str, Any]) -> Node:
    """Recover the shift, the scale and the limits from the ends of the table, whose means were standardised."""
    exceeds_cut = ndtr((old["centres"][[0, -1], None] - old["cuts"]) / old["spread"])
    limits = old["support"][0] + exceeds_cut @ np.diff(old["support"])
    scale = float(np.ptp(limits) / np.ptp(old["means"]))
    changes = {"shift": float(limits[0] - scale * old["means"][0]), "scale": scale, "mean_limits": limits}
    return Node("likelihood.ordered_probit", old | changes)


def _model(node: Node) -> Node:
    old = node.state
    state = {name: value for name, value in old.items() if name.endswith("_")}
    state["settings"] = {name: value for name, value in old.items() if not (name[0] == "_" or name[-1] == "_")}
    arms = old.get("arms_", Node("arms", {"control": "0", "treated": "1"}))
    state["training_columns_"] = Node(
        "columns", {"encoder": old["encoder_"], "arms": arms, "id": old.get("id_column_")}
    )
    if node.tag == "AutoNoflite":
        state["ensemble_"] = old["population_"]
        # A model that was fitted in format 1 or 2 lacks `_trims_members`. It trims whole folds, as one group would.
        members = len(old["weights_"])
        groups = np.arange(members) if old.get("_trims_members") else np.zeros(members, int)
        state["stacking_"] = Node("stacking", {"weights": old["weights_"], "groups": groups, "trimmed": 0.2})
        state["epistemic_"] = None if "widening" in old["without"] else old["doubt_"]
        state["likelihood_"] = old["link_"]
    elif "learner_" in old:
        state["network_"] = old["learner_"]
    return Node(_MODELS[node.tag], state)


def _quantity(old: dict[str, Any]) -> Node:
    conventions = Node("conventions", {"decimal": None, "day_first": None, "separator": None})
    return Node("quantity", old | {"conventions": conventions, "unit": None})


def _category(old: dict[str, Any]) -> Node:
    return Node("category", old | {"aliases": {}})


def _logistic(parameters: Any, *, bends: bool) -> Node:
    state = {"intercept": float(parameters[0]), "coefficients": parameters[1:], "bends": bends}
    return Node("propensity.logistic", state)


def _overlap(old: dict[str, Any]) -> Node:
    """Its regression weighted the arms alike, and its bound was at odds of 20 to 1."""
    margin = 0.1 * np.ptp(old["box"], axis=0) + 1e-9
    changes = {
        "propensity": _logistic(old["propensity"], bends=True),
        "trimming": Node("trimming", {"treated_share": 0.5, "least": 1 / 21}),
        "box": old["box"] + [-margin, margin],
    }
    return Node("overlap", old | changes)


def _epistemic_variance(old: dict[str, Any]) -> Node:
    """Store the constants. A model without a box didn't widen beyond its training rows, so its drift is 0."""
    has_box = old["box"] is not None
    state = {
        "residual_variances": old["variances"],
        "propensity": _logistic(old["propensity"], bends=False),
        "rows": old["rows"],
        "box": old["box"] if has_box else np.zeros((2, len(old["propensity"]) - 1)),
        "parameters": 10.0,
        "drift": 2.0 if has_box else 0.0,
    }
    return Node("epistemic_variance", state)


def _ensemble(old: dict[str, Any]) -> Node:
    """Networks were held by their shape, each weight having axes for the members and the folds."""
    stacks = {_SHAPES[network.state["width"]]: (network, weights) for network, weights in old["stacks"]}
    shapes = {name: network for name, (network, _) in stacks.items()}
    networks = []
    for fold in range(len(old["screens"]) if stacks else 0):
        own = {name: {key: array[:, fold] for key, array in weights.items()} for name, (_, weights) in stacks.items()}
        networks.append(Node("learner.networks", {"shapes": shapes, "weights": own}))
    names = [name for name, (_, weights) in stacks.items() for _ in weights["head.out"]]
    if old["pursuits"]:
        names += ["pursuit"] * old["pursuits"][0].state["coefficients"].shape[1]
    if old["products"]:
        names += ["products"] * len(old["products"][0].state["sums"])
    learners = [fits for fits in (networks, old["pursuits"], old["products"]) if fits]
    state = {"screens": old["screens"], "learners": learners, "member_names": names, "limits": old["limits"]}
    return Node("ensemble", state)


_MIGRATIONS: dict[int, Migration] = {1: _from_format_1, 2: _from_format_2, 3: _from_format_3, 4: _from_format_4}
_MODELS = {"AutoNoflite": "noflite_auto", "Noflite": "noflite", "INFs": "infs", "Constant": "constant"}
_SHAPES = {1: "index", 4: "narrow", 16: "wide"}
_RESHAPED = {
    "Quantity": _quantity,
    "Category": _category,
    "Overlap": _overlap,
    "Doubt": _epistemic_variance,
    "Population": _ensemble,
}
_RETAGGED = {
    "Arms": "arms",
    "Encoder": "encoder",
    "Scaling": "scaling",
    "Features": "features",
    "Screen": "screen",
    "Gridded": "distribution.spline",
    "Discrete": "distribution.discrete",
    "NofliteNetwork": "network.noflite",
    "NoiseNetwork": "network.noise",
    "MeanNetwork": "network.mean",
    "Nuisance": "network.nuisance",
    "SplineHead": "head.spline",
    "NormalPrior": "prior.normal",
    "StudentPrior": "prior.student",
    "Flow": "flow",
    "Sigmoidal": "flow.sigmoidal",
    "Gaussianization": "flow.gaussianization",
    "Spline": "flow.spline",
    "Residual": "flow.residual",
    "Pursuit": "learner.pursuit",
    "Products": "learner.products",
    "Additive": "likelihood.additive",
    "Thresholds": "likelihood.ordered_probit",
    "Noise": "noise",
}

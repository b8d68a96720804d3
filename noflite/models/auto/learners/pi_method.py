"""Regression on a sum of products of curves, after the Π method (Breiman, 1991).

The model is

    E[y | x, t] = intercept + product_1(x, t) + product_2(x, t) + ...

Each *product* multiplies the *curves* of up to three features, and perhaps one of the arm t. A curve is a weighted sum
of one column's *factors*, which are steps, hinges and powers, or the exponential of such a sum. One such product is

    1[t = 1] * (1 + 0.7 * max(x_1, 0)) * 2 exp(-0.4 * x_2).

A smooth interaction is one product here, with few weights, whereas MARS needs a term for every pair of factors. So it
is learned from fewer rows, and keeps its shape further beyond them.

For n rows with the residual sum of squares RSS, the search lowers

    n log(RSS / n)  +  multiplier * the sum of the products' costs.

The first part is the deviance of normal noise. A product's cost, in `search.pi_costs`, grows with its parameters,
columns, knots and powers. The search starts from the intercept, and runs in *stages* with ever smaller multipliers, so
that it finds the large structure before the detail. Each stage repeats a *round* of three steps:

1. List the curves that might change or be added (`search.pi_candidates`).
2. Predict what adding, removing or exchanging each possible factor would gain in each of them, all at once, from the
   linearised model (`search.pi_scoring`).
3. Try the best of these moves (`search.pi_moves`) by refitting all weights (`search.pi_least_squares`), and keep those
   that do lower the objective (`search.pi_search`).

The models of the last two stages are the members. The form of the model is Breiman's, but the search is not.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.learners.base import Learner, Options
from noflite.models.auto.learners.mars import MARS
from noflite.models.auto.search.factors import Factor, term_values
from noflite.models.auto.search.inputs import widened_range, with_arm
from noflite.models.auto.search.pi_candidates import Candidates
from noflite.models.auto.search.pi_curves import Curves, constant, curve_values
from noflite.models.auto.search.pi_least_squares import Product, SumOfProducts, basis_on
from noflite.models.auto.search.pi_search import improve
from noflite.models.auto.search.weights import RowWeights
from noflite.observed import Observed

_COST_MULTIPLIERS = (30.0, 10.0, 3.0, 1.0)  # one for each stage
_MEMBERS = 2
_MAX_PARAMETERS = 100  # at an effort of 1
_MIN_ROWS_PER_PARAMETER = 4
_SEARCHED_ROWS = 12_000  # the factors are chosen on this many rows,
_FITTED_ROWS = 100_000  # and their weights are then fitted to this many
_BOX_MARGIN = 2.0
_MIN_WEIGHT_OF_MARS = 0.15

_SavedCurve = list[tuple[tuple[int, int, float], float]]
"""A curve as a saved model holds it: pairs of a factor, as (column, shape, knot), and its weight."""


@dataclass(frozen=True)
class PiMethod(Learner):
    """Sums of products of curves, with one member for each of the search's last two stages.

    Attributes
    ----------
    sums : list of list of Curves
        Each member's products. The arm is the column after the last feature.
    box : ndarray of shape (2, features)
        Each feature's training range, widened on each side by twice itself. New rows are clipped to it, as the curves
        aren't trusted further out.
    """

    name = "products"
    sums: list[list[Curves]]
    box: Array

    @classmethod
    def fit(cls, table: Observed, options: Options) -> PiMethod:
        """Search for the products, and fit their weights.

        Parameters
        ----------
        table : Observed
            Its rows must be in random order, because only the first of a long table are used. Its sampling
            weights, if any, weight every least-squares fit.
        options : Options
            The number of parameters may grow with the square root of its `effort`.

        Returns
        -------
        PiMethod
        """
        x = with_arm(table.x[:_FITTED_ROWS], table.t[:_FITTED_ROWS])
        y = table.y[:_FITTED_ROWS]
        row_weights = RowWeights(table.weight).first(_FITTED_ROWS)
        max_parameters = min(round(_MAX_PARAMETERS * options.effort**0.5), len(y) // _MIN_ROWS_PER_PARAMETER)
        models = _search(x[:_SEARCHED_ROWS], y[:_SEARCHED_ROWS], row_weights.first(_SEARCHED_ROWS), max_parameters)
        if len(y) > _SEARCHED_ROWS:
            models = _refit(models, x, y, row_weights)
        sums = [[product.curves for product in model.products] for model in models]
        return cls(sums, widened_range(table.x, _BOX_MARGIN))

    @classmethod
    def is_worth_fitting(cls, weights: Mapping[str, float]) -> bool:
        """Tell whether MARS earned enough stacking weight. Where it earns little, this slower search adds nothing."""
        return MARS.name not in weights or weights[MARS.name] >= _MIN_WEIGHT_OF_MARS

    def predict(self, x: Array) -> Array:
        """Predict each member's mean in both arms, as an array of shape (members, rows, 2)."""
        inside = np.asfortranarray(x.clip(*self.box), float)
        one_row_per_arm = with_arm(np.zeros((2, x.shape[1])), np.array([0.0, 1.0]))
        means = np.zeros((len(self.sums), 2, len(x)))
        for mean, products in zip(means, self.sums, strict=True):
            for curves in products:
                mean += _in_both_arms(curves, inside, one_row_per_arm)
        return means.transpose(0, 2, 1)

    def state(self) -> dict[str, Any]:
        """Give its fields, with each product as a list of curves, and each curve as a list of plain pairs."""
        sums = [[_saved_product(curves) for curves in products] for products in self.sums]
        return {"sums": sums, "box": self.box}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> PiMethod:
        """Make the learner again from what `state` gave."""
        sums = [[_loaded_product(saved) for saved in products] for products in state["sums"]]
        return cls(sums, state["box"])


def _search(x: Array, y: Array, row_weights: RowWeights, max_parameters: int) -> list[SumOfProducts]:
    """Run the stages, each from where the last one ended, and give the models of those that are members."""
    candidates = Candidates(x)
    # Every curve needs a column, so the intercept is a flat curve of the arm.
    intercept = Product({candidates.arm_column: {constant(candidates.arm_column): 1.0}}, candidates.basis)
    model = SumOfProducts([intercept], y, row_weights).refitted()
    models = []
    for multiplier in _COST_MULTIPLIERS:
        candidates.start_stage(multiplier)
        model = improve(model, candidates, max_parameters)
        models.append(model)
    return models[-_MEMBERS:]


def _refit(models: list[SumOfProducts], x: Array, y: Array, row_weights: RowWeights) -> list[SumOfProducts]:
    """Fit the models' weights to other rows, keeping their factors."""
    basis = basis_on(x)
    refitted = []
    for model in models:
        products = [Product(product.curves, basis) for product in model.products]
        refitted.append(SumOfProducts(products, y, row_weights).refitted())
    return refitted


def _in_both_arms(curves: Curves, features: Array, one_row_per_arm: Array) -> Array:
    """Evaluate a product in both arms, giving an array that broadcasts to shape (2, rows).

    A feature's curve is the same in both arms, so it is evaluated once, on `features`. The arm's curve is the same for
    all rows, so it is evaluated on the two rows of `one_row_per_arm`.
    """
    arm_column = features.shape[1]
    values = np.ones(1)
    for column, curve in curves.items():
        terms = [(factor,) for factor in curve]
        if column == arm_column:
            values = values * curve_values(curve, term_values(one_row_per_arm, terms).T)[:, None]
        else:
            values = values * curve_values(curve, term_values(features, terms).T)
    return values


def _saved_product(curves: Curves) -> list[_SavedCurve]:
    return [
        [((column, shape, knot), weight) for (column, shape, knot), weight in curve.items()]
        for curve in curves.values()
    ]


def _loaded_product(saved: list[_SavedCurve]) -> Curves:
    curves: Curves = {}
    for saved_curve in saved:
        curve = {Factor(*factor): weight for factor, weight in saved_curve}
        curves[next(iter(curve)).column] = curve
    return curves

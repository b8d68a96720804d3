"""The Π method's greedy search, which tries moves in rounds and keeps those that lower the objective.

A round scores all candidates once, and then tries the promising moves, the best first. To try a move is to make it and
refit all weights. It is kept only if the deviance has then fallen by more than the move costs. So however rough the
predictions are, the objective never rises.

Scoring is the slow part, so a round may keep several moves, as long as each replaces a different product. The later
ones were predicted for a model that has since changed, so more is asked of them.
"""

from __future__ import annotations

from collections.abc import Iterator

from noflite.models.auto.search.pi_candidates import Candidates
from noflite.models.auto.search.pi_least_squares import Product, SumOfProducts
from noflite.models.auto.search.pi_moves import Move, MoveKey, exponential_moves, factor_moves

_MAX_ROUNDS = 30
_MIN_IDLE_ROUNDS = 2  # one isn't enough to stop on, as the next round's shortlist holds other candidates
_MIN_SHARE_OF_BEST_GAIN = 0.1  # a move that is predicted to gain less waits for a later round
_MIN_IMPROVEMENT = 0.2  # in the objective, for a move to be kept
_MIN_SHARE_OF_PREDICTION = 0.5  # which a move must achieve once the round has changed the model
_SECOND_CHANCE_GAIN = 20  # times the cost multiplier


def improve(model: SumOfProducts, candidates: Candidates, max_parameters: int) -> SumOfProducts:
    """Run one stage of the search: rounds of moves at the current costs, until none is left to try.

    Parameters
    ----------
    model : SumOfProducts
        The model to start from, whose first product is the intercept.
    candidates : Candidates
    max_parameters : int

    Returns
    -------
    SumOfProducts
    """
    rejected: set[MoveKey] = set()
    idle_rounds = 0
    for _ in range(_MAX_ROUNDS):
        moves = factor_moves(model, candidates, rejected, grow=model.n_parameters < max_parameters)
        improved = _Round(model, candidates, rejected, max_parameters).run(moves)
        idle_rounds = idle_rounds + 1 if improved is model else 0
        if idle_rounds >= _MIN_IDLE_ROUNDS and not moves:
            break
        model = improved.refitted()
    return model


class _Round:
    """One round of trying moves.

    Attributes
    ----------
    start : SumOfProducts
        The model that the moves were made for, and whose products their indices refer to.
    model : SumOfProducts
        The model after the moves that have been kept so far.
    unreplaced : list of int
        The indices in `start` of the products that no move has replaced. Those products come first in `model`, in
        this order, because a move puts its own at the end.
    rejected : set of MoveKey
        The moves not to try again at this stage. The round adds to it.
    """

    def __init__(
        self, start: SumOfProducts, candidates: Candidates, rejected: set[MoveKey], max_parameters: int
    ) -> None:
        self.start = start
        self.model = start
        self.unreplaced = list(range(len(start.products)))
        self.rejected = rejected
        self.candidates = candidates
        self.max_parameters = max_parameters

    def run(self, moves: list[Move]) -> SumOfProducts:
        """Try the best of these factor moves and then the exponential moves, and give the model that results."""
        for move in self._worth_trying(moves):
            if move.product_index is None or move.product_index in self.unreplaced:
                self._try(move)
        return self.model

    def _worth_trying(self, moves: list[Move]) -> Iterator[Move]:
        """Give the moves one at a time, so that no exponential is sought for a product that has been replaced."""
        for move in moves:
            if move.gain >= _MIN_SHARE_OF_BEST_GAIN * moves[0].gain:
                yield move
        for index in range(1, len(self.start.products)):
            if index in self.unreplaced:
                for move in exponential_moves(self.start, self.candidates.costs, index):
                    if move.key not in self.rejected:
                        yield move

    def _try(self, move: Move) -> None:
        """Make a move and refit, and then either keep the result or reject the move."""
        target_deviance = self.model.deviance - move.cost - self._required_improvement(move)
        trial = self._after(move)
        if trial.n_parameters <= self.max_parameters:
            trial = trial.refitted(target_deviance)
            if trial.deviance < target_deviance:
                self.model = trial
                if move.product_index is not None:
                    self.unreplaced.remove(move.product_index)
                return
        if not self._deserves_second_chance(move):
            self.rejected.add(move.key)

    def _after(self, move: Move) -> SumOfProducts:
        """Give the current model with a move made, but not yet refitted."""
        products = list(self.model.products)
        if move.product_index is not None:
            del products[self.unreplaced.index(move.product_index)]
        products += [Product(curves, self.candidates.basis) for curves in move.products]
        return self.model.with_products(products)

    def _required_improvement(self, move: Move) -> float:
        """Give how far a move must lower the objective to be kept.

        If earlier moves have taken much of what it was predicted to gain, it may no longer be its curve's best.
        """
        if self.model is self.start:
            return _MIN_IMPROVEMENT
        return max(_MIN_IMPROVEMENT, _MIN_SHARE_OF_PREDICTION * move.gain)

    def _deserves_second_chance(self, move: Move) -> bool:
        """Tell whether a move promised much, and may have failed only because its prediction was out of date."""
        return self.model is not self.start and move.gain >= _SECOND_CHANCE_GAIN * self.candidates.costs.multiplier

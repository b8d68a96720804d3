"""Overlap: which rows the training data can't speak for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.data.design import design_of
from noflite.data.features import Features
from noflite.io import fingerprint
from noflite.nuisance.propensity import StackedPropensity, fit_propensity
from noflite.nuisance.trimming import Trimming
from noflite.observed import Observed, arrays_of
from noflite.training.threads import one_thread

_MARGIN = 0.1
_RIDGE = 0.01  # keeps the distance finite along a direction in which the training rows never vary
# A row is unusual if its squared distance is over this multiple of the one that holds this share of training rows.
_SLACK = 1.25
_USUAL_SHARE = 0.999


@dataclass(frozen=True)
class Overlap:
    """A few summaries of the training rows, which hold none of the rows themselves.

    Attributes
    ----------
    features : Features
    propensity : StackedPropensity
    trimming : Trimming
    box : ndarray of shape (2, features)
        Each feature's training range, and a tenth of it more on each side.
    whitening : ndarray of shape (features, features)
        The squared length of ``features @ whitening`` is a row's squared Mahalanobis distance.
    farthest : float
        The greatest such squared distance that is still usual.
    """

    features: Features
    propensity: StackedPropensity
    trimming: Trimming
    box: Array
    whitening: Array
    farthest: float

    def outside(self, x: Matrix) -> Array:
        """Tell which rows have an extreme propensity, lie beyond the box, or are an unusual mix of values."""
        features = self.features(x)
        one_sided = self.trimming.is_extreme(self.propensity(features, x))
        beyond = ((features < self.box[0]) | (features > self.box[1])).any(axis=1)
        unusual = np.square(features @ self.whitening).sum(axis=1) > self.farthest
        return one_sided | beyond | unusual


class TreatmentAssignment:
    """Who was treated in a table, and what follows from that. The propensity is fitted when it is first needed.

    Parameters
    ----------
    table : Observed
        Its outcomes aren't kept.

    Attributes
    ----------
    x : ndarray or sparse array
    t : ndarray of bool
    trimming : Trimming
        At this table's treated share.
    """

    def __init__(self, table: Observed) -> None:
        self.x = table.x
        self.t = table.t
        self.trimming = Trimming(float(np.average(table.t, weights=table.weight)))
        self._design = replace(table, y=np.zeros(len(table)))
        self._outcome_checksum = fingerprint.of_arrays([table.y])

    def is_of(self, table: Observed) -> bool:
        """Tell whether a table has exactly these rows, with the same outcomes, weights, clusters and propensity."""
        own_design, given_design = design_of(self._design), design_of(table)
        if own_design.keys() != given_design.keys():
            return False
        own = [self.t, *arrays_of(self.x), *own_design.values()]
        given = [table.t, *arrays_of(table.x), *given_design.values()]
        same_outcomes = self._outcome_checksum == fingerprint.of_arrays([table.y])
        return same_outcomes and len(own) == len(given) and all(map(np.array_equal, own, given))

    @property
    def held_out_propensity(self) -> Array:
        """Each row's propensity: the design's own if the table gives it, or else the `estimated_propensity`."""
        return self.estimated_propensity if self._design.propensity is None else self._design.propensity

    @property
    def estimated_propensity(self) -> Array:
        """Each row's propensity, from a fit that never saw it."""
        return self._fitted[1]

    @property
    def overlap(self) -> Overlap:
        """The summaries by which any row is judged to be inside or outside the overlap."""
        return self._fitted[0]

    @cached_property
    def _fitted(self) -> tuple[Overlap, Array]:
        with one_thread():
            to_features = Features.fit(self.x)
            features = to_features.winsorised(self.x)
            propensity, held_out = fit_propensity(features, self._design)
            variances, axes = np.linalg.eigh(features.T @ features / len(features))
            whitening = axes / np.sqrt(variances.clip(0) + _RIDGE)
            farthest = _SLACK * float(np.quantile(np.square(features @ whitening).sum(axis=1), _USUAL_SHARE))
        margin = _MARGIN * np.ptp(features, axis=0) + 1e-9
        box = np.array([features.min(axis=0) - margin, features.max(axis=0) + margin])
        return Overlap(to_features, propensity, self.trimming, box, whitening, farthest), held_out

"""What the Bayesian baselines share: prepared covariates in, a normal posterior out."""

from abc import abstractmethod
from typing import ClassVar

from noflite.arrays import Array, Matrix
from noflite.data.scaling import Scaling
from noflite.distributions import Distribution, Normal
from noflite.distributions.posterior import NormalPosterior
from noflite.estimator import Estimator
from noflite.observed import Observed, dense
from noflite.rules import SIZE, SWITCH, Rule


class PosteriorEstimator(Estimator):
    """A Bayesian regression whose posterior over each row's two mean outcomes is taken to be normal.

    Attributes
    ----------
    scaling_ : Scaling
    projection_ : sklearn.decomposition.PCA or None
        The principal components that replace the covariates, if there are more columns than `components`.

    Notes
    -----
    A subclass has the settings `components` and `standardize`, and writes ``_infer`` and ``_posterior``.
    """

    rules: ClassVar[dict[str, Rule]] = {
        "components": ("null or a whole number, at least 1", lambda value: value is None or SIZE[1](value)),
        "standardize": SWITCH,
    }
    components: int | None
    standardize: bool

    @abstractmethod
    def _infer(self, table: Observed) -> None:
        """Fit to dense covariates and a standardised outcome."""

    @abstractmethod
    def _posterior(self, x: Array) -> NormalPosterior:
        """Give the posterior of the standardised outcomes, at covariates prepared as those of `_infer` were."""

    def _fit(self, table: Observed) -> None:
        self.scaling_ = Scaling.of(table, x=self.standardize, y=True)
        self.projection_ = None
        scaled = self.scaling_.table(table)
        if self.components and self.components < min(table.x.shape):
            from sklearn.decomposition import PCA

            self.projection_ = PCA(self.components, random_state=self.seed_).fit(scaled.x)
        self._infer(Observed(self._projected(scaled.x), scaled.t, scaled.y))

    def _projected(self, x: Matrix) -> Array:
        return dense(x) if self.projection_ is None else self.projection_.transform(x)

    def _prepared(self, x: Matrix) -> Array:
        return self._projected(self.scaling_.covariates(x))

    def _predict(self, x: Matrix) -> NormalPosterior:
        posterior = self._posterior(self._prepared(x))
        return posterior.rescaled(self.scaling_.y_shift, self.scaling_.y_scale)

    def _outcomes(self, x: Matrix) -> tuple[Normal, Normal]:
        return self._predict(x).outcomes()

    def _effect(self, x: Matrix, rho: float | None) -> Distribution:
        return self._predict(x).effect(rho or 0.0)

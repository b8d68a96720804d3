"""The distribution of an effect after its outcomes' tails are cut off."""

from noflite.distributions.base import Distribution
from noflite.distributions.continuous import Continuous
from noflite.distributions.difference import difference
from noflite.distributions.truncated import truncate
from noflite.distributions.uncertain import UncertainEffect
from noflite.errors import Unsupported


def with_truncation(effect: Distribution, tail: float) -> Distribution:
    """Give the distribution of an effect after both outcomes have lost their tails, in place of any earlier cut.

    Parameters
    ----------
    effect : Distribution
        The distribution of an effect whose outcomes have densities.
    tail : float
        The probability cut from each tail of each outcome: at least 0, which undoes a cut, and below 0.5.

    Returns
    -------
    Distribution
        The difference of the truncated outcomes, taken as independent. If `tail` is 0 and they had no cut, `effect`.
        An `UncertainEffect` keeps the error in its mean, which isn't truncated.

    Examples
    --------
    >>> import numpy as np
    >>> from noflite.distributions import Normal
    >>> outcome = Normal(loc=np.zeros(1), scale=np.ones(1))
    >>> with_truncation(difference(outcome, outcome), 0.05).quantile([0, 1]).round(2)
    array([[-3.29,  3.29]])
    """
    if not (isinstance(effect.treated, Continuous) and isinstance(effect.control, Continuous)):
        raise Unsupported("Only outcomes with a density can be truncated.")
    treated = truncate(effect.treated, tail)
    control = truncate(effect.control, tail)
    if treated is effect.treated and control is effect.control:
        return effect
    if isinstance(effect, UncertainEffect):
        exact_treated, exact_control = truncate(effect.exact_treated, tail), truncate(effect.exact_control, tail)
        mean = exact_treated.mean() - exact_control.mean()
        variance = effect.error_variance
        return UncertainEffect(exact_treated, exact_control, 0.0, mean, variance, treated=treated, control=control)
    return difference(treated, control)

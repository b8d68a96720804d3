"""NOFLITE: its estimator, its network, and its flows and priors."""

from noflite.models.noflite.estimator import Noflite

__all__ = ["Noflite"]

import numpy as np
import pytest
import torch

from noflite.observed import Observed

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test reaches the network, or reads or writes the user's folders."""
    monkeypatch.setenv("NOFLITE_OFFLINE", "1")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("NOFLITE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("NOFLITE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def make_table():
    """Confounded rows whose effect is normal, with mean 2 + x1 and SD sqrt(1/2)."""

    def make(rows=300, seed=0, columns=3):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((rows, columns))
        t = rng.random(rows) < 1 / (1 + np.exp(0.4 - 0.7 * x[:, 0]))
        return Observed.checked(x, x[:, 0] + t * (2 + x[:, 1]) + 0.5 * rng.standard_normal(rows), t)

    return make

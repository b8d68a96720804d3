"""Seeded fits and saved models answer as release 0.3.0 did, so a change that should move no answer is shown not to.

After a deliberate change to a model, freeze its seeded fit again: python tests/test_frozen.py NAME...
A saved model's answers are never frozen again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from noflite.baselines.bart import BART
from noflite.baselines.ccn import CCN
from noflite.baselines.cevae import CEVAE
from noflite.baselines.cmgp import CMGP
from noflite.baselines.cnf import CNF
from noflite.baselines.cnf_ts import CNFSeries
from noflite.baselines.constant import Constant
from noflite.baselines.dkme import DKME
from noflite.baselines.ganite import GANITE
from noflite.baselines.kde import KDE
from noflite.baselines.mdn import MDN
from noflite.baselines.tarnet import TARNet
from numpy.testing import assert_allclose
from scipy import sparse

from noflite import AutoNoflite, INFs, Noflite, load
from noflite.distributions import difference

SAVED = Path(__file__).parent / "saved"
FROZEN = SAVED / "frozen.json"
SMALL = {"steps": 20, "hidden": 4, "conditioner_width": 4}
FITS = {
    "auto": (AutoNoflite(effort=0.1), "skewed"),
    "auto_zeros": (AutoNoflite(effort=0.05, without=["wide", "narrow"]), "zeros"),
    "auto_words": (AutoNoflite(effort=0.02, without=["wide", "narrow", "flows"]), "words"),
    "sigmoidal": (Noflite(**SMALL, truncation=0.01), "skewed"),
    "spline": (Noflite(**SMALL, flow="spline", conditioning="xt", flow_layers=2), "skewed"),
    "gaussianization": (Noflite(**SMALL, flow="gaussianization", metalearner="S"), "skewed"),
    "residual": (Noflite(**SMALL, flow="residual", prior="student", conditioning="none"), "skewed"),
    "infs": (INFs(steps=20, target_steps=20, hidden=4), "skewed"),
    "constant": (Constant(), "skewed"),
    "bart": (BART(trees=5, draws=20), "skewed"),
    "ccn": (CCN(steps=10), "skewed"),
    "cevae": (CEVAE(steps=10, hidden=8, draws=50), "skewed"),
    "cmgp": (CMGP(evaluations=3), "skewed"),
    "cnf": (CNF(steps=20), "skewed"),
    "cnf_ts": (CNFSeries(steps=20), "skewed"),
    "dkme": (DKME(block=200), "skewed"),
    "ganite": (GANITE(steps=10, hidden=8, draws=50), "skewed"),
    "kde": (KDE(steps=20), "skewed"),
    "mdn": (MDN(steps=20), "skewed"),
    "tarnet": (TARNet(steps=20), "skewed"),
}


def study(kind):
    """Training rows, and new rows of which the last lies beyond them. No digit depends on the processor."""
    rng = np.random.default_rng(0)
    x = rng.poisson(0.2, (306, 210)).astype(float) if kind == "words" else rng.normal(size=(306, 3)).round(3)
    x[-1] *= 5
    t = rng.normal(size=306) < 0.5 * x[:, 0]
    y = (x[:, 2] + t * (1 + x[:, 0] ** 2) * (2 + x[:, 1]) + rng.exponential(size=306)).round(3)
    if kind == "zeros":
        y = y.clip(1) - 1
    if kind == "words":
        x = sparse.csr_array(x)
    return x[:300], y[:300], t[:300], x[300:]


def fitted(name):
    model, kind = FITS[name]
    x, y, t, _ = study(kind)
    return model.set_params(random_state=0).fit(x, y, treatment=t)


def answers(model, name):
    found = {"population": [model.interventional_distribution(arm).quantile([0.2, 0.8])[0] for arm in (0, 1)]}
    if model.for_individuals:
        effect = model.effect_distribution(study(FITS[name][1])[3])
        found |= {"mean": effect.mean(), "sd": effect.std(), "cdf": effect.cdf(2.01)}
    return {key: np.asarray(value).round(7).tolist() for key, value in found.items()}


def assert_frozen(found, expected, tolerance):
    assert list(found) == list(expected)
    for key in expected:
        assert_allclose(found[key], expected[key], tolerance, tolerance, err_msg=key)


@pytest.mark.parametrize("name", FITS)
def test_a_seeded_fit_answers_as_it_did(name):
    # Another processor rounds differently, and training amplifies that.
    assert_frozen(answers(fitted(name), name), json.loads(FROZEN.read_text())["fits"][name], 5e-3)


@pytest.mark.parametrize("path", sorted(SAVED.glob("format3/*.model")), ids=lambda path: path.stem)
def test_a_released_model_answers_as_it_did_and_again_once_saved_anew(path):
    expected = json.loads(FROZEN.read_text())["format3"][path.stem]
    x = study(FITS[path.stem][1])[3]
    load(path).save("model")
    for model in (load(path), load("model")):
        found = answers(model, path.stem) | {"outside": model.outside_overlap(x)}
        if path.stem == "auto_zeros":  # its noise and its widening moved its means, so only the rest must hold
            estimated = json.loads((SAVED / "estimated_means.json").read_text())[path.stem]
            assert_allclose([model.outcome_distribution(x, arm).mean() for arm in (0, 1)], estimated, 1e-3)
            found |= {key: expected[key] for key in ("mean", "sd", "cdf")}
        elif isinstance(model, AutoNoflite):  # that release coupled the widened outcomes
            effect = difference(model.outcome_distribution(x, 1), model.outcome_distribution(x, 0))
            found |= {"sd": effect.std(), "cdf": effect.cdf(2.01)}
        assert_frozen(found, expected, 1e-5)


if __name__ == "__main__":
    frozen = json.loads(FROZEN.read_text())
    frozen["fits"] |= {name: answers(fitted(name), name) for name in sys.argv[1:]}
    FROZEN.write_text(json.dumps(frozen) + "\n")

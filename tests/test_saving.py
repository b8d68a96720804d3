import json
import re
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from noflite.baselines.cmgp import CMGP
from noflite.baselines.constant import Constant
from numpy.testing import assert_allclose
from safetensors import safe_open
from safetensors.numpy import save_file
from scipy import sparse

from noflite import AutoNoflite, INFs, Noflite, load
from noflite.distributions import difference
from noflite.errors import InputError, Unsupported
from noflite.io import saving, schema

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize(
    "model",
    [
        Constant(random_state=np.random.RandomState(0)),
        Noflite(steps=5, flow="spline", prior="student"),
        AutoNoflite(effort=0.01),
        INFs(steps=5, target_steps=5),
    ],
    ids=type,
)
@pytest.mark.parametrize("wide", [False, True])
def test_a_saved_model_predicts_the_same(model, wide, make_table):
    table = make_table(80)
    x = pd.DataFrame({"size": table.x[:, 0], "kind": np.where(table.x[:, 1] > 0, "a", None)})
    x, y = (sparse.random_array((80, 250), density=0.1, rng=0).tocsr(), table.y > 1) if wide else (x, table.y)
    model.fit(x, y if isinstance(model, AutoNoflite | Constant) else table.y, treatment=table.t).save("model")
    assert load("model").assignment_ is None
    assert_allclose(load("model").quantile_effect([0.1, 0.6]), model.quantile_effect([0.1, 0.6]))
    pd.testing.assert_frame_equal(load("model").summary(x[:9]), model.summary(x[:9]))


def coupled_as_released(model, x):
    """Up to format 4, the effect's distribution was the difference of the two predictive ones."""
    return difference(model.outcome_distribution(x, 1), model.outcome_distribution(x, 0))


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.model")), ids=lambda path: path.stem)
def test_every_released_format_still_opens(path):
    model, people, expected = load(path), pd.read_csv(SAVED / "people.csv"), pd.read_csv(path.with_suffix(".csv"))
    found = model.summary(people)
    if "quantile_effect" in expected:
        found["quantile_effect"] = model.quantile_effect(np.linspace(0.2, 0.8, len(found)))
    if "binary" in path.stem:  # the widening and the flow moved these means, which the next test holds
        expected = expected[["q05", "q50", "outside_overlap"]]
    elif re.fullmatch("format[1-4]_auto", path.stem):  # the error in the mean is now added after the coupling
        assert_allclose(found["sd"], expected["sd"], rtol=0.05)
        effect = coupled_as_released(model, people)
        found["sd"] = effect.std()
        found[["q05", "q50", "q95"]] = effect.quantile([0.05, 0.5, 0.95])
        found[["p_positive", "p_positive_low", "p_positive_high"]] = np.transpose(effect.prob_positive_and_bounds())
    assert_allclose(found[expected.columns], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["format1_auto_binary", "format2_auto_binary"])
def test_an_old_binary_model_gives_the_means_that_it_estimated(name):
    """The expected ones are what format 4's code gave for these models with normal noise and no widening."""
    model, people = load(SAVED / f"{name}.model"), pd.read_csv(SAVED / "people.csv")
    expected = np.array(json.loads((SAVED / "estimated_means.json").read_text())[name])
    assert_allclose([model.outcome_distribution(people, arm).mean() for arm in (0, 1)], expected, atol=1e-4)
    assert_allclose(model.summary(people)["mean"], expected[1] - expected[0], atol=1e-4)


def test_the_current_format_is_among_them():
    assert list(SAVED.glob(f"format{saving.FORMAT}_*.model"))


@pytest.mark.parametrize("tag", schema.PARTS)
def test_the_schema_lists_all_of_each_parts_state(tag):
    """A field that is added, removed or renamed must be a decision about the format, with its migration."""
    part = schema.PARTS[tag]
    assert part.state.split() == [one.name for one in fields(part.kind) if not one.kw_only]


def test_a_file_names_no_class_and_keeps_its_own_constants(make_table):
    table = make_table(80)
    model = AutoNoflite(effort=0.01, random_state=0).fit(table.x, table.y, treatment=table.t)
    model.stacking_ = replace(model.stacking_, trimmed=0.45)
    model.epistemic_ = replace(model.epistemic_, parameters=500.0, drift=9.0)
    model.save("model")
    pd.testing.assert_frame_equal(load("model").summary(3 * table.x), model.summary(3 * table.x))
    with safe_open("model", "numpy") as file:
        assert all(tag.islower() for tag in re.findall(r'"class": "(.*?)"', file.metadata()["model"]))


def test_an_old_model_names_its_learners_and_can_be_fitted_again(make_table):
    model, table = load(SAVED / "format1_auto.model"), make_table(60)
    assert list(model.learner_weights_) == ["index", "narrow", "wide", "pursuit"]
    assert list(model.feature_names_in_) == ["age", "region", "joined"]
    model.set_params(effort=0.01).fit(table.x[:, :2], table.y, treatment=table.t)
    assert (model.n_features_in_, hasattr(model, "feature_names_in_")) == (2, False)


def test_a_truncated_newer_or_foreign_file_is_refused():
    content = next(SAVED.glob("*.model")).read_bytes()
    for damaged in (b"", content[:100], content[:-1]):
        Path("model").write_bytes(damaged)
        with pytest.raises(InputError, match="truncated"):
            load("model")
    save_file({}, "model", {"noflite_format": "99", "noflite": "9.0"})
    with pytest.raises(InputError, match=r"noflite 9\.0.*upgrade"):
        load("model")
    save_file({}, "model", {"noflite_format": "1", "model": json.dumps({"class": "Path", "dict": {}})})
    with pytest.raises(InputError, match="not a noflite model"):
        load("model")


def test_a_model_damaged_anywhere_is_refused(make_table):
    table = make_table(60)
    Noflite(steps=2).fit(table.x, table.y, treatment=table.t).save("model")
    content = Path("model").read_bytes()
    for start in range(0, len(content), 97):
        Path("model").write_bytes(content[:start] + bytes([content[start] ^ 1]) + content[start + 1 :])
        with pytest.raises(InputError, match=r"damaged|upgrade"):
            load("model")


def test_a_failed_save_keeps_the_earlier_file(make_table):
    table = make_table(40)
    Path("model").write_bytes(b"earlier")
    with pytest.raises(Unsupported, match="CMGP can't be saved"):
        CMGP(evaluations=1).fit(table.x, table.y, treatment=table.t).save("model")
    assert Path("model").read_bytes() == b"earlier"

"""What outdates a score, and what doesn't."""

import sys
from importlib import invalidate_caches
from pathlib import Path

import numpy as np
import pytest
import scipy
import torch

from noflite.harness.composing import compose
from noflite.io import fingerprint

SOURCE = """
import numpy
from noflite import __version__

class Model:
    size: int = 3

    def fit(self, rows, *more, rate=0.5, **rest):
        from helper import SIZE
        try:
            return [f"{row!r:>{SIZE}} é" "{}" f"{rate=:.2f}" for row in rows if row is not None]
        except KeyError:
            pass
"""
RESTYLED = '''
"""A docstring."""
import numpy  # a comment
from noflite import (
    __version__,
)
__version__ = "2.0"
if TYPE_CHECKING:
    import other
class Model():
    """Another."""
    size: int = 0x3
    """Of an attribute."""
    def fit(self, rows, *more, rate = .50, **rest,):
        from helper import SIZE
        try:
            return [(f'{row!r:>{SIZE}} é{{}}{rate=:.2f}')
                    for row in rows if (row is not None)]
        except KeyError:
            ...
'''


def forget():
    invalidate_caches()
    for cached in (fingerprint.of_code, fingerprint._read, fingerprint._location, fingerprint._library_names):
        cached.cache_clear()


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in ("mine", "helper"):
        sys.modules.pop(name, None)
    forget()


def key(source, helper="SIZE = 1", other="", encoding="utf-8"):
    for name, text in {"mine": source, "helper": helper, "other": other}.items():
        Path(f"{name}.py").write_text(text, encoding=encoding)
    forget()
    return fingerprint.of_code("mine")


def keys_after_editing(module, monkeypatch, overrides):
    """The parts of a job's code whose keys change when a statement is added to a module."""
    before, path, read = compose(overrides).code, fingerprint._location(module), Path.read_bytes
    assert path.is_file()
    monkeypatch.setattr(Path, "read_bytes", lambda self: read(self) + (b"\nEDITED = 1\n" if self == path else b""))
    forget()
    return {part for part, checksum in compose(overrides).code.items() if checksum != before[part]}


def test_comments_docstrings_formatting_and_other_modules_change_nothing():
    assert key(SOURCE) == key(RESTYLED, "SIZE = (1)  # rows", "SIZE = 2") == key(SOURCE, encoding="utf-8-sig")


def test_the_key_is_the_same_on_every_python():
    assert key(SOURCE) == "2e1e5f9423738cd5c1ee"


@pytest.mark.parametrize(
    ("old", "new"),
    [("0.5", "0.6"), ("= 3", "= 3.0"), ("= 3", "= '3'"), ("is not", "is"), ("!r", "!s"), (".2f", ".3f"), ("é", "e")],
)
def test_any_edit_of_the_code_changes_the_key(old, new):
    assert key(SOURCE) != key(SOURCE.replace(old, new))


def test_a_helper_is_followed():
    assert key(SOURCE) != key(SOURCE, "SIZE = 2")


@pytest.mark.parametrize(
    "source", ["from noflite import INFs", "import noflite\nnoflite.INFs()", "import noflite as nf\nnf.INFs()"]
)
def test_a_public_name_leads_to_its_model_and_no_other(source):
    key(source)
    reached, _ = fingerprint._follow_imports("mine")
    assert "noflite.models.infs.estimator" in reached
    assert "noflite.models.auto.estimator" not in reached


@pytest.mark.parametrize(
    ("module", "changed"),
    [
        ("noflite", set()),
        ("noflite.cli", set()),
        ("noflite.io.saving", set()),
        ("noflite.training.progress", set()),
        ("noflite.data.encoding", set()),
        ("noflite.report.tables", set()),
        ("noflite.harness.store", set()),
        ("noflite.baselines.ccn", set()),
        ("noflite.datasets.polynomial", set()),
        ("noflite.datasets.fetching", set()),
        ("noflite.models.noflite.flows", {"model"}),
        ("noflite.training.stack", {"model"}),
        ("noflite.estimator", {"model"}),
        ("noflite.datasets.ihdp_sim", {"dataset"}),
        ("noflite.metrics.rows", {"metrics"}),
        ("noflite.benchmark", {"dataset", "metrics"}),
        ("noflite.harness.fitting", {"model", "metrics"}),
    ],
)
def test_which_of_noflites_modules_outdate_a_score(module, changed, monkeypatch):
    assert keys_after_editing(module, monkeypatch, ["dataset=ihdp_sim", "model=noflite"]) == changed


def test_a_class_that_only_the_settings_name_is_followed(monkeypatch):
    key("class Model:\n    def __init__(self, part): ...", "class Part: ...")
    overrides = ["dataset=ihdp_sim", "model=constant", "model._target_=mine.Model", "+model.part._target_=helper.Part"]
    assert keys_after_editing("helper", monkeypatch, overrides) == {"model"}


@pytest.mark.parametrize("library", [np, scipy, torch], ids=lambda library: library.__name__)
def test_a_library_upgrade_outdates_a_model_but_a_local_tag_does_not(library, monkeypatch):
    keys = []
    for version in ("2.13.0", "2.13.0+cpu", "2.13.1"):
        monkeypatch.setattr(library, "__version__", version)
        keys.append(compose(["dataset=ihdp_sim"]).code)
    assert keys[0] == keys[1]
    assert {part for part in keys[0] if keys[0][part] != keys[2][part]} == {"model"}


def test_a_plug_ins_own_libraries_count_unless_they_compute_nothing():
    key("import json, rich, PIL.Image\nimport helper", "def fit():\n    import pyarrow")
    found = fingerprint.libraries("mine")
    assert set(found) == {"PIL", "pyarrow"}
    assert all(version[0].isdigit() for version in found.values())

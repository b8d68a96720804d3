"""What outdates a score, and what doesn't."""

import sys
from importlib import invalidate_caches
from pathlib import Path

import numpy as np
import pytest
import scipy
import torch

from noflite.harness.composing import compose
from noflite.io import fingerprint, syntax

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
    for cached in (fingerprint.of_code, syntax.read, fingerprint._location, fingerprint._library_names):
        cached.cache_clear()


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in ("mine", "helper", "late", "lib"):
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
    reached = fingerprint._follow_imports("mine").files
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
        ("noflite.harness.fitting", {"model"}),
        ("noflite.harness.seeding", {"model", "metrics"}),
        ("noflite.harness.predicting", {"model", "metrics"}),
    ],
)
def test_which_of_noflites_modules_outdate_a_score(module, changed, monkeypatch):
    assert keys_after_editing(module, monkeypatch, ["dataset=ihdp_sim", "model=noflite"]) == changed


def reached_by(model, monkeypatch):
    """The modules whose checksums make up each of a job's keys."""
    job = compose(["dataset=ihdp_sim", f"model={model}"])
    roots = {"dataset": [type(job.dataset).__module__], "model": [], "metrics": []}
    of_code = fingerprint.of_code

    def recording(module, settings=()):
        part = "metrics" if roots["metrics"] or module == "noflite.harness.tasks" else "model"
        if not module.startswith(("noflite.datasets", "noflite.benchmark")):
            roots[part].append(module)
        return of_code(module, settings)

    with monkeypatch.context() as patch:
        patch.setattr(fingerprint, "of_code", recording)
        assert set(job.code) == set(roots)
    return {
        part: {name for root in own for name in fingerprint._follow_imports(root).files} for part, own in roots.items()
    }


@pytest.mark.parametrize(
    ("model", "unused"),
    [
        ("constant", ["training.stack", "training.trainer", "training.compiler", "models.neural", "nuisance"]),
        ("bart", ["training.stack", "training.trainer", "models.auto", "baselines.constant"]),
        ("noflite", ["models.auto", "models.infs", "baselines"]),
        ("infs", ["models.auto", "models.noflite.estimator", "baselines"]),
        ("noflite_auto", ["models.infs", "baselines"]),
    ],
)
def test_no_key_covers_the_readers_the_command_the_analysis_or_what_the_model_does_not_use(model, unused, monkeypatch):
    readers = ["io", "data.columns", "data.encoding", "data.frames", "data.preparing"]
    packages = tuple(f"noflite.{name}" for name in [*readers, "cli", "analysis", "report", "plots", *unused])
    reached = reached_by(model, monkeypatch)
    assert [name for name in reached["model"] if fingerprint._within(name, packages)] == []
    models = ("noflite.models", "noflite.estimator", "noflite.training.stack", *packages[: -len(unused)])
    assert [name for name in reached["metrics"] | reached["dataset"] if fingerprint._within(name, models)] == []


@pytest.mark.parametrize(
    ("module", "model", "changed"),
    [
        ("noflite.models.auto.learners.mars", "noflite_auto", {"model"}),
        ("noflite.models.auto.learners.pi_method", "noflite_auto", {"model"}),
        ("noflite.models.auto.learners.networks", "noflite_auto", {"model"}),
        ("noflite.models.auto.learners.mars", "noflite", set()),
        ("noflite.data.splitting", "noflite_auto", {"model", "dataset", "metrics"}),
        ("noflite.nuisance.propensity", "noflite_auto", {"model", "metrics"}),
        ("noflite.nuisance.propensity", "constant", {"metrics"}),
        ("noflite.nuisance.trimming", "infs", {"model", "metrics"}),
        ("noflite.nuisance.trimming", "constant", {"metrics"}),
        ("noflite.training.trainer", "constant", set()),
    ],
)
def test_a_shared_part_outdates_just_what_uses_it(module, model, changed, monkeypatch):
    assert keys_after_editing(module, monkeypatch, ["dataset=ihdp_sim", f"model={model}"]) == changed


def test_the_lists_of_imports_to_pass_over_name_real_modules():
    unused = [name for importer, names in fingerprint._UNUSED_BY.items() for name in (importer, *names)]
    assert [name for name in (*fingerprint._PLUMBING, *unused) if not fingerprint._location(name).is_file()] == []


@pytest.mark.parametrize(
    ("source", "folder"),
    [
        ("import sys; sys.path.insert(0, 'lib'); from late import K", "lib"),
        ("from sys import path; path.append('lib/v2'); import late", "lib/v2"),
        ("import os, sys; sys.path += [os.path.join(os.path.dirname(__file__), 'lib', 'v2')]; import late", "lib/v2"),
        ("import sys; sys.path.insert(0, str(Path(__file__).parent / 'lib')); import late", "lib"),
        ("import sys; sys.path.insert(0, f'{HERE}/lib'); import late", "lib"),
        ("import sys; sys.path.insert(0, self.folder); import late", "set"),
        ("import sys; sys.path.insert(0, os.environ['OWN_LIBRARY']); import late", "named"),
        ("import site; site.addsitedir('lib'); import helper", "lib"),
        ("import importlib; importlib.import_module('late')", "."),
        ("from importlib import import_module as load; load('lib.late')", "lib"),
        ("name = 'late'; importlib.import_module(name)", "."),
        ("__import__('late')", "."),
        ("hydra.utils.get_method('late.f')", "."),
        ("hydra.utils.get_class(self.link)", "."),
        ("importlib.util.spec_from_file_location('any', 'lib/late.py')", "lib"),
        ("runpy.run_path(os.path.join('lib', 'late.py'))", "lib"),
    ],
)
def test_a_file_that_is_loaded_while_running_counts_and_its_neighbour_does_not(source, folder, monkeypatch):
    monkeypatch.setenv("OWN_LIBRARY", "named")
    Path(folder).mkdir(parents=True, exist_ok=True)
    keys = []
    for late, neighbour in ((1, 1), (1, 2), (2, 2)):
        Path(folder, "late.py").write_text(f"K = {late}")
        Path(folder, "neighbour.py").write_text(f"K = {neighbour}")
        key(f"def fit(self):\n    {source}", helper="def fit():\n    import late" if "helper" in source else "")
        keys.append(fingerprint.of_code("mine", ("set", "late.Link") if "self." in source else ()))
    assert keys[0] == keys[1] != keys[2]


def test_a_key_is_the_same_once_the_folder_is_on_the_path(monkeypatch):
    Path("lib").mkdir()
    Path("lib/late.py").write_text("K = 1")
    source = "def fit():\n    sys.path.insert(0, 'lib')\n    import late"
    before = key(source)
    monkeypatch.syspath_prepend("lib")
    assert key(source) == before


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

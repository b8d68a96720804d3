import os
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import numpy
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_the_built_wheel_runs_outside_the_checkout(tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    for folder in ("noflite", "baselines", "datasets", "conf"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    (wheel,) = (source / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name} == {"noflite"}

    # The libraries are borrowed through PYTHONPATH, which doesn't activate the editable install among them.
    venv.create(environment)
    install = ["--python", environment / "bin" / "python", "install", "--no-index", "--no-deps", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    shutil.rmtree(source)
    variables = os.environ | {"PYTHONPATH": str(Path(numpy.__file__).parents[1])}
    for arguments in ("run dataset=edu_sim model.steps=5 replications=1 out=out", "report out", "data list"):
        subprocess.run([environment / "bin" / "noflite", *arguments.split()], check=True, env=variables)
    assert "edu_sim,noflite,model.steps=5,0,0,0,ll_kde," in Path("out/scores.csv").read_text()


def test_installing_brings_pip_and_only_versions_that_work():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = map(Requirement, project["dependencies"] + project["optional-dependencies"]["wandb"])
    versions = {requirement.name: requirement.specifier for requirement in listed}
    assert "pip" in versions  # uv makes environments without it
    assert "0.4.1" not in versions["wandb-workspaces"]  # it imports a module that wandb has dropped
    assert "2.11.0" in versions["torch"]
    assert "3.0" not in versions["torch"]


def test_setup_installs_the_rivals_libraries_at_pinned_versions():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    installed = (ROOT / "Makefile").read_text().partition("--editable '.[")[2].partition("]")[0].split(",")
    pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line)
    for extra in ("bart", "econml"):
        (requirement,) = map(Requirement, extras[extra])
        assert extra in installed
        assert pins[requirement.name] in requirement.specifier

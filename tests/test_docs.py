"""The manual's examples run, and the README's figures follow from the committed results."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from noflite.cli import main
from noflite.report.results import Results

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_NO_FILES = re.compile(r"dataset=(ihdp_sim|edu_sim|polynomial|waves) ")


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_python_example_runs():
    (example,) = examples("docs/your-data.md", "python")
    names = {}
    exec(example, names)
    assert names["model"].effect(names["X"]).mean() == pytest.approx(1, abs=0.4)
    assert names["population"].quantile_effect(0.5) == pytest.approx(1, abs=0.5)


def test_the_readmes_python_runs(make_table):
    (example,), table = examples("README.md", "python"), make_table()
    names = {"X": table.x, "y": table.y, "t": table.t, "X_new": np.zeros((1, 3))}
    exec(example, names)
    assert names["distribution"].mean() == pytest.approx(2, abs=0.3)


def test_the_plug_in_examples_are_the_files_that_are_tested():
    files = [(ROOT / "docs/example" / name).read_text() for name in ("forest.py", "waves.py")]
    assert examples("docs/adding-a-model.md", "python") == files


@pytest.mark.parametrize("page", ["reproducing", "sweeps", "adding-a-model"])
def test_the_commands_run(page):
    """Those that need no downloaded data, with training cut short and with launchers left to their own tests."""
    shutil.copytree(ROOT / "docs/example", "docs/example")
    lines = [line for block in examples(f"docs/{page}.md", "sh") for line in block.splitlines()]
    runs = [shlex.split(line)[1:] for line in lines if NEEDS_NO_FILES.search(line) and "wandb" not in line]
    assert runs
    for arguments in runs:
        brief = ["model.steps=5"] * ("--config-dir" not in arguments) + ["model.target_steps=5"] * (
            "model=infs" in arguments
        )
        assert main([*(word for word in arguments if "launcher" not in word), *brief, "replications=1"]) == 0
    assert main(["report", runs[0][-1].removeprefix("out=")]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_figure_in_the_readme_follows_from_the_committed_scores():
    paper, unseen = (Results.read(ROOT / folder).individuals for folder in ("results", "results/unseen_acic"))
    columns = [(paper, "ihdp"), (unseen, "acic2016")]
    errors = [results.values(data, "sqrt_pehe") for results, data in columns]
    others = [error.drop(columns=["noflite_auto", "oracle"]).mean() for error in errors]

    def seconds(method):
        made = [entry.cell.made for entry in paper.entries if (entry.data, entry.method) == ("ihdp", method)]
        return np.median([part["fit_seconds"] for part in made])

    expected = [
        *(f"{number}" for error, year in zip(errors, ([], [2016]), strict=True) for number in (*year, len(error))),
        *(f"{error['noflite_auto'].mean():.2f}" for error in errors),
        *(f"{other.min():.2f} ({other.idxmin().upper()})" for other in others),
        "90",
        *(f"{100 * results.values(data, 'coverage')['noflite_auto'].mean():.0f}" for results, data in columns),
        f"{seconds('noflite'):.2f}",
        f"{seconds('noflite_auto'):.1f}",
    ]
    section = (ROOT / "README.md").read_text().partition("## Accuracy and speed")[2].partition("\n## ")[0]
    assert re.findall(r"\d+(?:\.\d+)?(?: \(\w+\))?", section) == expected

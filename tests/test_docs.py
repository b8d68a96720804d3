"""The examples in the manual and the docstrings run, the site is strict, and the README's figures are right."""

import doctest
import importlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from noflite.cli import main
from noflite.report.results import Results

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NEEDS_NO_FILES = re.compile(r"dataset=(ihdp_sim|edu_sim|polynomial|waves) ")


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def modules_with_examples():
    """By the names that they are installed under, so that baselines/ and datasets/ aren't imported a second time."""
    packages = {"noflite": "noflite", "baselines": "noflite.baselines", "datasets": "noflite.datasets"}
    for folder, package in packages.items():
        for path in sorted((ROOT / folder).rglob("*.py")):
            if ">>>" in path.read_text():
                parts = path.relative_to(ROOT / folder).with_suffix("").parts
                yield ".".join([package, *parts]).removesuffix(".__init__")


@pytest.mark.parametrize("module", list(modules_with_examples()))
def test_the_docstrings_examples_run(module):
    results = doctest.testmod(importlib.import_module(module), verbose=False, optionflags=doctest.ELLIPSIS)
    assert results.attempted
    assert not results.failed


def test_the_python_example_runs():
    names = {}
    for example in examples("docs/your-data.md", "python"):
        exec(example, names)
    assert names["search"].predict(names["X"]).mean() == pytest.approx(1, abs=0.4)
    assert names["model"].effect(names["X"]).mean() == pytest.approx(1, abs=0.4)
    assert names["population"].quantile_effect(0.5) == pytest.approx(1, abs=0.5)


def test_the_readmes_python_runs(make_table):
    (example,) = examples("README.md", "python")
    table = make_table()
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
        brief = [word for word in arguments if "launcher" not in word]
        if "--config-dir" not in arguments:
            brief.append("model.steps=5")
        if "model=infs" in arguments:
            brief.append("model.target_steps=5")
        assert main([*brief, "replications=1"]) == 0
    assert main(["report", runs[0][-1].removeprefix("out=")]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("script", ["bench", "bench_analyst", "bench_models"])
def test_the_scripts_behind_the_timings_import(script):
    assert callable(importlib.import_module(script).main)


def test_the_sites_menu_lists_every_page():
    listed = set(re.findall(r"[\w/-]+\.md$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE))
    assert listed == {page.relative_to(ROOT).as_posix() for page in PAGES if page.parent.name != "example"}


def build_small_site(readme, parameter="size"):
    """Build a README, one page and one docstring with the project's settings and hooks."""
    for folder in ("docs", "scripts", "results"):
        Path(folder).mkdir()
    shutil.copy(ROOT / "scripts/docs_hooks.py", "scripts")
    Path("mkdocs.yml").write_text(f"INHERIT: {ROOT / 'mkdocs.yml'}\nnav: [README.md]\nwatch: []\n")
    Path("README.md").write_text(readme)
    Path("docs/page.md").write_text("# A page\n\n[Scores](../results/scores.csv)\n\n::: small.grow\n")
    Path("results/scores.csv").write_text("1\n")
    docstring = f"Grow.\n\nParameters\n----------\n{parameter} : int\n    How much.\n"
    Path("small.py").write_text(f"def grow(size):\n    {docstring!r}\n")
    return subprocess.run([sys.executable, "-m", "mkdocs", "build"], capture_output=True, text=True)


def test_the_site_has_the_readme_linked_files_and_formulas_and_fetches_nothing():
    build = build_small_site("[A page](docs/page.md#a-page) $a < b$\n\n```math\n\\frac{1}{n}\n```\n")
    assert build.returncode == 0, build.stderr
    home = Path("site/index.html").read_text()
    assert re.findall(r'<math [^>]*display="(\w+)"', home) == ["inline", "block"]
    assert not re.search(r'<(script|link)[^>]*"(https?:)?//', home)
    assert "How much." in Path("site/docs/page.html").read_text()
    assert Path("site/results/scores.csv").exists()


@pytest.mark.parametrize(
    ("link", "parameter", "named"),
    [("docs/lost.md", "size", "lost.md"), ("docs/page.md#lost", "size", "#lost"), ("docs/page.md", "width", "width")],
)
def test_a_broken_link_or_a_wrong_parameter_fails_the_site(link, parameter, named):
    build = build_small_site(f"[A link]({link})", parameter)
    assert build.returncode != 0
    assert re.search(f"WARNING.*{named}", build.stderr)


def test_every_figure_in_the_readme_follows_from_the_committed_scores():
    folders = ("results", "results/unseen_acic", "results/weak_effects")
    paper, unseen, weak = (Results.read(ROOT / folder).individuals for folder in folders)
    columns = [(paper, "ihdp"), (unseen, "acic2016"), (weak, "acic2017"), (weak, "planted")]
    errors = [results.values(data, "sqrt_pehe") for results, data in columns]
    others = [error.drop(columns=["noflite_auto", "oracle"], errors="ignore").mean() for error in errors]

    def seconds(method):
        made = [entry.cell.made for entry in paper.entries if (entry.data, entry.method) == ("ihdp", method)]
        return np.median([part["fit_seconds"] for part in made])

    years = [], [2016], [2017], []
    expected = [
        *(f"{number}" for error, year in zip(errors, years, strict=True) for number in (*year, len(error))),
        *(f"{error['noflite_auto'].mean():.2f}" for error in errors),
        *(f"{other.min():.2f} ({other.idxmin().replace('_', ' ')})" for other in others),
        "95",
        *(f"{100 * results.values(data, 'cate_coverage')['noflite_auto'].mean():.0f}" for results, data in columns),
        f"{seconds('noflite'):.2f}",
        f"{seconds('noflite_auto'):.1f}",
    ]
    section = (ROOT / "README.md").read_text().partition("## Accuracy and speed")[2].partition("\n## ")[0]
    assert re.findall(r"\d+(?:\.\d+)?(?: \([\w ]+\))?", section.lower()) == expected

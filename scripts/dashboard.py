"""Make a W&B dashboard for the runs of `noflite run wandb=online`: python scripts/dashboard.py ENTITY [PROJECT]."""

import argparse

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

METRICS = ("ll_kde", "sqrt_pehe", "coverage", "log_prob_out_0", "log_prob_out_1")
TRUNCATED = ("ll_kde", "published_ll", "sqrt_pehe", "iou")
SETTINGS = ("hidden", "flow_layers", "mmd", "l1", "l2", "noise_x", "noise_y", "lr")


def dashboard(entity: str, project: str) -> workspaces.Workspace:
    """Lay out the workspace for this W&B entity's project, without saving it.

    Each bar is of a single run, so that no data sets or settings are averaged together.
    """
    tuned = [*(panels.Config(f"model.{name}") for name in SETTINGS), panels.SummaryMetric("validation_ll")]
    columns = [panels.ParallelCoordinatesPlotColumn(quantity) for quantity in tuned]
    sections = {
        "Leaderboard": [panels.BarPlot(title=name, metrics=[name], max_runs_to_show=50) for name in METRICS],
        "Truncation": [panels.LinePlot(title=name, x="tail", y=[f"truncation/{name}"]) for name in TRUNCATED],
        "Tuning": [panels.ParallelCoordinatesPlot(columns=columns)],
        "Training": [panels.LinePlot(title="Losses", x="step", metric_regex="^loss/")],
        "Figures": [panels.MediaBrowser(media_keys=["figures/calibration"])],
    }
    parts = [workspaces.Section(name=name, panels=own, is_open=True) for name, own in sections.items()]
    return workspaces.Workspace(entity=entity, project=project, name="noflite", sections=parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entity")
    parser.add_argument("project", nargs="?", default="noflite")
    arguments = parser.parse_args()
    print(dashboard(arguments.entity, arguments.project).save().url)

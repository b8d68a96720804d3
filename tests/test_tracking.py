"""The real W&B client, offline, with its run files read back."""

import json
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path

import dashboard
import pytest
import wandb
import yaml
from noflite.baselines.constant import Constant
from wandb.proto.wandb_internal_pb2 import Record

from noflite.cli import main
from noflite.report.results import Results

SMALL = ["run", "dataset=ihdp_sim", "replications=2", "out=out"]
BLOCK = 32768


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb_home"))
    yield
    wandb.teardown()


def records(path):
    """A run file is a LevelDB log after a header of 7 bytes."""
    content, place, pending = path.read_bytes(), 7, b""
    while place + 7 <= len(content):
        if BLOCK - place % BLOCK < 7:
            place += BLOCK - place % BLOCK
            continue
        _, size, kind = struct.unpack_from("<IHB", content, place)
        pending, place = pending + content[place + 7 : place + 7 + size], place + 7 + size
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def runs():
    def items(parts):
        return {part.key or ".".join(part.nested_key): json.loads(part.value_json) for part in parts}

    found = []
    for path in Path("out/wandb").glob("offline-run-*/*.wandb"):
        own = list(records(path))
        start = next(record.run for record in own if record.HasField("run"))
        found.append(
            {
                "run": start,
                "folder": path.parent / "files",
                "config": items(start.config.update),
                "history": [items(record.history.item) for record in own if record.HasField("history")],
                "summary": items(part for record in own for part in record.summary.update),
                "status": next(record.exit.exit_code for record in own if record.HasField("exit")),
            }
        )
    return sorted(found, key=lambda run: run["run"].display_name)


def test_it_is_off_by_default():
    script = f"import sys, noflite.cli as c; c.main({[*SMALL, 'model=constant']}); print('wandb' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")


def test_each_job_is_a_run_with_all_that_the_dashboard_shows():
    job = ["model.steps=600", "model.lr=0.01", "metrics=truncation", "experiment=edu_validated", "wandb=offline"]
    assert main(["run", "-m", *SMALL[1:], *job, "seed=0,1"]) == 0
    first, second = runs()
    assert [(run["config"]["seed"], run["status"]) for run in (first, second)] == [(0, 0), (1, 0)]
    assert (first["run"].run_group, first["config"]["model"]["steps"]) == ("edu_validated", 600)
    scores = Results.read(Path("out")).scores_csv().query("seed == 0").groupby("metric").value
    assert first["summary"]["ll_kde"] == pytest.approx(scores.mean()["ll_kde"])

    losses = [row["loss/NofliteNetwork/net"] for row in first["history"] if "step" in row]
    assert len(losses) == 3
    assert losses[0] > losses[-1]
    curve = {row["tail"]: row["truncation/iou"] for row in first["history"] if "tail" in row}
    assert curve[0.05] == pytest.approx(scores.mean()["iou@0.05"])
    table = json.loads(next(first["folder"].rglob("replications*.table.json")).read_text())
    crps = [row[table["columns"].index("crps")] for row in table["data"]]
    assert crps == pytest.approx(list(scores.get_group("crps")))
    assert list(first["folder"].rglob("calibration*.png"))

    logged = {name for row in first["history"] for name in row}
    assert {f"truncation/{name}" for name in dashboard.TRUNCATED} <= logged
    assert set(dashboard.SETTINGS) <= set(first["config"]["model"])
    assert set(dashboard.METRICS) <= set(first["config"]["metrics"]["names"])
    kinds = [type(section.panels[0]).__name__ for section in dashboard.dashboard("someone", "noflite").sections]
    assert kinds[:3] == ["BarPlot", "LinePlot", "ParallelCoordinatesPlot"]


def test_a_crashed_job_is_marked_failed_and_the_next_gets_its_own_run(monkeypatch):
    assert main([*SMALL, "model=constant", "wandb=offline", "dataset=edu"]) == 1
    assert main([*SMALL, "model=oracle", "wandb=offline"]) == 0
    monkeypatch.setattr(Constant, "_fit", lambda *_: 1 / 0)
    assert main([*SMALL, "model=constant", "wandb=offline"]) == 1
    assert [run["status"] for run in runs()] == [1, 1, 0]


@pytest.mark.parametrize("broken", ["wandb.init", "wandb.Table", "wandb.Run.finish"])
def test_a_broken_client_costs_no_result(broken, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(broken, lambda *_, **__: 1 / 0)
        assert main([*SMALL, "model=constant", "wandb=offline"]) == 0
    assert "W&B failed" in capsys.readouterr().err
    assert len(Results.read(Path("out")).entries) == 2


def test_an_outage_falls_back_to_offline(monkeypatch):
    class Down(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path)
            self.send_error(503)

    asked = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Down) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        job = [*SMALL, "model=constant", "wandb=online", "wandb.timeout=1"]
        assert (main(job), asked) == (0, [])  # the environment says offline
        wandb.teardown()
        monkeypatch.delenv("NOFLITE_OFFLINE")
        monkeypatch.delenv("WANDB_MODE")
        assert main([*job, "seed=1"]) == 0
        server.shutdown()
    assert asked
    assert [run["summary"]["scored"] for run in runs()] == [2, 2]


def test_a_missing_key_is_never_asked_for(tmp_path, monkeypatch, capsys):
    for name in ("NOFLITE_OFFLINE", "WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr("wandb.errors.term.can_use_terminput", lambda: True)
    monkeypatch.setattr("wandb.errors.term._terminput", lambda *_, **__: pytest.fail("it prompted"))
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as unused:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{unused.server_port}")
        assert main([*SMALL, "model=constant", "wandb=online"]) == 0
    assert "no API key, so the run is kept offline" in capsys.readouterr().err
    assert [run["summary"]["scored"] for run in runs()] == [2]


def test_a_sweep_is_in_the_project_of_its_runs():
    sweep, run = (files("noflite.conf") / name for name in ("sweeps/noflite.yaml", "wandb/disabled.yaml"))
    assert yaml.safe_load(sweep.read_text())["project"] == yaml.safe_load(run.read_text())["project"]

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: setup quick reproduce extended report bench real-studies gpu-check docs test

setup: .venv/.ready

.venv/.ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("noflite needs Python 3.11 to 3.13: try make PYTHON=python3.13")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[bart,clusters,econml,gpy,wandb,dev]'
	@touch $@

.venv/.peers: .venv/.ready
	$(INSTALL) --editable '.[peers]'
	@touch $@

quick: setup
	$(BIN)/python scripts/reproduce.py quick runs/quick

reproduce: setup
	$(BIN)/python scripts/reproduce.py paper runs/reproduce --compare results

extended: setup
	status=0; for plan in unseen_acic weak_effects ablations; do \
	  $(BIN)/python scripts/reproduce.py $$plan runs/extended/$$plan --compare results/$$plan || status=1; \
	done; exit $$status

report: setup
	for folder in results/unseen_acic results/weak_effects results/ablations results; do $(BIN)/noflite report $$folder || exit 1; done

bench: .venv/.peers
	$(BIN)/python scripts/bench.py
	$(BIN)/python scripts/bench_models.py
	$(BIN)/python scripts/bench_analyst.py

real-studies: .venv/.peers
	$(BIN)/python scripts/real_studies.py

gpu-check: setup
	$(BIN)/python scripts/gpu_check.py

docs: setup
	$(BIN)/mkdocs build

test: setup docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy noflite baselines datasets scripts
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 -q

PYTHON ?= python3
# With EXTRAS=dev,encoders the tests run real pretrained encoders too.
EXTRAS ?= dev
# DVC's stages call the `python` on PATH, and each would compile the package again without a cache.
ACTIVE = PATH="$(CURDIR)/.venv/bin:$$PATH" PYTHONDONTWRITEBYTECODE=
# `dvc repro` runs one stage at a time, mostly on one core. `make run` deals the tasks into lanes,
# a line of stage names each, which run side by side. With large tasks, LANES=1 saves memory.
LANES ?= 3
DEAL = $$2 && $$1 != "download" { if (!($$2 in lane)) lane[$$2] = n++ % $(LANES); \
	line[lane[$$2]] = line[lane[$$2]] " " $$0 } END { for (own in line) print line[own] }

.PHONY: run test lint install

run: install
	@test -d .git || git init -q  # DVC needs a repository, and a source archive is none
	$(ACTIVE) dvc repro download
	@$(ACTIVE) dvc stage list --name-only | awk -F@ '$(DEAL)' \
		| $(ACTIVE) xargs -L 1 -P $(LANES) dvc --wait-for-lock repro --single-item
	$(ACTIVE) dvc repro report
	@echo "The results are in metrics/report.md, and each task's page in results/."

test: install
	$(ACTIVE) OMP_NUM_THREADS=1 pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: install
	$(ACTIVE) ruff check .
	$(ACTIVE) ruff format --check .
	$(ACTIVE) mypy

install: .venv/installed-$(EXTRAS)

.venv/installed-$(EXTRAS): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --disable-pip-version-check -q --no-compile -c constraints.txt -e '.[$(EXTRAS)]'
	touch $@

PYTHON ?= python3
# DVC's stages call the `python` on PATH.
ACTIVE = PATH="$(CURDIR)/.venv/bin:$$PATH"

.PHONY: run test lint install

run: install
	@test -d .git || git init -q  # DVC needs a repository, and a source archive is none
	$(ACTIVE) dvc repro
	@echo "The results are in metrics/report.md, and each task's page in results/."

test: install
	$(ACTIVE) pytest -q

lint: install
	$(ACTIVE) ruff check .
	$(ACTIVE) ruff format --check .
	$(ACTIVE) mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --disable-pip-version-check -q -c constraints.txt -e '.[dev]'
	touch $@

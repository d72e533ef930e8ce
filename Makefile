PYTHON ?= python3
# With EXTRAS=dev,encoders,onnx the tests run real pretrained encoders too.
EXTRAS ?= dev
# DVC's stages call the `python` on PATH, and each would compile the package again without a cache.
ACTIVE = PATH="$(CURDIR)/.venv/bin:$$PATH" PYTHONDONTWRITEBYTECODE=

.PHONY: run test lint install

run: install
	@test -d .git || git init -q  # DVC needs a repository, and a source archive is none
	$(ACTIVE) dvc repro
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

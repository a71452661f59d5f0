PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench clean

# The Python standard library is real text that every machine with Python has.
demo: .venv/with-test
	$(BIN)/hop words -k 20 --format table "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')/**/*.py"

test: .venv/with-test
	$(BIN)/pytest -q --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-experiments
	$(BIN)/python -m experiments all

clean:
	rm -rf .venv dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "HOP needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

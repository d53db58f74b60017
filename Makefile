PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo demo-web test lint

demo: .venv/installed
	$(BIN)/python corpora/demo.py

demo-web: .venv/installed
	$(BIN)/python corpora/demo_web.py

test: .venv/installed-dev
	$(BIN)/python -m compileall -q spamnb # or PYTHONDONTWRITEBYTECODE slows every process
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict spamnb

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

PYTHON ?= python3
BIN := .venv/bin
# Many tests wait on a server, so it takes four workers to keep two cores busy.
WORKERS ?= 4

.PHONY: demo demo-web quick test lint

demo: .venv/installed
	$(BIN)/python corpora/demo.py

demo-web: .venv/installed
	$(BIN)/python corpora/demo_web.py

# The tests that start no server. They keep a core busy each, so there is a worker for each core.
quick: .venv/installed-dev
	$(BIN)/python -m compileall -q spamnb
	PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 POLICY_EXAMPLES=$${POLICY_EXAMPLES:-30} \
		$(BIN)/pytest -q -n auto --dist worksteal --warm -m "not server" tests/unit tests/cli spamnb

test: .venv/installed-dev
	$(BIN)/python -m compileall -q spamnb # or PYTHONDONTWRITEBYTECODE slows every process
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal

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

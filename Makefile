PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo run test fuzz lint bench faults install lock store-fixture

demo: $(INSTALLED)  ## Start a server with an example agent whose traces are being scored
	@$(BIN)/python -m examples.demo $(ARGS)

run: $(INSTALLED)  ## Start an empty server
	@$(BIN)/tracegrade serve $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

fuzz: $(INSTALLED)  ## Fuzz for longer than the tests do, with a new seed
	$(BIN)/python -m tests.fuzz $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: $(INSTALLED)  ## Measure Tracegrade beside its peers
	$(BIN)/python -m benchmarks $(ARGS)

faults: $(INSTALLED)  ## Kill, starve and flood real servers, and check what they kept
	$(BIN)/python -m benchmarks.faults $(ARGS)

store-fixture: $(INSTALLED)  ## Keep a store of this schema, which every later release must open
	$(BIN)/python -m tests.store.write_release

install: $(INSTALLED)

lock:  ## Pin the dependencies again. Needs uv.
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -o requirements.lock

$(INSTALLED): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tracegrade needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	@echo "Installing into .venv. The first time takes a minute or two."
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps -r requirements.lock -e .
	@touch $@

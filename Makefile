PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
# A file's tests stay in one process, since they share its models.
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

.PHONY: run test test-quick test-integration lint setup docs picture bench-history bench-load bench

run: setup
	@$(BIN)/samplecord $(ARGS)

test: setup
	$(PYTEST) $(ARGS)

test-quick: setup
	$(PYTEST) -m 'not slow' $(ARGS)

test-integration: .venv/.integration
	tests/integration/run $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python -m samplecord.strategies.reference > docs/steps.md
	$(BIN)/python -m samplecord.bot.cli.reference docs

picture: setup
	$(BIN)/samplecord try --prompt "Why is the sky blue?" --seed 3 --max-tokens 64 --picture docs/explain.png

bench-history: setup
	$(BIN)/python benchmarks/history.py

bench-load: setup
	PYTHONPATH=tests $(BIN)/python -m benchmarks.load $(ARGS)

bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

setup: .venv/.installed

# Set-up reports on standard error, which leaves `make run ARGS="chat --json"` a clean output.
.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("samplecord needs Python 3.11 or newer: try make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv
	@$(INSTALL) --editable '.[test]' >&2
	@touch $@

.venv/.integration: .venv/.installed
	$(INSTALL) --quiet --editable '.[ray,integration]'
	@touch $@

.venv/.lint: .venv/.installed
	$(INSTALL) --quiet --editable '.[lint]'
	@touch $@

# This compiles llama.cpp for the machine's processor, which takes a while.
.venv/.bench: .venv/.installed
	$(INSTALL) --editable '.[bench]' >&2
	@touch $@

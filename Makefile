# Once .venv is set up, it keeps its Python until another is named.
PYTHON ?= $(or $(and $(wildcard .venv/.installed),$(realpath .venv/bin/python)),python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
# A file's tests stay in one process, since they share its models.
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

.PHONY: run test test-quick test-browser test-integration lint setup docs messages picture bench-history bench-load bench always

run: setup
	@$(BIN)/samplecord $(ARGS)

test: setup
	$(PYTEST) $(ARGS)

test-quick: setup
	$(PYTEST) -m 'not slow' $(ARGS)

test-browser: .venv/.browser
	$(BIN)/python -m pytest tests/bot/web/playground/browser $(ARGS)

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

messages: setup
	$(BIN)/python -m samplecord.bot.cli.messages

picture: setup
	$(BIN)/samplecord try --prompt "Why is the sky blue?" --seed 3 --max-tokens 64 --picture docs/explain.png

bench-history: setup
	$(BIN)/python benchmarks/history.py

bench-load: setup
	PYTHONPATH=tests $(BIN)/python -m benchmarks.load $(ARGS)

bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

setup: .venv/.installed

# The script does nothing if .venv is up to date and was made by this Python.
.venv/.installed: always
	@$(PYTHON) deploy/install.py

.venv/.browser: .venv/.installed
	$(INSTALL) --quiet --editable '.[browser]'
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

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench parity

demo: .venv/.all
	$(BIN)/python examples/demo.py

test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --quiet

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed

parity: .venv/.dev
	$(BIN)/python -m benchmarks.parity

# torch goes in first and alone, so that no other package picks a different build of it.
.venv/.torch: constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) torch
	touch $@

.venv/.all .venv/.dev .venv/.bench: .venv/.%: .venv/.torch setup.cfg
	$(PIP) --editable '.[$*]'
	touch $@

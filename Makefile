PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# The install compiles no bytecode, so without this every process would compile its framework anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint pages docs bench parity gpu-check

demo: .venv/.all
	$(BIN)/python examples/demo.py

test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --quiet

# The same tests, with each of our requirements at the lowest version that setup.cfg allows.
test-lowest: .venv/.dev .venv/lowest
	.venv/lowest/bin/python -m pip install --quiet $$(sed -nE 's/^    ([a-z-]+)>=([0-9.]+).*/\1==\2/p' \
		setup.cfg | grep -vE '^(torch|tensorflow|keras|mkdocs|setuptools)')
	.venv/lowest/bin/python -m pytest --numprocesses 2 --dist loadgroup --quiet

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Rewrites the generated parts of the pages under docs/. `make test` checks that they are current.
pages: .venv/.dev
	$(BIN)/python -m docs.site.generate

docs: pages
	$(BIN)/mkdocs build

bench: .venv/.dev .venv/.peers
	$(PIP) envpool
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.scaling

parity: .venv/.dev
	$(BIN)/python -m benchmarks.parity

# It installs nothing, so that the CUDA builds stay. It uses .venv if there is one.
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m benchmarks.gpu_check $(ARGS)

# torch goes in first, so that no other package picks a different build of it. uv installs the rest,
# since it is faster than pip.
.venv/.base: constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) torch uv
	touch $@

.venv/.all .venv/.dev: .venv/.%: .venv/.base setup.cfg
	$(UV) --editable '.[$*]'
	touch $@

# These peers get a layer of their own over .venv:
# TensorFlow starts more slowly wherever JAX is installed.
.venv/.peers: | .venv/peers
	.venv/peers/bin/python -m pip install --quiet --constraint constraints.txt sbx-rl 'rltools[mkl]'
	touch $@

.venv/peers .venv/lowest: | .venv/.dev
	$(BIN)/python -m venv --without-pip $@
	echo $(CURDIR)/.venv/lib/*/site-packages > $$(echo $@/lib/*/site-packages)/main.pth

# Each target sets up what it needs in .venv, with pip.
PYTHON ?= python3
SAMPLE ?= routing
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(CURDIR)/build/tools/bin:$(PATH)

.PHONY: demo demo-local demo-cluster lint test test-all test-newest bench
.PRECIOUS: .venv/extra-%

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/extra-%: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable ".[$(subst _,-,$*)]"
	@touch $@

demo: .venv/extra-$(SAMPLE)
	.venv/bin/python -m samples.demo $(SAMPLE)

demo-local: .venv/extra-local-model
	.venv/bin/python -m samples.local_model

demo-cluster: .venv/extra-cluster .venv/extra-$(SAMPLE)
	.venv/bin/python -m samples.demo $(SAMPLE) --cluster

lint: .venv/extra-test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test: lint
	.venv/bin/pytest -q -n auto --dist worksteal --timeout 300

test-all: lint .venv/extra-test-all
	.venv/bin/pytest -q -n auto --dist worksteal --timeout 1800 -m ""

# The tap relies on CPython's private names, so its tests also run on the newest CPython. This needs micromamba.
NEWEST := $(CURDIR)/build/newest
NEWEST_TESTS := $(filter-out %/test_other_concurrency.py,$(wildcard tests/ledger/tap/test_*.py)) \
	tests/ledger/runner/test_commands.py tests/ledger/http/test_stacks.py

$(NEWEST)/ready: pyproject.toml
	micromamba create -y -q -p $(NEWEST) -c conda-forge python pip
	$(NEWEST)/bin/python -m pip install --quiet --editable . \
		aiohttp httpx numpy openai psutil pytest pytest-timeout pytest-xdist python-dotenv requests tqdm
	@touch $@

test-newest: $(NEWEST)/ready
	$(NEWEST)/bin/python -m pytest -q -n auto --dist loadfile --timeout 300 $(NEWEST_TESTS)

# The peers bring many packages, so they get an environment of their own.
.venv-bench/ready: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable ".[bench]"
	@touch $@

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(SUITES)

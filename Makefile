# Every target builds the environment that it needs. Only Python 3.11+ and make are required.
PYTHON ?= python3
VENV ?= .venv
# Each worker has a control plane of its own. The tests wait half of the time, so four fill two
# cores. More would starve the bots, whose deadlines are real.
WORKERS ?= 4
NEWEST_PYTHON ?= 3.15
NEWEST := build/python$(NEWEST_PYTHON)
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check

# Of the dependencies few modules are ever imported, so the tests compile those as they go. They
# must keep the result, or each worker and each start of the program would compile it anew.
unexport PYTHONDONTWRITEBYTECODE
test test-engine: INSTALL_FLAGS := --no-compile

.PHONY: help demo test test-engine test-image test-newest newest golden picture lint format bench pins

help: ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

demo: $(VENV)/.run ## Show the bundled incidents; needs no cluster and no Slack
	@$(BIN)/whypending demo

test: $(VENV)/.dev ## Run every test, against a real control plane from conda-forge
	$(BIN)/python -m pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

test-engine: $(VENV)/.dev ## Run the engine's tests alone; needs no servers
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal tests/engine $(ARGS)

test-image: $(VENV)/.dev ## Build the image, and run the chart on a real kubelet; needs root and buildah
	$(BIN)/python -m pytest --capture=no --verbose tests/image/on_a_kubelet.py $(ARGS)

# Logins and TLS are in tests/cache. The wheel is the same for every Python, so it is built once.
test-newest: $(NEWEST)/.ready ## Run the command line's tests on the newest Python, from conda-forge
	$(NEWEST)/bin/python -m pytest -n $(WORKERS) --dist loadfile --ignore tests/cli/test_installed.py \
		tests/cli tests/cache/test_connections.py tests/cache/test_login.py $(ARGS)

newest: $(NEWEST)/.ready

picture: $(VENV)/.dev ## Draw the README's picture again, from the demo
	$(BIN)/python -m tests.cli.draw_picture

golden: $(VENV)/.dev ## Rewrite the golden files, after an intended change to a report or message
	$(BIN)/python -m pytest tests/golden tests/timelines --update-golden

lint: $(VENV)/.dev ## Check style, formatting, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev ## Format the code and sort its imports
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(VENV)/.dev ## Measure speed and memory on large clusters
	$(BIN)/python -m benchmarks $(ARGS)

pins: ## Pin the newest dependencies that pyproject.toml allows
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet .
	build/pins/bin/pip freeze --exclude whypending > requirements.txt
	build/pins/bin/pip install --quiet '.[dev]'
	{ echo '-r requirements.txt'; build/pins/bin/pip freeze --exclude whypending \
		| grep -vxFf requirements.txt; } > requirements-dev.txt
	sed -i '/^cel-expr-python=/s/$$/; python_version < "3.15"/' requirements.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml requirements.txt | $(BIN)/pip
	$(PIP) install $(INSTALL_FLAGS) -r requirements.txt --editable .
	@touch $@

$(VENV)/.dev: requirements-dev.txt $(VENV)/.run
	$(PIP) install $(INSTALL_FLAGS) -r requirements-dev.txt
	@touch $@

# Few of the modules are ever imported, so compiling them all would be wasted.
$(NEWEST)/.ready: $(VENV)/.dev
	bin=$$($(BIN)/python -c 'from tests.lab import install; print(install("python=$(NEWEST_PYTHON)"))') \
		&& $(MAKE) $(NEWEST)/.dev VENV=$(NEWEST) PYTHON="$$bin/python" INSTALL_FLAGS=--no-compile
	@touch $@

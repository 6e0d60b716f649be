PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CONSTRAINTS ?= constraints.txt
PIP := $(BIN)/python -m pip install
IS_NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'

.PHONY: demo test test-oldest lint docs notebooks check-notebooks check-install environment

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n 2

test-oldest:
	$(MAKE) test VENV=.venv-oldest CONSTRAINTS=constraints-oldest.txt

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: $(VENV)/.installed-dev
	$(BIN)/sphinx-build -q -E -W --keep-going docs build/html

# On a busy machine, threads that wait for each other make a notebook many times slower.
notebooks: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python notebooks/refresh.py

check-notebooks: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python notebooks/refresh.py --check

check-install: $(VENV)/.installed-dev
	bash .ci/check-install $(VENV)

# An environment that an older Python left behind is made anew.
environment:
	@$(BIN)/python $(IS_NEW_ENOUGH) 2>/dev/null && exit; \
	$(PYTHON) $(IS_NEW_ENOUGH) || { \
		echo "skpacbayes needs Python 3.11 or later, and $(PYTHON) is $$($(PYTHON) -V 2>&1)."; \
		echo "Name another, as in: make demo PYTHON=python3.12"; exit 1; }; \
	$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)

# The pinned torch has no wheel on some platforms. The demo runs on any that the package accepts.
$(VENV)/.installed: setup.cfg $(CONSTRAINTS) | environment
	@echo "Installing into $(VENV), which takes a few minutes the first time..."
	$(PIP) --constraint $(CONSTRAINTS) --editable . || $(PIP) --editable .
	@touch $@

$(VENV)/.installed-dev: setup.cfg $(CONSTRAINTS) | environment
	@echo "Installing into $(VENV), which takes a few minutes the first time..."
	$(PIP) --quiet --constraint $(CONSTRAINTS) --editable '.[dev]'
	@touch $@ $(VENV)/.installed

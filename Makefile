PYTHON ?= python3
VENV ?= .venv
NNUNET ?= .venv-nnunet
BIN := $(VENV)/bin

.PHONY: demo test lint benchmark

demo: $(VENV)/.installed
	$(BIN)/hepatree demo -o demo --overwrite

test: $(VENV)/.installed-dev
	$(BIN)/pytest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: $(VENV)/.installed $(NNUNET)/.installed
	$(BIN)/python benchmarks/run.py --nnunet-python $(NNUNET)/bin/python

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

# The peer that the benchmark times lives apart from the product.
$(NNUNET)/.installed: benchmarks/nnunet.txt
	$(PYTHON) -m venv $(NNUNET)
	$(NNUNET)/bin/pip install --quiet -r $<
	touch $@

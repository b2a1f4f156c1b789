VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
NNUNET ?= .venv-nnunet
SLICER := .venv-slicer
SLICER_PYTHON ?= python3.13
BIN := $(VENV)/bin
# Libraries are compiled when first imported. Many container images forbid keeping that, and each process would repeat it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint benchmark python

demo: $(VENV)/.installed
	$(BIN)/hepatree demo -o demo --overwrite

test: CHOSEN = -m "not slow"
test test-all: $(VENV)/.installed-dev $(SLICER)/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(CHOSEN)

lint: $(VENV)/.installed-dev node_modules/.package-lock.json
	npm run --silent lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: $(VENV)/.installed-dev $(NNUNET)/.installed
	$(BIN)/python benchmarks/run.py --nnunet-python $(NNUNET)/bin/python

python:
	@$(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null || \
	  { echo "Install Python $(VERSION), so that python$(VERSION) runs it, or name it: make PYTHON=/its/path" >&2; exit 1; }

$(VENV)/.installed: pyproject.toml constraints.txt .python-version | python
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent

# 3D Slicer's library has no wheel for our Python. Without one that it has, its tests skip.
$(SLICER)/.installed: tests/slicer.txt
	if PYENV_VERSION=3.13 $(SLICER_PYTHON) -m venv --clear $(SLICER); then \
	  $(SLICER)/bin/pip install --quiet --no-compile -r $< && touch $@; fi

# The peer that the benchmark times lives apart from the product.
$(NNUNET)/.installed: benchmarks/nnunet.txt .python-version | python
	$(PYTHON) -m venv --clear $(NNUNET)
	$(NNUNET)/bin/pip install --quiet -r $<
	touch $@

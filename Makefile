# Each target first sets up a virtual environment, and again whenever pyproject.toml changes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Compiling only the modules that are imported halves the time of an install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint notebooks

demo: $(VENV)/installed
	$(BIN)/ope demo
	$(BIN)/ope generate logistic --logger contextual -o $(VENV)/logs.parquet
	$(BIN)/ope evaluate $(VENV)/logs.parquet

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --dist worksteal

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: $(VENV)/installed-dev
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -e '.[dev]'
	touch $@ $(VENV)/installed

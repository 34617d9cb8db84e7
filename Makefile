# Each target first sets up a virtual environment, and again whenever pyproject.toml changes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOORS ?= .venv-floors
HILLSTROM ?= $(abspath ../shared/data/hillstrom/hillstrom.csv)
# Compiling only the modules that are imported halves the time of an install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-floors lint docs notebooks

demo: $(VENV)/installed
	$(BIN)/ope demo
	$(BIN)/ope generate logistic --logger contextual -o $(VENV)/logs.parquet
	$(BIN)/ope evaluate $(VENV)/logs.parquet

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --dist worksteal

# The tests again, with every dependency at the oldest version that pyproject.toml allows.
test-floors: $(FLOORS)/installed
	$(FLOORS)/bin/pytest -n auto --dist worksteal

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The reference for flags and JSON, from the code.
docs: $(VENV)/installed
	$(BIN)/python docs/generate.py

notebooks: $(VENV)/installed-dev
	HILLSTROM=$(HILLSTROM) $(BIN)/jupyter execute --inplace notebooks/*.ipynb

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -e '.[dev]'
	touch $@ $(VENV)/installed

$(FLOORS)/installed: pyproject.toml
	$(PYTHON) -m venv $(FLOORS)
	$(PYTHON) -c 'import tomllib; project = tomllib.load(open("$<", "rb"))["project"]; \
	print(*project["dependencies"], *project["optional-dependencies"]["dask"], sep="\n")' \
	> $(FLOORS)/allowed.txt
	sed 's/>=/==/' $(FLOORS)/allowed.txt > $(FLOORS)/floors.txt
	$(FLOORS)/bin/pip install --quiet --no-compile -r $(FLOORS)/floors.txt -e '.[dev]'
	touch $@

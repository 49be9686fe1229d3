# Each target makes the virtual environment that it needs. PYTHON chooses the interpreter.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet

# Tests start hundreds of interpreters, which should not each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo test test-checked lint bench interop package soak clean
.PRECIOUS: $(VENV)/.%

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) "pip>=25.1"
	$(PIP) --group build
	$(PIP) --no-build-isolation --editable .
	touch $@

$(VENV)/.%: $(VENV)/installed
	$(PIP) --group $*
	touch $@

# A stale extension would win over an edited source file.
build: $(VENV)/installed
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build $(VENV)/.demo
	$(BIN)/python examples/demo.py

test: build $(VENV)/.test
	$(BIN)/python -m pytest -n 4 $(ARGS)

test-checked: $(VENV)/.test
	SHMSENTINEL_BUILD=checked $(BIN)/python setup.py --quiet build_ext --inplace --force
	$(BIN)/python -m pytest -n 4 $(ARGS); status=$$?; \
	$(BIN)/python setup.py --quiet build_ext --inplace --force; exit $$status

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: build $(VENV)/.test $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

interop: build $(VENV)/.test
	$(BIN)/python -m pytest tests/interop -o python_files='interop_*.py' $(ARGS)

package: build $(VENV)/.test $(VENV)/.package
	$(BIN)/python -m tests.docs.package $(ARGS)

soak: build $(VENV)/.test
	$(BIN)/python -m tests.soak $(ARGS)

clean:
	rm -rf build dist $(VENV) *.egg-info
	find shmsentinel -name '*.so' -delete

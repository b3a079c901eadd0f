# Everything runs in one environment, so torch is installed once.
PYTHON ?= python3
export VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test benchmarks install

demo: $(READY)
	$(BIN)/harness run --method all --dataset demo --budget smoke --out .demo

test: $(READY)
	$(BIN)/tox

benchmarks: $(READY)
	$(BIN)/pytest tests/benchmarks

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --editable '.[dev]'
	touch $@

# Everything runs in one environment, so torch is installed once.
PYTHON ?= python3
export VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test benchmarks install constraints

demo: $(READY)
	$(BIN)/harness run --method all --dataset demo --budget smoke --out .demo

test: $(READY)
	$(BIN)/tox

benchmarks: $(READY)
	$(BIN)/pytest tests/benchmarks

install: $(READY)

# Upgrades every library and records the new versions, less the CUDA libraries that torch pins itself.
# Commit them once `make test` passes.
constraints: $(READY)
	$(BIN)/pip install --upgrade --upgrade-strategy eager --editable '.[dev]'
	echo '# The tested versions, which make and CI install. `make constraints` rewrites this file.' > constraints.txt
	$(BIN)/pip freeze --exclude-editable | grep -Ev '^(nvidia-|cuda-|triton=)' >> constraints.txt

# As variables, the constraints also reach the environment in which pip builds the package.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt $(BIN)/pip install --editable '.[dev]'
	touch $@

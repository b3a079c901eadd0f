# Everything runs in one environment, so torch is installed once.
PYTHON ?= python$(shell cat .python-version)
export VENV ?= .venv
BIN := $(VENV)/bin
USABLE := $(VENV)/.installed-to-use
READY := $(VENV)/.installed

.PHONY: demo test benchmarks install constraints test-lowest gpu-bundle gpu-check

demo: $(USABLE)
	$(BIN)/harness run --method all --dataset demo --budget smoke --out .demo

test: $(READY)
	$(BIN)/tox

# The tests, with each library at the lowest version that pyproject.toml allows.
LOWEST ?= .venv-lowest
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/pip install --constraint $(LOWEST)/lowest.txt --editable '.[dev]'
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(LOWEST)/bin/pytest -n 2 --dist loadgroup

# For the machine with the GPU: make gpu-bundle FOR_PYTHON=3.12 FOR_TORCH=2.11
gpu-bundle: $(READY)
	$(BIN)/python -m tests.gpu.bundle $(FOR_PYTHON:%=--python %) $(FOR_TORCH:%=--torch %)

# It needs only PYTHON with torch, and the bundle. One part: make gpu-check PARTS=tests
gpu-check: PYTHON = python3
gpu-check:
	$(PYTHON) tests/gpu/check.py $(DEVICE:%=--device %) $(PARTS)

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
PIP := PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt $(BIN)/pip

# Python compiles the few modules that are imported, which is far quicker than compiling them all.
$(USABLE): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --no-compile --editable .
	touch $@

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --editable '.[dev]'
	touch $@ $(USABLE)

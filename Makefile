PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
INSTALLED := $(VENV)/.installed
READY := $(VENV)/.ready

# The scheduler's messages differ between patch releases, so this one is named exactly.
KUBERNETES := 1.34.3
export K8S_BIN ?= $(CURDIR)/.tools/kubernetes-$(KUBERNETES)/bin
export AXE ?= $(CURDIR)/.tools/axe/node_modules/axe-core/axe.min.js

SLOW := $(wildcard tests/e2e/*/test_upgrade.py tests/e2e/*/test_chaos.py) tests/e2e/slurm/test_why.py

.PHONY: demo test test-image-python test-lowest lint format check-wheel testbed-tools e2e-kubernetes e2e-prometheus e2e-slurm e2e-browser e2e-slow e2e-node chaos pins

demo: $(INSTALLED)
	@$(BIN)/nodeward demo

test: $(READY)
	$(BIN)/pytest -q

IMAGE_PYTHON := $(shell sed -n '/^FROM python:/{s/^FROM python:\([0-9.]*\).*/\1/p;q}' Dockerfile)
UV := $(BIN)/uv --quiet --system-certs
test-image-python: $(READY)
	test -x .tools/python-$(IMAGE_PYTHON)/bin/python || micromamba create --yes --quiet \
		--prefix $(CURDIR)/.tools/python-$(IMAGE_PYTHON) --override-channels --channel conda-forge python=$(IMAGE_PYTHON)
	$(UV) venv --clear --python .tools/python-$(IMAGE_PYTHON)/bin/python .tools/$@
	$(UV) pip install --python .tools/$@ --compile-bytecode -r requirements-dev.txt -e .
	.tools/$@/bin/pytest -q -p no:cacheprovider

test-lowest: $(READY)
	$(UV) venv --clear --python $(BIN)/python .tools/$@
	$(UV) pip install --python .tools/$@ --compile-bytecode --resolution lowest-direct --only-binary :all: --no-binary nodeward -e '.[dask]'
	$(UV) pip install --python .tools/$@ --compile-bytecode --group dev
	.tools/$@/bin/pytest -q -p no:cacheprovider

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

check-wheel: $(READY)
	.ci/check-wheel

testbed-tools: $(K8S_BIN)/helm $(AXE)

e2e-kubernetes: $(READY) $(K8S_BIN)/helm
	$(BIN)/pytest -q $(filter-out $(SLOW),$(wildcard tests/e2e/test_*.py tests/e2e/repair/test_*.py))

e2e-prometheus: $(READY)
	@command -v promtool >/dev/null || { echo "Install prometheus and promtool." >&2; exit 1; }
	$(BIN)/pytest -q tests/e2e/prometheus/test_*.py

e2e-slurm: $(READY)
	$(BIN)/pytest -q $(filter-out $(SLOW),$(wildcard tests/e2e/slurm/test_*.py))

e2e-browser: $(READY) $(K8S_BIN)/helm $(AXE)
	$(BIN)/pytest -q tests/e2e/browser/test_*.py

e2e-slow: $(READY) $(K8S_BIN)/helm
	$(BIN)/pytest -q $(SLOW)

# As root on Debian, in a checkout that others may read.
# The image's layers and the node's disk are kept in .tools/node.
NODE_PACKAGES := buildah gcc libc6-dev mmdebstrap openssh-client openssl qemu-system-x86 qemu-utils socat
e2e-node: $(READY) $(K8S_BIN)/helm
	dpkg --status $(NODE_PACKAGES) >/dev/null 2>&1 || { apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(NODE_PACKAGES) >/dev/null; }
	$(BIN)/pytest -q --durations=0 --durations-min=10 tests/e2e/node/test_*.py

REPAIRS ?= 200
SIMULATED_REPAIRS ?= 100000
SEED ?= 1
chaos: $(READY) $(K8S_BIN)/helm
	$(BIN)/python -m tests.simulation.chaos --repairs $(SIMULATED_REPAIRS) --seed $(SEED)
	$(BIN)/python -m tests.e2e.repair.chaos --repairs $(REPAIRS) --seed $(SEED)
	$(BIN)/python -m tests.e2e.slurm.chaos --repairs $(REPAIRS) --seed $(SEED)

# The product alone, from wheels. Python compiles what is imported, which is a small part of it.
$(INSTALLED): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --only-binary=:all: --no-compile -c requirements-dev.txt -e .
	touch $@

# The tests start many processes, which should find everything compiled.
$(READY): $(INSTALLED)
	$(PIP) --no-compile -r requirements-dev.txt
	$(BIN)/python -m compileall -qq -j0 $(VENV)/lib src
	touch $@

$(AXE):
	npm install --silent --no-package-lock --prefix .tools/axe axe-core@4.14.1

$(K8S_BIN)/helm:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set K8S_BIN." >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(dir $(K8S_BIN)) --override-channels --channel conda-forge \
		kubernetes-server=$(KUBERNETES) kubernetes-client=$(KUBERNETES) etcd kubernetes-helm

# Pins the newest versions that pyproject.toml allows.
pins:
	rm -rf $(VENV) && $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --group dev -e '.[dask]'
	{ echo '# Exact versions for development. `make pins` writes this file.'; \
	  $(BIN)/pip freeze --exclude-editable; } > requirements-dev.txt

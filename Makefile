# Each target does its own set-up, and says what it installs. It needs Python 3.15 or later.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DELETE_ON_ERROR:
# There is one lab on a machine.
.NOTPARALLEL:

PYTHON ?= python3
LINK := .cache/collections/ansible_collections/headroom/kubelet
LAB := .venv/bin/python -m tests.lab.harness
PYTEST := .venv/bin/pytest
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check --requirement

# ansible-core 2.22 imports DSA at each start, which cryptography 51 deprecates.
export PYTHONWARNINGS := ignore:DSA is deprecated
# For the commands that make starts outside the lab, whose own settings name the same collections.
IN_PLACE := PATH="$(CURDIR)/.venv/bin:$$PATH" ANSIBLE_COLLECTIONS_PATH="$(CURDIR)/.cache/collections"
# Runs a command on a new lab, and takes the lab down however that ends.
ON_NEW_LAB := trap '$(LAB) down' EXIT; $(LAB) up; $(LAB) run

.PHONY: help check test packaging browser scenario demo down bench differential kills exhaustive docs
.PHONY: tools controllers lab root

help:
	@echo "Targets marked * start a cluster in containers, and need root: sudo make TARGET"
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/\1\t\2/p' Makefile | expand -t 15

check: tools ##   Lint, types, import layers and unit tests
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache
	$(IN_PLACE) ansible-lint --offline
	$(IN_PLACE) pytest --quiet tests/unit

test: root check packaging browser scenario ## * check, packaging, browser and scenario: all that CI runs

packaging: tools .cache/venvs/linters/.ready ##   The tarball, Galaxy's importer, the docs' lint and the sanity tests
	$(PYTEST) --quiet tests/packaging

browser: tools ##   The HTML report in Chromium
	@command -v chromium chromium-browser >/dev/null || { \
	  echo "Installing on this machine, with apt-get, which needs root: chromium"; \
	  apt-get update -qq; \
	  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null; }
	$(PYTEST) --quiet tests/browser

# Molecule holds back a command's output until it ends, so pytest runs after it, on the lab that it leaves.
scenario: lab controllers ## * Molecule's scenario, then the tests on the lab
	trap '$(LAB) down' EXIT; \
	$(LAB) run molecule destroy; \
	$(LAB) run molecule test --destroy=never; \
	$(LAB) run pytest tests/lab -m "not exhaustive" --durations=10

demo: lab ## * Roll a reservation out on a new cluster, and leave it up
	$(LAB) up
	$(LAB) run ansible-playbook headroom.kubelet.rollout --extra-vars @tests/lab/demo.yml
	@printf '%s\n' "The lab is still up. As root:" \
	  "  $(LAB) run kubectl get nodes" \
	  "  $(LAB) run ansible-playbook headroom.kubelet.plan -e kubelet_reservation_profile=gke" \
	  "  $(LAB) run ansible-playbook headroom.kubelet.audit" \
	  "  $(LAB) run ansible-playbook headroom.kubelet.rollback" \
	  "  $(LAB) on worker1 'cat /var/lib/kubelet/config.yaml'" \
	  "  make down"

down: root tools ## * Remove the cluster, and keep what was built for it
	$(LAB) down

bench: lab ## * The benchmarks. For only some: make bench BENCH="rollout --runs 1"
	$(LAB) build --bench
	$(ON_NEW_LAB) python -m tests.benchmarks $(BENCH)

differential: lab ## * Compare the model with real kubelets, at length
	$(ON_NEW_LAB) pytest tests/lab/test_differential.py -m exhaustive

kills: lab ## * Kill rollouts and resume them, at length
	$(ON_NEW_LAB) pytest tests/lab/test_kills.py -m exhaustive

exhaustive: lab ## * differential, kills and the other long tests
	$(ON_NEW_LAB) pytest tests/lab -m exhaustive

docs: tools ##   Generate docs/variables.md and docs/problems.md
	.venv/bin/python -m tests.packaging.variables
	.venv/bin/python -m tests.packaging.problems

# Set-up

root:
	@[ "$$(id -u)" = 0 ] || { echo "The lab's containers and namespaces need root: sudo make $(MAKECMDGOALS)" >&2; exit 1; }

tools: .venv/.ready
	@[ -L $(LINK) ] || { mkdir -p $(dir $(LINK)); ln -s ../../../.. $(LINK); }

lab: root tools
	$(LAB) build

# Built beforehand, as there is no network inside the lab.
controllers: .cache/venvs/clientless/.ready

.venv/.ready: .python-version requirements.txt requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Python is too old: make PYTHON=python3.15")'
	@echo "Installing into .venv, from PyPI: the tools in requirements-dev.txt"
	$(PYTHON) -m venv --clear .venv
	.venv/bin/python $(PIP_INSTALL) requirements-dev.txt
	@touch $@

.cache/venvs/%/.ready: tests/packaging/environments/%.txt
	@echo "Installing into $(@D), from PyPI: the packages in $<"
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python $(PIP_INSTALL) $<
	@touch $@

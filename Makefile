STACK ?= dev
PYTHON = python3

VENV := .venv/bin/python
SETUP := $(VENV) -P -m kubewright.tools.setup
INSTALLED := .venv/.installed
PACKAGES := components model operations stacks tools
FILES = $(PACKAGES) __main__.py

# At a terminal, Pulumi asks before it changes any stack but the throwaway one.
YES = $$([ '$(STACK)' != dev ] && [ -t 0 ] && [ -t 1 ] || echo --yes)

# mypy and import-linter cannot follow the package-dir mapping in pyproject.toml. They get the layout of the wheel in symlinks.
TYPED := .mypy_cache/source

JOURNAL := .pytest_cache/test-all

# Two workers, each in a lab of its own, since tests take fixed addresses. tests/conftest.py divides the tests.
IN_LANES := $(VENV) -m tests.lab pytest --dist loadgroup --no-loadscope-reorder --tx '2*popen//python=python -m tests.lab python'

.PHONY: help setup up kubeconfig destroy lint mypy imports layout bytecode test test-all soak bench test-tools
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

setup: bytecode ## Install what STACK (default: dev) needs
	@$(SETUP) --stack '$(STACK)'

up: setup ## Create or update STACK's cluster, and write its kubeconfig
	@. ./activate && exec pulumi up --stack '$(STACK)' $(YES)
	@$(SETUP) --stack '$(STACK)' --credentials

kubeconfig: $(INSTALLED) ## Write STACK's kubeconfig again, and make it the current one
	@$(SETUP) --stack '$(STACK)' --credentials

destroy: $(INSTALLED) ## Delete STACK's machines
	@. ./activate && exec pulumi destroy --stack '$(STACK)' $(YES)
	@$(SETUP) --stack '$(STACK)' --credentials

lint: mypy imports ## Run ruff, mypy and import-linter
	$(VENV) -m ruff check .
	$(VENV) -m ruff format --check .

layout: $(INSTALLED)
	@mkdir -p $(TYPED)/kubewright
	@for name in $(PACKAGES); do ln -sfn ../../../$$name $(TYPED)/kubewright/$$name; done
	@ln -sfn ../../../__main__.py $(TYPED)/kubewright/__main__.py

imports: layout
	cd $(TYPED) && ../../.venv/bin/lint-imports --no-cache --no-logo ../../pyproject.toml

mypy: layout ## Type-check FILES (default: all source)
	cd $(TYPED) && ../../$(VENV) -m mypy --config-file ../../pyproject.toml --cache-dir .. \
		$(if $(filter file,$(origin FILES)),,--follow-imports silent) $(addprefix kubewright/,$(FILES))

test: lint test-tools ## Install what the tests need, lint, and run all but the slow tests
	$(IN_LANES) -m "not slow" $(ARGS)

test-all: lint test-tools ## The same, with the slow tests. RESUME=1 leaves out the modules that have passed
	@$(if $(RESUME),,rm -f $(JOURNAL))
	$(IN_LANES) -m "not soak" --journal=$(JOURNAL) $(ARGS)

soak: test-tools ## Random edits, kills and failing machines on live clusters
	$(VENV) -m tests.lab pytest -m soak tests/soak $(ARGS)

bench: test-tools ## Time Kubewright beside its baselines
	$(VENV) -m tests.lab python -m tests.bench $(ARGS)

test-tools: bytecode
	@$(VENV) -m compileall -q tests
	@$(VENV) -m tests.install
	@$(VENV) -m tests.addons.charts

# pip does this for a wheel only. Under PYTHONDONTWRITEBYTECODE, the program and every step would each compile it all.
bytecode: $(INSTALLED)
	@$(VENV) -m compileall -q -x examples $(PACKAGES)

$(INSTALLED): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	@echo "Installing Python packages into .venv"
	@test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	@$(VENV) -m pip install --quiet --disable-pip-version-check --requirement requirements.txt
	@$(VENV) -m pip install --quiet --disable-pip-version-check --no-build-isolation --editable .
	@touch $@

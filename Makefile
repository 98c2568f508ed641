# Each target makes the virtual environment that it needs. ARGS goes to its command.

PYTHON ?= python3
VENV ?= .venv
RUN = $(VENV)/bin/python
INSTALL = $(RUN) -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt

.PHONY: demo test lint bench chaos

demo: $(VENV)/.base
	$(RUN) manage.py demo $(ARGS)

test: $(VENV)/.dev
	$(RUN) -m tests.run $(ARGS)

lint: $(VENV)/.dev
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(VENV)/bin/lint-imports
	$(RUN) manage.py makemigrations --check --dry-run --settings tests.settings

bench: $(VENV)/.dev
	$(RUN) -m tests.benchmarks $(ARGS)

chaos: $(VENV)/.dev
	$(RUN) -m tests.chaos $(ARGS)

$(RUN):
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed. Name one: make demo PYTHON=python3.13")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(RUN)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(RUN)
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.base

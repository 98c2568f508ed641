# Each target makes the virtual environment that it needs. ARGS goes to its command.

PYTHON ?= python3
VENV ?= .venv
RUN = $(VENV)/bin/python
NEWEST = .venv-newest
LATEST = .venv-latest
CELERY_oldest = celery==5.3.0 kombu==5.3.0 billiard==4.1.0 redis==4.6.0
CELERY_newest = celery
LOWEST = .venv-lowest
# Between them, these reach every dependency. The install test would install the newest versions.
LOWEST_TESTS = tests/api tests/client tests/hosts tests/integrations tests/management tests/store \
	tests/browser/test_filtering.py tests/browser/test_journeys.py tests/browser/test_live.py \
	tests/dashboard/test_filters.py tests/monitor/test_bitmaps.py tests/monitor/test_index_keys.py \
	tests/scheduling/test_schedules.py tests/worker/test_executors.py tests/worker/test_running.py \
	--deselect tests/hosts/test_install.py
# Installs into the environment that holds the target. .ci/run replaces it with uv.
PIP_INSTALL = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile
INSTALL = $(PIP_INSTALL) --constraint constraints.txt

# Container images often set this. Each process that a test starts would compile Django again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench chaos celery-matrix lowest latest firefox release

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

celery-matrix: .venv-celery-oldest/.matrix .venv-celery-newest/.matrix
	for environment in $(^D); do \
		BACKWAVE_TEST_NO_SKIPS=1 BACKWAVE_TEST_CELERY_MATRIX=1 $$environment/bin/python -m tests.run \
			--with-release tests/celery_fleet/test_*.py tests/celery_fleet/matrix_only.py $(ARGS) || exit; \
	done

lowest: $(LOWEST)/.dev
	BACKWAVE_TEST_NO_SKIPS=1 $(LOWEST)/bin/python -m tests.run $(LOWEST_TESTS) $(ARGS)

latest: $(LATEST)/.dev
	BACKWAVE_TEST_NO_SKIPS=1 PATH="$(CURDIR)/$(LATEST)/bin:$$PATH" python -m tests.run $(ARGS)

# It needs Firefox on the PATH, such as Debian's firefox-esr.
firefox: $(LATEST)/.dev
	BACKWAVE_TEST_NO_SKIPS=1 PATH="$(CURDIR)/$(LATEST)/bin:$$PATH" python -m pytest tests/browser/firefox_only.py

release: lint celery-matrix lowest latest firefox
	BACKWAVE_TEST_NO_SKIPS=1 $(RUN) -m tests.run --release
	$(RUN) -m tests.chaos
	$(RUN) -m tests.benchmarks

$(RUN):
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed. Name one: make demo PYTHON=python3.13")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(RUN)
	$(INSTALL) --editable '.[api,metrics]'
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(RUN)
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.base

# The same packages with the newest supported Django, which needs a newer Python.
$(NEWEST)/.dev: pyproject.toml constraints.txt
	python="$$(.ci/newer-python)" && "$$python" -m venv $(NEWEST)
	grep -iv '^django==' constraints.txt >$(NEWEST)/constraints.txt
	$(PIP_INSTALL) --constraint $(NEWEST)/constraints.txt --editable '.[dev]' 'django>=6.1,<6.2'
	touch $@

# That Django again, with the latest Python and PostgreSQL from conda-forge.
$(LATEST)/.dev: pyproject.toml constraints.txt
	micromamba create --yes --quiet --prefix $(CURDIR)/$(LATEST) --channel conda-forge python=3.14 postgresql=18 geckodriver pip
	grep -iv '^django==' constraints.txt >$(LATEST)/constraints.txt
	$(PIP_INSTALL) --constraint $(LATEST)/constraints.txt --editable '.[dev]' selenium 'django>=6.1,<6.2'
	touch $@

# The same packages with the oldest or the newest allowed Celery, and what only its matrix needs.
.venv-celery-%/.matrix: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	grep -ivE '^(celery|kombu|billiard|redis)==' constraints.txt >$(@D)/constraints.txt
	$(PIP_INSTALL) --constraint $(@D)/constraints.txt --editable '.[dev]' gevent django-celery-beat $(CELERY_$*)
	touch $@

# Each direct dependency at the lowest version that pyproject.toml allows.
$(LOWEST)/.dev: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) tests/lowest.py >$(LOWEST)/constraints.txt
	$(PIP_INSTALL) --constraint $(LOWEST)/constraints.txt --editable '.[dev]'
	touch $@

PYTHON ?= python3
VENV := .venv
TOOLCHAIN := build/toolchain/installed
PRODUCT := $(shell find -L swlink -type f ! -name '*.pyc')
PYTEST := $(VENV)/bin/pytest -q -n auto
SEEDS ?= 300

.PHONY: demo test test-zipapp lint bench differential setup packages clean

demo: setup
	$(VENV)/bin/python -m tests.benchmarks.demo

test: setup
	$(PYTEST)

# The end-to-end tests again, through the zipapp on the oldest and the newest Python.
test-zipapp: setup dist/swlink.pyz build/python-oldest build/python-newest
	SWLINK_TEST_PYTHON=build/python-oldest/bin/python LC_ALL=C $(PYTEST) tests/end_to_end
	SWLINK_TEST_PYTHON=build/python-newest/bin/python $(PYTEST) tests/end_to_end

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: setup dist/swlink.pyz
	$(VENV)/bin/python -m tests.benchmarks.loads
	$(VENV)/bin/python -m tests.benchmarks.speed

differential: setup
	SWLINK_TEST_SEEDS=$(SEEDS) $(PYTEST) tests/end_to_end/test_differential.py

dist/swlink.pyz: $(PRODUCT)
	rm -rf build/zipapp
	mkdir -p build/zipapp dist
	tar -ch --exclude=__pycache__ swlink | tar -x -C build/zipapp
	cp swlink/__main__.py build/zipapp
	$(PYTHON) -m zipapp build/zipapp --python '/usr/bin/env python3' --output $@
	chmod a+x $@

setup: $(VENV)/installed $(TOOLCHAIN)

packages:
	@.ci/install-packages

$(VENV)/installed: pyproject.toml | packages
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@

$(TOOLCHAIN): $(shell find fixtures/toolchain -type f) | packages
	fixtures/toolchain/install.sh $(@D)

build/python-oldest:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge python=3.6

build/python-newest:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge python

clean:
	rm -rf $(VENV) build dist swlink.egg-info

PYTHON ?= python3
VENV := .venv
TOOLCHAIN := build/toolchain/installed
PRODUCT := $(shell find -L swlink -type f ! -name '*.pyc')
PYTEST = $(VENV)/bin/pytest -q -n auto --dist worksteal --every $(EVERY)
SEEDS ?= 300
CLONES ?= build/clones
# Of each test's cases, take only every so many.
EVERY ?= 1
# Many programs each, at several levels of optimisation.
LONG := tests/soundness $(patsubst %,tests/end_to_end/test_%.py,never_wrong dma differential csmith)

.PHONY: demo test test-long test-zipapp test-old-ld lint bench soundness differential real-code corpus setup packages clean

demo: setup
	$(VENV)/bin/python -m tests.benchmarks.demo

test: setup
	$(PYTEST) $(addprefix --ignore=,$(LONG))

test-long: setup
	$(PYTEST) $(LONG)

# The end-to-end tests again, through the zipapp on the oldest Python. The newest has no bytecode in
# it and starts slowly, so it runs the tests that use each command.
test-zipapp: setup build/python-oldest build/python-newest dist/swlink.pyz
	SWLINK_TEST_PYTHON=build/python-oldest/bin/python LC_ALL=C $(PYTEST) tests/end_to_end
	SWLINK_TEST_PYTHON=build/python-newest/bin/python $(PYTEST) tests/end_to_end \
	    -k 'test_commands or test_surroundings or test_accesses or test_record'

# The end-to-end tests with another linker, such as one of the vendor's age: OLD_LD=FOLDER/ld.
test-old-ld: setup
	SWLINK_TEST_LD=$(abspath $(OLD_LD)) $(PYTEST) tests/end_to_end

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: setup build/python-oldest dist/swlink.pyz
	$(VENV)/bin/python -m tests.benchmarks.loads
	$(VENV)/bin/python -m tests.benchmarks.speed

soundness: setup
	$(VENV)/bin/python -m tests.soundness.campaign --every $(EVERY)

differential: setup
	SWLINK_TEST_SEEDS=$(SEEDS) $(PYTEST) tests/end_to_end/test_differential.py \
	    tests/end_to_end/test_csmith.py

# REAL_CODE is a copy of the repository that holds the two libraries; by default it is cloned.
real-code: setup
	$(VENV)/bin/python -m tests.real_code.measure $(REAL_CODE)

# CLONES is a folder of copies of the corpus's repositories. What it lacks is cloned.
corpus: $(VENV)/installed
	$(VENV)/bin/python -m tests.real_code.corpus $(CLONES)

dist/swlink.pyz: $(PRODUCT) .ci/build_zipapp.py
	$(PYTHON) .ci/build_zipapp.py $@

setup: $(VENV)/installed $(TOOLCHAIN) build/cases/host.o

build/cases/host.o: fixtures/cases/host.c $(TOOLCHAIN)
	mkdir -p $(@D)
	$(dir $(TOOLCHAIN))bin/sw5gcc -mhost -O0 -g -c $< -o $@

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

# Goals: all (the default), demo, test, conformance, soak, fuzz, bench, lint, format, clean.
# Each installs the distribution packages that it lacks, fetches sysroots once, and builds what it needs.

MAKEFLAGS += --no-builtin-rules --no-print-directory
JOBS ?= $(shell nproc)
BUILD := $(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS)) -f toolchains/build.mk
# The distribution's Python is the one that sees the distribution's modules.
PYTHON ?= /usr/bin/python3
PYTEST := $(PYTHON) -B -m pytest -q -c tests/pyproject.toml -p no:cacheprovider

.PHONY: all demo test conformance soak fuzz bench lint format clean
.NOTPARALLEL:

all: packages-build build/deps/fetched
	@$(BUILD) programs

packages-%:
	@toolchains/packages.sh $*

build/deps/fetched: toolchains/sysroots.sh toolchains/debian.sh | packages-build
	@toolchains/sysroots.sh build/deps
	@touch $@

demo: all
	@tests/demo.sh

test: all packages-test
	@$(BUILD) unit-tests
	$(PYTEST) tests/e2e

bench: all packages-bench
	@$(BUILD) build/bench/layers
	@tests/bench/layers.sh

lint: all packages-test packages-lint
	@$(BUILD) lint

format: packages-lint
	@$(BUILD) format

clean:
	rm -rf build

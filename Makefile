# docs/development.md describes the goals.
# Each installs the distribution packages that it lacks, fetches sysroots once, and builds what it needs.

MAKEFLAGS += --no-builtin-rules --no-print-directory
JOBS ?= $(shell nproc)
BUILD := $(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS)) -f toolchains/build.mk
# The distribution's Python is the one that sees the distribution's modules.
PYTHON ?= /usr/bin/python3
PYTEST_FLAGS := -B -m pytest -q -c tests/pyproject.toml -p no:cacheprovider
PYTEST := $(PYTHON) $(PYTEST_FLAGS)

PREFIX ?= /usr/local
# Many tests mostly wait, and every local agent measures on the same core, so more cores are no reason for more jobs.
TEST_JOBS ?= 3
SOAK_TRIALS ?= 10000
RACK_BOARDS ?= 64
FUZZ_SECONDS ?= 300
YARDSTICK ?= ../shared/yardstick

.PHONY: all install uninstall deb demo lint format clean
.PHONY: test accept system conformance conformance-tensorflow guest rack image slurm browser fresh soak fuzz
.PHONY: bench bench-layers bench-peers bench-networks bench-pi bench-formats bench-search bench-streams bench-rack
.NOTPARALLEL:

all: packages-build build/deps/fetched
	@$(BUILD) programs

packages-%:
	@toolchains/packages.sh $*

build/deps/fetched: toolchains/sysroots.sh toolchains/debian.sh | packages-build
	@toolchains/sysroots.sh build/deps
	@touch $@

install: all
	@toolchains/install.sh add "$(DESTDIR)$(PREFIX)"

uninstall:
	@toolchains/install.sh remove "$(DESTDIR)$(PREFIX)"

deb: all packages-deb
	@toolchains/deb.sh

demo: all
	@$(BUILD) build/demo/write-model
	@tests/demo/demo.sh

test: all packages-test
	@$(BUILD) unit-tests build/demo/write-model
	$(PYTEST) -n $(TEST_JOBS) tests/e2e

accept: all packages-test
	ACCEPT=1 $(PYTEST) tests/e2e/test_expected_text.py

# The quicker forms of the goals below, side by side.
system: all packages-test packages-ci packages-rack packages-browser build/guest/fetched
	@$(BUILD) build/tests/tamper build/demo/write-model
	RACK_BOARDS=12 SOAK_TRIALS=1500 $(PYTEST) -n $(TEST_JOBS) \
		$(patsubst %,tests/system/test_%.py,image service rack_faults soak guest conformance install hosts report)

conformance: all packages-test packages-ci
	$(PYTEST) -rP tests/system/test_conformance.py

build/guest/fetched: toolchains/guest.sh toolchains/debian.sh | packages-ci
	@toolchains/guest.sh build/guest
	@touch $@

guest: all packages-test build/guest/fetched
	$(PYTEST) tests/system/test_guest.py tests/system/test_service.py

rack: all packages-test packages-rack
	RACK_BOARDS=$(RACK_BOARDS) $(PYTEST) -s tests/system/test_rack_faults.py tests/system/test_install.py

image: all packages-test build/guest/fetched
	@$(BUILD) build/tests/tamper
	$(PYTEST) tests/system/test_image.py

slurm: all packages-test packages-slurm
	@$(BUILD) build/demo/write-model
	$(PYTEST) tests/system/test_slurm.py

browser: all packages-test packages-browser
	@$(BUILD) build/demo/write-model
	$(PYTEST) tests/system/test_report.py

fresh: packages-fresh
	tests/system/fresh.sh

soak: all packages-test
	SOAK_TRIALS=$(SOAK_TRIALS) $(PYTEST) -s tests/system/test_soak.py

fuzz: all packages-test packages-ci
	@$(BUILD) fuzzers
	@tests/fuzz/run.sh $(FUZZ_SECONDS)

bench: bench-layers bench-peers

bench-peers: all packages-bench
	@$(BUILD) build/bench/machine
	@tests/bench/environment.sh
	build/bench/peers-python/bin/python -B tests/bench/peers.py build/bench/peers $(BENCH_FLAGS)

bench-layers: all packages-bench
	@$(BUILD) build/bench/layers
	@tests/bench/layers.sh

build/bench/python/installed: tests/bench/requirements.txt | packages-bench
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

bench-networks: all build/bench/python/installed
	build/bench/python/bin/python tests/bench/networks.py $(YARDSTICK) build/bench/networks

bench-pi: all packages-bench packages-test
	@tests/bench/environment.sh
	build/bench/peers-python/bin/python -B tests/bench/pi.py $(YARDSTICK) build/bench/pi $(BENCH_FLAGS)

build/tensorflow/installed: tests/tensorflow-requirements.txt | packages-bench
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

conformance-tensorflow: all build/tensorflow/installed
	build/tensorflow/bin/python $(PYTEST_FLAGS) tests/system/test_tensorflow.py

bench-formats: all build/tensorflow/installed
	build/tensorflow/bin/python -B tests/bench/formats.py build/bench/formats

bench-search: all build/bench/python/installed
	@$(BUILD) build/bench/retime
	build/bench/python/bin/python -B tests/bench/search.py $(YARDSTICK) build/bench/search $(BENCH_FLAGS)

# Hugging Face's exporter needs an older transformers than the other goals do.
build/bench/streams-python/installed: tests/bench/streams-requirements.txt | packages-bench
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

bench-streams: all build/bench/streams-python/installed
	PYTHONPATH=host/python build/bench/streams-python/bin/python -B tests/bench/streams.py $(YARDSTICK) \
		build/bench/streams $(BENCH_FLAGS)

bench-rack: all packages-test
	@$(BUILD) build/bench/tracker
	PYTHONPATH=tests:host/python $(PYTHON) -B tests/bench/rack_scale.py

lint: all packages-test packages-lint
	@$(BUILD) lint

format: packages-lint
	@$(BUILD) format

clean:
	rm -rf build

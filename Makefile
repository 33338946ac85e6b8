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
# `make system` runs these, which keeps `make test` short.
LATER_TESTS := (test_generated_code and (armv7 or rpi4-32 or x86-64-v2)) or (doctor and rpi3-32) or doctors_benchmark_times \
	or (test_math_functions and armv7) or standard_headers or shared_blur
SOAK_TRIALS ?= 10000
RACK_BOARDS ?= 64
FUZZ_SECONDS ?= 300
export MICROMAMBA ?= micromamba
RELEASES ?= bookworm trixie
WHEEL_RELEASES ?= bullseye trixie

.PHONY: all install uninstall deb wheel python-wheel compiler-wheel demo lint format clean
.PHONY: test accept system sanitized conformance conformance-tensorflow guest libc rack image example slurm browser fresh fresh-wheels soak fuzz
.PHONY: bench bench-networks bench-quantized bench-layers bench-pi bench-search bench-streams bench-conformance
.PHONY: bench-speech bench-precision bench-language bench-formats bench-rack bench-operators bench-endings bench-doctor bench-history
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

wheel: python-wheel compiler-wheel

# From a copy, since setuptools leaves files beside the sources.
python-wheel: packages-wheel
	@rm -rf build/wheel && mkdir -p build && cp -R host/python build/wheel
	$(PYTHON) -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build build/wheel

build/portable/fetched: toolchains/portable_parts.sh toolchains/debian.sh | packages-wheel
	@toolchains/portable_parts.sh build/portable
	@touch $@

ifneq ($(shell command -v $(MICROMAMBA)),)
compiler-wheel: all build/portable/fetched
	@$(BUILD) build/portable/hone
	@toolchains/compiler_wheel.sh $(PYTHON)
else
compiler-wheel:
	@echo "hone: the wheel with the compiler was not made: its parts come from conda-forge, through micromamba" >&2
	@echo "      install that, or set MICROMAMBA to its path" >&2
endif

demo: all
	@$(BUILD) build/demo/write-model
	@tests/demo/demo.sh

test: all packages-test
	@$(BUILD) build/tests/unit build/demo/write-model
	$(PYTEST) -n $(TEST_JOBS) tests/unit/test_units.py tests/e2e -k 'not ($(LATER_TESTS))'

accept: all packages-test
	ACCEPT=1 $(PYTEST) tests/e2e/test_expected_text.py

# The quicker forms of the goals below, side by side.
system: all wheel packages-test packages-ci packages-rack packages-browser build/guest/fetched build/libc/fetched
	@$(BUILD) build/tests/tamper build/tests/unit-sanitized build/demo/write-model
	RACK_BOARDS=12 SOAK_TRIALS=1500 $(PYTEST) -n $(TEST_JOBS) \
		$(patsubst %,tests/system/test_%.py,sanitized image service example rack_faults soak guest conformance install hosts report libc wheels)
	$(PYTEST) -n $(TEST_JOBS) tests/e2e -k '$(LATER_TESTS)'

sanitized: all packages-test
	@$(BUILD) build/tests/unit-sanitized
	$(PYTEST) tests/system/test_sanitized.py

conformance: all packages-test packages-ci
	$(PYTEST) -rP tests/system/test_conformance.py

build/guest/fetched: toolchains/guest.sh toolchains/debian.sh | packages-ci
	@toolchains/guest.sh build/guest
	@touch $@

guest: all packages-test build/guest/fetched
	$(PYTEST) tests/system/test_guest.py tests/system/test_service.py

build/libc/fetched: toolchains/other_libc.sh toolchains/debian.sh | packages-build
	@toolchains/other_libc.sh build/libc
	@touch $@

libc: all packages-test build/libc/fetched
	$(PYTEST) tests/system/test_libc.py

rack: all packages-test packages-rack
	RACK_BOARDS=$(RACK_BOARDS) $(PYTEST) -s tests/system/test_rack_faults.py tests/system/test_install.py

image: all packages-test build/guest/fetched
	@$(BUILD) build/tests/tamper
	$(PYTEST) tests/system/test_image.py

example: all packages-test packages-ci build/guest/fetched
	@$(BUILD) build/demo/write-model
	$(PYTEST) tests/system/test_example.py

slurm: all packages-test packages-slurm
	@$(BUILD) build/demo/write-model
	$(PYTEST) tests/system/test_slurm.py

browser: all packages-test packages-browser
	@$(BUILD) build/demo/write-model
	$(PYTEST) tests/system/test_report.py

fresh: packages-fresh fresh-wheels
	tests/system/fresh.sh checkout $(RELEASES)

fresh-wheels: packages-fresh wheel
	@$(BUILD) build/demo/write-model
	tests/system/fresh.sh wheels $(WHEEL_RELEASES)

soak: all packages-test
	SOAK_TRIALS=$(SOAK_TRIALS) $(PYTEST) -s tests/system/test_soak.py

fuzz: all packages-test packages-ci
	@$(BUILD) fuzzers
	@tests/fuzz/run.sh $(FUZZ_SECONDS)

build/tensorflow/installed: tests/tensorflow-requirements.txt | packages-bench
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

conformance-tensorflow: all build/tensorflow/installed
	build/tensorflow/bin/python $(PYTEST_FLAGS) tests/system/test_tensorflow.py tests/system/test_onnx_runtime.py

# bench ENVIRONMENT,SCRIPT runs a script of tests/bench with that Python. They share one folder of models and logs.
bench = PYTHONPATH=host/python:tests build/$(1)/bin/python -B tests/bench/$(2) $(BENCH_FLAGS)
MODELS := build/bench/models

build/bench/peers-python/installed: | packages-bench
	@tests/bench/environment.sh

build/bench/python/installed: tests/bench/requirements.txt
# Hugging Face's exporter needs an older transformers than the other goals do.
build/bench/streams-python/installed: tests/bench/streams-requirements.txt
build/bench/endings-python/installed: tests/bench/endings-requirements.txt
build/bench/python/installed build/bench/streams-python/installed build/bench/endings-python/installed: | packages-bench
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $^
	@touch $@

bench: all build/bench/peers-python/installed
	$(call bench,bench/peers-python,tables.py $(MODELS) portable)

bench-networks bench-quantized bench-layers: bench-%: all build/bench/python/installed
	$(call bench,bench/python,tables.py $(MODELS) $*)

bench-precision: all build/bench/python/installed
	$(call bench,bench/python,quantize.py $(MODELS))

bench-pi: all packages-test build/bench/peers-python/installed
	$(call bench,bench/peers-python,pi_table.py $(MODELS))

bench-history: all packages-test build/bench/peers-python/installed
	$(call bench,bench/peers-python,pi_history.py $(MODELS))

bench-doctor: all packages-test build/bench/peers-python/installed
	$(call bench,bench/peers-python,pi_doctor.py $(MODELS))

bench-operators: all build/bench/peers-python/installed
	$(call bench,bench/peers-python,operators.py $(MODELS))

bench-endings: all build/bench/endings-python/installed
	$(call bench,bench/endings-python,endings.py $(MODELS))

bench-search: all build/bench/python/installed
	@$(BUILD) build/bench/retime
	$(call bench,bench/python,search.py $(MODELS))

bench-streams: all build/bench/streams-python/installed
	$(call bench,bench/streams-python,streams.py $(MODELS))

bench-speech: all build/bench/streams-python/installed
	$(call bench,bench/streams-python,speech.py $(MODELS))

bench-language: all build/bench/streams-python/installed
	$(call bench,bench/streams-python,language.py $(MODELS))

bench-conformance: all build/bench/peers-python/installed
	$(call bench,bench/peers-python,conformance.py build/hone)

bench-formats: all build/tensorflow/installed
	$(call bench,tensorflow,formats.py build/bench/formats)

bench-rack: all packages-test
	@$(BUILD) build/bench/tracker
	PYTHONPATH=tests:host/python $(PYTHON) -B tests/bench/rack_scale.py

lint: all packages-test packages-lint
	@$(BUILD) lint

format: packages-lint
	@$(BUILD) format

clean:
	rm -rf build

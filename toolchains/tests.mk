# Test programs, benchmarks and linters.

.PHONY: lint format fuzzers

# The check of function types reads the bytes before a callee, which generated code does not have.
SANITIZE := -O1 -fsanitize=address,undefined -fno-sanitize=function -fno-sanitize-recover=all -fno-omit-frame-pointer -DHONE_SANITIZED
$(eval $(call compile_rule,sanitized,$$(HOST_FLAGS) $$(SANITIZE)))
$(eval $(call compile_rule,fuzzing,$$(HOST_FLAGS) $$(SANITIZE) -fsanitize=fuzzer-no-link))

# One program holds every unit test; another holds them again under AddressSanitizer and UBSan.
UNIT_SOURCES := $(wildcard tests/unit/*.c) $(LIBRARY_SOURCES) agent/run/timing.c \
	$(patsubst %,agent/platform/%.c,clock_loop firmware health)
# A test stands in for the drivers of the Pi's firmware.
UNIT_LIBS := -lcmocka -Wl,--wrap=ioctl

build/tests/unit: $(call objects,host,$(UNIT_SOURCES))
	$(link) $(UNIT_LIBS)
build/tests/unit-sanitized: $(call objects,sanitized,$(UNIT_SOURCES))
	$(call link,$(SANITIZE)) $(UNIT_LIBS)

build/fuzz/%: $(call objects,fuzzing,tests/fuzz/%.c $(LIBRARY_SOURCES))
	$(call link,$(SANITIZE) -fsanitize=fuzzer)
fuzzers: $(patsubst tests/fuzz/%.c,build/fuzz/%,$(wildcard tests/fuzz/*.c))

build/demo/write-model: $(call objects,host,tests/demo/write_model.c $(LIBRARY_SOURCES))
	$(link)

build/tests/tamper: $(call objects,host,tests/system/tamper.c $(LIBRARY_SOURCES))
	$(link)

build/bench/tracker build/bench/retime: build/bench/%: $(call objects,host,tests/bench/%.c $(LIBRARY_SOURCES))
	$(link)

# A released log names its kernel by a digest of its text, so that must not be reformatted.
OWN_FILES = $(shell find agent boards common host tests toolchains docs -name '$(1)' -not -path 'tests/released/*')
LINT_TOOLS := build/lint/tools
RUFF_FLAGS := --no-cache tests host/python

build/lint/%.tidy: %.c .clang-tidy $(call OWN_FILES,*.h) | $(GENERATED)/hone.pb.h
	mkdir -p $(@D)
	clang-tidy-19 --quiet $< -- $(BASE_FLAGS) $(HOST_FLAGS) 2>$@.log || { cat $@.log; exit 1; }
	touch $@

$(LINT_TOOLS)/installed: tests/lint-requirements.txt
	/usr/bin/python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	touch $@

lint: $(patsubst %.c,build/lint/%.tidy,$(call OWN_FILES,*.c)) $(LINT_TOOLS)/installed
	clang-format-19 --dry-run --Werror $(call OWN_FILES,*.[ch])
	shellcheck -x .ci/run $(call OWN_FILES,*.sh) toolchains/completion.bash
	$(LINT_TOOLS)/bin/ruff check $(RUFF_FLAGS)
	$(LINT_TOOLS)/bin/ruff format --check $(RUFF_FLAGS)
	$(LINT_TOOLS)/bin/mypy --config-file tests/pyproject.toml --cache-dir build/lint/mypy tests/bench host/python/hone*

format: $(LINT_TOOLS)/installed
	clang-format-19 -i $(call OWN_FILES,*.[ch])
	$(LINT_TOOLS)/bin/ruff format $(RUFF_FLAGS)

# The build proper. The top-level Makefile runs it once packages and sysroots are in place.

# Another LLVM brings its own clang and linker.
ifdef LLVM_CONFIG
CLANG ?= $(shell $(LLVM_CONFIG) --bindir 2>/dev/null)/clang
LLD ?= $(shell $(LLVM_CONFIG) --bindir 2>/dev/null)/ld.lld
endif
LLVM_CONFIG ?= llvm-config-19
CLANG ?= clang-19
LLD ?= ld.lld-19
NANOPB ?= /usr/bin/python3 $(shell command -v nanopb_generator.py || command -v nanopb_generator)

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: programs

ifndef VERBOSE
.SILENT:
endif
announce = mkdir -p $(@D); echo "  $(1) $@"

DEPS := build/deps
GENERATED := build/generated
ARCHES := x86_64 aarch64 armv7

WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wvla -Wimplicit-fallthrough -Wno-missing-field-initializers -Werror
# Contraction is off so that seeded inputs are the same bits on the host and on every board.
BASE_FLAGS := -std=c11 -D_GNU_SOURCE -ffp-contract=off -ffile-prefix-map=$(CURDIR)=. -I. -isystem $(GENERATED) \
	-isystem $(DEPS)/nanopb -isystem $(DEPS)/mbedtls/include -DMBEDTLS_CONFIG_FILE='"toolchains/mbedtls_config.h"'
# Our own code must be free of warnings; theirs is as it comes.
warnings_for = $(if $(filter build/%,$(1)),-w,$(WARNINGS))

MBEDTLS_MODULES := asn1parse asn1write base64 bignum bignum_core chacha20 chachapoly cipher cipher_wrap constant_time \
	ecdh ecdsa ecp ecp_curves hmac_drbg md oid pem pk pk_ecc pk_wrap pkparse pkwrite platform_util poly1305 sha256 \
	ssl_ciphersuites ssl_client ssl_msg ssl_tls ssl_tls12_client ssl_tls12_server x509 x509_create x509_crt x509write \
	x509write_crt
THIRD_PARTY := $(MBEDTLS_MODULES:%=$(DEPS)/mbedtls/library/%.c) $(addprefix $(DEPS)/nanopb/,pb_common.c pb_decode.c pb_encode.c)
# library.c is the entry of built libraries alone.
COMMON_SOURCES := $(filter-out common/runtime/library.c,$(wildcard common/*/*.c)) $(GENERATED)/hone.pb.c \
	$(GENERATED)/source_digest.c $(THIRD_PARTY)
AGENT_SOURCES := $(wildcard agent/*.c agent/*/*.c)
HOST_SOURCES := $(wildcard host/*/*.c host/*/*/*.c host/*/*/*/*.c) $(GENERATED)/standard_names.c
RULES := $(wildcard toolchains/*.mk) $(DEPS)/fetched build/tools-checked

$(GENERATED)/hone.pb.c $(GENERATED)/hone.pb.h &: common/wire/hone.proto $(DEPS)/fetched
	$(call announce,PROTO)
	protoc -Icommon/wire -I$(DEPS)/nanopb/generator/proto -o $(GENERATED)/hone.pb $<
	$(NANOPB) --quiet --output-dir=$(GENERATED) $(GENERATED)/hone.pb

$(GENERATED)/source_digest.c: $(sort $(wildcard agent/*.c agent/*/* common/*/*)) toolchains/mbedtls_config.h
	mkdir -p $(@D)
	echo "const char source_digest[] = \"$$(sha256sum $^ | sha256sum | cut -c1-64)\";" >$@

$(GENERATED)/standard_names.c: toolchains/standard_names.sh $(DEPS)/fetched
	mkdir -p $(@D)
	$< $(CLANG) $(foreach arch,$(ARCHES),'$(call cross_flags,$(arch))') >$@

# compile_rule FOLDER,FLAGS: how a source becomes an object in build/objects/FOLDER.
define compile_rule
build/objects/$(1)/%.o: %.c $$(RULES) | $$(GENERATED)/hone.pb.h
	mkdir -p $$(@D)
	$$(CLANG) $$(BASE_FLAGS) $$(call warnings_for,$$<) $(2) -MD -MP -c $$< -o $$@
endef
objects = $(patsubst %.c,build/objects/$(1)/%.o,$(2))

include toolchains/agent.mk toolchains/host.mk toolchains/portable.mk toolchains/tests.mk
-include $(shell find build/objects -name '*.d' 2>/dev/null)

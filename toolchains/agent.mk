# The static agents, and what hone needs at run time to link code for each architecture.

CROSS_x86_64 := --target=x86_64-linux-musl
CROSS_aarch64 := --target=aarch64-linux-musl -mfix-cortex-a53-835769 -mno-outline-atomics
CROSS_armv7 := --target=armv7-linux-musleabihf -mfloat-abi=hard -mfpu=vfpv3-d16 -mthumb
LINK_aarch64 := --fix-cortex-a53-843419
# This saves a tenth of the size. LLVM 19 crashes on it for armv7, whose agent is the smallest anyway.
WHOLE_PROGRAM_x86_64 := -flto
WHOLE_PROGRAM_aarch64 := -flto
# Every core that hone generates code for can divide, so a library needs no helper for it.
LIBRARY_armv7 := -march=armv7ve -marm

# The agent makes no libffi closures. Unless these are defined, 14 KiB of allocator come with them.
NO_CLOSURES := $(foreach name,ffi_data_to_code_pointer ffi_tramp_is_present ffi_tramp_set_parms,--defsym=$(name)=abort)

cross_flags = $(CROSS_$(1)) -nostdlibinc -isystem $(DEPS)/$(1)/include
# Ciphers and the output check are where a board spends its time between kernels.
speed_for = $(if $(filter %/chacha20.c %/poly1305.c %/bignum_core.c %/sha256.c %/check.c %/dtype.c %/pool.c,$(1)),-O2,-Oz)

define agent_rules
$(call compile_rule,$(1),$$(call cross_flags,$(1)) $$(call speed_for,$$<) -ffunction-sections -fdata-sections \
	$$(WHOLE_PROGRAM_$(1)) -fstack-protector-strong -fno-pie -fno-asynchronous-unwind-tables)

build/agent/$(1)/hone-agent: $(call objects,$(1),$(AGENT_SOURCES) $(COMMON_SOURCES))
	$$(call announce,LINK)
	$$(LLD) -static --gc-sections --icf=all -O2 -s -z noexecstack $$(NO_CLOSURES) $$(LINK_$(1)) -o $$@ \
		$(addprefix $(DEPS)/$(1)/lib/,crt1.o crti.o) $$^ \
		$(addprefix $(DEPS)/$(1)/lib/,libffi.a libc.a libbuiltins.a crtn.o)

$(call compile_rule,library-$(1),$$(call cross_flags,$(1)) $$(LIBRARY_$(1)) -O2 -fPIC -fno-stack-protector \
	-fno-asynchronous-unwind-tables -fno-addrsig -fvisibility=hidden)

build/sysroot/$(1)/lib/runtime.o: $(call objects,library-$(1),$(wildcard common/runtime/*.c))
	mkdir -p $$(@D)
	$$(LLD) -r -o $$@ $$^

build/sysroot/$(1)/copied: $(DEPS)/fetched
	rm -rf $$(@D)/include
	mkdir -p $$(@D)/lib
	cp -R $(DEPS)/$(1)/include $$(@D)
	cp $(addprefix $(DEPS)/$(1)/lib/,libc.a libbuiltins.a) $$(@D)/lib
	touch $$@

build/sysroot/$(1)/glibc/functions: toolchains/glibc_stubs.sh $$(RULES)
	$$< $(1) $$(@D) $$(LLD) $$(CLANG) $$(CROSS_$(1))

programs: build/agent/$(1)/hone-agent $(addprefix build/sysroot/$(1)/,copied lib/runtime.o glibc/functions)
endef

$(foreach arch,$(ARCHES),$(eval $(call agent_rules,$(arch))))

# probe_rule ARCH,VECTOR_BYTES,FLAGS: the kernels that measure a board are compiled ahead, since users may have no clang.
define probe_rule
build/sysroot/$(1)/probes/$(2)/%.o: boards/probes/%.c $$(RULES)
	mkdir -p $$(@D)
	$$(CLANG) $$(CROSS_$(1)) $(3) -O3 -fPIC -fno-stack-protector -fno-asynchronous-unwind-tables -Dkernel=hone_entry -c $$< -o $$@

programs: $(patsubst boards/probes/%.c,build/sysroot/$(1)/probes/$(2)/%.o,$(wildcard boards/probes/*.c))
endef

$(eval $(call probe_rule,x86_64,16,-march=x86-64-v2))
$(eval $(call probe_rule,x86_64,32,-march=x86-64-v3))
$(eval $(call probe_rule,x86_64,64,-march=x86-64-v4))
$(eval $(call probe_rule,aarch64,16,))
$(eval $(call probe_rule,armv7,16,-marm -mfpu=neon-vfpv4))

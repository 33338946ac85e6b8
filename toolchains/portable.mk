# The hone command once more, for the wheel: against an old glibc, and the libraries of portable_parts.sh.

CONDA := build/portable/conda
PORTABLE_ROOT := --sysroot=$(CONDA)/$(shell uname -m)-conda-linux-gnu/sysroot
PORTABLE_FLAGS := $(PORTABLE_ROOT) -isystem $(CONDA)/include -isystem $(call llvm,--includedir) \
	$(call tool_macros,clang-19,ld.lld,tools)

$(eval $(call compile_rule,portable,$$(PORTABLE_FLAGS) -O2 -fstack-protector-strong))

# An RPATH comes before LD_LIBRARY_PATH, where a notebook's host may have other versions of these libraries.
build/portable/hone: $(call objects,portable,host/cli/main.c $(LIBRARY_SOURCES)) | build/portable/fetched
	$(call announce,LINK)
	$(CLANG) --ld-path=$(shell command -v $(LLD)) $(PORTABLE_ROOT) --gcc-toolchain=/usr -o $@ $^ \
		-Wl,--disable-new-dtags,-rpath,'$$ORIGIN/lib' -L$(CONDA)/lib -l:libLLVM.so.19.1 -lxgboost -ljansson -lzip -lz -lm -lresolv -pthread

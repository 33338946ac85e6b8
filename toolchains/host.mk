# The hone command.

comma := ,
llvm = $(shell $(LLVM_CONFIG) $(1) 2>/dev/null)
ifdef XGBOOST_ROOT
XGBOOST_FLAGS := -isystem $(XGBOOST_ROOT)/include
XGBOOST_LIBS := -L$(XGBOOST_ROOT)/lib -lxgboost
else
XGBOOST_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I xgboost 2>/dev/null))
XGBOOST_LIBS := $(shell pkg-config --libs-only-L xgboost 2>/dev/null) -lxgboost
endif
# A library outside the system's folders must also be found at run time.
with_rpath = $(1) $(patsubst -L%,-Wl$(comma)-rpath$(comma)%,$(filter-out -L/usr/lib%,$(filter -L%,$(1))))
tool_macros = -DHONE_CLANG='"$(1)"' -DHONE_LLD='"$(2)"' -DHONE_LLVM_BIN='"$(3)"'
HOST_FLAGS := -g -isystem $(call llvm,--includedir) $(XGBOOST_FLAGS) \
	$(call tool_macros,$(CLANG),$(LLD),$(call llvm,--bindir)) $(CPPFLAGS) $(CFLAGS)
HOST_LIBS := $(call with_rpath,$(LDFLAGS) $(call llvm,--ldflags --libs) $(XGBOOST_LIBS)) -ljansson -lzip -lz -lm -pthread

# It changes, and so builds everything again, only when other tools are named.
TOOLS := $(LLVM_CONFIG) $(CLANG) $(LLD) $(XGBOOST_FLAGS) $(CPPFLAGS) $(call with_rpath,$(LDFLAGS) $(XGBOOST_LIBS))
ifneq ($(file <build/tools-checked),$(strip $(TOOLS)))
.PHONY: build/tools-checked
endif
build/tools-checked:
	toolchains/check.sh $(TOOLS)
	echo '$(strip $(TOOLS))' >$@
LIBRARY_SOURCES := $(filter-out host/cli/main.c,$(HOST_SOURCES)) $(COMMON_SOURCES)
link = $(call announce,LINK); $(CLANG) --ld-path=$(shell command -v $(LLD)) $(1) -o $@ $^ $(HOST_LIBS)

$(eval $(call compile_rule,host,$$(HOST_FLAGS) -O2 -fstack-protector-strong))

build/hone: $(call objects,host,host/cli/main.c $(LIBRARY_SOURCES))
	$(link)

build/boards/%: boards/%
	mkdir -p $(@D)
	cp $< $@

build/boards/image/debian.sh: toolchains/debian.sh
	mkdir -p $(@D)
	cp $< $@

build/boards/%.dtbo: boards/%.dts
	mkdir -p $(@D)
	dtc -q -@ -o $@ $<

BOARD_FILES := $(patsubst %.dts,%.dtbo,$(wildcard boards/*.profile boards/*.json boards/*/*)) boards/image/debian.sh
programs: build/hone $(BOARD_FILES:%=build/%)

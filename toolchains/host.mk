# The hone command.

LLVM_INCLUDE := $(shell $(LLVM_CONFIG) --includedir)
HOST_FLAGS := -g -isystem $(LLVM_INCLUDE) -DHONE_CLANG='"$(CLANG)"' -DHONE_LLD='"$(LLD)"' \
	-DHONE_LLVM_BIN='"$(shell $(LLVM_CONFIG) --bindir)"' $(CPPFLAGS) $(CFLAGS)
HOST_LIBS := $(LDFLAGS) $(shell $(LLVM_CONFIG) --ldflags --libs) -lxgboost -ljansson -lm -pthread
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

programs: build/hone build/boards/image/debian.sh $(patsubst %,build/%,$(wildcard boards/*.profile boards/*/*))

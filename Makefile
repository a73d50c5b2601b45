# Builds into $(B). Each folder under tests/ adds its own rules through rules.mk.
B ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
PYTHON ?= python3
CUDA_HOME ?= /usr/local/cuda
NVCC ?= $(CUDA_HOME)/bin/nvcc

VERSION := $(shell sed -n 's/^\#define CUDAPOOL_VERSION "\(.*\)"/\1/p' interpose/include/cudapool.h)
SONAME := libcudapool.so.0

.PHONY: all test install uninstall dist wheel clean
.DELETE_ON_ERROR:
# One line for each file; V=1 shows the commands.
$(V).SILENT:
BEGIN = $(if $(V)$(findstring s,$(firstword -$(MAKEFLAGS))),,echo "  $@" &&) mkdir -p $(@D)
all: $(B)/libcudapool.so $(B)/cudapool-replay

# Defines DEPS_CFLAGS, BACKTRACE_LIBS, DEMANGLER_LIBS and CMOCKA_LIBS, from the system or from
# packages that the script unpacks under $(B)/deps. Naming a LIBBACKTRACE makes it look again.
ifneq ($(filter-out clean dist uninstall wheel,$(or $(MAKECMDGOALS),all)),)
include $(B)/deps/library.mk
endif
$(B)/deps/%.mk: scripts/find-dependencies
	@CC='$(CC)' CUDA_HOME='$(CUDA_HOME)' PYTHON='$(PYTHON)' LIBBACKTRACE='$(LIBBACKTRACE)' \
		$< $* $(B)/deps
ifneq ($(and $(LIBBACKTRACE),$(filter-out $(NAMED_LIBBACKTRACE),$(LIBBACKTRACE))),)
.PHONY: look-again
$(B)/deps/library.mk: look-again
endif

IS_CLANG := $(findstring clang,$(shell $(CC) --version))
WARNINGS := $(if $(IS_CLANG),-Werror=thread-safety) \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
SOURCE_FLAGS = -std=gnu11 -D_GNU_SOURCE -I. -Iinterpose/include $(DEPS_CFLAGS) $(CPPFLAGS)
# An assertion would end the host, so only test builds have them.
ASSERTIONS ?= $(SANITIZE)
BASE_CFLAGS = $(SOURCE_FLAGS) $(if $(ASSERTIONS),,-DNDEBUG) $(WARNINGS) $(SANITIZE_FLAGS) -pthread -MMD -MP $(CFLAGS)
# A sanitizer's runtime must come before the library in LD_PRELOAD.
SANITIZER_RUNTIME = $(if $(SANITIZE),$(shell $(CC) -print-file-name=lib$(if \
	$(findstring thread,$(SANITIZE)),t,a)san.so))
# The command is started hundreds of times, and compiling it takes longer than running it.
RUN_SUITES = PYTHONDONTWRITEBYTECODE= TEST_BUILD=$(B) TEST_EMULATOR='$(EMULATOR)' TEST_SANITIZE='$(SANITIZE)' \
	TEST_SANITIZER_RUNTIME=$(SANITIZER_RUNTIME) $(PYTHON) -m tests

objects = $(patsubst %,$(B)/obj/%.o,$(basename $(1)))
UNUSED_LOOKUP := report/symbols/lookup_$(if $(BACKTRACE_LIBS),symtab,backtrace).c
CORE_OBJECTS := $(call objects,$(filter-out $(UNUSED_LOOKUP),$(wildcard pool/*.c tracker/*.c \
	tracker/*/*.c report/*.c report/*/*.c interpose/base/option*.c)))
LIBRARY_OBJECTS := $(sort $(CORE_OBJECTS) $(call objects,$(wildcard interpose/*/*.[cS])))
SYSTEM_LIBS = $(DEMANGLER_LIBS) -ldl -lrt
CORE_LIBS = $(BACKTRACE_LIBS) $(SYSTEM_LIBS)

# A pooled call crosses a dozen small files. clang's LTO needs a linker plug-in that may be absent.
LTO_JOBS := $(shell $(CC) -flto=auto -E -xc /dev/null >/dev/null 2>&1 && echo =auto)
LTO ?= $(if $(SANITIZE)$(IS_CLANG),,-flto$(LTO_JOBS) -ffat-lto-objects \
	--param=max-inline-insns-auto=120 --param=inline-unit-growth=200)
# A vector load of counters that were just stored one by one stalls.
LIBRARY_CFLAGS := -fPIC -fvisibility=hidden -ftls-model=initial-exec -fno-plt -fno-tree-vectorize \
	$(LTO)

$(B)/obj/%.o: %.c
	@$(BEGIN)
	$(CC) $(BASE_CFLAGS) $(LIBRARY_CFLAGS) -c $< -o $@

$(B)/obj/%.o: %.S
	@$(BEGIN)
	$(CC) $(CFLAGS) -c $< -o $@

# nodelete: the driver's callers keep pointers to our hooks after any dlclose.
LINK_LIBRARY = $(CC) $(BASE_CFLAGS) $(LIBRARY_CFLAGS) -shared -Wl,-soname,$(SONAME) \
	-Wl,-z,nodelete,-z,now,--exclude-libs,ALL,--as-needed $(filter %.o,$^) $(LDFLAGS) -o $@

$(B)/$(SONAME): $(LIBRARY_OBJECTS) $(B)/deps/library.mk
	@$(BEGIN)
	$(LINK_LIBRARY) $(CORE_LIBS)

$(B)/libcudapool.so: $(B)/$(SONAME)
	ln -sf $(SONAME) $@

$(B)/obj/core.a: $(CORE_OBJECTS)
	$(RM) $@
	$(AR) rcs $@ $^

$(B)/cudapool-replay: $(call objects,$(wildcard scripts/replay/*.c)) $(B)/obj/core.a
	@$(BEGIN)
	$(CC) $(BASE_CFLAGS) $^ $(LDFLAGS) -o $@

include $(wildcard tests/*/rules.mk) tests/bench/host/rules.mk

# Each suite has a goal NAME-tests, which builds what it runs.
TEST_SUITES ?= unit preload conformance replay command python docs
test: all $(TEST_SUITES:%=%-tests)
	$(RUN_SUITES) $(TEST_SUITES)

$(TEST_SUITES:%=test-%): test-%: all %-tests
	$(RUN_SUITES) $*

INSTALL_ROOT = $(DESTDIR)$(PREFIX)
HEADERS := $(notdir $(wildcard interpose/include/*))
fill_in = sed -e 's|@VERSION@|$(VERSION)|' -e 's|@PREFIX@|$(PREFIX)|' $(1) >'$(2)' && chmod 644 '$(2)'

install: all
	install -d $(foreach folder,bin include lib/pkgconfig share/man/man1,'$(INSTALL_ROOT)/$(folder)')
	install -m 755 $(B)/$(SONAME) '$(INSTALL_ROOT)/lib/libcudapool.so.$(VERSION)'
	ln -sf libcudapool.so.$(VERSION) '$(INSTALL_ROOT)/lib/$(SONAME)'
	ln -sf $(SONAME) '$(INSTALL_ROOT)/lib/libcudapool.so'
	install -m 644 interpose/include/* '$(INSTALL_ROOT)/include'
	install -m 755 scripts/cudapool $(B)/cudapool-replay '$(INSTALL_ROOT)/bin'
	for file in $$(cd scripts/python && find cudapool -type f -not -name '*.pyc'); do \
		install -D -m 644 scripts/python/$$file '$(INSTALL_ROOT)'/share/cudapool/$$file || exit; done
	$(call fill_in,scripts/cudapool.pc.in,$(INSTALL_ROOT)/lib/pkgconfig/cudapool.pc)
	$(call fill_in,docs/cudapool.1.in,$(INSTALL_ROOT)/share/man/man1/cudapool.1)
	@# So that LD_PRELOAD finds the library by its bare name.
	if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then ldconfig || true; fi

uninstall:
	$(RM) -r $(foreach file,bin/cudapool bin/cudapool-replay $(HEADERS:%=include/%) \
		lib/libcudapool.so lib/$(SONAME) lib/libcudapool.so.$(VERSION) lib/pkgconfig/cudapool.pc \
		share/man/man1/cudapool.1 share/cudapool,'$(INSTALL_ROOT)/$(file)')

dist:
	@mkdir -p $(B)
	tar -czf $(B)/libcudapool-$(VERSION).tar.gz --owner=0 --group=0 --sort=name \
		--exclude=__pycache__ --transform 's|^|libcudapool-$(VERSION)/|' Makefile README.md \
		docs interpose pool report scripts tests tracker .ci .clang-format .clang-tidy pyproject.toml

wheel:
	PYTHON='$(PYTHON)' scripts/build-wheel $(B)

clean:
	$(RM) -r $(B)

-include $(shell find $(B) -name deps -prune -o -type f -name '*.d' -print 2>/dev/null)

# Unit tests: each test_*.c is one cmocka program, and the other files serve them all.
UNIT_SOURCES := $(wildcard tests/unit/test_*.c)
UNIT_PROGRAMS := $(UNIT_SOURCES:%.c=$(B)/%)
FUZZ_OBJECTS := $(call objects,tests/unit/fuzz_targets.c \
	$(filter-out %/main.c,$(wildcard scripts/replay/*.c)))
UNIT_OBJECTS := $(FUZZ_OBJECTS) $(call objects,tests/unit/support.c tests/unit/pool_rig.c)
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= options suppressions trace names

# Read when a recipe runs, so that only the goals that build these programs look for cmocka.
cmocka_setting = $(shell sed -n 's/^$(1) := //p' $(B)/deps/tests.mk)

.PHONY: unit-tests fuzz
unit-tests: $(UNIT_PROGRAMS)

UNIT_CMOCKA_OBJECTS := $(call objects,$(UNIT_SOURCES) tests/unit/support.c tests/unit/pool_rig.c)
$(UNIT_CMOCKA_OBJECTS): $(B)/obj/%.o: %.c $(B)/deps/tests.mk
	@$(BEGIN)
	$(CC) $(BASE_CFLAGS) $(call cmocka_setting,CMOCKA_CFLAGS) -c $< -o $@

# The wrappers, in support.c, make a chosen host allocation fail.
$(UNIT_PROGRAMS): $(B)/%: $(B)/obj/%.o $(UNIT_OBJECTS) $(B)/obj/core.a
	@$(BEGIN)
	$(CC) $(BASE_CFLAGS) $^ $(CORE_LIBS) $(call cmocka_setting,CMOCKA_LIBS) \
		-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc $(LDFLAGS) -o $@

# The seeded tests' targets under clang's libFuzzer. What it finds stays in $(B)/fuzz.
fuzz:
	$(MAKE) B=$(B)/fuzz CC=clang SANITIZE=address,undefined \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' $(B)/fuzz/fuzzer
	cd $(B)/fuzz && for target in $(FUZZ_TARGETS); do mkdir -p "$$target" && \
		FUZZ_TARGET="$$target" ./fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 \
		-print_final_stats=1 "$$target" || exit; done

$(B)/fuzzer: $(call objects,tests/unit/fuzzer.c) $(FUZZ_OBJECTS) $(B)/obj/core.a
	$(CC) $(BASE_CFLAGS) -fsanitize=fuzzer $^ $(CORE_LIBS) $(LDFLAGS) -o $@

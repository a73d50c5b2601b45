# Whole-process tests on the simulated driver. TEST_LONG=1 lengthens the soak test.
PRELOAD_OBJ := $(B)/obj/preload
PRELOAD_OUT := $(B)/tests/preload
PRELOAD_PROGRAMS := $(addprefix $(PRELOAD_OUT)/,driver driver-stripped loader runtime-static \
	runtime-shared api c99 release_0_1_0)
PRELOAD_LIBRARIES := $(addprefix $(PRELOAD_OUT)/,plugin-12.so plugin-13.so libcublas.so \
	free_wrapper.so chain-1.so chain-2.so chain-3.so lookalike.so failing_malloc.so)

# Each file in hosts/ is a program of its own, and each in plugins/ a library for one to load.
PRELOAD_HOSTS := $(patsubst tests/preload/%.c,$(PRELOAD_OUT)/%,$(wildcard tests/preload/hosts/*.c))
PRELOAD_PLUGINS := $(patsubst tests/preload/%.c,$(PRELOAD_OUT)/%.so, \
	$(wildcard tests/preload/plugins/*.c))
PRELOAD_PROGRAMS += $(PRELOAD_HOSTS)
PRELOAD_LIBRARIES += $(PRELOAD_PLUGINS)

# Unless CXX is set, the C++ compiler that goes with CC, so that targets and sanitizers agree.
PRELOAD_CXX = $(if $(filter default,$(origin CXX)),$(patsubst cc,c++,$(subst \
	gcc,g++,$(subst clang,clang++,$(CC)))),$(CXX))
PRELOAD_CXXFLAGS = -std=c++17 $(filter-out -std=% %-prototypes,$(BASE_CFLAGS))
# Optimised as users' programs are, but every caller keeps its frame.
PRELOAD_FLAGS := -g -fPIC -fno-optimize-sibling-calls
PRELOAD_LINK = $(BEGIN) && $(CC) $(BASE_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^)
preload_objects = $(1:%=$(PRELOAD_OBJ)/programs/%.o)

.PHONY: preload-tests
preload-tests: $(PRELOAD_PROGRAMS) $(PRELOAD_LIBRARIES) $(B)/libcudapool.so sim

$(PRELOAD_PROGRAMS) $(PRELOAD_LIBRARIES): | sim

$(PRELOAD_OBJ)/%.o: tests/preload/%.c
	$(BEGIN) && $(CC) $(BASE_CFLAGS) $(PRELOAD_FLAGS) -c -o $@ $<

$(PRELOAD_OBJ)/%.o: tests/preload/%.cpp
	$(BEGIN) && $(PRELOAD_CXX) $(PRELOAD_CXXFLAGS) $(PRELOAD_FLAGS) -c -o $@ $<

$(PRELOAD_OBJ)/programs/c99.o: PRELOAD_FLAGS += -std=c99 -pedantic-errors

$(PRELOAD_OUT)/driver $(PRELOAD_OUT)/driver-stripped: \
		$(call preload_objects,scenario device steps sites stacks endings lifetimes)
	$(PRELOAD_LINK) $(if $(filter %-stripped,$@),-s) -Wl,--build-id -L$(B)/sim -lcuda -ldl

# Each gets only the libraries that it calls.
PRELOAD_AS_NEEDED = -Wl,--build-id,--as-needed -L$(B)/sim -lcuda -lcudart -ldl

$(PRELOAD_HOSTS): $(PRELOAD_OUT)/%: $(PRELOAD_OBJ)/%.o $(call preload_objects,scenario) \
		$(PRELOAD_OBJ)/device.a | $(B)/libcudapool.so
	$(PRELOAD_LINK) $(PRELOAD_OBJ)/device.a -Wl,--as-needed -L$(B) -lcudapool \
		-Wl,-rpath,$(abspath $(B)) $(PRELOAD_AS_NEEDED)

$(PRELOAD_OBJ)/device.a: $(call preload_objects,device)
	$(AR) rcs $@ $^

$(PRELOAD_PLUGINS): $(PRELOAD_OUT)/%.so: $(PRELOAD_OBJ)/%.o
	$(PRELOAD_LINK) -shared $(PRELOAD_AS_NEEDED)

$(PRELOAD_OUT)/loader: $(call preload_objects,scenario loader)
	$(PRELOAD_LINK) -ldl

$(PRELOAD_OUT)/runtime-static: $(B)/sim/libcudart_static.a
$(PRELOAD_OUT)/runtime-static $(PRELOAD_OUT)/runtime-shared: \
		$(call preload_objects,scenario runtime gl cxx)
	$(BEGIN) && $(PRELOAD_CXX) $(PRELOAD_CXXFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) \
		-L$(B)/sim $(if $(filter %-static,$@),-lcudart_static,-lcudart) \
		-L$(B)/sim/gl -lEGL -Wl,-rpath,$(abspath $(B))/sim/gl -ldl

# Absolute run paths, because a set-uid copy ignores LD_LIBRARY_PATH.
$(PRELOAD_OUT)/api: $(call preload_objects,scenario device steps api observers streams alignment \
		green faults) | $(B)/libcudapool.so
	$(PRELOAD_LINK) -L$(B) -lcudapool -L$(B)/sim -lcuda -ldl \
		-Wl,-rpath,$(abspath $(B)):$(abspath $(B))/sim

$(PRELOAD_OUT)/c99: $(call preload_objects,c99)
$(PRELOAD_OUT)/release_0_1_0: $(call preload_objects,scenario) $(PRELOAD_OBJ)/release_0_1_0/program.o
$(PRELOAD_OUT)/c99 $(PRELOAD_OUT)/release_0_1_0: | $(B)/libcudapool.so
	$(PRELOAD_LINK) -L$(B) -lcudapool -Wl,-rpath,$(abspath $(B))

$(PRELOAD_OUT)/plugin-12.so $(PRELOAD_OUT)/plugin-13.so: $(PRELOAD_OUT)/plugin-%.so: \
		$(PRELOAD_OBJ)/libraries/plugin.o
	$(PRELOAD_LINK) -shared $(B)/sim/libcudart.so.$* -ldl

# The report knows NVIDIA's libraries by name.
$(PRELOAD_OUT)/libcublas.so: $(PRELOAD_OBJ)/libraries/plugin.o
	$(PRELOAD_LINK) -shared -L$(B)/sim -lcudart_static -ldl

$(addprefix $(PRELOAD_OUT)/,chain-1.so chain-2.so chain-3.so): $(PRELOAD_OBJ)/libraries/chain.o
	$(PRELOAD_LINK) -shared -ldl

$(addprefix $(PRELOAD_OUT)/,free_wrapper.so lookalike.so failing_malloc.so): $(PRELOAD_OUT)/%.so: \
		$(PRELOAD_OBJ)/libraries/%.o
	$(PRELOAD_LINK) -shared -ldl

# The library as it is built where there is no libbacktrace.
preload-tests: $(PRELOAD_OUT)/symtab/libcudapool.so
$(PRELOAD_OUT)/symtab/libcudapool.so: $(filter-out %/lookup_backtrace.o,$(LIBRARY_OBJECTS)) \
		$(call objects,report/symbols/lookup_symtab.c)
	$(BEGIN) && $(LINK_LIBRARY) -fno-lto $(SYSTEM_LIBS)

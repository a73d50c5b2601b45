// What the test programs share: checks that name the failing line, and a choice of scenario by
// name. A comment of the form "@name" marks a line that a test expects to find in the report.
#ifndef TESTS_GPU_SCENARIO_H
#define TESTS_GPU_SCENARIO_H

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <new>

constexpr size_t MiB = 1 << 20;

// For any call whose status is zero on success.
#define CHECK(call) check_status(static_cast<int>(call), #call, __FILE__, __LINE__)
#define REQUIRE(condition) check_condition(condition, #condition, __FILE__, __LINE__)

inline void check_status(int status, const char *call, const char *file, int line)
{
    if (status != 0) {
        fprintf(stderr, "FAILED in %s, line %d: %s returned %d\n", file, line, call, status);
        exit(1);
    }
}

inline void check_condition(bool holds, const char *condition, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "FAILED in %s, line %d: %s is false\n", file, line, condition);
        exit(1);
    }
}

template <typename Call> bool throws_bad_alloc(Call call)
{
    try {
        call();
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

[[noreturn]] inline void skip(const char *reason)
{
    puts(reason);
    exit(77);
}

struct Scenario {
    const char *name;
    void (*run)();
};

inline int run_scenario(int argc, char **argv, std::initializer_list<Scenario> scenarios)
{
    for (const Scenario &scenario : scenarios) {
        if (argc == 2 && strcmp(argv[1], scenario.name) == 0) {
            scenario.run();
            printf("%s done\n", scenario.name);
            return 0;
        }
    }
    fprintf(stderr, "usage: %s SCENARIO, one of:\n", argv[0]);
    for (const Scenario &scenario : scenarios)
        fprintf(stderr, "  %s\n", scenario.name);
    return 2;
}

#endif

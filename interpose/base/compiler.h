/* What the code asks of the compiler. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* Keeps the pooled path around its callers short. FLATTEN inlines everything else. */
#define NOINLINE __attribute__((noinline))
#define FLATTEN __attribute__((flatten))

/* Sanitizers call the loader before they are ready to run instrumented code. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

/* A rule for clang's -Wthread-safety. */
#ifdef __clang__
#define LOCK_RULE(...) __attribute__((__VA_ARGS__))
#else
#define LOCK_RULE(...)
#endif

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

static inline uint64_t lesser(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

static inline void cpu_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb" ::: "memory");
#endif
}

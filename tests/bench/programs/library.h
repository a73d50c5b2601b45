// The worker is not linked with libcudapool, so that the peers run in a process without it. These
// references are weak: they are null there, and bind to the library where it is preloaded.
#ifndef TESTS_BENCH_LIBRARY_H
#define TESTS_BENCH_LIBRARY_H

#include <cudapool.h>

#pragma weak cudapool_free_async
#pragma weak cudapool_get_stats
#pragma weak cudapool_lookup
#pragma weak cudapool_malloc_async
#pragma weak cudapool_note_arena
#pragma weak cudapool_reset_peak
#pragma weak cudapool_status_string
#pragma weak cudapool_trim

inline bool library_is_loaded()
{
    return cudapool_get_stats != nullptr;
}

#endif

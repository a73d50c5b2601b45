#include "interpose/base/coverage.h"

#include <stddef.h>

const char *_Atomic coverage_first_gap;

void coverage_note_gap(const char *reason)
{
    atomic_compare_exchange_strong(&coverage_first_gap, &(const char *){NULL}, reason);
}

#include "report/footprint.h"

uint64_t footprint_sum(const struct footprint *footprint)
{
    uint64_t sum = 0;
    for (enum part part = 0; part < PART_COUNT; part++)
        sum += footprint->parts[part];
    return sum;
}

void footprint_balance(struct footprint *footprint, uint64_t driver_bytes)
{
    uint64_t sum = footprint_sum(footprint);
    for (int part = PART_COUNT - 1; part >= 0 && sum > driver_bytes; part--) {
        uint64_t excess = sum - driver_bytes, *bytes = &footprint->parts[part];
        excess = excess < *bytes ? excess : *bytes;
        *bytes -= excess;
        sum -= excess;
    }
    footprint->bytes = driver_bytes;
    footprint->unexplained = driver_bytes - sum;
}

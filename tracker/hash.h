/* uthash, set up so that it never ends the program: after HASH_ADD, hh.tbl is NULL if host memory
 * ran out. Include this, never uthash.h. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include <stdint.h>

/* Addresses are multiples of large powers of two, so every input bit must reach the low ones. */
static inline unsigned hash_word(uint64_t word)
{
    word *= 0x9e3779b97f4a7c15ULL;
    return (unsigned)((word ^ word >> 32) * 0xd6e8feb86659fd93ULL >> 32);
}

/* For a sequence of words whose hash must serve as its identity. */
static inline uint64_t hash_extend(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

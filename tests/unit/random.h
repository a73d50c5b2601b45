/* Seeded random numbers that are the same on every machine. Any state is a good seed. */
#ifndef TESTS_RANDOM_H
#define TESTS_RANDOM_H

#include <stdint.h>

struct random {
    uint64_t state;
};

/* A linear congruential generator, of which only the high half is any good. */
static inline uint64_t random_half(struct random *random)
{
    random->state = random->state * 6364136223846793005ULL + 1442695040888963407ULL;
    return random->state >> 32;
}

static inline uint64_t random_below(struct random *random, uint64_t bound)
{
    uint64_t high = random_half(random);
    return (high << 32 | random_half(random)) % bound;
}

/* From 1 << least_bits to just under 1 << most_bits. Each doubling is equally likely. */
static inline uint64_t random_size(struct random *random, unsigned least_bits, unsigned most_bits)
{
    uint64_t floor = 1ULL << (least_bits + random_below(random, most_bits - least_bits));
    return floor + random_below(random, floor);
}

#endif

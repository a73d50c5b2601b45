/* Keeps a compiler from joining calls that differ only in where they are. */
#pragma once

#define DISTINCT(call)                             \
    do {                                           \
        __asm__ volatile("" : : "i"(__COUNTER__)); \
        call;                                      \
        __asm__ volatile("" : : "i"(__COUNTER__)); \
    } while (0)

/* Reads DWARF call frame information, as far as it says where a frame's return address and frame
 * pointer are saved. Unwinders give those values, and the stack cache needs their places. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
enum { CFI_FRAME_POINTER = 6, CFI_STACK_POINTER = 7, CFI_RETURN_ADDRESS = 16 };
#else
enum { CFI_FRAME_POINTER = 29, CFI_STACK_POINTER = 31, CFI_RETURN_ADDRESS = 30 };
#endif

/* The CFA, or canonical frame address, is the caller's stack pointer. */
enum cfi_base { CFI_UNCHANGED, CFI_UNDEFINED, CFI_AT_CFA, CFI_AT_FRAME_POINTER, CFI_ELSEWHERE };

struct cfi_place {
    enum cfi_base base;
    intptr_t offset;
};

struct cfi_row {
    uintptr_t cfa_register;
    intptr_t cfa_offset;
    bool cfa_is_saved; /* at that sum, as in a frame that realigns the stack */
    struct cfi_place return_address, frame_pointer;
};

/* The row for a byte offset into the function that fde, an entry of .eh_frame, describes. False for
 * a signal frame, and for what this reader does not know. */
bool cfi_read(const void *fde, uintptr_t offset, struct cfi_row *row);

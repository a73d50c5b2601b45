#pragma once

#include <stdint.h>

/* From now on this thread notes each of CuPy's arrays, as tensor_note takes them. */
void cudapool_expect_arrays(void);
void cudapool_note_array(int device, const void *pointer, int64_t size);

/* Returns 0 or an errno: ENODEV before CUDA is used, and in a forked child. */
int cudapool_send_report(int descriptor, int form);

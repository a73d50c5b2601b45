/* Questions for GL, which change no state and raise no GL error. The library does not link GL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In place of a texture target. */
enum { GL_TARGET_BUFFER = 0 };

void *gl_current_context(void);
bool gl_size_of(unsigned name, unsigned target, uint64_t *bytes);

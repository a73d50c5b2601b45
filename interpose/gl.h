/* GL objects registered with CUDA. The library does not link GL. */
#ifndef INTERPOSE_GL_H
#define INTERPOSE_GL_H

#include "interpose/books.h"

/* In place of a texture target. */
enum { GL_TARGET_BUFFER = 0 };

/* A request with the object's kind and size. */
struct request gl_request(unsigned name, unsigned target);

/* The legacy calls name a buffer, and names belong to the current GL context. */
uint64_t gl_legacy_key(unsigned buffer);

/* The same, or the buffer's key from a context that shares its names. */
uint64_t gl_find_legacy(unsigned buffer);

/* ---- Questions for GL, which change no state and raise no GL error (gl_query.c) ---- */

void *gl_current_context(void);
bool gl_size_of(unsigned name, unsigned target, uint64_t *bytes);

#endif

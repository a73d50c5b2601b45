/* What is known of other people's code by its names: which frames are CUDA's or a library's, and
 * which libraries and caches keep memory until exit on purpose. */
#pragma once

#include "report/symbols/symbols.h"
#include "tracker/kind.h"

/* The file name of the frame's module, or NULL. */
const char *frame_library(const struct frame *frame);

/* This library, CUDA and the C library. */
bool module_is_hidden(const struct module *module);
bool module_is_interpreter(const struct module *module);

/* Whether what the module allocates of this kind is a segment of PyTorch's caches. */
bool module_is_pytorch_cache(const struct module *module, enum kind kind, bool pytorch_caches);

/* It holds CuPy's pool, and also what allocates without one. */
bool module_is_cupy_memory(const struct module *module);

/* Fills in the frame's flags, once. It may be NULL. */
struct frame *frame_judge(struct frame *frame);

/* The product behind a library's file name, if all that it allocates is its own; else NULL. */
const char *owner_of_library(const char *library);

/* Who keeps memory that was allocated under these frames, or NULL if it is the program's to free.
 */
const char *owner_of_stack(const struct frame *const *frames, unsigned count, enum kind kind,
                           bool pytorch_caches);

/* Whether the program itself is asking a library for a handle or a plan. */
bool stack_makes_handle(const struct frame *const *frames, unsigned count);

/* CUDAPOOL_FOLD and CUDAPOOL_OWN, which must last. */
void known_set_patterns(const char *fold, const char *own);

enum runtime_role {
    ROLE_UNNAMED,
    ROLE_NAMED,
    ROLE_FREE, /* one of the runtime's frees */
    ROLE_POOL  /* of CuPy's pool */
};

/* frame may be NULL. */
enum runtime_role frame_role(const struct frame *frame);

/* Whether the innermost Python frame is in an installed package. */
bool stack_is_in_package(const struct frame *const *frames, unsigned count);

/* Of a Python frame: whether it is the script that pip writes for a command; and if it is in an
 * installed package that is no framework, the length of the path up to there, or else 0. */
bool frame_is_launcher(const struct frame *frame);
size_t frame_application(const struct frame *frame);

/* CuPy's pool reaches its allocation through the interpreter's glue, with no Python frame between.
 * Given the first of those frames, this is the index at which it goes on, or 0. */
unsigned module_resumes_at(struct module *const *modules, unsigned index, unsigned count);

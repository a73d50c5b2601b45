/* Everything that a handle names. The registry lets a stale handle be refused, and lets a context
 * take what it owns with it. */
#ifndef SIM_OBJECT_H
#define SIM_OBJECT_H

#include <cuda.h>

enum sim_type {
    SIM_ALLOCATION,
    SIM_ARRAY,
    SIM_EVENT,
    SIM_GL_BUFFER,
    SIM_GRAPH,
    SIM_GRAPHICS_RESOURCE,
    SIM_MIPMAP,
    SIM_MODULE,
    SIM_PHYSICAL,
    SIM_POOL,
    SIM_RESERVATION,
    SIM_STREAM,
    SIM_TYPES
};

/* The first member of each such thing. */
struct sim_object {
    enum sim_type type;
    CUcontext owner;               /* NULL if it outlives contexts */
    void (*release)(void *object); /* may be NULL */
    struct sim_object *previous, *next;
};

/* Zeroed, or NULL when host memory runs out. */
void *sim_object_new(enum sim_type type, size_t size, CUcontext owner, void (*release)(void *));
void *sim_object_find(const void *handle, enum sim_type type);
void sim_object_delete(void *object);
void sim_object_delete_owned(CUcontext owner);

/* Deletes what a program's handle names, or refuses the handle. */
CUresult sim_object_destroy(void *handle, enum sim_type type);

/* Walks the objects of a type, newest first. */
void *sim_object_first(enum sim_type type);
void *sim_object_next(const void *object);

#endif

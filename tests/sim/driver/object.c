#include "object.h"

#include <search.h>
#include <stdlib.h>

static void *registry;
static struct sim_object *lists[SIM_TYPES];

static int compare_handles(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *sim_object_new(enum sim_type type, size_t size, CUcontext owner, void (*release)(void *))
{
    struct sim_object *object = calloc(1, size);
    if (!object || !tsearch(object, &registry, compare_handles)) {
        free(object);
        return NULL;
    }
    *object = (struct sim_object){type, owner, release, NULL, lists[type]};
    if (object->next)
        object->next->previous = object;
    lists[type] = object;
    return object;
}

void *sim_object_find(const void *handle, enum sim_type type)
{
    struct sim_object **found = tfind(handle, &registry, compare_handles);
    return found && (*found)->type == type ? *found : NULL;
}

void sim_object_delete(void *handle)
{
    struct sim_object *object = handle;
    tdelete(object, &registry, compare_handles);
    *(object->previous ? &object->previous->next : &lists[object->type]) = object->next;
    if (object->next)
        object->next->previous = object->previous;
    if (object->release)
        object->release(object);
    free(object);
}

CUresult sim_object_destroy(void *handle, enum sim_type type)
{
    if (!sim_object_find(handle, type))
        return CUDA_ERROR_INVALID_HANDLE;
    sim_object_delete(handle);
    return CUDA_SUCCESS;
}

void sim_object_delete_owned(CUcontext owner)
{
    for (int type = 0; type < SIM_TYPES; type++) {
        for (struct sim_object *object = lists[type], *next; object; object = next) {
            next = object->next;
            if (object->owner == owner)
                sim_object_delete(object);
        }
    }
}

void *sim_object_first(enum sim_type type)
{
    return lists[type];
}

void *sim_object_next(const void *object)
{
    return ((const struct sim_object *)object)->next;
}

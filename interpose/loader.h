/* Questions for the dynamic loader. */
#ifndef INTERPOSE_LOADER_H
#define INTERPOSE_LOADER_H

#include <link.h>
#include <stdbool.h>

typedef void *dlsym_function(void *handle, const char *name);

/* The dlsym that ours hides: glibc's, or another interposer's. */
dlsym_function *loader_next_dlsym(void);

/* glibc's dlsym, called from this library. */
void *loader_dlsym(void *handle, const char *name);

/* A handle of an object that is already loaded, past any interposer of dlopen. */
void *loader_reopen(const char *path);

/* The dlclose that ours hides. */
int loader_close(void *handle);

/* Leaves dlerror with nothing to say. */
void loader_clear_error(void);

bool loader_is_ours(const void *address);

/* True if LD_PRELOAD names the object that holds address. */
bool loader_is_preloaded(const void *address);

/* ---- These read the objects' own tables, and so leave dlerror alone (objects.c) ---- */

/* The function that the object itself defines under name, or NULL. */
void *object_find(const struct dl_phdr_info *object, const char *name);

/* The object's soname, or "". */
const char *object_soname(const struct dl_phdr_info *object);

/* The object's index-th needed library, or NULL. */
const char *object_needed(const struct dl_phdr_info *object, unsigned index);

/* The first definition in any other loaded object, global or not. */
void *objects_find(const char *name);

#endif

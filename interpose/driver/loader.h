/* Questions for the dynamic loader. */
#pragma once

#include <link.h>
#include <stdbool.h>

typedef void *dlsym_function(void *handle, const char *name);

/* The function of glibc's, or of another interposer's, that ours hides. *cache starts as NULL. */
void *loader_next(const char *name, void **cache);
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

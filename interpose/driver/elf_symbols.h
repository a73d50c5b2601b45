/* The dynamic tables of loaded objects. Reading them directly leaves dlerror alone. */
#pragma once

#include <link.h>
#include <stdbool.h>

/* The function that the object itself defines under name, or NULL. */
void *object_find(const struct dl_phdr_info *object, const char *name);

/* The object's soname, or "". */
const char *object_soname(const struct dl_phdr_info *object);

/* The object's index-th needed library, or NULL. */
const char *object_needed(const struct dl_phdr_info *object, unsigned index);

/* The first definition in any other loaded object, global or not. */
void *objects_find(const char *name);

/* The same, after this library's own. */
void *objects_find_next(const char *name);

/* These offer each of the object's references, to its own symbols or to others', or each word of
 * its data, and store what replace returns unless that is NULL. False if a store is forbidden. */
bool object_replace_references(const struct dl_phdr_info *object, bool to_own,
                               void *(*replace)(const char *name, void *data), void *data);
bool object_replace_pointers(const struct dl_phdr_info *object,
                             void *(*replace)(void *value, void *data), void *data);

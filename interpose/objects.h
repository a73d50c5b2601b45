/* Stores into a loaded object. */
#ifndef INTERPOSE_OBJECTS_H
#define INTERPOSE_OBJECTS_H

#include <link.h>
#include <stdbool.h>

/* These offer each of the object's imports, or each word of its data, and store what replace
 * returns unless that is NULL. False if the system forbids a store. */
bool object_replace_imports(const struct dl_phdr_info *object,
                            void *(*replace)(const char *name, void *data), void *data);
bool object_replace_pointers(const struct dl_phdr_info *object,
                             void *(*replace)(void *value, void *data), void *data);

#endif

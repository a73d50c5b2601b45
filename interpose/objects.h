/* Stores into a loaded object. */
#ifndef INTERPOSE_OBJECTS_H
#define INTERPOSE_OBJECTS_H

#include <link.h>
#include <stdbool.h>

/* These offer each of the object's references, to its own symbols or to others', or each word of
 * its data, and store what replace returns unless that is NULL. False if a store is forbidden. */
bool object_replace_references(const struct dl_phdr_info *object, bool to_own,
                               void *(*replace)(const char *name, void *data), void *data);
bool object_replace_pointers(const struct dl_phdr_info *object,
                             void *(*replace)(void *value, void *data), void *data);

#endif

/* Recognising a hot stack without unwinding it.
 *
 * From one stack pointer, equal return addresses and equal frame pointers mean equal frames, and so
 * the same places for the next ones. A shortcut lists those places for a known stack, and checking
 * it takes a load or two for each frame. Shortcuts are never freed, and are bounded. Thread-safe.
 */
#ifndef TRACKER_SHORTCUT_H
#define TRACKER_SHORTCUT_H

#include "tracker/stack.h"

/* first_slot holds the stack's innermost return address. Returns a stack with the caller's native
 * frames, or NULL. */
struct stack *shortcut_find(const uintptr_t *first_slot);

/* stack has just been unwound in full. After enough of these, it gets a shortcut. */
void shortcut_note_miss(const uintptr_t *first_slot, struct stack *stack);

/* Forgets them all, after code has been unloaded. */
void shortcut_forget(void);

#endif

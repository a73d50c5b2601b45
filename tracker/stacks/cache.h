/* Recognising a stack without unwinding it.
 *
 * From one frame, an unwind that reads the same words reads the same places next, and gives the
 * same stack. An entry lists those reads, so checking it takes a load or two for each frame.
 * Where a word differs, a hash of the place and the word leads on to another entry, so the cost
 * does not grow with their number.
 *
 * Each thread has its own, and they hold their stacks until it ends or starts afresh. Change them
 * only inside a guard. */
#pragma once

#include "tracker/stacks/stack.h"
#include "tracker/stacks/unwind.h"

/* Once, before the rest. */
void stack_cache_prepare(void);

/* False if the thread's entries are from another generation of modules, or too many. */
bool stack_cache_is_current(uint64_t generation);

/* Starts afresh unless they are current. They must be for any to be added. */
void stack_cache_renew(uint64_t generation);

/* A stack with the native frames that an unwind from frame would give, or NULL. */
struct stack *stack_cache_find(const void *frame, uint64_t generation);

/* Takes over the caller's hold on stack. With no reads, that is all that it does. */
void stack_cache_add(const void *frame, const struct unwind_read *reads, unsigned count,
                     struct stack *stack);

/* The same for stacks that differ from a found one in their Python frames, by a hash of those. */
struct stack *stack_cache_find_variant(const struct stack *native, uint64_t hash);
void stack_cache_add_variant(const struct stack *native, uint64_t hash, struct stack *stack);

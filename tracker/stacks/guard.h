/* Brackets cold work that takes the loader's lock or one of the tracker's mutexes.
 *
 * Signals are blocked inside it, because a profiler's handler unwinds, and so takes the same locks
 * in another order. A fork waits for it, because the child would inherit those locks held. Guards
 * nest, and any number of threads may be inside. */
#pragma once

void guard_enter(void);
void guard_leave(void);

/* For pthread_atfork. */
void guard_before_fork(void);
void guard_in_parent(void);
void guard_in_child(void);

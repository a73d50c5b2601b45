/* The program's descriptors 1 and 2, which may have been closed and reused for a file of its own.
 * No copy of them is kept, since a daemon's parent waits for its pipe to close. Signal-safe. */
#pragma once

#include <stdbool.h>

/* Notes what they are, before the program can have changed them. */
void streams_note_start(void);

/* The program has called dup2 with this target. */
void streams_note_redirection(int descriptor);

/* True if descriptor is 1 or 2, has changed, and shows no sign of dup2 or freopen. */
bool stream_was_closed(int descriptor);

/* Moves a new descriptor of ours above 2, where the program's output cannot land in it. Returns -1
 * and sets errno on failure, and passes a -1 on. */
int streams_avoid(int descriptor);

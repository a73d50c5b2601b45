/* When the last known state of session/record.h is renewed. */
#pragma once

#include <stdint.h>

/* For the background thread. Saves if that is due, and returns when to call again, or NEVER. */
uint64_t saving_tend(uint64_t now_ms);

/* After a call of the program's that the saved state lacks. */
void saving_note_call(void);

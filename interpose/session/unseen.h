/* Noticing, at exit, a driver that was used wholly out of sight. */
#pragma once

/* The driver's start is accounted for. */
void unseen_note_init(void);

/* The program uses dlmopen. */
void unseen_note_namespace(void);

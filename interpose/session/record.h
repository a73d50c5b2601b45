/* What a process leaves in the folder of `cudapool run`, under a name of its own:
 *
 *   .process      where its reports go; locked while it lives
 *   .json, .txt   its last known state, and at the end a short JSON report
 *   .outdated     there while calls have followed that state; touched while they go on
 *
 * Without such a folder these do nothing. */
#pragma once

#include "report/snapshot.h"

void record_begin(const char *text_path, const char *json_path, const char *program);

bool record_is_kept(void);

/* These two go around taking a snapshot. The second is signal-safe. */
void record_prepare(void);
void record_write(const struct snapshot *snapshot);

/* The program has made a call that the saved state lacks. */
void record_outdate(void);
bool record_is_outdated(void);

void record_drop_in_child(void);

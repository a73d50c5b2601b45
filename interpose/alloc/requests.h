/* What `cudapool top`, `report` and `trim`, and other processes, ask of this one. */
#pragma once

#include "interpose/session/mailbox.h"

/* The answer is a line, "ok" or "error: " and why, and then what was asked for. */
void request_answer(const struct letter *letter);

/* The text report: the verdict first, and a screen or two in all. Signal-safe. */
#pragma once

#include "report/io/writer.h"
#include "report/snapshot.h"

void text_write(struct writer *out, const struct snapshot *snapshot, bool colour);

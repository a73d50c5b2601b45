/* The text report: the verdict first, and a screen or two in all. Signal-safe. */
#ifndef REPORT_TEXT_H
#define REPORT_TEXT_H

#include "report/snapshot.h"
#include "report/writer.h"

void text_write(struct writer *out, const struct snapshot *snapshot, bool colour);

#endif

/* Reads a trace in RMM's CSV log format, one row at a time, as the library, RMM or a spreadsheet
 * saved it. Only the columns Action, Pointer and Size are used. */
#pragma once

#include "report/io/lines.h"
#include "report/trace.h"

enum column { COLUMN_ACTION, COLUMN_POINTER, COLUMN_SIZE, COLUMN_COUNT };

/* Set lines.file, and zero the rest. */
struct reader {
    struct lines lines;
    char separator; /* 0 until the header is found */
    unsigned width; /* the header's fields */
    unsigned positions[COLUMN_COUNT];
    char problem[400]; /* one line for the user; empty while all is well */
};

/* False at the end of the trace, or once problem is set. event->stream is left 0. */
bool reader_next(struct reader *reader, struct trace_event *event);

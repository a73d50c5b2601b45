/* The JSON report; docs/report.schema.json describes it. Signal-safe. */
#ifndef REPORT_JSON_H
#define REPORT_JSON_H

#include "report/snapshot.h"
#include "report/writer.h"

/* No report is larger. MAX_REPORT_BYTES of the cudapool command follows it. */
enum { JSON_MOST_BYTES = 256 << 20 };

/* Needs the report's lock. */
void json_write(struct writer *out, const struct snapshot *snapshot);

#endif

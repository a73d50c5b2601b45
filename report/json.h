/* The JSON report; docs/report.schema.json describes it. Signal-safe. */
#pragma once

#include "report/io/writer.h"
#include "report/snapshot.h"

/* No report is larger. MAX_REPORT_BYTES of the cudapool command follows it. */
enum { JSON_MAX_BYTES = 256 << 20 };

/* Needs the report's lock. */
void json_write(struct writer *out, const struct snapshot *snapshot);
void json_write_changes(struct writer *out, const struct snapshot *snapshot);

/* The JSON report; docs/report.schema.json describes it. Signal-safe. */
#ifndef REPORT_JSON_H
#define REPORT_JSON_H

#include "report/snapshot.h"
#include "report/writer.h"

void json_write(struct writer *out, const struct snapshot *snapshot);

#endif

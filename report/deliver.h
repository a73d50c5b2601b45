/* Sending a digested snapshot to a file or a descriptor. Signal-safe, on a large stack. */
#pragma once

#include "report/io/replace.h"
#include "report/snapshot.h"

/* The Python package has these numbers too. */
enum report_form {
    FORM_TEXT,
    FORM_JSON,
    FORM_SUMMARY, /* JSON, with only the largest sites */
    FORM_CHANGES  /* the sites that have changed since the last of these */
};

struct delivery {
    enum report_form form;
    bool may_colour;
    int patience_ms; /* for a reader that takes nothing */
    enum sharing sharing;
};

/* Both return 0 or an errno. path may be "stdout" or "stderr". */
int deliver_to_path(const struct snapshot *snapshot, const char *path, struct delivery delivery);
int deliver_to_descriptor(const struct snapshot *snapshot, int descriptor,
                          struct delivery delivery);

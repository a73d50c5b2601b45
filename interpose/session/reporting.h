/* Taking reports and sending them where the options say. One report runs at a time. The report of a
 * fatal signal calls no CUDA, and is safe in its handler. Hold no lock. */
#pragma once

#include "report/deliver.h"
#include "report/symbols/known.h"

/* Set from above. It brings the figures up to date before a report, unless a signal is ending the
 * process. */
extern void (*_Atomic reporting_refresh)(void);

/* Claims the output files, opens the trace and reads the suppressions. */
void reporting_begin(void);

/* Whether an ending has anything to write or decide. */
bool reporting_is_wanted(void);

/* Writes the text and JSON reports, and unless it is a request ends the trace. True if a leak gate
 * should fail: something has leaked or grown too much, or the run was not checked. Given a signal
 * that has a handler, it first stops every other thread for good, so the caller must end the
 * process. */
bool reporting_write_all(enum ending ending, int signal);

/* Whether the report of an ending has been written. After an exec that failed, resume. */
bool reporting_has_ended(void);
void reporting_resume(void);

/* Renews the last known state of session/record.h. */
void reporting_save_state(void);

/* Both return 0 or an errno. */
int reporting_write_one(const char *path, enum report_form form);
int reporting_send(int descriptor, enum report_form form);

/* True while a report may hold pointers to sites, stacks and scopes. */
bool reporting_is_busy(void);

/* Calls use with a snapshot that is not yet digested, holding the report's lock and on a stack
 * large enough to name it. False if that lock could not be had. */
bool reporting_with_snapshot(enum ending ending, void (*use)(struct snapshot *, void *),
                             void *data);

/* As the environment had it at the start. */
bool reporting_pytorch_caches(void);

/* Names a frame, which is slow. */
enum runtime_role reporting_role_of(struct module *module, uintptr_t return_address);

/* The reports of fatal signals and of exits as abrupt, and CUDAPOOL_SIGNAL. Only a signal whose
 * action is the default is taken. All but signals_install is signal-safe. */
#pragma once

#include "report/snapshot.h"

/* From the start, CUDAPOOL_SIGNAL must not end the process. It reports after signals_install. */
void signals_disarm_request(int number);

void signals_install(void);

/* The process is about to signal itself, perhaps from a handler that has restored the default. */
void signals_before_raise(int number);

/* Whether an ending of this process has a report to write. */
bool signals_may_report(void);

/* Stops the other threads and reports. The caller must then exit with the result. */
int signals_report_exit(enum ending ending, int status);

/* In a forked child. */
void signals_remove(void);

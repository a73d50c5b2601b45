/* A report when a signal ends the process, and one on request. */
#pragma once

/* Takes only those signals whose action is still the default. */
void signals_install(void);

/* Restores the default wherever the handler is still ours. */
void signals_remove(void);

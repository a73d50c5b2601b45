#include "interpose/base/process.h"

atomic_bool process_is_tracked, process_is_exiting, process_has_runtime;
bool process_is_forked;
uint64_t process_start_ms;

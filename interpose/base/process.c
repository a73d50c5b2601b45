#include "interpose/base/process.h"

atomic_bool process_is_tracked, process_is_exiting;
bool process_is_forked;
uint64_t process_start_ms;

#include "interpose/state/state.h"

struct combining_lock state_mutex;
struct state state;

/* NVTX ranges as scopes. Each copy of NVTX asks the environment for a tool to load, and offers no
 * other way in. Answering in getenv leaves the environment itself, and so child processes, alone,
 * and a profiler that sets the variable wins. */
#include "interpose/base/options.h"
#include "interpose/session/collect.h"
#include "interpose/session/session.h"
#include "interpose/state/entry_guard.h"
#include "interpose/state/scopes.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* From NVTX's stable interface, whose header would bring a copy of its own. */
enum { TABLE_CALLBACKS = 1, MODULE_CORE = 1, MODULE_DOMAINS = 5, NO_DEPTH = -2 };
enum { PUSH_EX = 8, PUSH_ASCII = 9, PUSH_WIDE = 10, POP = 11 };
enum {
    DOMAIN_PUSH_EX = 4,
    DOMAIN_POP = 5,
    REGISTER_ASCII = 10,
    CREATE_ASCII = 12,
    CREATE_WIDE = 13
};
enum { MESSAGE_ASCII = 1, MESSAGE_REGISTERED = 3 };

struct attributes {
    char others[32];
    int32_t message_type;
    const char *message;
};

struct callbacks {
    size_t size;
    int (*get_slots)(int module, void ****slots, unsigned *count);
};

/* The low bits of nvtx_ranges count the open ones. Above them, a bit says which made a scope. */
enum { MAX_SCOPES = 12, COUNT_MASK = (1 << 20) - 1 };

static void open_scope(const char *name, unsigned depth)
{
    ENTRY_GUARD();
    collect_if_due();
    if (scope_push(name))
        this_thread.nvtx_ranges |= (COUNT_MASK + 1U) << depth;
}

static int push(const char *name)
{
    unsigned depth = this_thread.nvtx_ranges & COUNT_MASK;
    this_thread.nvtx_ranges += depth < COUNT_MASK;
    if (name && *name && depth < MAX_SCOPES)
        open_scope(name, depth);
    return NO_DEPTH;
}

static int pop(void)
{
    if (!(this_thread.nvtx_ranges & COUNT_MASK))
        return NO_DEPTH;
    unsigned depth = --this_thread.nvtx_ranges & COUNT_MASK;
    unsigned bit = depth < MAX_SCOPES ? (COUNT_MASK + 1U) << depth : 0;
    if (this_thread.nvtx_ranges & bit)
        scope_pop();
    this_thread.nvtx_ranges &= ~bit;
    return NO_DEPTH;
}

static int push_unnamed(void)
{
    return push(NULL);
}

static int push_described(const struct attributes *range)
{
    bool is_text = range && (range->message_type == MESSAGE_ASCII ||
                             range->message_type == MESSAGE_REGISTERED);
    return push(is_text ? range->message : NULL);
}

/* Libraries mark their insides in domains of their own. Only the program's, NULL, is followed. */
static const void *create_domain(void)
{
    return "";
}

static int push_in(const void *domain, const struct attributes *range)
{
    return domain ? NO_DEPTH : push_described(range);
}

static int pop_in(const void *domain)
{
    return domain ? NO_DEPTH : pop();
}

/* Equal names share one copy, which lasts as NVTX requires. */
static const char *register_name(const void *domain, const char *text)
{
    ENTRY_GUARD(NULL);
    return domain || !text ? NULL : scope_keep_name(text);
}

static void install(const struct callbacks *callbacks, int module, unsigned id, void *function)
{
    void ***slots;
    unsigned count;
    if (callbacks->get_slots(module, &slots, &count) && id < count && slots[id])
        *slots[id] = function;
}

EXPORT int InitializeInjectionNvtx2(const struct callbacks *(*get_table)(uint32_t id));
int InitializeInjectionNvtx2(const struct callbacks *(*get_table)(uint32_t id))
{
    const struct callbacks *callbacks = get_table(TABLE_CALLBACKS);
    if (!callbacks)
        return 0;
    install(callbacks, MODULE_CORE, PUSH_EX, push_described);
    install(callbacks, MODULE_CORE, PUSH_ASCII, push);
    install(callbacks, MODULE_CORE, PUSH_WIDE, push_unnamed);
    install(callbacks, MODULE_CORE, POP, pop);
    install(callbacks, MODULE_DOMAINS, DOMAIN_PUSH_EX, push_in);
    install(callbacks, MODULE_DOMAINS, DOMAIN_POP, pop_in);
    install(callbacks, MODULE_DOMAINS, REGISTER_ASCII, register_name);
    install(callbacks, MODULE_DOMAINS, CREATE_ASCII, create_domain);
    install(callbacks, MODULE_DOMAINS, CREATE_WIDE, create_domain);
    return 1;
}

NOINLINE static char *own_path(void)
{
    Dl_info info;
    ENTRY_GUARD(NULL);
    session_read_options();
    return options.mode != MODE_OFF && options.nvtx && dladdr(own_path, &info)
               ? (char *)info.dli_fname
               : NULL;
}

/* It reads the environment itself, since an allocator that is still starting may be the caller. */
EXPORT EARLY char *getenv(const char *name)
{
    static const char tool[] = "NVTX_INJECTION64_PATH";
    size_t at;
    for (char **entry = *name ? environ : NULL; entry && *entry; entry++) {
        for (at = 0; name[at] && name[at] == (*entry)[at];)
            at++;
        if (!name[at] && (*entry)[at] == '=')
            return *entry + at + 1;
    }
    for (at = 0; name[at] && name[at] == tool[at];)
        at++;
    return name[at] == tool[at] ? own_path() : NULL;
}

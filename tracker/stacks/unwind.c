#include "tracker/stacks/unwind.h"

#include "tracker/stacks/cfi.h"
#include "tracker/stacks/guard.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <string.h>
#include <unwind.h>

#if defined(__x86_64__)
static const int saved_registers[] = {3, 12, 13, 14, 15};
#else
static const int saved_registers[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
#endif

/* libgcc's struct dwarf_eh_bases. */
struct bases {
    uintptr_t text, data, function;
};

/* Written once, by the first thread to finish unwind_load. What could not be had is NULL. */
static struct unwinders {
    const void *(*gcc_find_fde)(uintptr_t address, struct bases *);
    _Unwind_Reason_Code (*gcc_walk)(_Unwind_Trace_Fn, void *);
    _Unwind_Ptr (*gcc_address)(struct _Unwind_Context *);
    _Unwind_Word (*gcc_stack_pointer)(struct _Unwind_Context *);
    _Unwind_Word (*gcc_register)(struct _Unwind_Context *, int);
} loaded;

void unwind_load(void *(*look_up)(void *handle, const char *name), bool for_stacks)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_loaded;
    struct unwinders found = {0};
    void *library = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL), *address;
    if (library) {
        found.gcc_find_fde = look_up(library, "_Unwind_Find_FDE");
        found.gcc_walk = look_up(library, "_Unwind_Backtrace");
        found.gcc_address = look_up(library, "_Unwind_GetIP");
        found.gcc_stack_pointer = look_up(library, "_Unwind_GetCFA");
        found.gcc_register = look_up(library, "_Unwind_GetGR");
    }
    /* glibc uses the loader at its first call. */
    if (for_stacks)
        backtrace(&address, 1);
    pthread_mutex_lock(&lock);
    if (!is_loaded)
        loaded = found;
    is_loaded = true;
    pthread_mutex_unlock(&lock);
}

/* Without the signature that pointer authentication adds. */
static uintptr_t code_address(uintptr_t saved)
{
#if defined(__aarch64__)
    __asm__("mov x30, %0; hint 7 /* xpaclri */; mov %0, x30" : "+r"(saved) : : "x30");
#endif
    return saved;
}

struct cursor {
    uintptr_t stack_pointer;
    uintptr_t return_slot, frame_pointer_slot; /* a slot is 0 where there is none */
    struct unwind_read *next_read;
};

__attribute__((no_sanitize("address", "thread"))) static uintptr_t read_slot(struct cursor *cursor,
                                                                             uintptr_t slot)
{
    const uintptr_t *word = (const uintptr_t *)slot;
    if (cursor->next_read)
        *cursor->next_read++ = (struct unwind_read){word, *word};
    return *word;
}

/* Moves to the caller of the frame that is at address. False if that takes a full unwinder. */
static bool step_out(struct cursor *cursor, uintptr_t address)
{
    struct bases bases;
    struct cfi_row row;
    const void *fde = loaded.gcc_find_fde(address - 1, &bases);
    if (fde && !cfi_read(fde, address - 1 - bases.function, &row))
        return false;
#if defined(__aarch64__)
    /* The return from a signal handler has no table, and starts with mov x8, #139. */
    if (!fde && *(const uint32_t *)address == 0xd2801168)
        return false;
#endif
    cursor->return_slot = 0;
    if (!fde || row.return_address.base == CFI_UNDEFINED)
        return true;
    bool has_frame_pointer = row.cfa_register == CFI_FRAME_POINTER && cursor->frame_pointer_slot;
    if (row.return_address.base != CFI_AT_CFA ||
        (!has_frame_pointer && row.cfa_register != CFI_STACK_POINTER))
        return false;
    uintptr_t base =
        has_frame_pointer ? read_slot(cursor, cursor->frame_pointer_slot) : cursor->stack_pointer;
    uintptr_t cfa = base + (uintptr_t)row.cfa_offset;
    if (row.cfa_is_saved)
        cfa = read_slot(cursor, cfa);
    cursor->stack_pointer = cfa;
    cursor->return_slot = cfa + (uintptr_t)row.return_address.offset;
    if (row.frame_pointer.base == CFI_AT_CFA)
        cursor->frame_pointer_slot = cfa + (uintptr_t)row.frame_pointer.offset;
    else if (row.frame_pointer.base == CFI_AT_FRAME_POINTER && has_frame_pointer)
        cursor->frame_pointer_slot = base + (uintptr_t)row.frame_pointer.offset;
    else if (row.frame_pointer.base != CFI_UNCHANGED)
        cursor->frame_pointer_slot = 0;
    return true;
}

static unsigned unwind_with_glibc(uintptr_t innermost, uintptr_t *addresses, unsigned most)
{
    unsigned depth = (unsigned)backtrace((void **)addresses, (int)most + UNWIND_OWN_FRAMES);
    unsigned own = 0;
    while (own < depth && addresses[own] != innermost)
        own++;
    own = own < depth ? own : 0;
    depth = depth - own < most ? depth - own : most;
    memmove(addresses, addresses + own, depth * sizeof *addresses);
    return depth;
}

unsigned unwind_stack(struct unwind_start start, uintptr_t *addresses, unsigned most,
                      struct unwind_read *reads, unsigned *read_count)
{
    struct cursor cursor = {start.stack_pointer, (uintptr_t)&start.record[1],
                            (uintptr_t)start.record, reads};
    uintptr_t innermost = code_address(read_slot(&cursor, cursor.return_slot));
    uintptr_t address = innermost;
    unsigned depth = 0;
    while (address) {
        addresses[depth++] = address;
        if (depth == most)
            break;
        if (!loaded.gcc_find_fde || !start.stack_pointer || !step_out(&cursor, address)) {
            *read_count = 0;
            return unwind_with_glibc(innermost, addresses, most);
        }
        address = cursor.return_slot ? code_address(read_slot(&cursor, cursor.return_slot)) : 0;
    }
    *read_count = reads ? (unsigned)(cursor.next_read - reads) : 0;
    return depth;
}

struct walk {
    bool (*visit)(const struct unwind_frame *frame, void *data);
    void *data;
};

static _Unwind_Reason_Code step(struct _Unwind_Context *context, void *data)
{
    const struct walk *walk = data;
    struct unwind_frame frame = {
        loaded.gcc_address(context), loaded.gcc_stack_pointer(context), 0, {0}};
    if (frame.address)
        frame.frame_pointer = loaded.gcc_register(context, CFI_FRAME_POINTER);
    for (size_t i = 0; frame.address && i < sizeof saved_registers / sizeof *saved_registers; i++)
        frame.saved_registers[i] = loaded.gcc_register(context, saved_registers[i]);
    return walk->visit(&frame, walk->data) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void unwind_walk(bool (*visit)(const struct unwind_frame *frame, void *data), void *data)
{
    guard_enter();
    if (loaded.gcc_walk)
        loaded.gcc_walk(step, &(struct walk){visit, data});
    guard_leave();
}

#include "interpose/session/saving.h"

#include "interpose/base/options.h"
#include "interpose/base/process.h"
#include "interpose/session/record.h"
#include "interpose/session/reporting.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

/* Often while the process is young, then once a second, and never over a tenth of the time. */
enum { AGE_SHARE = 8, LONGEST_PERIOD_MS = 1000, COST_SHARE = 10 };

/* Saving within the program's calls may take this long, and one part in so many of the run. */
enum { ALLOWANCE_US = 100000, EAGER_SHARE = 100 };

/* Returns its cost, or the one before if that was lower: a first one reads the debug information.
 */
static uint64_t save(void)
{
    static _Atomic uint64_t last_us;
    uint64_t start_ns = clock_ns();
    reporting_save_state();
    uint64_t us = (clock_ns() - start_ns) / 1000, before_us = atomic_exchange(&last_us, us);
    return us < before_us ? us : before_us;
}

uint64_t saving_tend(uint64_t now_ms)
{
    static uint64_t due_ms;
    if (!record_is_outdated())
        return NEVER;
    if (now_ms < due_ms) {
        record_outdate();
        return due_ms;
    }
    uint64_t period_ms =
        now_ms / AGE_SHARE < LONGEST_PERIOD_MS ? now_ms / AGE_SHARE : LONGEST_PERIOD_MS;
    uint64_t affordable_ms = save() * COST_SHARE / 1000;
    return due_ms = now_ms + (period_ms > affordable_ms ? period_ms : affordable_ms);
}

/* Go's linker leaves a note. The program's headers say where they lie, and so where it does. */
static bool program_is_go(void)
{
    const ElfW(Phdr) *first = (const void *)getauxval(AT_PHDR), *end = first + getauxval(AT_PHNUM);
    uintptr_t bias = 0;
    for (const ElfW(Phdr) *segment = first; segment < end; segment++) {
        if (segment->p_type == PT_PHDR)
            bias = (uintptr_t)first - segment->p_vaddr;
        if (segment->p_type == PT_NOTE && first->p_type == PT_PHDR &&
            memmem((const void *)(bias + segment->p_vaddr), segment->p_filesz, "\4\0\0\0Go\0", 8))
            return true;
    }
    return false;
}

void saving_note_call(void)
{
    static _Atomic uint64_t spent_us;
    /* Go ends by a system call of its own, so any call may be its last. */
    if (record_is_kept() && spent_us < ALLOWANCE_US + process_time_ms() * 1000 / EAGER_SHARE &&
        program_is_go())
        spent_us += save();
    else
        record_outdate();
}

#include "interpose/session/reporting.h"

#include "interpose/base/compiler.h"
#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/base/process.h"
#include "interpose/session/freeze.h"
#include "interpose/session/paths.h"
#include "interpose/session/record.h"
#include "interpose/state/kernel_arenas.h"
#include "interpose/state/state.h"
#include "report/advice.h"
#include "report/changes.h"
#include "report/deliver.h"
#include "report/digest.h"
#include "report/io/log.h"
#include "report/io/output.h"
#include "report/io/scratch.h"
#include "report/io/streams.h"
#include "report/io/strings.h"
#include "report/leaks.h"
#include "report/tensors.h"
#include "report/trace.h"
#include "tracker/stacks/capture.h"

#include <errno.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <unistd.h>

enum { LOCK_PATIENCE_MS = 30000, STATE_PATIENCE_MS = 500, STACK_BYTES = 4 << 20 };

/* How long a reader may take nothing. After a fatal signal every wait is short. */
enum { READER_PATIENCE_MS = 5000, DYING_READER_PATIENCE_MS = 250, DYING_STATE_PATIENCE_MS = 20 };

void (*_Atomic reporting_refresh)(void);

void call_on_stack(void (*function)(void), void *top);

/* Read early, because a signal handler cannot. */
static struct {
    char text[PATH_MAX], json[PATH_MAX], trace[PATH_MAX], program[256];
    const char *host;
    int rank;
    bool may_colour, pytorch_caches;
    struct suppression *suppressions;
} setup;

static atomic_int reporting_thread;
static atomic_bool has_written_last;

/* Set by a fatal signal, or an ending as abrupt. */
static atomic_bool is_dying, keeps_lock;

static int reader_patience_ms(void)
{
    return is_dying ? DYING_READER_PATIENCE_MS : READER_PATIENCE_MS;
}

/* The report in progress. */
static struct {
    struct snapshot snapshot;
    void (*use)(struct snapshot *, void *);
    void *data;
    bool sets_mark;
} job;

static void complain_of_line(void *path, uint64_t line, const char *problem)
{
    log_warning("%s:%lu: %s; the line is ignored", (const char *)path, line, problem);
}

static void read_suppressions(void)
{
    char path[PATH_MAX];
    path_expand(options.suppressions, path);
    FILE *file = fopen(path, "re");
    if (file)
        setup.suppressions = suppressions_read(file, complain_of_line, path);
    if (!file || ferror(file))
        log_warning("cannot read CUDAPOOL_SUPPRESSIONS %s: %s", path, error_text(errno));
    if (file)
        (void)fclose(file);
}

static void complain_of_trace(int error)
{
    if (error)
        log_warning("cannot write the trace to %s: %s", setup.trace, error_text(error));
}

/* A long job should hear of a missing folder now, and not when it ends. */
static void check_writable(const char *path)
{
    char folder[PATH_MAX];
    struct writer writer = writer_for_string(folder, sizeof folder);
    put_bytes(&writer, path, (size_t)(file_name(path) - path));
    if (*folder && access(path, F_OK) && access(folder, W_OK))
        log_warning("cannot write the report to %s: %s. Unless that changes, it will go to stderr",
                    path, error_text(errno));
}

static bool is_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value;
}

void reporting_begin(void)
{
    struct writer program = writer_for_string(setup.program, sizeof setup.program);
    put(&program, program_invocation_name);
    setup.host = paths_host();
    setup.rank = paths_rank();
    known_set_patterns(options.fold, options.own);
    setup.may_colour = !is_set("NO_COLOR") && !same_text(getenv("TERM"), "dumb");
    const char *no_caching = getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
    setup.pytorch_caches = !no_caching || same_text(no_caching, "0");
    if (options.mode == MODE_OFF)
        return;
    path_claim(options.report, setup.text);
    path_claim(options.json, setup.json);
    path_claim(options.trace, setup.trace);
    char path[PATH_MAX];
    check_writable(path_number(setup.text, 1, path));
    check_writable(path_number(setup.json, 1, path));
    if (*setup.trace) {
        int error = trace_open(path_number(setup.trace, 1, path));
        state.is_tracing = !error;
        complain_of_trace(error);
    }
    if (*options.suppressions)
        read_suppressions();
    record_begin(setup.text, setup.json, setup.program);
}

bool reporting_pytorch_caches(void)
{
    return setup.pytorch_caches;
}

bool reporting_is_wanted(void)
{
    return *setup.text || *setup.json || *setup.trace || options.leak_exit_code || record_is_kept();
}

/* A signal may have stopped the thread that holds the lock. The counters and sites can be read
 * even so. */
LOCK_RULE(no_thread_safety_analysis) static void copy_state(struct snapshot *snapshot)
{
    bool takes_lock = !is_dying && !this_thread.holds_lock &&
                      lock_acquire_within(&state_mutex, STATE_PATIENCE_MS);
    bool is_locked = takes_lock || keeps_lock;
    snapshot_add_tracker(snapshot, &state.tracker);
    if (state.withheld.count && snapshot->ending < ENDED_BY_REQUEST)
        snapshot_add_fault(snapshot, &state.withheld);
    snapshot_add_faults(snapshot, &state.faults);
    snapshot_add_objects(snapshot, &state.objects);
    snapshot_add_tensors(snapshot, &state.tensors, state.has_lost_tensors);
    if (takes_lock && job.sets_mark) {
        tracker_set_mark(&state.tracker);
        tracker_set_mark(&state.tensors);
    }
    for (int number = 0; number < MAX_DEVICES; number++) {
        const struct device *device = &state.devices[number];
        snapshot_add_pool(snapshot, KIND_DEVICE, number, &device->group.core,
                          device->group.fastest_ns, is_locked);
        snapshot_add_footprint(snapshot, &(struct footprint_row){.device = number,
                                                                 .basis = device->basis,
                                                                 .peak = device->peak,
                                                                 .end = device->latest});
    }
    snapshot_add_pool(snapshot, KIND_PINNED, -1, &state.pinned.core, state.pinned.fastest_ns,
                      is_locked);
    kernel_arenas_add_to(snapshot);
    for (struct total_row *row = snapshot->totals; row; row = row->next)
        if (row->space == SPACE_GPU && state.devices[row->device].capacity) {
            row->limit_bytes = state.devices[row->device].limit.bytes;
            row->capacity_bytes = state.devices[row->device].capacity;
        }
    if (takes_lock)
        state_unlock();
}

static void clear_job(void)
{
    symbols_forget();
    scratch_clear();
}

static void run_job(void)
{
    struct snapshot *snapshot = &job.snapshot;
    const char *name, *text;
    for (unsigned i = 0; options_get(i, &name, &text); i++)
        snapshot_add_text(&snapshot->options, name, text);
    for (unsigned i = 0; (text = log_get(i)); i++)
        snapshot_add_text(&snapshot->warnings, NULL, text);
    copy_state(snapshot);
    job.use(snapshot, job.data);
    clear_job();
}

bool reporting_is_busy(void)
{
    return reporting_thread != 0;
}

static bool lock_reports(void)
{
    if (this_thread.in_report)
        return false;
    for (int waited = 0;; waited++) {
        int other = 0;
        if (atomic_compare_exchange_strong(&reporting_thread, &other, thread_id()))
            break;
        /* Its report will never finish. */
        if (freeze_has_stopped(other) &&
            atomic_compare_exchange_strong(&reporting_thread, &other, thread_id())) {
            clear_job();
            break;
        }
        if (waited == LOCK_PATIENCE_MS)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    this_thread.in_report = true;
    return true;
}

static bool with_snapshot(enum ending ending, bool sets_mark,
                          void (*use)(struct snapshot *, void *), void *data)
{
    /* The demangler can need more than a small thread or a signal stack has. */
    static alignas(16) char stack[STACK_BYTES];
    if (!lock_reports())
        return false;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    job.snapshot = (struct snapshot){.version = CUDAPOOL_VERSION,
                                     .program = setup.program,
                                     .host = setup.host,
                                     .pid = getpid(),
                                     .rank = setup.rank,
                                     .ending = ending,
                                     .duration_ms = process_time_ms(),
                                     .stack_depth = (unsigned)options.stack_depth,
                                     .frees_wait = options.free == FREE_WAIT,
                                     .pytorch_caches = setup.pytorch_caches,
                                     .incomplete = stack_any_lost()};
    job.use = use;
    job.data = data;
    job.sets_mark = sets_mark;
    ASAN_UNPOISON_MEMORY_REGION(stack, sizeof stack); /* a stopped thread leaves its frames */
    call_on_stack(run_job, stack + sizeof stack);
    reporting_thread = 0;
    this_thread.in_report = false;
    pthread_setcancelstate(cancel_state, NULL);
    return true;
}

bool reporting_with_snapshot(enum ending ending, void (*use)(struct snapshot *, void *), void *data)
{
    return with_snapshot(ending, false, use, data);
}

static void judge(struct snapshot *snapshot)
{
    digest_wrappers(snapshot);
    tensors_digest(snapshot);
    leaks_judge(snapshot, setup.suppressions);
}

static void give_verdict(struct snapshot *snapshot)
{
    snapshot->incomplete |= scratch_ran_out();
    snapshot->not_checked = coverage_gap();
    if (!snapshot->not_checked && snapshot->incomplete)
        snapshot->not_checked =
            "the report is incomplete, as host memory ran out or a query to the driver failed";
    snapshot->fails_gate = snapshot->leaked.blocks || snapshot->not_checked;
    for (const struct site_row *row = snapshot->growth; row; row = row->next)
        snapshot->fails_gate |=
            row->amount.bytes >
            size_in_bytes(options.max_growth, state.devices[row->origin.device].capacity);
}

static void digest(struct snapshot *snapshot)
{
    judge(snapshot);
    digest_footprints(snapshot);
    digest_history(snapshot);
    advice_add(snapshot);
    give_verdict(snapshot);
}

static struct delivery delivery_of(enum report_form form, enum sharing sharing)
{
    return (struct delivery){form, setup.may_colour, reader_patience_ms(), sharing};
}

static void write_or_fall_back(const char *pattern, uint64_t number, enum report_form form,
                               const struct snapshot *snapshot)
{
    char path[PATH_MAX];
    struct delivery delivery = delivery_of(form, SHARING_SPARES);
    int error = *path_number(pattern, number, path) ? deliver_to_path(snapshot, path, delivery) : 0;
    if (error && strcmp(path, "stderr") != 0) {
        log_warning("cannot write the report to %s: %s. It follows here", path, error_text(error));
        deliver_to_path(snapshot, "stderr", delivery);
    }
}

static bool is_self_or_stopped(int thread)
{
    return thread == thread_id() || freeze_has_stopped(thread);
}

static void end_trace(enum ending ending)
{
    if (!atomic_exchange(&state.is_tracing, false))
        return;
    uint64_t lost_rows;
    /* A handler may have interrupted this thread's own write, which only a failed exec resumes. */
    bool (*has_stopped)(int) = ending == ENDED_BY_EXEC ? freeze_has_stopped : is_self_or_stopped;
    complain_of_trace(trace_close(reader_patience_ms(), has_stopped, &lost_rows));
    if (lost_rows)
        log_warning("the trace lacks its last %s row%s", count_label(lost_rows).text,
                    plural(lost_rows));
}

/* The lock is taken first, so that no thread stops half-way through a change, and is kept, since a
 * stopped thread may be next in line for it. */
static void stop_the_program(int signal)
{
    keeps_lock =
        !this_thread.holds_lock && lock_acquire_within(&state_mutex, DYING_STATE_PATIENCE_MS);
    this_thread.holds_lock = true;
    is_dying = true;
    freeze_other_threads(signal);
}

static void refresh(void)
{
    void (*function)(void) = reporting_refresh;
    if (function)
        function();
}

struct outcome {
    int signal;
    bool fails_gate;
};

static void write_all(struct snapshot *snapshot, void *data)
{
    static uint64_t number;
    struct outcome *outcome = data;
    if (has_written_last && snapshot->ending == ENDED_BY_REQUEST)
        return;
    snapshot->signal = snapshot->ending == ENDED_BY_SIGNAL ? outcome->signal : 0;
    digest(snapshot);
    /* First, since the others may wait for a reader until the process is killed. */
    if (snapshot->ending != ENDED_BY_REQUEST)
        record_write(snapshot);
    write_or_fall_back(setup.json, ++number, FORM_JSON, snapshot);
    write_or_fall_back(setup.text, number, FORM_TEXT, snapshot);
    has_written_last = snapshot->ending != ENDED_BY_REQUEST;
    outcome->fails_gate = snapshot->fails_gate;
}

bool reporting_write_all(enum ending ending, int signal)
{
    struct outcome outcome = {signal, coverage_gap() != NULL};
    if (signal)
        stop_the_program(signal);
    else if (ending != ENDED_BY_EXEC) /* which a signal handler may call */
        refresh();
    if (ending != ENDED_BY_REQUEST && same_text(setup.text, "stderr") &&
        stream_was_closed(STDERR_FILENO))
        log_remember("there is no text report, because the program closed or replaced stderr. "
                     "CUDAPOOL_REPORT can name a file");
    if (ending != ENDED_BY_REQUEST)
        end_trace(ending);
    if (*setup.text || *setup.json || options.leak_exit_code || record_is_kept())
        reporting_with_snapshot(ending, write_all, &outcome);
    return outcome.fails_gate;
}

bool reporting_has_ended(void)
{
    return has_written_last;
}

void reporting_resume(void)
{
    has_written_last = false;
    record_outdate();
}

static void save_state(struct snapshot *snapshot, void *unused)
{
    (void)unused;
    if (has_written_last)
        return;
    digest(snapshot);
    record_write(snapshot);
}

static void save_state_in_haste(struct snapshot *snapshot, void *lacks_names)
{
    symbols_begin_haste();
    save_state(snapshot, NULL);
    *(bool *)lacks_names = symbols_end_haste();
}

void reporting_save_state(void)
{
    /* The process may be killed while a large file's names are being read. */
    bool lacks_names = false;
    record_prepare();
    if (!reporting_with_snapshot(ENDED_UNSEEN, save_state_in_haste, &lacks_names))
        record_outdate();
    if (lacks_names)
        reporting_with_snapshot(ENDED_UNSEEN, save_state, NULL);
}

struct order {
    const char *path;
    int descriptor; /* if there is no path */
    enum report_form form;
    int error;
};

static void write_one(struct snapshot *snapshot, void *data)
{
    struct order *order = data;
    if (order->form == FORM_CHANGES) {
        tensors_find_caches(snapshot);
        changes_find(snapshot, setup.suppressions);
        give_verdict(snapshot);
    } else if (order->form == FORM_SUMMARY) {
        judge(snapshot);
        give_verdict(snapshot);
        digest_summary(snapshot);
    } else {
        digest(snapshot);
    }
    struct delivery delivery = delivery_of(order->form, SHARING_REPLACES);
    if (!order->path)
        delivery.patience_ms = DYING_READER_PATIENCE_MS; /* exit may be waiting for this report */
    order->error = order->path ? deliver_to_path(snapshot, order->path, delivery)
                               : deliver_to_descriptor(snapshot, order->descriptor, delivery);
}

static int carry_out(struct order order)
{
    if (order.form != FORM_CHANGES)
        refresh();
    with_snapshot(ENDED_BY_REQUEST, order.form == FORM_CHANGES, write_one, &order);
    return order.error;
}

int reporting_write_one(const char *path, enum report_form form)
{
    return carry_out((struct order){path, -1, form, EBUSY});
}

int reporting_send(int descriptor, enum report_form form)
{
    return carry_out((struct order){NULL, descriptor, form, EBUSY});
}

struct naming {
    struct module *module;
    uintptr_t address;
    enum runtime_role role;
};

static void find_role(struct snapshot *snapshot, void *data)
{
    (void)snapshot;
    struct naming *naming = data;
    naming->role = frame_role(symbols_resolve(naming->module, naming->address));
}

enum runtime_role reporting_role_of(struct module *module, uintptr_t return_address)
{
    struct naming naming = {module, return_address, ROLE_UNNAMED};
    reporting_with_snapshot(ENDED_BY_REQUEST, find_role, &naming);
    return naming.role;
}

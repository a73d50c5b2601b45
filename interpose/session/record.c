#include "interpose/session/record.h"

#include "interpose/base/options.h"
#include "interpose/base/process.h"
#include "interpose/base/watch.h"
#include "report/deliver.h"
#include "report/io/descriptor.h"
#include "report/io/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static char stem[PATH_MAX];
static struct descriptor life;
static atomic_bool is_kept;

static const char *path_of(const char *ending, char path[PATH_MAX])
{
    struct writer writer = writer_for_string(path, PATH_MAX);
    print(&writer, "%s.%s", stem, ending);
    return path;
}

static int create(const char *ending)
{
    char path[PATH_MAX];
    return open(path_of(ending, path), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

void record_begin(const char *text_path, const char *json_path, const char *program)
{
    if (!*options.run_folder)
        return;
    /* A pid alone comes back after an exec, and in another namespace. */
    struct writer name = writer_for_string(stem, sizeof stem);
    print(&name, "%s/%d-%lx", options.run_folder, getpid(), clock_ns());
    if (!(life = descriptor_keep(create("process"))).number)
        return;
    (void)fcntl(life.number, F_SETLK, &(struct flock){.l_type = F_WRLCK});
    const char *const fields[] = {text_path, json_path, program};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        (void)write_fully(life.number, fields[i], strlen(fields[i]) + 1);
    is_kept = true;
    record_outdate();
}

bool record_is_kept(void)
{
    return is_kept;
}

void record_prepare(void)
{
    watches |= WATCH_RECORD;
}

bool record_is_outdated(void)
{
    return is_kept && !(watches & WATCH_RECORD);
}

void record_outdate(void)
{
    watches &= ~(unsigned)WATCH_RECORD;
    int descriptor = is_kept ? create("outdated") : -1;
    if (descriptor >= 0)
        close(descriptor);
}

void record_write(const struct snapshot *snapshot)
{
    if (!is_kept)
        return;
    char path[PATH_MAX];
    struct delivery delivery = {.sharing = SHARING_PRIVATE};
    struct snapshot kept = *snapshot;
    if (snapshot->ending == ENDED_UNSEEN) {
        (void)deliver_to_path(snapshot, path_of("txt", path), delivery);
    } else {
        /* The command reads this one only for its verdict. */
        kept.leaks = kept.leaks_by_line;
        kept.kept = kept.suppressed = kept.peak = kept.churn = kept.history = kept.objects = NULL;
        kept.pools = NULL;
    }
    delivery.form = FORM_JSON;
    int error = deliver_to_path(&kept, path_of("json", path), delivery);
    /* The folder goes when the command ends, which a daemon outlives. */
    is_kept = error != ENOENT;
    if (!error && !record_is_outdated())
        unlink(path_of("outdated", path));
    if (error || record_is_outdated())
        record_outdate();
}

void record_drop_in_child(void)
{
    is_kept = false;
    descriptor_close(&life);
}

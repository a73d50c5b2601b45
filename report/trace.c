#include "report/trace.h"

#include "report/output.h"
#include "report/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

enum { LONGEST_ROW = 128, SECONDS_IN_DAY = 86400 };

static struct output output;
static struct stat identity;
static char buffer[64 << 10];
static struct writer writer;

/* Some programs close every descriptor, and the number may by now name a file of theirs. */
static void flush(void)
{
    struct stat now;
    if (!output.is_borrowed && (fstat(output.descriptor, &now) || now.st_dev != identity.st_dev ||
                                now.st_ino != identity.st_ino)) {
        const char *path = output.unfinished[0] ? output.unfinished : output.path;
        writer.descriptor = output.descriptor =
            open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK);
        if (output.descriptor < 0 && !writer.error)
            writer.error = errno;
    }
    writer_flush(&writer);
}

int trace_open(const char *path)
{
    int error = output_open(&output, path);
    if (error)
        return error;
    (void)fstat(output.descriptor, &identity);
    writer = (struct writer){buffer, sizeof buffer, .descriptor = output.descriptor};
    put(&writer, "Thread,Time,Action,Pointer,Size,Stream\n");
    return 0;
}

void trace_write(int thread, const struct trace_event *event)
{
    if (writer.error)
        return;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    unsigned seconds = (unsigned)(now.tv_sec % SECONDS_IN_DAY);
    print(&writer, "%d,%02u:%02u:%02u.%06u,%s,0x%lx,%lu,0x%lx\n", thread, seconds / 3600,
          seconds / 60 % 60, seconds % 60, (unsigned)(now.tv_nsec / 1000),
          trace_action_name(event->action), event->address, event->size, event->stream);
    if (writer.capacity - writer.used < LONGEST_ROW)
        flush();
}

int trace_close(void)
{
    flush();
    return output_close(&output, writer.error);
}

void trace_drain(void)
{
}

#include "report/trace.h"

#include "report/io/output.h"
#include "report/io/streams.h"
#include "report/io/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_ROW = 128, SECONDS_IN_DAY = 86400, CHUNK_BYTES = 64 << 10, THREAD_SLOTS = 1024 };

/* With this many chunks unwritten, threads wait for a live reader, and give up on a stalled one. */
enum { CHUNKS_TO_WAIT = 16, CHUNKS_TO_GIVE_UP = 256 };

/* A reader that takes nothing for this long has stalled. A busy disk can pause for longer. */
enum { PIPE_PATIENCE_MS = 1000, FILE_PATIENCE_MS = 30000 };

struct chunk {
    struct chunk *_Atomic next; /* set when this one is full */
    _Atomic size_t used;
    uint64_t offset; /* in the trace */
    char rows[CHUNK_BYTES - 3 * sizeof(uint64_t)];
};

/* The caller's lock guards this. */
static struct chunk *newest;

/* The thread with this ID owns what follows. */
static atomic_int drainer;
static struct output output;
static struct stat identity;
static struct chunk *oldest;

static struct chunk *_Atomic spare;
static atomic_bool is_due, is_stalled, is_closed;
static atomic_bool must_wait[THREAD_SLOTS];
static atomic_uint full_chunks;
static atomic_int failure, stall_ms;
static _Atomic uint64_t written_bytes, dropped_rows;

static struct chunk *new_chunk(uint64_t offset)
{
    struct chunk *chunk = atomic_exchange(&spare, NULL);
    if (!chunk)
        chunk = mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED)
        return NULL;
    chunk->next = NULL;
    chunk->used = 0;
    chunk->offset = offset;
    return chunk;
}

int trace_open(const char *path)
{
    static const char header[] = "Thread,Time,Action,Pointer,Size,Stream\n";
    int error = output_open(&output, path);
    if (error)
        return error;
    if (!(oldest = newest = new_chunk(0)))
        return output_close(&output, ENOMEM);
    (void)fstat(output.descriptor, &identity);
    stall_ms = S_ISREG(identity.st_mode) ? FILE_PATIENCE_MS : PIPE_PATIENCE_MS;
    memcpy(newest->rows, header, sizeof header);
    newest->used = strlen(header);
    return 0;
}

static bool make_room(void)
{
    if (sizeof newest->rows - newest->used >= LONGEST_ROW)
        return true;
    if (is_stalled && full_chunks >= CHUNKS_TO_GIVE_UP)
        return false;
    struct chunk *chunk = new_chunk(newest->offset + newest->used);
    if (!chunk)
        return false;
    full_chunks++;
    newest->next = chunk;
    newest = chunk;
    is_due = true;
    return true;
}

void trace_write(int thread, const struct trace_event *event)
{
    /* A trace that stops early can be replayed, and one with a hole cannot. */
    if (dropped_rows || failure || !make_room()) {
        dropped_rows++;
        return;
    }
    if (full_chunks >= CHUNKS_TO_WAIT)
        must_wait[thread % THREAD_SLOTS] = true;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    unsigned seconds = (unsigned)(now.tv_sec % SECONDS_IN_DAY);
    size_t used = newest->used;
    struct writer row = writer_for_string(newest->rows + used, LONGEST_ROW);
    print(&row, "%d,%02u:%02u:%02u.%06u,%s,0x%lx,%lu,0x%lx\n", thread, seconds / 3600,
          seconds / 60 % 60, seconds % 60, (unsigned)(now.tv_nsec / 1000),
          trace_action_name(event->action), event->address, event->size, event->stream);
    atomic_store_explicit(&newest->used, used + row.used, memory_order_release);
}

/* Some programs close every descriptor, and the number may by now name a file of theirs. */
static int reopen_if_closed(void)
{
    struct stat now;
    if (output.is_borrowed || (!fstat(output.descriptor, &now) && now.st_dev == identity.st_dev &&
                               now.st_ino == identity.st_ino))
        return 0;
    const char *path = output.unfinished[0] ? output.unfinished : output.path;
    output.descriptor = streams_avoid(open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK));
    return output.descriptor < 0 ? errno : 0;
}

/* Writes the rest of the oldest chunk, and drops it if it is full. */
static int write_oldest(int patience_ms)
{
    struct chunk *chunk = oldest, *next = chunk->next;
    size_t before = written_bytes - chunk->offset, done = before;
    int error = reopen_if_closed();
    if (!error)
        error = write_rest(output.descriptor, chunk->rows, chunk->used, &done, patience_ms);
    written_bytes = chunk->offset + done;
    if (done > before)
        is_stalled = false;
    if (error || !next)
        return error;
    oldest = next;
    full_chunks--;
    if ((chunk = atomic_exchange(&spare, chunk)))
        munmap(chunk, CHUNK_BYTES);
    return 0;
}

/* Returns 0, or the thread that is draining already. */
static int claim_drain(void)
{
    int other = 0;
    atomic_compare_exchange_strong(&drainer, &other, (int)syscall(SYS_gettid));
    return other;
}

static void write_full_chunks(void)
{
    if (claim_drain())
        return;
    is_due = false;
    int error = failure;
    for (unsigned count = full_chunks; count && !error && oldest->next; count--)
        error = write_oldest(0);
    if (error != EAGAIN)
        failure = error;
    drainer = 0;
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static bool is_behind(void)
{
    return full_chunks >= CHUNKS_TO_WAIT && !is_stalled && !failure && !is_closed;
}

static void await_reader(void)
{
    for (int idle_ms = 0; is_behind();) {
        uint64_t before = written_bytes;
        nap();
        write_full_chunks();
        idle_ms = written_bytes == before ? idle_ms + 1 : 0;
        if (idle_ms >= stall_ms)
            is_stalled = true;
    }
}

void trace_drain(void)
{
    if (!is_due && !is_behind())
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    write_full_chunks();
    if (is_behind() && atomic_exchange(&must_wait[syscall(SYS_gettid) % THREAD_SLOTS], false))
        await_reader();
    pthread_setcancelstate(cancel_state, NULL);
}

/* From a thread that a signal stopped, perhaps between a write and its count. Only a file can
 * tell how far that write got. */
static int take_over(void)
{
    struct stat file;
    if (!output.unfinished[0] || stat(output.unfinished, &file))
        return EINTR;
    written_bytes = (uint64_t)file.st_size;
    return 0;
}

static uint64_t count_unwritten_rows(void)
{
    uint64_t count = 0;
    for (const struct chunk *chunk = oldest; chunk; chunk = chunk->next)
        for (size_t i = 0, used = chunk->used; i < used; i++)
            count += chunk->offset + i >= written_bytes && chunk->rows[i] == '\n';
    return count;
}

int trace_close(int patience_ms, bool (*has_stopped)(int thread), uint64_t *lost_rows)
{
    is_closed = true;
    *lost_rows = 0;
    int error = 0;
    for (int waited_ms = 0, other; (other = claim_drain()); waited_ms++, nap()) {
        /* It may have let go just before it stopped. */
        if (has_stopped(other) && drainer == other) {
            error = take_over();
            break;
        }
        if (waited_ms >= patience_ms)
            return EBUSY;
    }
    error = failure ? failure : error;
    for (bool is_last = false; !error && !is_last;) {
        is_last = !oldest->next;
        error = write_oldest(patience_ms);
    }
    /* After an error, a file is dropped whole. */
    if (!error || !output.unfinished[0])
        *lost_rows = dropped_rows + (error ? count_unwritten_rows() : 0);
    /* A failure may have left the number to a file of the program's. */
    (void)reopen_if_closed();
    return output_close(&output, error);
}

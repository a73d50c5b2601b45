#include "report/io/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DESCRIPTORS_SEARCHED = 256 };

/* glibc's _IO_TIED_PUT_GET. The standard streams start without it, and freopen sets it. */
enum { FLAG_REOPENED = 0x400 };

static struct stream {
    const FILE *file;
    struct stat meant; /* at the start or after a dup2; zero if it was closed */
} streams[STDERR_FILENO + 1];

void streams_note_start(void)
{
    streams[STDOUT_FILENO].file = stdout;
    streams[STDERR_FILENO].file = stderr;
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        (void)fstat(descriptor, &streams[descriptor].meant);
}

void streams_note_redirection(int descriptor)
{
    if (descriptor == STDOUT_FILENO || descriptor == STDERR_FILENO)
        (void)fstat(descriptor, &streams[descriptor].meant);
}

static bool same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* The flags tell a copy from the other end of a pipe. */
static bool has_copy(int descriptor, const struct stat *file)
{
    struct stat found;
    for (int other = 0; other < DESCRIPTORS_SEARCHED; other++)
        if (other != descriptor && !fstat(other, &found) && same_file(file, &found) &&
            fcntl(other, F_GETFL) == fcntl(descriptor, F_GETFL))
            return true;
    return false;
}

bool stream_was_closed(int descriptor)
{
    if (descriptor < STDOUT_FILENO || descriptor > STDERR_FILENO || !streams[descriptor].file)
        return false;
    const struct stream *stream = &streams[descriptor];
    struct stat now;
    if (fstat(descriptor, &now))
        return true;
    if (same_file(&now, &stream->meant) ||
        (stream->file->_flags & FLAG_REOPENED && stream->file->_fileno == descriptor))
        return false;
    /* After dup, or a dup2 that we did not see. Both clear FD_CLOEXEC. */
    return fcntl(descriptor, F_GETFD) & FD_CLOEXEC || !has_copy(descriptor, &now);
}

int streams_avoid(int descriptor)
{
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), error = errno;
    close(descriptor);
    errno = error;
    return moved;
}

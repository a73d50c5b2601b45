#include "report/io/output.h"

#include "report/io/streams.h"
#include "report/io/strings.h"
#include "report/io/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_LINKS = 16, NAME_TRIES = 100 };

static int standard_stream_named(const char *path)
{
    static const char *const names[][2] = {{"stdout", "stderr"},
                                           {"/dev/stdout", "/dev/stderr"},
                                           {"/dev/fd/1", "/dev/fd/2"},
                                           {"/proc/self/fd/1", "/proc/self/fd/2"}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        for (int stream = 0; stream < 2; stream++)
            if (!strcmp(path, names[i][stream]))
                return STDOUT_FILENO + stream;
    return -1;
}

static int standard_stream_on(const char *path)
{
    struct stat file, stream;
    if (stat(path, &file))
        return -1;
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (!fstat(descriptor, &stream) && stream.st_dev == file.st_dev &&
            stream.st_ino == file.st_ino)
            return descriptor;
    return -1;
}

static int follow_links(struct output *output)
{
    char *target = output->unfinished;
    for (int i = 0; i < MAX_LINKS; i++) {
        ssize_t length = readlink(output->path, target, PATH_MAX - 1);
        if (length <= 0)
            return 0;
        size_t folder = target[0] == '/' ? 0 : (size_t)(file_name(output->path) - output->path);
        if (folder + (size_t)length >= PATH_MAX)
            return ENAMETOOLONG;
        memcpy(output->path + folder, target, (size_t)length);
        output->path[folder + (size_t)length] = '\0';
    }
    return ELOOP;
}

static int open_in_place(struct output *output)
{
    /* Without O_NONBLOCK, a pipe that nobody reads would hang the program. */
    output->descriptor =
        streams_avoid(open(output->path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
    return output->descriptor < 0 ? errno : 0;
}

static int open_beside(struct output *output)
{
    int error = follow_links(output);
    for (unsigned i = 0; !error; i++) {
        struct writer name = writer_for_string(output->unfinished, PATH_MAX);
        put_bytes(&name, output->path, (size_t)(file_name(output->path) - output->path));
        print(&name, ".cudapool-%d-%u.part", getpid(), i);
        if (name.error)
            return name.error;
        output->descriptor =
            streams_avoid(open(output->unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        if (output->descriptor >= 0)
            break;
        if (errno != EEXIST || i == NAME_TRIES)
            error = errno;
    }
    return error;
}

int output_open(struct output *output, const char *path)
{
    output->unfinished[0] = '\0';
    output->descriptor = standard_stream_named(path);
    output->is_borrowed = output->descriptor >= 0;
    struct writer copy = writer_for_string(output->path, PATH_MAX);
    put(&copy, path);
    if (output->is_borrowed || copy.error)
        return copy.error;
    /* Renaming over a file that the program is printing to would lose what it printed. */
    int stream = standard_stream_on(path);
    if (stream >= 0) {
        output->descriptor = fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        return output->descriptor < 0 ? errno : 0;
    }
    struct stat file;
    bool exists = !stat(path, &file);
    bool is_descriptor = starts_with(path, "/dev/fd/") || starts_with(path, "/proc/self/fd/");
    if (exists && (!S_ISREG(file.st_mode) || is_descriptor))
        return open_in_place(output);
    if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
        return errno;
    int error = open_beside(output);
    if (!error && exists)
        (void)fchmod(output->descriptor, file.st_mode & 0777);
    return error;
}

int output_close(struct output *output, int error)
{
    /* The kernel's own stamp lags by a tick, which would hide that this run wrote the file. */
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    if (output->unfinished[0] && !clock_gettime(CLOCK_REALTIME, &times[1]))
        (void)futimens(output->descriptor, times);
    if (!output->is_borrowed && output->descriptor >= 0 && close(output->descriptor) && !error)
        error = errno;
    if (!output->unfinished[0])
        return error;
    if (!error)
        error = replace_file(output->unfinished, output->path, output->sharing);
    if (error)
        unlink(output->unfinished);
    return error;
}

const char *error_text(int error)
{
    /* What these mean for a report is narrower than the C library says. */
    static const char *const texts[] = {[ENXIO] = "Nothing reads this pipe",
                                        [EAGAIN] = "The reader is stalled",
                                        [EBADF] = "The file was closed"};
    if ((size_t)error < sizeof texts / sizeof *texts && texts[error])
        return texts[error];
    /* In the C locale neither call allocates or opens a file, so a signal handler may make them. */
    return strerror_l(error, newlocale(LC_ALL_MASK, "C", NULL));
}

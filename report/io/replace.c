#include "report/io/replace.h"

#include "report/io/strings.h"
#include "report/io/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { MAX_ATTEMPTS = 1000, OWN_FILES = 16, CLOCK_SKEW_S = 60 };
enum { TURN_PATIENCE_MS = 100, ABANDONED_TURN_S = 2 * CLOCK_SKEW_S };

static struct timespec start_time;

/* The stamps of the latest files that this process wrote. */
static _Atomic uint64_t own_stamps[OWN_FILES];
static atomic_uint own_count;

void replace_note_start(void)
{
    clock_gettime(CLOCK_REALTIME, &start_time);
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t stamp_of(const struct stat *file)
{
    return nanoseconds(file->st_mtim) ^ file->st_ino << 32;
}

bool replace_must_spare(const struct stat *file)
{
    for (unsigned i = 0; i < OWN_FILES; i++)
        if (own_stamps[i] == stamp_of(file))
            return false;
    return file->st_size && file->st_mtim.tv_sec <= time(NULL) + CLOCK_SKEW_S &&
           nanoseconds(file->st_mtim) > nanoseconds(start_time);
}

void replace_add_pid(char path[PATH_MAX], unsigned attempt)
{
    char ending[NAME_MAX + 1];
    char *name = (char *)file_name(path), *dot = strrchr(name, '.');
    char *end = dot && dot > name ? dot : name + strlen(name);
    struct writer writer = writer_for_string(ending, sizeof ending);
    put(&writer, end);
    writer = writer_for_string(end, PATH_MAX - (size_t)(end - path));
    print(&writer, ".%d", getpid());
    if (attempt > 1)
        print(&writer, "-%u", attempt);
    put(&writer, ending);
}

/* Ranks end together, so the check and the rename take turns. An exclusive create is the one lock
 * that every shared file system has. Returns 0 or an errno. */
static int take_turn(const char *token)
{
    struct stat file;
    for (int waited = 0; waited < TURN_PATIENCE_MS; waited++) {
        int descriptor = open(token, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (descriptor >= 0)
            return close(descriptor), 0;
        if (errno != EEXIST)
            return errno;
        if (!lstat(token, &file) && file.st_mtim.tv_sec + ABANDONED_TURN_S < time(NULL))
            unlink(token);
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return EEXIST;
}

/* EEXIST if the name is another process's. */
static int replace_in_turn(const char *finished, const char *path)
{
    char token[PATH_MAX];
    struct writer writer = writer_for_string(token, sizeof token);
    put_bytes(&writer, path, (size_t)(file_name(path) - path));
    print(&writer, ".cudapool-%lx.turn", hash_text(file_name(path)));
    int turn = writer.error ? writer.error : take_turn(token);
    if (turn == EEXIST)
        return turn;
    struct stat file;
    int error = !stat(path, &file) && replace_must_spare(&file) ? EEXIST
                : rename(finished, path)                        ? errno
                                                                : 0;
    if (!turn)
        unlink(token);
    return error;
}

int replace_file(const char *finished, const char *path, enum sharing sharing)
{
    struct stat file;
    if (sharing != SHARING_PRIVATE && !stat(finished, &file))
        own_stamps[own_count++ % OWN_FILES] = stamp_of(&file);
    if (sharing != SHARING_SPARES)
        return rename(finished, path) ? errno : 0;
    int error = replace_in_turn(finished, path);
    for (unsigned attempt = 1; error == EEXIST && attempt <= MAX_ATTEMPTS; attempt++) {
        char beside[PATH_MAX];
        replace_add_pid(memcpy(beside, path, strlen(path) + 1), attempt);
        error = replace_in_turn(finished, beside);
    }
    return error;
}

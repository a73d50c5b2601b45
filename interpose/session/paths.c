#include "interpose/session/paths.h"

#include "interpose/base/option_values.h"
#include "report/io/streams.h"
#include "report/io/strings.h"
#include "report/io/writer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum { MAX_CLAIMS = 3 };

static char start_folder[PATH_MAX];
static struct timespec start_time;
static struct claim {
    int descriptor;
    ino_t inode;
} claims[MAX_CLAIMS];
static unsigned claim_count;

void paths_note_start(void)
{
    if (start_time.tv_sec)
        return;
    clock_gettime(CLOCK_REALTIME, &start_time);
    streams_note_start();
    if (!getcwd(start_folder, sizeof start_folder))
        start_folder[0] = '\0';
}

const char *paths_host(void)
{
    static struct utsname system;
    if (!system.nodename[0])
        uname(&system);
    return system.nodename;
}

int paths_rank(void)
{
    /* The launcher nearest to the program comes first: torchrun often runs under srun. */
    static const char *const names[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
                                        "SLURM_PROCID"};
    uint64_t rank;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *text = getenv(names[i]);
        if (text && value_read_count(text, INT_MAX, &rank))
            return (int)rank;
    }
    return -1;
}

static bool names_file(const char *path)
{
    return *path && strcmp(path, "stdout") != 0 && strcmp(path, "stderr") != 0;
}

void path_expand(const char *pattern, char path[PATH_MAX])
{
    struct writer writer = writer_for_string(path, PATH_MAX);
    /* Another library's constructor may use CUDA before ours has run. */
    paths_note_start();
    if (starts_with(pattern, "~/") && getenv("HOME")) {
        put(&writer, getenv("HOME"));
        pattern++;
    } else if (names_file(pattern) && *pattern != '/' && *start_folder) {
        print(&writer, "%s/", start_folder);
    }
    for (; *pattern; pattern++) {
        const char *code = pattern[0] == '%' && pattern[1] ? strchr("phr%", pattern[1]) : NULL;
        pattern += code != NULL;
        if (!code || *code == '%')
            put_bytes(&writer, pattern, 1);
        else if (*code == 'h')
            put(&writer, paths_host());
        else if (*code == 'p')
            print(&writer, "%d", getpid());
        else
            print(&writer, "%d", paths_rank() < 0 ? 0 : paths_rank());
    }
}

static uint64_t hash_text(const char *text)
{
    uint64_t hash = 14695981039346656037ULL;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 1099511628211ULL;
    return hash;
}

/* A name in the abstract socket namespace is a lock that leaves no file behind, even after a
 * crash. The socket never listens. */
static bool take_claim(const char *path)
{
    int descriptor = claim_count < MAX_CLAIMS
                         ? streams_avoid(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0))
                         : -1;
    if (descriptor < 0)
        return true;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct writer name = writer_for_string(address.sun_path + 1, sizeof address.sun_path - 1);
    print(&name, "cudapool-%u-%lx", geteuid(), hash_text(path));
    struct stat identity;
    if (bind(descriptor, (struct sockaddr *)&address, sizeof address) ||
        fstat(descriptor, &identity)) {
        bool is_taken = errno == EADDRINUSE;
        close(descriptor);
        return !is_taken;
    }
    claims[claim_count++] = (struct claim){descriptor, identity.st_ino};
    return true;
}

/* By a process that ran, and ended, while this one had yet to use CUDA. */
static bool was_written_since_start(const struct stat *file)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (!file->st_size || file->st_mtim.tv_sec > now.tv_sec)
        return false;
    return file->st_mtim.tv_sec != start_time.tv_sec ? file->st_mtim.tv_sec > start_time.tv_sec
                                                     : file->st_mtim.tv_nsec > start_time.tv_nsec;
}

void path_claim(const char *pattern, char path[PATH_MAX])
{
    path_expand(pattern, path);
    struct stat file;
    bool exists = !stat(path, &file);
    bool is_stream = starts_with(path, "/dev/std") || starts_with(path, "/dev/fd/") ||
                     starts_with(path, "/proc/") || (exists && !S_ISREG(file.st_mode));
    if (!names_file(path) || is_stream)
        return;
    if (!(exists && was_written_since_start(&file)) && take_claim(path))
        return;
    /* report.json becomes report.4121.json. */
    char shared[PATH_MAX];
    const char *name = file_name(memcpy(shared, path, PATH_MAX)), *dot = strrchr(name, '.');
    const char *ending = dot && dot > name ? dot : name + strlen(name);
    struct writer writer = writer_for_string(path, PATH_MAX);
    put_bytes(&writer, shared, (size_t)(ending - shared));
    print(&writer, ".%d%s", getpid(), ending);
}

void paths_drop_claims(void)
{
    struct stat now;
    for (; claim_count; claim_count--) {
        const struct claim *claim = &claims[claim_count - 1];
        if (!fstat(claim->descriptor, &now) && S_ISSOCK(now.st_mode) && now.st_ino == claim->inode)
            close(claim->descriptor);
    }
}

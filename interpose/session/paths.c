#include "interpose/session/paths.h"

#include "interpose/base/option_values.h"
#include "report/io/descriptor.h"
#include "report/io/replace.h"
#include "report/io/streams.h"
#include "report/io/strings.h"
#include "report/io/writer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { MAX_CLAIMS = 3 };

static char start_folder[PATH_MAX];
static bool has_started;
static struct descriptor claims[MAX_CLAIMS];
static unsigned claim_count;

void paths_note_start(void)
{
    if (has_started)
        return;
    has_started = true;
    replace_note_start();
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
        const char *code = pattern[0] == '%' && pattern[1] ? strchr("phrn%", pattern[1]) : NULL;
        pattern += code != NULL;
        if (!code || *code == '%')
            put_bytes(&writer, pattern, 1);
        else if (*code == 'n')
            put_bytes(&writer, &(char){PATH_NUMBER_MARK}, 1);
        else if (*code == 'h')
            put(&writer, paths_host());
        else if (*code == 'p')
            print(&writer, "%d", getpid());
        else
            print(&writer, "%d", paths_rank() < 0 ? 0 : paths_rank());
    }
}

const char *path_number(const char *pattern, uint64_t number, char path[PATH_MAX])
{
    struct writer writer = writer_for_string(path, PATH_MAX);
    for (; *pattern; pattern++)
        if (*pattern == PATH_NUMBER_MARK)
            print(&writer, "%lu", number);
        else
            put_bytes(&writer, pattern, 1);
    return path;
}

/* A name in the abstract socket namespace is a lock that leaves no file behind, even after a
 * crash. The socket never listens. */
static bool take_claim(const char *path)
{
    struct descriptor claim = descriptor_keep(
        claim_count < MAX_CLAIMS ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1);
    if (!claim.number)
        return true;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct writer name = writer_for_string(address.sun_path + 1, sizeof address.sun_path - 1);
    print(&name, "cudapool-%u-%lx", geteuid(), hash_text(path));
    if (bind(claim.number, (struct sockaddr *)&address, sizeof address)) {
        bool is_taken = errno == EADDRINUSE;
        descriptor_close(&claim);
        return !is_taken;
    }
    claims[claim_count++] = claim;
    return true;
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
    if ((exists && replace_must_spare(&file)) || !take_claim(path))
        replace_add_pid(path, 1);
}

void paths_drop_claims(void)
{
    while (claim_count)
        descriptor_close(&claims[--claim_count]);
}

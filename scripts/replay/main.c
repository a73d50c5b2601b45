/* cudapool-replay: the command line. */
#include "cudapool.h"
#include "interpose/base/option_values.h"
#include "interpose/base/options.h"
#include "report/io/strings.h"
#include "scripts/replay/reader.h"
#include "scripts/replay/summary.h"

#include <errno.h>
#include <getopt.h>
#include <unistd.h>

#define DEFAULT_DEVICE_MEMORY "80G"

enum { EXIT_FITS, EXIT_DOES_NOT_FIT, EXIT_TROUBLE };

static const char usage[] =
    "Usage: cudapool-replay [--device-memory SIZE] TRACE\n"
    "\n"
    "Runs a trace from CUDAPOOL_TRACE or RMM's log through the pool, with no GPU, and prints the\n"
    "hit rate, the peak memory and what failed. TRACE is a CSV file, or - for standard input.\n"
    "\n"
    "  --device-memory SIZE  the GPU's memory, which percentages refer to (" DEFAULT_DEVICE_MEMORY
    ")\n"
    "  --help                print this text\n"
    "  --version             print the version\n"
    "\n"
    "The pool follows CUDAPOOL_MODE, CUDAPOOL_LIMIT, CUDAPOOL_INITIAL_SIZE, CUDAPOOL_MAX_IDLE and\n"
    "CUDAPOOL_MAX_SHARED, as in:  CUDAPOOL_LIMIT=2G cudapool-replay trace.csv\n"
    "\n"
    "Exit status: 0 if every allocation succeeded, 1 if one failed, 2 for bad usage or input.\n";

static char out_buffer[4096];
static struct writer out = {out_buffer, sizeof out_buffer, .descriptor = STDOUT_FILENO,
                            .escape = ESCAPE_TERMINAL};

__attribute__((format(printf, 1, 2))) static int complain(const char *format, ...)
{
    char buffer[1024];
    struct writer writer = {buffer, sizeof buffer, .descriptor = STDERR_FILENO,
                            .escape = ESCAPE_TERMINAL};
    va_list arguments;
    va_start(arguments, format);
    put(&writer, "cudapool-replay: ");
    print_list(&writer, format, arguments);
    va_end(arguments);
    put(&writer, "\n");
    writer_flush(&writer);
    return EXIT_TROUBLE;
}

static void warn(const char *line)
{
    complain("warning: %s", line);
}

static bool has_bad_option;

/* The library carries on with the default, but here that would answer another question. */
static void refuse_option(const char *line)
{
    char copy[512];
    struct writer writer = writer_for_string(copy, sizeof copy);
    const char *fallback = strstr(line, ". Using ");
    put_bytes(&writer, line, fallback ? (size_t)(fallback - line) : strlen(line));
    complain("%s", copy);
    has_bad_option = true;
}

static int finish(int status)
{
    int error = writer_flush(&out);
    return error ? complain("cannot write the output: %s", strerror(error)) : status;
}

static int replay(FILE *file, const char *name, uint64_t capacity)
{
    static struct player player;
    struct reader reader = {.lines.file = file};
    gpu_start(&player.gpu, capacity);
    for (struct trace_event event = {0}; reader_next(&reader, &event);) {
        const char *problem = player_play(&player, &event, reader.lines.number);
        if (problem)
            return complain("%s: line %lu: %s", name, reader.lines.number, problem);
    }
    if (*reader.problem)
        return complain("%s: %s", name, reader.problem);
    summary_warn(&player, warn);
    summary_write(&out, &player);
    return finish(player.failure_count ? EXIT_DOES_NOT_FIT : EXIT_FITS);
}

static int replay_path(const char *path, uint64_t capacity)
{
    if (same_text(path, "-"))
        return replay(stdin, "standard input", capacity);
    FILE *file = fopen(path, "rb");
    if (!file)
        return complain("%s: %s", path, strerror(errno));
    int status = replay(file, path, capacity);
    (void)fclose(file);
    return status;
}

/* "80" was surely not meant as 80 bytes, hence the least size. */
static bool read_capacity(const char *text, uint64_t *capacity)
{
    struct size size;
    if (!value_read_size(text, &size) || size.is_share)
        return false;
    *capacity = size.amount;
    return size.amount >= POOL_GRANULE && size.amount <= POOL_LARGEST_REQUEST;
}

int main(int argc, char **argv)
{
    static const struct option flags[] = {{"device-memory", required_argument, NULL, 'm'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"version", no_argument, NULL, 'v'},
                                          {0}};
    const char *device_memory = DEFAULT_DEVICE_MEMORY;
    for (int flag; (flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (flag == 'h' || flag == 'v') {
            put(&out, flag == 'h' ? usage : "cudapool-replay " CUDAPOOL_VERSION "\n");
            return finish(EXIT_FITS);
        }
        if (flag == ':')
            return complain("--device-memory needs a size, such as 24G");
        if (flag != 'm') {
            const char letter[] = {'-', (char)optopt, '\0'}, *word = argv[optind - 1];
            return complain("%s is not an option; see --help",
                            starts_with(word, "--") ? word : letter);
        }
        device_memory = trim_quoted(optarg);
    }
    uint64_t capacity;
    if (!read_capacity(device_memory, &capacity))
        return complain("--device-memory is \"%s\"; expected a size from 2M to 256T, such as 24G",
                        device_memory);
    if (argc - optind != 1)
        return complain("expected one trace, or - for standard input; see --help");
    options_read(refuse_option);
    return has_bad_option ? EXIT_TROUBLE : replay_path(argv[optind], capacity);
}

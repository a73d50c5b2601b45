#include "interpose/base/options.h"

#include "interpose/base/compiler.h"
#include "interpose/base/option_values.h"
#include "report/io/lines.h"
#include "report/io/strings.h"
#include "tracker/stacks/stack.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/auxv.h>
#include <unistd.h>

#define PREFIX "CUDAPOOL_"

enum type {
    TYPE_SIZE,
    TYPE_LIMIT,
    TYPE_CHOICE,
    TYPE_COUNT,
    TYPE_SWITCH,
    TYPE_SIGNAL,
    TYPE_DURATION,
    TYPE_PATH,
    TYPE_TEXT
};

struct options options;

#define SIZES "a size such as 512M, 0.5G or 50%"
#define DURATIONS "a time such as 500ms, 2s or 5min, or none"

static const struct option {
    const char *name, *default_value;
    enum type type;
    void *field;
    const char *accepts; /* for a choice, the list that is parsed */
    uint64_t most;
    const char *meaning; /* NULL for one that only the cudapool command sets */
} table[] = {
    {PREFIX "MODE", "pool", TYPE_CHOICE, &options.mode, "pool|track|off", 0,
     "pool; track (count and limit, and the driver serves every call); or off"},
    {PREFIX "LIMIT", "none", TYPE_LIMIT, &options.pool.limit, SIZES ", or none", 0,
     "Most memory that each process holds on a device through allocation calls, slabs included"},
    {PREFIX "JOB_LIMIT", "none", TYPE_LIMIT, &options.job_limit, SIZES ", or none", 0,
     "Most memory that all processes of the job hold on a device, as nvidia-smi counts it"},
    {PREFIX "JOB", "none", TYPE_TEXT, &options.job, "a name", 0,
     "The name that a job's processes share; cudapool run makes one up"},
    {PREFIX "INITIAL_SIZE", "0", TYPE_SIZE, &options.pool.initial_size, SIZES, 0,
     "One slab reserved at first use and kept, outside the two caps below"},
    {PREFIX "MAX_IDLE", "10%", TYPE_SIZE, &options.pool.max_idle, SIZES, 0,
     "Most memory kept in wholly idle slabs"},
    {PREFIX "MAX_SHARED", "5%", TYPE_SIZE, &options.pool.max_shared, SIZES, 0,
     "Most memory that shared slabs may strand; 0 gives every block its own driver allocation"},
    {PREFIX "MAX_IDLE_PINNED", "256M", TYPE_SIZE, &options.pool.max_idle_pinned, SIZES, 0,
     "Most idle pinned host memory kept; 0 turns that pool off"},
    {PREFIX "IDLE_TIMEOUT", "1s", TYPE_DURATION, &options.idle_timeout_ms, DURATIONS, 0,
     "Memory that is idle for this long goes back to the driver; none keeps it"},
    {PREFIX "FREE", "wait", TYPE_CHOICE, &options.free, "wait|ordered|thread|deferred", 0,
     "What a free waits for: wait (all work, as in the driver), thread, ordered or deferred"},
    {PREFIX "FILL", "none", TYPE_CHOICE, &options.fill, "none|zero|poison", 0,
     "zero or poison (0xff) each block handed out"},
    {PREFIX "STACK_DEPTH", "32", TYPE_COUNT, &options.stack_depth, "a number from 0 to 128",
     STACK_MAX_DEPTH, "Frames kept for each stack; 0 for none"},
    {PREFIX "FOLD", "none", TYPE_TEXT, &options.fold, "patterns", 0,
     "Patterns, separated by commas, for frames that only wrap an allocation"},
    {PREFIX "OWN", "none", TYPE_TEXT, &options.own, "patterns", 0,
     "Patterns for frames that are your own code, and are never folded"},
    {PREFIX "NVTX", "1", TYPE_SWITCH, &options.nvtx, "0 or 1", 0,
     "Treat NVTX ranges as scopes, unless a profiler has claimed them"},
    {PREFIX "TENSORS", "1", TYPE_SWITCH, &options.tensors, "0 or 1", 0,
     "Track each tensor inside PyTorch's cache, and each array inside CuPy's"},
    {PREFIX "REPORT", "stderr", TYPE_PATH, &options.report, "stderr, stdout, none or a path", 0,
     "Where the text report goes: stderr, stdout, none or a path"},
    {PREFIX "JSON", "none", TYPE_PATH, &options.json, "a path", 0, "Path for the JSON report"},
    {PREFIX "TRACE", "none", TYPE_PATH, &options.trace, "a path", 0,
     "Path for the event trace, in RMM's CSV format"},
    {PREFIX "SUPPRESSIONS", "none", TYPE_PATH, &options.suppressions, "a path", 0,
     "File of leak:pattern lines, as for LeakSanitizer"},
    {PREFIX "LEAK_EXIT_CODE", "0", TYPE_COUNT, &options.leak_exit_code, "a number from 0 to 255",
     255, "Exit status for an otherwise successful run that leaked or was not checked"},
    {PREFIX "MAX_GROWTH", "none", TYPE_LIMIT, &options.max_growth, SIZES ", or none", 0,
     "A site that kept growing by more than this also triggers that status"},
    {PREFIX "BACKGROUND", "1", TYPE_SWITCH, &options.background, "0 or 1", 0,
     "0 starts no thread to sample the footprint, return idle memory and answer requests"},
    {PREFIX "INTERVAL", "none", TYPE_DURATION, &options.interval_ms, DURATIONS, 0,
     "Also write the reports this often; %n in a path counts them"},
    {PREFIX "SIGNAL", "none", TYPE_SIGNAL, &options.signal, "a signal such as USR1, or none", 0,
     "Signal that writes a report of the running process"},
    {PREFIX "FAIL_AT", "none", TYPE_COUNT, &options.fail_at, "a number from 1, or none", UINT64_MAX,
     "Make the Nth allocation run out of memory"},
    {PREFIX "HELP", "0", TYPE_SWITCH, &options.help, "0 or 1", 0,
     "Print this table with the values in force"},
    {PREFIX "RUN_FOLDER", "none", TYPE_PATH, &options.run_folder, "a path", 0, NULL},
};

enum { OPTION_COUNT = sizeof table / sizeof *table };

static char texts[OPTION_COUNT][PATH_MAX];

union value {
    uint64_t number;
    struct size size;
    const char *path;
};

static bool parse(const struct option *option, const char *text, union value *value)
{
    uint64_t index;
    bool is_none =
        value_read_choice(text, "none", &index) && same_text(option->default_value, "none");
    switch (option->type) {
    case TYPE_LIMIT:
        value->size = (struct size){NO_LIMIT, false};
        return is_none || value_read_size(text, &value->size);
    case TYPE_SIZE:
        return value_read_size(text, &value->size);
    case TYPE_CHOICE:
        return value_read_choice(text, option->accepts, &value->number);
    case TYPE_COUNT:
        value->number = 0;
        return is_none || value_read_count(text, option->most, &value->number);
    case TYPE_SIGNAL:
        value->number = 0;
        return is_none || value_read_signal(text, &value->number);
    case TYPE_DURATION:
        value->number = NEVER;
        return value_read_choice(text, "none|never", &index) ||
               value_read_duration(text, &value->number);
    case TYPE_SWITCH:
        if (!value_read_choice(text, "0|1|no|yes|false|true|off|on", &index))
            return false;
        value->number = index % 2;
        return true;
    case TYPE_TEXT:
        value->path = is_none ? "" : text;
        return true;
    default:
        value->path = text;
        if (value_read_choice(text, "none|stdout|stderr", &index))
            value->path = (const char *[]){"", "stdout", "stderr"}[index];
        return true;
    }
}

/* Leaves the trimmed value in text, which holds PATH_MAX bytes. A blank value is the default. */
static bool read_value(const struct option *option, const char *raw, char *text, union value *value)
{
    size_t length = raw ? strlen(raw) : 0;
    if (length >= PATH_MAX)
        return false;
    memcpy(text, raw ? raw : "", length + 1);
    const char *trimmed = trim_quoted(text);
    trimmed = *trimmed ? trimmed : option->default_value;
    memmove(text, trimmed, strlen(trimmed) + 1);
    return parse(option, text, value);
}

static const struct option *find(const char *name, size_t length)
{
    for (const struct option *option = table; option < table + OPTION_COUNT; option++)
        if (strlen(option->name) == length && !memcmp(option->name, name, length))
            return option;
    return NULL;
}

static void complain_of_names(void (*complain)(const char *))
{
    for (char **entry = environ; entry && *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        if (strncasecmp(*entry, PREFIX, strlen(PREFIX)) != 0 || find(*entry, length))
            continue;
        char line[600];
        struct writer writer = writer_for_string(line, sizeof line);
        put_bytes(&writer, *entry, length < 80 ? length : 80);
        put(&writer, " is not an option; the names after " PREFIX " are");
        for (const struct option *option = table; option->meaning; option++)
            print(&writer, "%s %s", option == table ? "" : ",", option->name + strlen(PREFIX));
        complain(line);
    }
}

static void read_option(const struct option *option, void (*complain)(const char *))
{
    char *text = texts[option - table], line[600];
    struct writer writer = writer_for_string(line, sizeof line);
    const char *raw = getenv(option->name);
    union value value = {0};
    if (!read_value(option, raw, text, &value) && raw) {
        print(&writer, "%s=", option->name);
        put_bytes(&writer, raw, strnlen(raw, 80));
        print(&writer, " cannot be read; expected %s. Using %s", option->accepts,
              option->default_value);
    } else if (option->type == TYPE_PATH && value.path == text && getauxval(AT_SECURE)) {
        print(&writer, "%s names a file, and is ignored in a set-uid program", option->name);
    }
    if (writer.used) {
        complain(line);
        read_value(option, NULL, text, &value);
    }
    if (option->type == TYPE_PATH || option->type == TYPE_TEXT)
        *(const char **)option->field = value.path;
    else if (option->type == TYPE_SIZE || option->type == TYPE_LIMIT)
        *(struct size *)option->field = value.size;
    else
        *(uint64_t *)option->field = value.number;
}

void options_read(void (*complain)(const char *line))
{
    for (const struct option *option = table; option < table + OPTION_COUNT; option++)
        read_option(option, complain);
    complain_of_names(complain);
}

uint64_t options_peek(const char *name)
{
    char text[PATH_MAX];
    union value value;
    return read_value(find(name, strlen(name)), getenv(name), text, &value) ? value.number : 0;
}

void options_write_help(struct writer *out)
{
    print(out, "libcudapool %s\n%-26s%-9s%-9s%s\n", CUDAPOOL_VERSION, "Variable", "Value",
          "Default", "Meaning");
    for (const struct option *option = table; option->meaning; option++)
        print(out, "%-25s %-8s %-8s %s\n", option->name, texts[option - table],
              option->default_value, option->meaning);
}

bool options_get(unsigned index, const char **name, const char **value)
{
    if (index >= OPTION_COUNT || !table[index].meaning)
        return false;
    *name = table[index].name;
    *value = texts[index];
    return true;
}

EXPORT int cudapool_describe_option(int index, const char **name, const char **default_value,
                                    const char **meaning)
{
    if (index < 0 || index >= OPTION_COUNT || !table[index].meaning)
        return CUDAPOOL_ERROR_NOT_FOUND;
    *name = table[index].name;
    *default_value = table[index].default_value;
    *meaning = table[index].meaning;
    return CUDAPOOL_SUCCESS;
}

EXPORT const char *cudapool_check_option(const char *name, const char *value)
{
    const struct option *option = find(name, strlen(name));
    char text[PATH_MAX];
    union value parsed;
    if (!option)
        return "the name of an option";
    return read_value(option, value, text, &parsed) ? NULL : option->accepts;
}

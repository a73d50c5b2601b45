#include "tests/unit/fuzz_targets.h"

#include "interpose/base/options.h"
#include "report/io/strings.h"
#include "report/symbols/names.h"
#include "report/symbols/pattern.h"
#include "report/symbols/suppressions.h"
#include "scripts/replay/reader.h"
#include "scripts/replay/summary.h"

#include <unistd.h>

#define CHECK(condition)       \
    do {                       \
        if (!(condition))      \
            return #condition; \
    } while (0)

static unsigned complaints;

static void count_complaint(const char *line)
{
    complaints += *line != '\0';
}

/* entry is NAME=VALUE, or NULL for the defaults. */
static void read_options(char *entry)
{
    char **own = environ, *environment[] = {entry, NULL};
    complaints = 0;
    environ = environment;
    options_read(count_complaint);
    environ = own;
}

static const char *run_options(const char *bytes, size_t count)
{
    static char entry[2 * PATH_MAX];
    const char *name, *default_value, *meaning;
    for (int i = 0; !cudapool_describe_option(i, &name, &default_value, &meaning); i++) {
        (void)snprintf(entry, sizeof entry, "%s=%.*s", name, (int)count, bytes);
        read_options(entry);
        CHECK(complaints == (cudapool_check_option(name, bytes) != NULL));
        CHECK(options.mode <= MODE_OFF && options.stack_depth <= STACK_MAX_DEPTH);
        CHECK(!options.pool.limit.is_share || size_in_bytes(options.pool.limit, 1000) <= 1000);
    }
    (void)snprintf(entry, sizeof entry, "CUDAPOOL_NO%s=1", bytes);
    read_options(entry);
    CHECK(complaints == 1);
    return NULL;
}

struct bad_lines {
    uint64_t last;
    bool is_disordered;
};

static void note_bad_line(void *self, uint64_t line, const char *problem)
{
    struct bad_lines *bad = self;
    bad->is_disordered |= line <= bad->last || !*problem;
    bad->last = line;
}

static const char *check_pattern(const char *pattern, const char *text)
{
    CHECK(*pattern && strlen(pattern) <= LONGEST_LINE);
    bool matches = pattern_matches(pattern, text);
    CHECK(strpbrk(pattern, "*^$") || matches == contains(text, pattern));
    return NULL;
}

static const char *run_suppressions(const char *bytes, size_t count)
{
    struct bad_lines bad = {0};
    FILE *file = fmemopen((void *)bytes, count, "r");
    CHECK(file);
    struct suppression *list = suppressions_read(file, note_bad_line, &bad);
    (void)fclose(file);
    const char *problem = NULL;
    for (struct suppression *next; list; list = next) {
        problem = problem ? problem : check_pattern(list->pattern, bytes);
        next = list->next;
        free(list);
    }
    CHECK(!bad.is_disordered && bad.last <= count);
    return problem;
}

static const char *check_and_empty(struct player *player)
{
    char text[2048];
    struct writer writer = writer_for_string(text, sizeof text);
    struct gpu *gpu = &player->gpu;
    summary_write(&writer, player);
    CHECK(!writer.error);
    CHECK(player->used_bytes <= gpu->held_bytes && gpu->held_bytes <= gpu->capacity);
    const char *problem = pool_group_check(&gpu->group);
    while (player->blocks)
        player_play(player, &(struct trace_event){TRACE_FREE, player->blocks->address, 1, 0}, 1);
    pool_group_trim(&gpu->group);
    CHECK(!player->requested_bytes && !player->used_bytes && !gpu->held_bytes);
    return problem;
}

static const char *run_trace(const char *bytes, size_t count)
{
    static struct player player;
    struct reader reader = {.lines.file = fmemopen((void *)bytes, count, "r")};
    CHECK(reader.lines.file);
    read_options(NULL);
    gpu_start(&player.gpu, 1ULL << 30);
    const char *problem = NULL;
    for (struct trace_event event; !problem && reader_next(&reader, &event);)
        problem = player_play(&player, &event, reader.lines.number);
    bool has_ended = feof(reader.lines.file);
    (void)fclose(reader.lines.file);
    /* Reading never stops early without saying why. */
    CHECK(problem || has_ended || *reader.problem);
    CHECK(!*reader.problem || !reader.separator || starts_with(reader.problem, "line "));
    return problem ? problem : check_and_empty(&player);
}

static const char *run_names(const char *bytes, size_t count)
{
    char result[64];
    const char *name = name_demangle(bytes);
    CHECK(name == bytes || (count > 2 && starts_with(bytes, "_Z")));
    for (size_t capacity = 1; capacity < sizeof result; capacity += 31) {
        memset(result, '#', sizeof result);
        name_shorten(name, result, capacity);
        CHECK(strnlen(result, capacity) < capacity && result[capacity] == '#');
    }
    return NULL;
}

static const struct fuzz_target targets[] = {
    {"options", run_options, {" \"0.5 GiB\"\r", "12.5%", "SIGRTMIN+2"}},
    {"suppressions",
     run_suppressions,
     {"\xef\xbb\xbf# known\r\nleak:^Mesh::*load$\r\n\r\nleak: 'libcublas.so'\n",
      "leak:a*a*b\rrace:x\n", "\xff\xfel\x01\x3d\xd8\x01\xde"}},
    {"trace",
     run_trace,
     {"Thread,Time,Action,Pointer,Size,Stream\n7,08:45:00.4,allocate,0x7f00,966620,0x0\n"
      "7,08:45:00.5,allocate,0x8f00,700000000,0x0\n7,08:45:00.6,free,0x7f00,966620,0x0\n"
      "7,08:45:00.7,allocate failure,(nil),900000000,0x0\n",
      "Run 7\r\n\"Size\";\"Action\";\"Pointer\"\r\n512,0;allocate;16\r\n;;\r\n0;free;0x0\r\n",
      "Action\tPointer\tSize\nallocate\t0x1\t4194304\nallocate\t0x1\t1\nfree\t0x2\t1"}},
    {"names",
     run_names,
     {"_ZZN3cub21CUB_300001_SM_750_90010PtxVersionERiiENKUlS1_E_clES1_",
      "_ZN6thrust4sortINS_6detail15normal_iteratorINS_10device_ptrIjEEEEEEvT_S6_",
      "decltype ((a)<(b)) (anonymous namespace)::A<1>::operator<< <int>(B[2]) const::"
      "{lambda()#1}::operator()() const"}},
};

const struct fuzz_target *fuzz_target_named(const char *name)
{
    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++)
        if (same_text(targets[i].name, name))
            return &targets[i];
    return NULL;
}

#include "interpose/base/shares.h"

#include "report/io/descriptor.h"
#include "report/io/log.h"
#include "report/io/output.h"
#include "report/io/strings.h"
#include "report/io/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* An offset is a key, then a slot, then MiB. A share also has its slot's first byte. */
enum { KEY_BITS = 28, SLOT_BITS = 12, SIZE_BITS = 22, UNIT_BITS = 20, SLOTS = 1 << SLOT_BITS };

static struct descriptor file;
static unsigned openings;
static bool has_failed;

static bool fail(const char *path, const char *reason)
{
    has_failed = true;
    log_warning("CUDAPOOL_JOB_LIMIT holds for this process alone: %s: %s", path, reason);
    return false;
}

/* The locks go if the program closes the descriptor, and are then taken anew. */
static bool open_file(void)
{
    if (has_failed || descriptor_is_open(&file))
        return !has_failed;
    char path[64];
    struct writer writer = writer_for_string(path, sizeof path);
    print(&writer, "/dev/shm/cudapool-%u", geteuid());
    file =
        descriptor_keep(open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
    struct stat found;
    if (!file.number || fstat(file.number, &found))
        return fail(path, error_text(errno));
    if (!S_ISREG(found.st_mode) || found.st_uid != geteuid() || found.st_mode & 077) {
        descriptor_close(&file);
        return fail(path, "it is not a private file of this user's");
    }
    openings++;
    return true;
}

uint64_t shares_key(const char *job, const char uuid[16])
{
    uint64_t halves[2];
    memcpy(halves, uuid, sizeof halves);
    uint64_t hash = hash_text(job);
    for (int i = 0; i < 2; i++) {
        hash = (hash ^ halves[i]) * 0x9e3779b97f4a7c15ULL;
        hash ^= hash >> 32;
    }
    return hash * 0x9e3779b97f4a7c15ULL >> (64 - KEY_BITS);
}

static uint64_t slot_start(uint64_t key, uint64_t slot)
{
    return ((key << SLOT_BITS) + slot) << SIZE_BITS;
}

static bool lock_range(short type, uint64_t start, uint64_t length)
{
    return !fcntl(file.number, F_SETLK,
                  &(struct flock){.l_type = type, .l_start = (off_t)start, .l_len = (off_t)length});
}

static bool take_slot(struct share *share)
{
    for (unsigned tried = 0; tried < SLOTS; tried++) {
        share->start = slot_start(share->key, ((unsigned)getpid() + tried) % SLOTS);
        if (lock_range(F_WRLCK, share->start, 1)) {
            share->opening = openings;
            share->bytes = 0;
            return true;
        }
        if (errno != EAGAIN && errno != EACCES)
            return fail("its file cannot be locked", error_text(errno));
    }
    return fail("the job is full", "it has 4,096 processes on this GPU");
}

void share_set(struct share *share, uint64_t bytes)
{
    enum { MOST_UNITS = (1 << SIZE_BITS) - 2 };
    uint64_t units = bytes ? ((bytes - 1) >> UNIT_BITS) + 1 : 0;
    units = units < MOST_UNITS ? units : MOST_UNITS;
    if (open_file() && (share->opening == openings || take_slot(share))) {
        if (units > share->bytes >> UNIT_BITS)
            lock_range(F_WRLCK, share->start, 1 + units);
        else if (units < share->bytes >> UNIT_BITS)
            lock_range(F_UNLCK, share->start + 1 + units, MOST_UNITS - units);
    }
    share->bytes = units << UNIT_BITS;
}

/* The kernel names any one lock in a range, which splits it. Recursing into the smaller side keeps
 * the depth to SLOT_BITS. */
// NOLINTNEXTLINE(misc-no-recursion)
static uint64_t sum_slots(uint64_t key, uint64_t first, uint64_t end, struct neighbours *largest)
{
    uint64_t sum = 0;
    while (first < end) {
        struct flock found = {.l_type = F_WRLCK,
                              .l_start = (off_t)slot_start(key, first),
                              .l_len = (off_t)((end - first) << SIZE_BITS)};
        if (fcntl(file.number, F_GETLK, &found) || found.l_type == F_UNLCK)
            break;
        uint64_t slot = ((uint64_t)found.l_start >> SIZE_BITS) - (key << SLOT_BITS);
        if (slot < first || slot >= end || found.l_len <= 0 || found.l_len >> SIZE_BITS)
            break; /* no share, but some other program's lock */
        uint64_t bytes = (uint64_t)(found.l_len - 1) << UNIT_BITS;
        if (largest)
            neighbours_add(largest, (unsigned)found.l_pid, bytes);
        bool is_lower_smaller = slot - first < end - slot;
        sum += bytes + (is_lower_smaller ? sum_slots(key, first, slot, largest)
                                         : sum_slots(key, slot + 1, end, largest));
        *(is_lower_smaller ? &first : &end) = slot + is_lower_smaller;
    }
    return sum;
}

uint64_t shares_of_others(uint64_t key, struct neighbours *largest)
{
    return open_file() ? sum_slots(key, 0, SLOTS, largest) : 0;
}

#include "interpose/base/option_values.h"

#include <signal.h>
#include <string.h>

#define BILLION 1000000000ULL

typedef unsigned __int128 wide;

static char lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

/* Moves past word, which is in lower case, if text starts with it. */
static bool skip(const char **text, const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (lower((*text)[i]) != word[i])
            return false;
    *text += length;
    return true;
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static bool read_whole(const char **text, uint64_t *value)
{
    const char *start = *text;
    for (*value = 0; is_digit(**text); ++*text)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, (unsigned)(**text - '0'), value))
            return false;
    return *text > start;
}

/* A decimal number, in billionths. */
static bool read_decimal(const char **text, wide *billionths)
{
    uint64_t whole = 0;
    if (**text == '.' ? !is_digit((*text)[1]) : !read_whole(text, &whole))
        return false;
    *billionths = (wide)whole * BILLION;
    if (skip(text, ".", 1))
        for (uint64_t place = BILLION / 10; is_digit(**text); ++*text, place /= 10)
            *billionths += (wide)place * (unsigned)(**text - '0');
    return true;
}

static void skip_spaces(const char **text)
{
    while (skip(text, " ", 1) || skip(text, "\t", 1) || skip(text, "\xc2\xa0", 2))
        ;
}

bool value_read_size(const char *text, struct size *size)
{
    static const char prefixes[] = "kmgt";
    wide billionths;
    uint64_t unused;
    if (!read_decimal(&text, &billionths))
        return false;
    skip_spaces(&text);
    if (!strcmp(text, "%")) {
        if (billionths > (wide)100 * BILLION)
            return false;
        *size = (struct size){(uint64_t)(billionths / 100), true};
        return true;
    }
    const char *prefix = *text ? strchr(prefixes, lower(*text)) : NULL;
    unsigned shift = prefix ? 10 * (unsigned)(prefix - prefixes + 1) : 0;
    text += prefix != NULL;
    if (!value_read_choice(text, prefix ? "|b|i|ib" : "|b|byte|bytes", &unused))
        return false;
    /* "0.5" alone was surely not meant as half a byte. */
    if (billionths / BILLION > UINT64_MAX >> shift || (!prefix && billionths % BILLION))
        return false;
    *size = (struct size){(uint64_t)((billionths << shift) / BILLION), false};
    return true;
}

bool value_read_duration(const char *text, uint64_t *milliseconds)
{
    static const struct {
        const char *names;
        uint64_t milliseconds;
    } units[] = {{"ms|msec", 1},
                 {"|s|sec|secs|second|seconds", 1000},
                 {"m|min|mins|minute|minutes", 60000},
                 {"h|hour|hours", 3600000}};
    wide billionths;
    uint64_t unused;
    if (!read_decimal(&text, &billionths) || billionths / BILLION > UINT32_MAX)
        return false;
    skip_spaces(&text);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (value_read_choice(text, units[i].names, &unused)) {
            *milliseconds = (uint64_t)(billionths * units[i].milliseconds / BILLION);
            return true;
        }
    return false;
}

bool value_read_count(const char *text, uint64_t most, uint64_t *count)
{
    uint64_t value;
    if (!read_whole(&text, &value) || *text || value > most)
        return false;
    *count = value;
    return true;
}

bool value_read_choice(const char *text, const char *choices, uint64_t *index)
{
    for (uint64_t i = 0;; i++) {
        size_t length = strcspn(choices, "|");
        const char *rest = text;
        if (skip(&rest, choices, length) && !*rest) {
            *index = i;
            return true;
        }
        if (!choices[length])
            return false;
        choices += length + 1;
    }
}

bool value_read_signal(const char *text, uint64_t *number)
{
    static const int usable[] = {SIGHUP,  SIGINT, SIGQUIT, SIGUSR1, SIGUSR2,  SIGALRM,
                                 SIGTERM, SIGURG, SIGXCPU, SIGPROF, SIGWINCH, SIGPWR};
    uint64_t value;
    skip(&text, "sig", 3);
    if (value_read_choice(text, "hup|int|quit|usr1|usr2|alrm|term|urg|xcpu|prof|winch|pwr",
                          &value)) {
        value = (uint64_t)usable[value];
    } else if (skip(&text, "rtmin", 5)) {
        value = 0;
        if (*text && !(skip(&text, "+", 1) && value_read_count(text, NSIG, &value)))
            return false;
        value += (uint64_t)SIGRTMIN;
    } else if (!value_read_count(text, NSIG, &value)) {
        return false;
    }
    bool is_usable = value >= (uint64_t)SIGRTMIN && value <= (uint64_t)SIGRTMAX;
    for (size_t i = 0; i < sizeof usable / sizeof *usable; i++)
        is_usable |= value == (uint64_t)usable[i];
    if (is_usable)
        *number = value;
    return is_usable;
}

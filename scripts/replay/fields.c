#include "scripts/replay/fields.h"

#include <string.h>

/* The separator or terminator that ends the field, or NULL if a quote is left open. A doubled
 * quote closes and opens again, so it needs no case of its own. */
static char *end_of_field(char *text, char separator)
{
    bool is_quoted = false, may_quote = text[strspn(text, " ")] == '"';
    for (; *text && (is_quoted || *text != separator); text++)
        is_quoted ^= may_quote && *text == '"';
    return is_quoted ? NULL : text;
}

const char *fields_split(struct fields *fields, const char *line, char separator)
{
    char *text = memcpy(fields->storage, line, strlen(line) + 1);
    fields->count = fields->filled = 0;
    for (bool is_last = false; !is_last;) {
        char *end = end_of_field(text, separator);
        if (!end)
            return "a quote is not closed";
        is_last = !*end;
        *end = '\0';
        const char *value = trim_quoted(text);
        if (fields->count < MAX_FIELDS)
            fields->values[fields->count++] = value;
        else if (*value)
            return "it has too many fields";
        if (*value)
            fields->filled = fields->count;
        text = end + 1;
    }
    return NULL;
}

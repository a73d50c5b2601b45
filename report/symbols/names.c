#include "report/symbols/names.h"

#include "report/io/strings.h"
#include "report/io/writer.h"
#include "tracker/hash.h"

/* From libsupc++. Unlike __cxa_demangle, it does not call malloc. */
int __gcclibcxx_demangle_callback(const char *symbol, void (*emit)(const char *, size_t, void *),
                                  void *self);

static void emit(const char *text, size_t length, void *writer)
{
    put_bytes(writer, text, length);
}

/* The demangler refuses symbols over 1,024 characters, which Thrust's often are. Their leading
 * namespaces and name are still easy to read. */
static bool put_leading_names(struct writer *writer, const char *symbol)
{
    symbol += strspn(symbol, "_ZNKL");
    if (starts_with(symbol, "St")) {
        put(writer, "std");
        symbol += 2;
    }
    while (*symbol >= '1' && *symbol <= '9') {
        size_t length = 0;
        while (*symbol >= '0' && *symbol <= '9' && length < 1000)
            length = length * 10 + (size_t)(*symbol++ - '0');
        if (strnlen(symbol, length) < length)
            break;
        put(writer, writer->used ? "::" : "");
        put_bytes(writer, symbol, length);
        symbol += length;
    }
    return writer->used > 0;
}

/* rustc's first mangling is C++'s, with punctuation escaped and a hash for the last name. */
static void tidy_rust(char *name)
{
    enum { HASH_LENGTH = 19 };
    static const char *const escapes[][2] = {
        {"_$LT$", "<"}, {"$LT$", "<"},   {"$GT$", ">"},  {"$RF$", "&"},  {"$BP$", "*"},
        {"$LP$", "("},  {"$RP$", ")"},   {"$C$", ","},   {"$u20$", " "}, {"$u5b$", "["},
        {"$u5d$", "]"}, {"_$u7b$", "{"}, {"$u7b$", "{"}, {"$u7d$", "}"}, {"$u27$", "'"},
        {"$u2b$", "+"}, {"$u3b$", ";"},  {"..", "::"}};
    char *end = name + strlen(name) - HASH_LENGTH, *to = name;
    if (strlen(name) <= HASH_LENGTH || !starts_with(end, "::h") ||
        strspn(end + 3, "0123456789abcdef") != HASH_LENGTH - 3)
        return;
    for (const char *from = name; from < end;) {
        size_t i = 0;
        while (i < sizeof escapes / sizeof *escapes && !starts_with(from, escapes[i][0]))
            i++;
        if (i == sizeof escapes / sizeof *escapes) {
            *to++ = *from++;
            continue;
        }
        from += strlen(escapes[i][0]);
        to = mempcpy(to, escapes[i][1], strlen(escapes[i][1]));
    }
    *to = '\0';
}

/* Of its second mangling, the names in order. That is the path, and then any type arguments. */
static bool put_rust_names(struct writer *writer, const char *symbol)
{
    for (const char *at = symbol + 2; *at && *at != '.';) {
        if (*at == 'N' && at[1]) {
            at += 2;
        } else if (*at == 's' || *at == 'B' || *at == 'L') {
            at += strcspn(at, "_");
        } else if (*at >= '1' && *at <= '9') {
            size_t length = 0;
            while (*at >= '0' && *at <= '9' && length < 1000)
                length = length * 10 + (size_t)(*at++ - '0');
            at += *at == '_';
            if (strnlen(at, length) < length)
                break;
            /* The last may be the crate that instantiated it. */
            if (writer->used && !at[length] && symbol[2] == 'I')
                break;
            put(writer, writer->used ? "::" : "");
            put_bytes(writer, at, length);
            at += length;
        } else {
            at++;
        }
    }
    return writer->used > 0;
}

const char *name_demangle(const char *symbol)
{
    static char name[256 << 10];
    struct writer writer = writer_for_string(name, sizeof name);
    if (starts_with(symbol, "_RN") || starts_with(symbol, "_RIN"))
        return put_rust_names(&writer, symbol) ? name : symbol;
    if (!starts_with(symbol, "_Z"))
        return symbol;
    if (__gcclibcxx_demangle_callback(symbol, emit, &writer) == 0 && !writer.error) {
        tidy_rust(name);
        return name;
    }
    writer = writer_for_string(name, sizeof name);
    return put_leading_names(&writer, symbol) ? name : symbol;
}

/* Just past the bracket that closes the one at text. */
static const char *skip_brackets(const char *text)
{
    /* Within parentheses, < and > may be comparisons. */
    const char *start = text;
    int round = 0, other = 0;
    do {
        round += (*text == '(') - (*text == ')');
        /* The demangler writes a comparison's operands in parentheses, or they are numbers. */
        bool compares = (*text == '<' || *text == '>') &&
                        (text[1] == '=' || (*text == '<' && text > start && text[-1] == ')'));
        if (!round && !compares)
            other += !!strchr("<[{", *text) - !!strchr(">]}", *text);
    } while (*++text && (round > 0 || other > 0));
    return text;
}

static bool is_noise_namespace(const char *name)
{
    static const char *const prefixes[] = {
        "THRUST_", "CUB_", "_V_", "__cxx11:", "__1:", "__4:", "_GLOBAL_", NULL};
    return starts_with_any(name, prefixes);
}

static const char *put_operator(struct writer *writer, const char *name)
{
    const char *end = name + strlen("operator");
    if (starts_with(end, "()"))
        end += 2;
    else if (*end == ' ')
        end += strcspn(end, "(<");
    else /* Only an operator that starts with < can hold one; any other begins a template's list. */
        end += strspn(end, *end == '<' ? "<=>" : "+-*/%^&|~!=>,[]");
    if (end[-1] == '<' && end[-2] == '=')
        end--;
    put_bytes(writer, name, (size_t)(end - name));
    return end + starts_with(end, " <");
}

/* Copies one identifier or lambda, and returns where it ends. */
static const char *put_component(struct writer *writer, const char *name)
{
    size_t length = strcspn(name, "<([{ :");
    if (*name == '{') {
        put(writer, "{lambda}");
        return skip_brackets(name);
    }
    if (starts_with(name, "operator") && (length == 8 || strchr("+-*/%^&|~!=>,", name[8])))
        return put_operator(writer, name);
    if (starts_with(name + length, "::") && is_noise_namespace(name))
        return name + length + 2;
    length += length == 0;
    put_bytes(writer, name, length);
    return name + length;
}

void name_shorten(const char *name, char *result, size_t capacity)
{
    static const char anonymous[] = "(anonymous namespace)::";
    struct writer writer = writer_for_string(result, capacity);
    /* Rust's <Type as Trait>::method is known by its type. */
    if (*name == '<') {
        put_bytes(&writer, name + 1, strcspn(name + 1, " <>"));
        name = skip_brackets(name);
    }
    while (*name) {
        if (starts_with(name, anonymous)) {
            name += strlen(anonymous);
        } else if (starts_with(name, "decltype (")) {
            name = skip_brackets(strchr(name, '('));
        } else if (*name == '(') {
            /* Parameters end the name, unless a lambda or a local class follows. */
            name = skip_brackets(name);
            name += starts_with(name, " const::") ? strlen(" const") : 0;
            if (!starts_with(name, "::"))
                break;
        } else if (*name == '<' || *name == '[') {
            name = skip_brackets(name);
        } else if (*name == ' ') {
            /* What came before was the return type. */
            writer = writer_for_string(result, capacity);
            name++;
        } else {
            name = put_component(&writer, name);
        }
    }
    char *call = strstr(result, "{lambda}::operator()");
    if (call && !call[strlen("{lambda}::operator()")])
        call[strlen("{lambda}")] = '\0';
}

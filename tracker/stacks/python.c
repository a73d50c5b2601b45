/* Frameworks release the GIL before they allocate, and CPython's frame API needs it. But a
 * thread's own frames cannot change while it is in a native call, so they are read in place. */
#include "tracker/stacks/python.h"

#include "tracker/hash.h"

#include <stdlib.h>
#include <string.h>

#define FIELD(type, object, offset) (*(const type *)((uintptr_t)(object) + (offset)))

/* Field offsets in the 64-bit builds, which are fixed within a minor version. Those that a version
 * lacks are 0. */
static const struct layout {
    const char *version;
    bool is_free_threaded;
    int thread_frame; /* PyThreadState: the frame, or the _PyCFrame that holds it */
    int cframe_frame; /* -1 if there is no _PyCFrame */
    int frame_back, frame_code, frame_position, frame_owner, last_real_owner;
    int position_unit;                       /* bytes in one step of f_lasti */
    int frame_copy, code_copies, first_copy; /* where each thread runs a copy of the bytecode */
    int code_bytecode, code_first_traceable, code_line_table, code_file, code_name, code_first_line;
    int code_serial; /* its value is 0 once the numbers have run out */
    int length, bytes_data, string_state, width_bit, compact_bit, ascii_bit;
    int ascii_text, unicode_text;
} layouts[] = {
#include "tracker/stacks/python_layouts.def"
};

enum { REFERENCE_TAGS = 3, CODE_UNIT = 2, LONGEST_NAME = 4096 };

static struct layout layout;
static void *(*this_thread_state)(void);
static int (*is_initialized)(void);
static int (*line_at)(const void *code, int offset);

const char *python_attach(void *(*look_up)(const char *name))
{
    const char *(*get_version)(void) = look_up("Py_GetVersion");
    if (!get_version)
        return NULL;
    const char *version = get_version();
    this_thread_state = look_up("PyGILState_GetThisThreadState");
    is_initialized = look_up("Py_IsInitialized");
    line_at = look_up("PyCode_Addr2Line");
    /* Debug and traced builds lay their objects out differently. */
    bool is_debug = look_up("_Py_NegativeRefcount") || look_up("PyModule_Create2TraceRefs");
    if (!this_thread_state || !is_initialized || !line_at || is_debug)
        return version;
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (!strncmp(version, layouts[i].version, strlen(layouts[i].version)) &&
            layouts[i].is_free_threaded == (strstr(version, "free-threading") != NULL))
            layout = layouts[i];
    return layout.version ? NULL : version;
}

bool python_is_attached(void)
{
    return layout.version;
}

struct text {
    const char *start;
    size_t length;
    unsigned width;
};

static struct text text_of(uintptr_t string)
{
    uint32_t state = FIELD(uint32_t, string, layout.string_state);
    return (struct text){(const char *)string + (state >> layout.ascii_bit & 1
                                                     ? layout.ascii_text
                                                     : layout.unicode_text),
                         state >> layout.compact_bit & 1 ? FIELD(size_t, string, layout.length) : 0,
                         state >> layout.width_bit & 7};
}

struct hashed_file {
    uintptr_t string;
    uint32_t hash;
};

/* The text, since a new name can lie where a freed one did. */
static uint32_t hash_of(uintptr_t string)
{
    struct text text = text_of(string);
    size_t size = text.length * text.width;
    uint64_t hash = size, word = 0;
    for (size_t at = 0; at + sizeof word < size; at += sizeof word) {
        memcpy(&word, text.start + at, sizeof word);
        hash = (hash << 7 | hash >> 57) + word;
    }
    /* The last word may overlap the one before it, or the string's header. */
    memcpy(&word, text.start + size - sizeof word, sizeof word);
    return (hash * 31 + word) * 0x9e3779b97f4a7c15 >> 32;
}

/* In bytes. */
static int offset_in(uintptr_t frame, uintptr_t code)
{
    if (layout.position_unit)
        return FIELD(int, frame, layout.frame_position) * layout.position_unit;
    uintptr_t start = code + (uintptr_t)layout.code_bytecode;
    if (layout.code_copies)
        start = FIELD(uintptr_t, FIELD(uintptr_t, code, layout.code_copies),
                      layout.first_copy + sizeof start * FIELD(uint32_t, frame, layout.frame_copy));
    return (int)(FIELD(uintptr_t, frame, layout.frame_position) - start);
}

/* Tells a new code object at a reused address. */
static uint32_t check_of(uintptr_t code, struct hashed_file *last)
{
    uintptr_t file = FIELD(uintptr_t, code, layout.code_file);
    if (file != last->string)
        *last = (struct hashed_file){file, hash_of(file)};
    return last->hash + (uint32_t)FIELD(uintptr_t, code, layout.code_name) +
           FIELD(uint32_t, code, layout.code_first_line);
}

static uintptr_t code_of(uintptr_t frame)
{
    return FIELD(uintptr_t, frame, layout.frame_code) & ~(uintptr_t)REFERENCE_TAGS;
}

/* Passes over the frames that mark a call from C. */
static uintptr_t real_frame_from(uintptr_t frame)
{
    while (frame && layout.frame_owner &&
           FIELD(char, frame, layout.frame_owner) > layout.last_real_owner)
        frame = FIELD(uintptr_t, frame, layout.frame_back);
    return frame;
}

static uintptr_t caller_of(uintptr_t frame)
{
    return real_frame_from(FIELD(uintptr_t, frame, layout.frame_back));
}

static uintptr_t innermost_frame(void)
{
    /* During finalization other threads' states are freed under them. */
    const void *thread = layout.version && is_initialized() ? this_thread_state() : NULL;
    uintptr_t frame = thread ? FIELD(uintptr_t, thread, layout.thread_frame) : 0;
    if (frame && layout.cframe_frame >= 0)
        frame = FIELD(uintptr_t, frame, layout.cframe_frame);
    return real_frame_from(frame);
}

unsigned python_capture(struct python_position *positions, unsigned most)
{
    struct hashed_file last = {0};
    unsigned count = 0;
    for (uintptr_t frame = innermost_frame(); frame && count < most; frame = caller_of(frame)) {
        uintptr_t code = code_of(frame);
        int offset = offset_in(frame, code);
        /* One that has not begun, or the interpreter's own shim around __init__. */
        if (layout.code_first_traceable &&
            offset < CODE_UNIT * FIELD(int, code, layout.code_first_traceable))
            continue;
        uintptr_t check = check_of(code, &last);
        positions[count++] = (struct python_position){code, check << 32 | (uint32_t)offset};
    }
    return count;
}

/* Its cost is in cache misses, and a code object's serial number takes one where its names take
 * four. Each captured frame may have a shim above it. */
uint64_t python_fingerprint(unsigned most)
{
    struct hashed_file last = {0};
    uint64_t print = 0;
    unsigned left = 2 * most;
    for (uintptr_t frame = innermost_frame(); frame && left--; frame = caller_of(frame)) {
        uintptr_t code = code_of(frame);
        uint64_t serial = layout.code_serial ? FIELD(uint32_t, code, layout.code_serial) : 0;
        uintptr_t position = layout.position_unit ? FIELD(uint32_t, frame, layout.frame_position)
                                                  : FIELD(uintptr_t, frame, layout.frame_position);
        print = hash_extend(hash_extend(print, code),
                            position + ((serial ? serial : check_of(code, &last)) << 32));
    }
    return print;
}

static int read_signed_varint(const uint8_t *byte)
{
    unsigned value = *byte & 63;
    for (unsigned shift = 6; *byte++ & 64 && shift < 32; shift += 6)
        value |= (*byte & 63U) << shift;
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

/* From 3.11 the table is read here, because PyCode_Addr2Line may need an attached thread. Each
 * entry starts with a byte that has its top bit set, then four bits of form and three of length. */
static int line_of(uintptr_t code, int offset)
{
    enum { FIRST_ONE_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };
    if (!layout.code_line_table)
        return line_at((const void *)code, offset);
    uintptr_t table = FIELD(uintptr_t, code, layout.code_line_table);
    const uint8_t *byte = (const uint8_t *)table + layout.bytes_data;
    int line = FIELD(int, code, layout.code_first_line);
    for (const uint8_t *end = byte + FIELD(size_t, table, layout.length); byte < end; byte++) {
        if (!(*byte & 128))
            continue;
        int form = *byte >> 3 & 15;
        if (form >= FIRST_ONE_LINE && form != NO_LOCATION)
            line += form < NO_COLUMNS ? form - FIRST_ONE_LINE : read_signed_varint(byte + 1);
        if ((offset -= CODE_UNIT * ((*byte & 7) + 1)) < 0)
            break;
    }
    return line;
}

static char *utf8_append(char *end, uint32_t point)
{
    int extra = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *end++ = (char)(extra ? 0xff80U >> extra | point >> 6 * extra : point);
    while (extra--)
        *end++ = (char)(0x80 | (point >> 6 * extra & 0x3f));
    return end;
}

static char *append_character(char *end, uint32_t point)
{
    /* Python keeps a file name's undecodable bytes as lone surrogates. */
    if (point < 0xdc80 || point > 0xdcff)
        return utf8_append(end, point);
    *end = (char)point;
    return end + 1;
}

static char *copy_string(uintptr_t string)
{
    struct text text = text_of(string);
    size_t length = text.length < LONGEST_NAME ? text.length : LONGEST_NAME;
    char *copy = malloc(4 * length + 1), *end = copy;
    if (!copy)
        return NULL;
    for (size_t i = 0; i < length; i++)
        end = append_character(end, text.width == 1   ? FIELD(uint8_t, text.start, i)
                                    : text.width == 2 ? FIELD(uint16_t, text.start, 2 * i)
                                                      : FIELD(uint32_t, text.start, 4 * i));
    *end = '\0';
    char *fitted = realloc(copy, (size_t)(end - copy) + 1);
    return fitted ? fitted : copy;
}

bool python_describe(const struct python_position *position, struct python_frame *frame)
{
    frame->function = copy_string(FIELD(uintptr_t, position->code, layout.code_name));
    frame->file = copy_string(FIELD(uintptr_t, position->code, layout.code_file));
    frame->line = line_of(position->code, (int)(uint32_t)position->offset_and_check);
    return frame->function && frame->file;
}

/* Frameworks release the GIL before they allocate, and CPython's frame API needs it. But a
 * thread's own frames cannot change while it is in a native call, so they are read in place. */
#include "tracker/stacks/python.h"

#include <stdlib.h>
#include <string.h>

/* Field offsets in the 64-bit builds with a GIL, which are fixed within a minor version. */
static const struct layout {
    const char *version;
    int thread_frame; /* PyThreadState: the frame, or the _PyCFrame that holds it */
    int cframe_frame; /* -1 if there is no _PyCFrame */
    int frame_back, frame_code, frame_position;
    int frame_owner;   /* 0 if every frame is a real one */
    int position_unit; /* bytes in one step of f_lasti; 0 if the position is a pointer */
    int code_bytecode, code_file, code_name, code_first_line;
    int ascii_text, unicode_text;
} layouts[] = {
    {"3.8.", 24, -1, 24, 32, 104, 0, 1, 0, 104, 112, 40, 48, 72},
    {"3.9.", 24, -1, 24, 32, 104, 0, 1, 0, 104, 112, 40, 48, 72},
    {"3.10.", 24, -1, 24, 32, 96, 0, 2, 0, 104, 112, 40, 48, 72},
    {"3.11.", 56, 8, 48, 32, 56, 0, 0, 184, 112, 120, 72, 48, 72},
    {"3.12.", 56, 0, 8, 0, 56, 70, 0, 192, 112, 120, 68, 40, 56},
    {"3.13.", 72, -1, 8, 0, 56, 70, 0, 200, 112, 120, 68, 40, 56},
};

enum { OWNED_BY_C_STACK = 3, STRING_LENGTH = 16, STRING_STATE = 32, LONGEST_NAME = 4096 };

static const struct layout *layout;
static void *(*this_thread_state)(void);
static int (*is_initialized)(void);
static int (*line_at)(const void *code, int offset);

#define FIELD(type, object, offset) (*(const type *)((uintptr_t)(object) + (offset)))

void python_attach(void *(*look_up)(const char *name))
{
    const char *(*get_version)(void) = look_up("Py_GetVersion");
    if (!get_version)
        return;
    this_thread_state = look_up("PyGILState_GetThisThreadState");
    is_initialized = look_up("Py_IsInitialized");
    line_at = look_up("PyCode_Addr2Line");
    /* Debug, traced and free-threaded builds lay their objects out differently. */
    bool unusual = look_up("_Py_NegativeRefcount") || look_up("_Py_ForgetReference") ||
                   look_up("_Py_DecRefShared");
    if (!this_thread_state || !is_initialized || !line_at || unusual)
        return;
    const char *version = get_version();
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (!strncmp(version, layouts[i].version, strlen(layouts[i].version)))
            layout = &layouts[i];
}

bool python_is_attached(void)
{
    return layout;
}

/* The text, since a new name can lie where a freed one did. */
static uint64_t hash_of(uintptr_t string)
{
    uint32_t state = FIELD(uint32_t, string, STRING_STATE);
    size_t size = state >> 5 & 1 ? FIELD(size_t, string, STRING_LENGTH) * (state >> 2 & 7) : 0;
    const char *text =
        (const char *)string + (state >> 6 & 1 ? layout->ascii_text : layout->unicode_text);
    uint64_t hash = size, word = 0;
    for (size_t at = 0; at + sizeof word < size; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        hash = (hash << 7 | hash >> 57) + word;
    }
    /* The last word may overlap the one before it, or the string's header. */
    memcpy(&word, text + size - sizeof word, sizeof word);
    return (hash * 31 + word) * 0x9e3779b97f4a7c15 >> 32;
}

static struct python_position position_of(uintptr_t frame)
{
    uintptr_t code = FIELD(uintptr_t, frame, layout->frame_code);
    uint32_t offset =
        layout->position_unit
            ? (uint32_t)(FIELD(int, frame, layout->frame_position) * layout->position_unit)
            : (uint32_t)(FIELD(uintptr_t, frame, layout->frame_position) - code -
                         (uintptr_t)layout->code_bytecode);
    uintptr_t check = hash_of(FIELD(uintptr_t, code, layout->code_file)) +
                      FIELD(uintptr_t, code, layout->code_name) +
                      (uintptr_t)FIELD(int, code, layout->code_first_line);
    return (struct python_position){code, check << 32 | offset};
}

unsigned python_capture(struct python_position *positions, unsigned most)
{
    /* During finalization other threads' states are freed under them. */
    const void *thread = layout && is_initialized() ? this_thread_state() : NULL;
    if (!thread)
        return 0;
    uintptr_t frame = FIELD(uintptr_t, thread, layout->thread_frame);
    if (frame && layout->cframe_frame >= 0)
        frame = FIELD(uintptr_t, frame, layout->cframe_frame);
    unsigned count = 0;
    for (; frame && count < most; frame = FIELD(uintptr_t, frame, layout->frame_back))
        if (!layout->frame_owner || FIELD(char, frame, layout->frame_owner) != OWNED_BY_C_STACK)
            positions[count++] = position_of(frame);
    return count;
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
    uint32_t state = FIELD(uint32_t, string, STRING_STATE), width = state >> 2 & 7;
    bool compact = state >> 5 & 1, ascii = state >> 6 & 1;
    size_t length = compact ? FIELD(size_t, string, STRING_LENGTH) : 0;
    if (length > LONGEST_NAME)
        length = LONGEST_NAME;
    uintptr_t text = string + (uintptr_t)(ascii ? layout->ascii_text : layout->unicode_text);
    char *copy = malloc(4 * length + 1), *end = copy;
    if (!copy)
        return NULL;
    for (size_t i = 0; i < length; i++)
        end = append_character(end, width == 1   ? FIELD(uint8_t, text, i)
                                    : width == 2 ? FIELD(uint16_t, text, 2 * i)
                                                 : FIELD(uint32_t, text, 4 * i));
    *end = '\0';
    char *fitted = realloc(copy, (size_t)(end - copy) + 1);
    return fitted ? fitted : copy;
}

bool python_describe(const struct python_position *position, struct python_frame *frame)
{
    frame->function = copy_string(FIELD(uintptr_t, position->code, layout->code_name));
    frame->file = copy_string(FIELD(uintptr_t, position->code, layout->code_file));
    frame->line = line_at((const void *)position->code, (int)(uint32_t)position->offset_and_check);
    return frame->function && frame->file;
}

/* Prints the row of tracker/stacks/python_layouts.def for the CPython whose headers it is built
 * with. */
#define Py_BUILD_CORE
#include <Python.h>

#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#if MINOR >= 14
#include <internal/pycore_interpframe.h>
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

#define SHOW(name, value) printf(" .%s = %ld,\n", #name, (long)(value))
#define SHOW_OFFSET(name, type, field) SHOW(name, offsetof(type, field))

/* A bit field has no offset, so it is set and looked for. */
#define SHOW_STATE_BIT(name, field)                     \
    do {                                                \
        PyASCIIObject string = {.state = {.field = 1}}; \
        unsigned word;                                  \
        memcpy(&word, &string.state, sizeof word);      \
        SHOW(name, __builtin_ctz(word));                \
    } while (0)

static void show_frames(void)
{
#if MINOR < 11
    SHOW_OFFSET(thread_frame, PyThreadState, frame);
    SHOW(cframe_frame, -1);
    SHOW_OFFSET(frame_back, PyFrameObject, f_back);
    SHOW_OFFSET(frame_code, PyFrameObject, f_code);
    SHOW_OFFSET(frame_position, PyFrameObject, f_lasti);
    SHOW(position_unit, MINOR < 10 ? 1 : 2);
#else
#if MINOR < 13
    SHOW_OFFSET(thread_frame, PyThreadState, cframe);
    SHOW_OFFSET(cframe_frame, _PyCFrame, current_frame);
    SHOW_OFFSET(frame_code, _PyInterpreterFrame, f_code);
    SHOW_OFFSET(frame_position, _PyInterpreterFrame, prev_instr);
#else
    SHOW_OFFSET(thread_frame, PyThreadState, current_frame);
    SHOW(cframe_frame, -1);
    SHOW_OFFSET(frame_code, _PyInterpreterFrame, f_executable);
    SHOW_OFFSET(frame_position, _PyInterpreterFrame, instr_ptr);
#endif
    SHOW_OFFSET(frame_back, _PyInterpreterFrame, previous);
    SHOW_OFFSET(frame_owner, _PyInterpreterFrame, owner);
    SHOW(last_real_owner, FRAME_OWNED_BY_FRAME_OBJECT);
    SHOW_OFFSET(code_bytecode, PyCodeObject, co_code_adaptive);
    SHOW_OFFSET(code_first_traceable, PyCodeObject, _co_firsttraceable);
    SHOW_OFFSET(code_line_table, PyCodeObject, co_linetable);
#endif
#if defined(Py_GIL_DISABLED) && MINOR >= 14
    SHOW_OFFSET(frame_copy, _PyInterpreterFrame, tlbc_index);
    SHOW_OFFSET(code_copies, PyCodeObject, co_tlbc);
    SHOW_OFFSET(first_copy, _PyCodeArray, entries);
#endif
}

int main(void)
{
    printf("{.version = \"3.%d.\",\n", MINOR);
#ifdef Py_GIL_DISABLED
    SHOW(is_free_threaded, 1);
#endif
    show_frames();
#if MINOR >= 12
    SHOW_OFFSET(code_serial, PyCodeObject, co_version);
#endif
    SHOW_OFFSET(code_file, PyCodeObject, co_filename);
    SHOW_OFFSET(code_name, PyCodeObject, co_name);
    SHOW_OFFSET(code_first_line, PyCodeObject, co_firstlineno);
    SHOW_OFFSET(bytes_data, PyBytesObject, ob_sval);
    SHOW_OFFSET(length, PyASCIIObject, length);
    _Static_assert(offsetof(PyASCIIObject, length) == offsetof(PyVarObject, ob_size), "one length");
    SHOW_OFFSET(string_state, PyASCIIObject, state);
    SHOW_STATE_BIT(width_bit, kind);
    SHOW_STATE_BIT(compact_bit, compact);
    SHOW_STATE_BIT(ascii_bit, ascii);
    SHOW(ascii_text, sizeof(PyASCIIObject));
    SHOW(unicode_text, sizeof(PyCompactUnicodeObject));
    puts("},");
    return 0;
}

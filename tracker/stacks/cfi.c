#include "tracker/stacks/cfi.h"

#include <string.h>

/* DW_CFA_*. The last three carry an operand in their low six bits. */
enum {
    NOP = 0x00,
    ADVANCE_LOC1 = 0x02,
    ADVANCE_LOC2 = 0x03,
    ADVANCE_LOC4 = 0x04,
    OFFSET_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    REGISTER = 0x09,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE = 0x0b,
    DEF_CFA = 0x0c,
    DEF_CFA_REGISTER = 0x0d,
    DEF_CFA_OFFSET = 0x0e,
    DEF_CFA_EXPRESSION = 0x0f,
    EXPRESSION = 0x10,
    OFFSET_EXTENDED_SF = 0x11,
    NEGATE_RA_STATE = 0x2d,
    GNU_ARGS_SIZE = 0x2e,
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0
};

enum { OP_DEREF = 0x06, OP_BREG0 = 0x70, MAX_REMEMBERED = 4 };

struct reader {
    const uint8_t *at;
    uintptr_t location, code_factor;
    intptr_t data_factor;
    struct cfi_row row, initial, remembered[MAX_REMEMBERED];
    unsigned remembered_count;
};

static uint32_t read_fixed(struct reader *reader, size_t bytes)
{
    uint32_t value = 0;
    memcpy(&value, reader->at, bytes);
    reader->at += bytes;
    return value;
}

static uintptr_t read_unsigned(struct reader *reader)
{
    uintptr_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        value |= (uintptr_t)(*reader->at & 0x7f) << shift % 64;
        if (!(*reader->at++ & 0x80))
            return value;
    }
}

static intptr_t read_signed(struct reader *reader)
{
    const uint8_t *start = reader->at;
    uintptr_t value = read_unsigned(reader), bits = 7 * (uintptr_t)(reader->at - start);
    return (intptr_t)(reader->at[-1] & 0x40 && bits < 64 ? value | UINTPTR_MAX << bits : value);
}

static void set_place(struct reader *reader, uintptr_t number, enum cfi_base base, intptr_t offset)
{
    if (number == CFI_RETURN_ADDRESS)
        reader->row.return_address = (struct cfi_place){base, offset};
    else if (number == CFI_FRAME_POINTER)
        reader->row.frame_pointer = (struct cfi_place){base, offset};
}

static void restore_place(struct reader *reader, uintptr_t number)
{
    struct cfi_place place = number == CFI_RETURN_ADDRESS ? reader->initial.return_address
                                                          : reader->initial.frame_pointer;
    set_place(reader, number, place.base, place.offset);
}

/* Passes an expression. True if it is the frame pointer plus *offset, loaded from or not. */
static bool read_expression(struct reader *reader, bool is_loaded, intptr_t *offset)
{
    uintptr_t length = read_unsigned(reader);
    const uint8_t *end = reader->at + length;
    bool is_known = length && *reader->at++ == OP_BREG0 + CFI_FRAME_POINTER;
    *offset = is_known ? read_signed(reader) : 0;
    is_known = is_known && reader->at + is_loaded == end && (!is_loaded || end[-1] == OP_DEREF);
    reader->at = end;
    return is_known;
}

static bool run_instruction(struct reader *reader)
{
    struct cfi_row *row = &reader->row;
    uint8_t byte = *reader->at++, code = byte & 0xc0 ? byte & 0xc0 : byte;
    uintptr_t operand = byte & 0x3f;
    intptr_t offset;
    switch (code) {
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        operand = read_fixed(reader, (size_t)1 << (code - ADVANCE_LOC1));
        __attribute__((fallthrough));
    case ADVANCE_LOC:
        reader->location += operand * reader->code_factor;
        return true;
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF:
        operand = read_unsigned(reader);
        __attribute__((fallthrough));
    case OFFSET:
        offset = code == OFFSET_EXTENDED_SF ? read_signed(reader) : (intptr_t)read_unsigned(reader);
        set_place(reader, operand, CFI_AT_CFA, offset * reader->data_factor);
        return true;
    case RESTORE_EXTENDED:
    case RESTORE:
        restore_place(reader, code == RESTORE ? operand : read_unsigned(reader));
        return true;
    case UNDEFINED:
    case SAME_VALUE:
        set_place(reader, read_unsigned(reader), code == UNDEFINED ? CFI_UNDEFINED : CFI_UNCHANGED,
                  0);
        return true;
    case REGISTER:
        set_place(reader, read_unsigned(reader), CFI_ELSEWHERE, 0);
        __attribute__((fallthrough));
    case GNU_ARGS_SIZE:
        read_unsigned(reader);
        return true;
    case EXPRESSION: {
        operand = read_unsigned(reader);
        bool is_known = read_expression(reader, false, &offset);
        set_place(reader, operand, is_known ? CFI_AT_FRAME_POINTER : CFI_ELSEWHERE, offset);
        return true;
    }
    case REMEMBER_STATE:
        if (reader->remembered_count == MAX_REMEMBERED)
            return false;
        reader->remembered[reader->remembered_count++] = *row;
        return true;
    case RESTORE_STATE:
        if (!reader->remembered_count)
            return false;
        *row = reader->remembered[--reader->remembered_count];
        return true;
    case DEF_CFA:
    case DEF_CFA_REGISTER:
        row->cfa_is_saved = false;
        row->cfa_register = read_unsigned(reader);
        if (code == DEF_CFA_REGISTER)
            return true;
        __attribute__((fallthrough));
    case DEF_CFA_OFFSET:
        row->cfa_offset = (intptr_t)read_unsigned(reader);
        return true;
    case DEF_CFA_EXPRESSION:
        row->cfa_is_saved = true;
        row->cfa_register = CFI_FRAME_POINTER;
        return read_expression(reader, true, &row->cfa_offset);
    default:
        return code == NOP || code == NEGATE_RA_STATE;
    }
}

static bool run(struct reader *reader, const uint8_t *end, uintptr_t offset)
{
    while (reader->at < end && reader->location <= offset)
        if (!run_instruction(reader))
            return false;
    return true;
}

/* The bytes in an address of a DW_EH_PE_* encoding; 0 if they vary. */
static size_t encoded_size(uint8_t encoding)
{
    static const uint8_t sizes[8] = {sizeof(void *), 0, 2, 4, 8};
    return sizes[encoding & 7];
}

/* Leaves the reader at the CIE's instructions. Returns the bytes in an FDE's address, or 0. */
static size_t read_cie(struct reader *reader)
{
    uint8_t version = *reader->at++;
    const char *augmentation = (const char *)reader->at;
    if (version > 3 || *augmentation != 'z')
        return 0;
    reader->at += strlen(augmentation) + 1;
    reader->code_factor = read_unsigned(reader);
    reader->data_factor = read_signed(reader);
    if (read_unsigned(reader) != CFI_RETURN_ADDRESS)
        return 0;
    uintptr_t length = read_unsigned(reader);
    const uint8_t *data = reader->at;
    reader->at += length;
    size_t size = sizeof(void *);
    while (*++augmentation)
        if (*augmentation == 'R')
            size = encoded_size(*data++);
        else if (*augmentation == 'L')
            data++;
        else if (*augmentation == 'P' && encoded_size(*data))
            data += 1 + encoded_size(*data);
        else if (*augmentation != 'B')
            return 0;
    return size;
}

/* Passes a CIE's or FDE's length, and returns its end. */
static const uint8_t *read_length(struct reader *reader)
{
    uint32_t length = read_fixed(reader, sizeof length);
    return reader->at + length;
}

bool cfi_read(const void *fde, uintptr_t offset, struct cfi_row *row)
{
    struct reader reader = {.at = fde};
    const uint8_t *fde_end = read_length(&reader), *link = reader.at;
    const uint8_t *cie = link - (int32_t)read_fixed(&reader, sizeof(int32_t));
    const uint8_t *addresses = reader.at;

    reader.at = cie;
    const uint8_t *cie_end = read_length(&reader);
    reader.at += sizeof(uint32_t);
    size_t address_size = read_cie(&reader);
    if (!address_size || !run(&reader, cie_end, offset))
        return false;
    reader.initial = reader.row;

    reader.at = addresses + 2 * address_size;
    uintptr_t augmentation_length = read_unsigned(&reader);
    reader.at += augmentation_length;
    bool is_known = run(&reader, fde_end, offset);
    *row = reader.row;
    return is_known;
}

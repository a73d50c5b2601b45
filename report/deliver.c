#include "report/deliver.h"

#include "report/io/output.h"
#include "report/json.h"
#include "report/text.h"

#include <unistd.h>

int deliver_to_descriptor(const struct snapshot *snapshot, int descriptor, struct delivery delivery)
{
    char buffer[64 << 10];
    struct writer out = {buffer, sizeof buffer, .descriptor = descriptor,
                         .patience_ms = delivery.patience_ms};
    if (delivery.form == FORM_CHANGES)
        json_write_changes(&out, snapshot);
    else if (delivery.form != FORM_TEXT)
        json_write(&out, snapshot);
    else
        text_write(&out, snapshot, delivery.may_colour && isatty(descriptor));
    return writer_flush(&out);
}

int deliver_to_path(const struct snapshot *snapshot, const char *path, struct delivery delivery)
{
    struct output output = {.sharing = delivery.sharing};
    int error = output_open(&output, path);
    return error ? error
                 : output_close(&output,
                                deliver_to_descriptor(snapshot, output.descriptor, delivery));
}

#include "interpose/alloc/requests.h"

#include "interpose/alloc/idle.h"
#include "interpose/alloc/job.h"
#include "interpose/alloc/neighbours.h"
#include "interpose/alloc/sampling.h"
#include "interpose/session/reporting.h"
#include "report/io/strings.h"

static const char *const reports[] = {
    [FORM_TEXT] = "text", [FORM_JSON] = "json", [FORM_SUMMARY] = "summary"};

/* "trim", or "trim " and a GPU's UUID in 32 digits. Returns the part after the word, or NULL. */
static const char *read_trim(const char *request)
{
    enum { DIGITS = 32 };
    const char *words = starts_with(request, "trim") ? request + strlen("trim") : NULL;
    bool is_good = words && (!*words || (*words == ' ' && strlen(words + 1) == DIGITS &&
                                         strspn(words + 1, "0123456789abcdef") == DIGITS));
    return is_good ? words : NULL;
}

static void trim(const char *words, struct writer *out)
{
    uint64_t released = 0, kept = 0;
    for (int device = 0; device < MAX_DEVICES; device++) {
        state_lock();
        bool is_meant = state.devices[device].capacity &&
                        neighbours_request_names(words, &state.devices[device].uuid);
        state_unlock();
        if (is_meant)
            idle_release(device, &released, &kept);
    }
    if (!*words)
        idle_release(PINNED_MEMORY, &released, &kept);
    if (released)
        sample_all_devices();
    job_settle(true);
    print(out, "ok\n{\"released_bytes\": %lu, \"kept_bytes\": %lu}\n", released, kept);
}

void request_answer(const struct letter *letter)
{
    char text[128];
    struct writer first = writer_for_string(text, sizeof text);
    const char *words = read_trim(letter->request);
    enum report_form form = 0;
    while (form <= FORM_SUMMARY && !same_text(letter->request, reports[form]))
        form++;
    if (words)
        trim(words, &first);
    else
        put(&first,
            form <= FORM_SUMMARY ? "ok\n" : "error: a request is text, json, summary or trim\n");
    int descriptor = mailbox_open_answer(letter);
    if (descriptor < 0)
        return;
    if (!write_fully(descriptor, text, first.used) && form <= FORM_SUMMARY)
        (void)reporting_send(descriptor, form);
    close(descriptor);
}

/* What the Python package calls, besides cudapool.h. The two are released together. */
#include "interpose/entry/api_python.h"

#include "interpose/hooks/tensor.h"
#include "interpose/session/reporting.h"
#include "interpose/state/entry_guard.h"

EXPORT void cudapool_expect_arrays(void)
{
    this_thread.notes_arrays = true;
}

EXPORT void cudapool_note_array(int device, const void *pointer, int64_t size)
{
    tensor_note(KIND_CUPY_ARRAY, device, pointer, size, UNKNOWN_TOTAL);
}

EXPORT int cudapool_send_report(int descriptor, int form)
{
    ENTRY_GUARD(ENODEV);
    return process_is_tracked ? reporting_send(descriptor, (enum report_form)form) : ENODEV;
}

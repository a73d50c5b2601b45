/* Stream capture and the graphs that it makes. A graph is one chain of work: a capture cannot
 * spread to other streams. */
#ifndef SIM_CAPTURE_H
#define SIM_CAPTURE_H

#include "queue.h"

CUresult sim_capture_begin(CUstream stream, CUstreamCaptureMode mode);
CUresult sim_capture_record(CUstream stream, const struct sim_work *work);
CUresult sim_capture_end(CUstream stream, CUgraph *graph);
void sim_capture_abandon(void *stream);
CUresult sim_graph_launch(CUgraphExec executable, CUstream stream);

/* Each of these fails if a capture forbids the call, and invalidates every capture that does. */
CUresult sim_capture_check_unsafe_call(void);
CUresult sim_capture_check_context(CUcontext context);
CUresult sim_capture_check_legacy_use(CUcontext context);

#endif

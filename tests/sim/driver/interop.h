/* The GL calls of cudaGL.h, which cannot be included without GL's own headers. */
#ifndef SIM_INTEROP_H
#define SIM_INTEROP_H

#include <cuda.h>

CUresult cuGLRegisterBufferObject(unsigned buffer);
CUresult cuGLUnregisterBufferObject(unsigned buffer);
CUresult cuGraphicsGLRegisterBuffer(CUgraphicsResource *resource, unsigned buffer, unsigned flags);
CUresult cuGraphicsGLRegisterImage(CUgraphicsResource *resource, unsigned image, unsigned target,
                                   unsigned flags);

#endif

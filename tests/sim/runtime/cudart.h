/* The stand-in runtime: cuda_runtime_api.h, and the GL calls of cuda_gl_interop.h, which cannot be
 * included without GL's own headers. cudart.c shows which calls exist. */
#ifndef SIM_CUDART_H
#define SIM_CUDART_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

cudaError_t cudaGLRegisterBufferObject(unsigned buffer);
cudaError_t cudaGLUnregisterBufferObject(unsigned buffer);
cudaError_t cudaGraphicsGLRegisterBuffer(cudaGraphicsResource_t *resource, unsigned buffer,
                                         unsigned flags);
cudaError_t cudaGraphicsGLRegisterImage(cudaGraphicsResource_t *resource, unsigned image,
                                        unsigned target, unsigned flags);

#ifdef __cplusplus
}
#endif

#endif

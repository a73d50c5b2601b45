/* Test aids of the simulated driver, which is libcuda.so.1 for a machine with no GPU.
 *
 * The environment is read once, at the first driver call:
 *   CUDASIM_DEVICES          number of devices, 0 to 16 (1)
 *   CUDASIM_MEMORY           bytes of each device; K, M or G may follow (16G)
 *   CUDASIM_NEIGHBOUR        how many of those another process holds (0)
 *   CUDASIM_MACHINE          a file; processes that name the same one share their devices' memory
 *   CUDASIM_FIRST_DEVICE     the one of those that is device 0, as CUDA_VISIBLE_DEVICES picks (0)
 *   CUDASIM_DRIVER_VERSION   such as 12040; cuGetProcAddress hides newer calls (13000)
 *   CUDASIM_FAIL_CALL        fail the Nth call, counted from 1 as cudasim_calls(NULL) counts
 *   CUDASIM_FAIL_CODE        the CUresult of that call (999)
 *   CUDASIM_DELAY_SEED       unless 0, seeds delays at the entry and exit of calls, to widen races
 *   CUDASIM_RUNTIME_BYPASS   1 makes the stand-in runtime use cudasim_private_lookup
 *   CUDASIM_NVML             broken makes NVML fail to start; container gives it other pids;
 *                            slow makes it take 80 ms to list the processes
 *
 * Device memory is host memory, so a test may read and write it directly.
 *
 * Any text is a valid module image, and every module has these kernels. Grid sizes are ignored.
 * Loading the image "slow code" returns half a second after it has taken its memory.
 * A kernel that touches unmapped memory leaves its context with a sticky error 700.
 *   slow_fill(CUdeviceptr words, uint64_t count, uint32_t value, uint64_t ns, CUdeviceptr gate)
 *       Waits for ns nanoseconds, or until the 32-bit word at gate (if not 0) is set, then fills.
 *   count_wrong(CUdeviceptr words, uint64_t count, uint32_t value, CUdeviceptr total)
 *       Adds the number of words that differ from value to the 32-bit word at total.
 *   large_stack(CUdeviceptr word)
 *       Sets the word to 1. Its first launch in a context takes CUDASIM_STACK_BYTES.
 *   fault(void)
 */
#ifndef CUDASIM_H
#define CUDASIM_H

#include <stddef.h>
#include <stdint.h>

#define CUDASIM_CONTEXT_BYTES ((size_t)16 << 20)
/* Plus N for each ".global ... [N]" of the image. */
#define CUDASIM_MODULE_BYTES ((size_t)2 << 20)
#define CUDASIM_STACK_BYTES ((size_t)256 << 20)
/* Each stream past the first few, taken in steps of 2 MiB. */
#define CUDASIM_STREAM_BYTES ((size_t)512 << 10)
#define CUDASIM_FREE_STREAMS 32

#ifdef __cplusplus
extern "C" {
#endif

/* How often a function was called. "cuMemAlloc" covers all its suffixes (_v2, _ptsz, ...). NULL
 * gives the total, which leaves out look-ups and error names, since those never fail on demand. */
uint64_t cudasim_calls(const char *name);

/* Makes the next call of one function, named as above, return the CUresult `code`. */
void cudasim_fail_next(const char *name, int code);

/* Runs callback at the start of each cuMemFree, with no lock held, as tools that patch the driver
 * do. Frees made by the callback itself do not run it again. NULL removes it. */
typedef void (*cudasim_free_callback)(unsigned long long address, void *user);
void cudasim_set_free_callback(cudasim_free_callback callback, void *user);

/* What the simulated NVML reports for this process. */
size_t cudasim_process_bytes(int device);

/* And for the device. The third gives the pid and bytes of another process that shares it, in each
 * of CUDASIM_MAX_PROCESSES places, or 0. */
#define CUDASIM_MAX_PROCESSES 512
void cudasim_device_memory(int device, size_t *free_bytes, size_t *total_bytes);
void cudasim_device_uuid(int device, unsigned char uuid[16]);
int cudasim_other_process(int place, int device, size_t *bytes);

/* cuGetProcAddress under a name that no interposer knows. NULL if there is no such function. */
void *cudasim_private_lookup(const char *name, int version);

#ifdef __cplusplus
}
#endif

#endif

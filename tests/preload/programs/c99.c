/* Strict C99, with no CUDA header and no CUDA library on its link line. */
#include <cudapool.h>

#include <stdio.h>
#include <string.h>

int main(void)
{
    void *block;
    cudapool_stats stats;
    cudapool_status status = cudapool_malloc_async(&block, 1000, 0, NULL);
    if (strcmp(cudapool_version(), CUDAPOOL_VERSION) != 0 ||
        cudapool_get_stats(CUDAPOOL_KIND_ASYNC, 0, &stats) != CUDAPOOL_SUCCESS)
        return 1;
    printf("status %d\nlive %lu\n", status, (unsigned long)stats.live_bytes);
    return cudapool_free_async(block, NULL);
}

/* Records every kernel of a process, those inside graphs too, for gpu_profile.py. The driver loads
 * this library when CUDA_INJECTION64_PATH names it. Each line of $WEIR_KERNEL_TRACE is a kernel's
 * start and end in nanoseconds of the wall clock, its number of blocks, and its name. */
#include <cupti.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BUFFER_BYTES = 8 << 20
};

static FILE *trace;

static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer != NULL ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void CUPTIAPI write_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                  size_t used)
{
    (void)context, (void)stream, (void)size;
    CUpti_Activity *record = NULL;
    while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
        const CUpti_ActivityKernel10 *kernel = (const CUpti_ActivityKernel10 *)record;
        fprintf(trace, "%" PRIu64 " %" PRIu64 " %d %s\n", kernel->start, kernel->end,
                kernel->gridX * kernel->gridY * kernel->gridZ, kernel->name);
    }
    free(buffer);
}

static void finish(void)
{
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    fclose(trace);
}

int InitializeInjection(void);

int InitializeInjection(void)
{
    const char *path = getenv("WEIR_KERNEL_TRACE");
    trace = path != NULL ? fopen(path, "w") : NULL;
    return trace != NULL &&
           cuptiActivityRegisterCallbacks(give_buffer, write_buffer) == CUPTI_SUCCESS &&
           cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS &&
           atexit(finish) == 0;
}

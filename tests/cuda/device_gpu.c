#include "tests/cuda/device.h"

#include "lib/base/console.h"
#include "tests/support/testing.h"

#include <stdlib.h>

const struct backend_operations *device_operations(void)
{
    const struct backend_operations *operations;
    int32_t gpu_count;
    struct error error;
    enum gpu_state state = backend_find_cuda(&operations, &gpu_count, &error);
    if (state != GPU_READY) {
        console_line("%s", error.message);
        exit(state == GPU_ABSENT ? TEST_SKIPPED : EXIT_FAILURE);
    }
    return operations;
}

/* scripts/gpu-test sets this for its smoke test, and for compute-sanitizer. */
bool device_is_fast(void)
{
    return getenv("WEIR_TEST_SMALL") == NULL;
}

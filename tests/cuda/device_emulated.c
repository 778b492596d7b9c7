#include "tests/cuda/device.h"

#include "kernels/cuda_module.h"
#include "tests/support/testing.h"

#include <stdlib.h>

const struct backend_operations *device_operations(void)
{
    const struct backend_operations *operations;
    int32_t gpu_count;
    struct error error;
    /* With so few, small tests reach the kernels and the loops that serve large models. */
    setenv("WEIR_CUDA_MULTIPROCESSORS", "5", 0);
    assert_true(weir_cuda_open(&operations, &gpu_count, &error));
    return operations;
}

bool device_is_fast(void)
{
    return false;
}

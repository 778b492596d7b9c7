/* The CUDA runtime: two devices, their memory, streams, events and graphs. */
#include "machine.h"

#include <cuda.h>
#include <deque>
#include <map>
#include <mutex>
#include <stdlib.h>

constexpr int DEVICES = 2;
constexpr int HOST = -1;
constexpr size_t ALIGNMENT = 256;
constexpr size_t DEFAULT_SHARED_BYTES = 48 * 1024;
constexpr int MULTIPROCESSORS = 132;

/* A kernel of ours, or else `work`. */
struct stream_item {
    kernel_launch kernel;
    std::function<void()> work;
    bool is_kernel; /* cuBLASLt's are too */
};

struct emulated_graph {
    std::deque<stream_item> items;
};

struct emulated_stream {
    int device;
    std::deque<stream_item> items;
    size_t finished;
    emulated_graph *capture;
};

struct emulated_event {
    emulated_stream *stream;
    size_t position;
};

struct allocation {
    size_t bytes;
    int device;
};

static const struct emulator initial = {9, CUDART_VERSION, (size_t)640 << 20, LIBRARY_ORDERED};
struct emulator emulator = initial;

static std::mutex machine_lock;
static std::map<const char *, allocation> allocations;
static std::map<std::pair<int, const void *>, size_t> shared_limits;
static thread_local int current_device;
static thread_local bool capturing;

void emulator_reset(void)
{
    require(allocations.empty(), "memory was never freed");
    emulator = initial;
}

/* Every call takes the lock and may be the one that fails. */
template <typename Body> static cudaError_t call(Body body)
{
    std::lock_guard<std::mutex> held(machine_lock);
    if (++emulator.calls >= emulator.failing_call && emulator.failing_call > 0) {
        return cudaErrorLaunchFailure;
    }
    if constexpr (std::is_void_v<decltype(body())>) {
        body();
        return cudaSuccess;
    } else {
        return body();
    }
}

static void forbid_in_capture()
{
    require(!capturing, "a call that a capture does not allow");
}

static void queue(emulated_stream *stream, stream_item item)
{
    require(stream->device == current_device, "the stream is of another device");
    std::deque<stream_item> &items = stream->capture ? stream->capture->items : stream->items;
    require(!item.kernel.may_start_early || (!items.empty() && items.back().is_kernel),
            "a kernel may start early, but does not follow a kernel");
    items.push_back(std::move(item));
}

static void run_until(emulated_stream *stream, size_t position)
{
    forbid_in_capture();
    early_clusters started;
    for (; stream->finished < position; stream->finished++) {
        std::deque<stream_item> &items = stream->items;
        early_clusters of_next;
        if (items.size() > 1 && items[1].kernel.may_start_early) {
            of_next = kernel_start_early(items[1].kernel);
        }
        if (items[0].work) {
            items[0].work();
        } else {
            kernel_run(items[0].kernel, started);
        }
        started = of_next;
        items.pop_front();
    }
}

static size_t end_of(const emulated_stream *stream)
{
    return stream->finished + stream->items.size();
}

const char *cudaGetErrorString(cudaError_t status)
{
    static const char *const texts[] = {"no error", "invalid argument", "out of memory",
                                        "invalid device ordinal", "unspecified launch failure"};
    return texts[status];
}

cudaError_t cudaDriverGetVersion(int *version)
{
    return call([=] { *version = emulator.driver_version; });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned, unsigned)
{
    require(strcmp(name, "cuTensorMapEncodeTiled") == 0, "this function is not emulated");
    return call([=] { *function = (void *)cuTensorMapEncodeTiled; });
}

cudaError_t cudaGetDeviceCount(int *count)
{
    return call([=] { *count = DEVICES; });
}

cudaError_t cudaSetDevice(int device)
{
    return call([=] {
        current_device = device < DEVICES ? device : current_device;
        return device < DEVICES ? cudaSuccess : cudaErrorInvalidDevice;
    });
}

/* With the shared memory of an H100, or else of sm_86, which has the least. */
static cudaDeviceProp card()
{
    size_t shared_bytes = (emulator.capability >= 9 ? 228 : 100) * 1024;
    return {"Emulated GPU",  emulator.capability, 0,
            MULTIPROCESSORS, shared_bytes,        shared_bytes - 1024};
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int)
{
    return call([=] { *properties = card(); });
}

static size_t free_memory()
{
    size_t bytes = emulator.memory_bytes;
    for (const auto &[start, held] : allocations) {
        bytes -= held.device == current_device ? held.bytes : 0;
    }
    return bytes;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    return call([=] {
        *free_bytes = free_memory();
        *total_bytes = emulator.memory_bytes;
    });
}

static cudaError_t allocate(void **memory, size_t bytes, int device)
{
    forbid_in_capture();
    if ((device != HOST && bytes > free_memory()) ||
        posix_memalign(memory, ALIGNMENT, bytes) != 0) {
        return cudaErrorMemoryAllocation;
    }
    memset(*memory, POISON_BYTE, bytes);
    allocations[(const char *)*memory] = {bytes, device};
    emulator.device_allocations += device != HOST;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t bytes)
{
    return call([=] { return allocate(memory, bytes, current_device); });
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned)
{
    return call([=] { return allocate(memory, bytes, HOST); });
}

/* It does not wait, as the real one does, so that a kernel which still needs the memory shows. */
cudaError_t cudaFree(void *memory)
{
    std::lock_guard<std::mutex> held(machine_lock);
    forbid_in_capture();
    require(allocations.erase((const char *)memory) == 1, "freeing what was not allocated");
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *memory)
{
    return cudaFree(memory);
}

static bool is_pageable(const void *memory)
{
    auto after = allocations.upper_bound((const char *)memory);
    return after == allocations.begin() ||
           (const char *)memory >= std::prev(after)->first + std::prev(after)->second.bytes;
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes, int,
                            cudaStream_t stream)
{
    return call([=] {
        queue(stream, {{}, [=] { memcpy(target, source, bytes); }});
        if (is_pageable(source) || is_pageable(target)) {
            run_until(stream, end_of(stream));
        }
    });
}

cudaError_t cudaMemsetAsync(void *target, int value, size_t bytes, cudaStream_t stream)
{
    return call([=] { queue(stream, {{}, [=] { memset(target, value, bytes); }}); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned)
{
    return call([=] { *stream = new emulated_stream{current_device}; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return call([=] { run_until(stream, end_of(stream)); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned)
{
    return call([=] { *event = new emulated_event(); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return call([=] { *event = {stream, end_of(stream)}; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    return call([=] { run_until(event->stream, event->position); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    delete event;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int)
{
    return call([=] {
        forbid_in_capture();
        stream->capture = new emulated_graph();
        capturing = true;
    });
}

/* The capture ends even when the call fails. */
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    std::unique_ptr<emulated_graph> captured(stream->capture);
    stream->capture = NULL;
    capturing = false;
    return call([&] { *graph = captured.release(); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned)
{
    return call([=] { *executable = new emulated_graph(*graph); });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t)
{
    return call(forbid_in_capture);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    return call([=] {
        emulator.graph_launches++;
        emulator.graph_kernels = (long)executable->items.size();
        for (const stream_item &item : executable->items) {
            queue(stream, item);
        }
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
    return cudaGraphDestroy(executable);
}

cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute attribute, int value)
{
    return call([=] {
        if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
            require((size_t)value <= card().sharedMemPerBlockOptin,
                    "the card has less shared memory");
            shared_limits[{current_device, kernel}] = value;
        }
    });
}

cudaError_t queue_kernel(const cudaLaunchConfig_t *config, const void *kernel,
                         std::function<void()> thread_body)
{
    return call([&] {
        dim3 blocks = config->gridDim;
        unsigned threads = config->blockDim.x;
        auto limit = shared_limits.try_emplace({current_device, kernel}, DEFAULT_SHARED_BYTES);
        bool early = false;
        unsigned cluster_blocks = 1;
        for (const auto *it = config->attrs; it < config->attrs + config->numAttrs; it++) {
            early |= it->id == cudaLaunchAttributeProgrammaticStreamSerialization;
            if (it->id == cudaLaunchAttributeClusterDimension) {
                cluster_blocks = it->val.clusterDim.x;
                emulator.cluster_launches++;
            }
        }
        require(blocks.x % cluster_blocks == 0, "a grid is not whole clusters");
        require(blocks.x > 0 && blocks.y > 0 && blocks.y <= 65535, "a grid is out of range");
        require(threads > 0 && threads <= 1024 && threads % LANES == 0, "a block is out of range");
        require(config->dynamicSmemBytes <= limit.first->second, "too much shared memory");
        require(!early || emulator.capability >= 9, "only sm_90 starts a kernel early");
        require(!early || !capturing || emulator.driver_version >= 12030,
                "this driver's graphs cannot start a kernel early");
        queue(config->stream, {{blocks, config->blockDim, config->dynamicSmemBytes, early,
                                cluster_blocks, thread_body},
                               {},
                               true});
    });
}

bool library_call()
{
    return call([] {}) == cudaSuccess;
}

bool queue_library_product(cudaStream_t stream, std::function<void()> work)
{
    return call([&] {
               emulator.library_products++;
               queue(stream, {{}, work, true});
           }) == cudaSuccess;
}

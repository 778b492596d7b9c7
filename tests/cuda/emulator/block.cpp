/* Runs a kernel, cluster by cluster; most have one block to a cluster. Each thread is a fiber,
 * which goes on until it has to meet others. */
#include "kernels/cuda/ptx_hopper.cuh"
#include "machine.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

dim3 threadIdx, blockIdx, blockDim, gridDim;

constexpr size_t STACK_BYTES = 64 * 1024;
constexpr size_t STACK_STAGGER_BYTES = 320; /* so that the stacks do not share cache sets */
constexpr int SAVED_REGISTERS = 6;

/* swapcontext makes a system call, and a test switches a hundred million times. */
extern "C" void switch_stack(void **save, void *resume);
asm(R"(
    .pushsection .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

enum thread_state {
    READY,
    AT_WARP_INSTRUCTION,
    AT_BARRIER,
    AT_CLUSTER_BARRIER,
    AT_CONDITION,
    AT_PREVIOUS_KERNEL,
    FINISHED,
};

struct fiber {
    void *stack_pointer;
    thread_state state;
    warp_instruction instruction;
    void *operands;
    const std::function<bool()> *condition;
    thread_copies copies;
    thread_products products;
};

/* Never destroyed: the fibers are used again and again. */
static std::vector<fiber *> &idle_fibers = *new std::vector<fiber *>();

struct block {
    const kernel_launch *kernel;
    unsigned index;
    char *shared;
    std::vector<fiber *> threads;
    bool previous_has_ended;
    bool waited;

    ~block()
    {
        free(shared);
        idle_fibers.insert(idle_fibers.end(), threads.rbegin(), threads.rend());
    }
};

struct cluster {
    unsigned index;
    std::vector<std::unique_ptr<block>> blocks;
};

static cluster *running_cluster;
static block *running_block;
static fiber *running_thread;
static void *scheduler_stack;
static std::minstd_rand order;

void fault(const char *what)
{
    fprintf(stderr, "emulated GPU: %s (last at block %u,%u thread %u of %u)\n", what, blockIdx.x,
            blockIdx.y, threadIdx.x, blockDim.x);
    abort();
}

static void pause_thread(thread_state state)
{
    running_thread->state = state;
    switch_stack(&running_thread->stack_pointer, scheduler_stack);
}

static void fiber_main()
{
    while (true) {
        running_block->kernel->thread_body();
        require(own_copies().pending.empty(), "a thread ended with a copy under way");
        require(own_products().pending.empty(), "a thread ended with a product under way");
        pause_thread(FINISHED);
    }
}

static fiber *take_fiber()
{
    if (idle_fibers.empty()) {
        static size_t made;
        char *stack = (char *)mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(stack != MAP_FAILED, "no memory for a fiber");
        void **top = (void **)(stack + STACK_BYTES - made++ % LANES * STACK_STAGGER_BYTES);
        top[-2] =
            (void *)fiber_main; /* where the first switch returns to, aligned as after a call */
        idle_fibers.push_back(new fiber{top - 2 - SAVED_REGISTERS});
    }
    fiber *thread = idle_fibers.back();
    idle_fibers.pop_back();
    thread->state = READY;
    thread->copies.are_shown = true;
    return thread;
}

char *shared_memory()
{
    return running_block->shared;
}

bool in_shared_memory(const void *start, size_t bytes)
{
    uintptr_t offset = (uintptr_t)start - (uintptr_t)running_block->shared;
    size_t size = running_block->kernel->shared_bytes;
    return offset < size && offset + bytes <= size;
}

thread_copies &own_copies()
{
    return running_thread->copies;
}

thread_products &own_products()
{
    return running_thread->products;
}

void run_as_warp(warp_instruction instruction, void *operands)
{
    running_thread->instruction = instruction;
    running_thread->operands = operands;
    pause_thread(AT_WARP_INSTRUCTION);
}

void __syncthreads()
{
    pause_thread(AT_BARRIER);
}

void meet_cluster()
{
    pause_thread(AT_CLUSTER_BARRIER);
}

void wait_until(const std::function<bool()> &holds)
{
    running_thread->condition = &holds;
    pause_thread(AT_CONDITION);
}

void let_next_kernel_start()
{
}

void wait_for_previous_kernel()
{
    running_block->waited = true;
    if (!running_block->previous_has_ended) {
        pause_thread(AT_PREVIOUS_KERNEL);
    }
}

/* Until no lane can go on without other warps. */
static void run_warp(block &of, unsigned warp)
{
    fiber **lanes = &of.threads[warp * LANES];
    unsigned scramble = order() % LANES;
    while (true) {
        void *operands[LANES];
        int meeting = 0;
        bool lags = false;
        for (unsigned turn = 0; turn < LANES; turn++) {
            unsigned lane = turn ^ scramble;
            running_thread = lanes[lane];
            if (running_thread->state == READY) {
                threadIdx.x = warp * LANES + lane;
                switch_stack(&scheduler_stack, running_thread->stack_pointer);
            }
            operands[lane] = running_thread->operands;
            meeting += running_thread->state == AT_WARP_INSTRUCTION;
            lags |= running_thread->state == AT_CONDITION;
        }
        if (meeting == 0 || lags) {
            return;
        }
        require(meeting == LANES, "only part of a warp came to a warp-wide instruction");
        for (int lane = 0; lane < LANES; lane++) {
            require(lanes[lane]->instruction == lanes[0]->instruction,
                    "the lanes of a warp differ");
            lanes[lane]->state = READY;
        }
        lanes[0]->instruction(operands);
    }
}

static size_t count_threads(const block &of, thread_state state)
{
    return std::count_if(of.threads.begin(), of.threads.end(),
                         [state](const fiber *thread) { return thread->state == state; });
}

static void wake_threads(block &of, thread_state state)
{
    for (fiber *thread : of.threads) {
        thread->state = thread->state == state ? READY : thread->state;
    }
}

/* Until the block ends, or needs the previous kernel or a condition or the rest of its cluster. */
static void run_block(block &of)
{
    running_block = &of;
    gridDim = of.kernel->blocks;
    blockDim = of.kernel->threads;
    blockIdx = dim3(of.index % gridDim.x, of.index / gridDim.x);
    std::vector<unsigned> warps(blockDim.x / LANES);
    std::iota(warps.begin(), warps.end(), 0);
    while (true) {
        std::shuffle(warps.begin(), warps.end(), order);
        for (unsigned warp : warps) {
            run_warp(of, warp);
        }
        size_t at_barrier = count_threads(of, AT_BARRIER);
        if (at_barrier == 0 || count_threads(of, AT_PREVIOUS_KERNEL) > 0) {
            return;
        }
        require(at_barrier == of.threads.size(), "only part of a block came to a barrier");
        wake_threads(of, AT_BARRIER);
    }
}

void *in_cluster_block(void *shared, int rank)
{
    const block &other = *running_cluster->blocks.at(rank);
    require(count_threads(other, FINISHED) < other.threads.size(), "a block has left its cluster");
    return other.shared + ((char *)shared - running_block->shared);
}

/* Returns whether any thread can go on. */
static bool wake_cluster(cluster &of)
{
    bool all_met = true;
    bool woke = false;
    for (const auto &member : of.blocks) {
        all_met &= count_threads(*member, AT_CLUSTER_BARRIER) == member->threads.size();
    }
    for (const auto &member : of.blocks) {
        for (fiber *thread : member->threads) {
            if (all_met || (thread->state == AT_CONDITION && (*thread->condition)())) {
                thread->state = READY;
                woke = true;
            }
        }
    }
    return woke;
}

static void run_cluster(cluster &of)
{
    running_cluster = &of;
    do {
        size_t first = order();
        for (size_t turn = 0; turn < of.blocks.size(); turn++) {
            run_block(*of.blocks[(first + turn) % of.blocks.size()]);
        }
    } while (wake_cluster(of));
}

static std::shared_ptr<cluster> make_cluster(const kernel_launch &kernel, unsigned index)
{
    auto whole = std::make_shared<cluster>();
    whole->index = index;
    for (unsigned rank = 0; rank < kernel.cluster_blocks; rank++) {
        block &made = *whole->blocks.emplace_back(std::make_unique<block>());
        made.kernel = &kernel;
        made.index = index * kernel.cluster_blocks + rank;
        require(posix_memalign((void **)&made.shared, 128, kernel.shared_bytes) == 0, "no memory");
        memset(made.shared, POISON_BYTE, kernel.shared_bytes);
        made.threads.resize(kernel.threads.x);
        std::generate(made.threads.begin(), made.threads.end(), take_fiber);
    }
    return whole;
}

static unsigned count_clusters(const kernel_launch &kernel)
{
    return kernel.blocks.x * kernel.blocks.y / kernel.cluster_blocks;
}

early_clusters kernel_start_early(const kernel_launch &kernel)
{
    early_clusters started = {make_cluster(kernel, 0)};
    if (count_clusters(kernel) > 1) {
        started.push_back(make_cluster(kernel, count_clusters(kernel) - 1));
    }
    for (const auto &early : started) {
        run_cluster(*early);
    }
    return started;
}

void kernel_run(const kernel_launch &kernel, const early_clusters &started)
{
    std::vector<unsigned> indices(count_clusters(kernel));
    std::iota(indices.begin(), indices.end(), 0);
    std::shuffle(indices.begin(), indices.end(), order);
    bool waited = false;
    for (unsigned index : indices) {
        auto early = std::find_if(started.begin(), started.end(),
                                  [index](const auto &it) { return it->index == index; });
        auto next = early != started.end() ? *early : make_cluster(kernel, index);
        for (const auto &member : next->blocks) {
            member->previous_has_ended = true;
            wake_threads(*member, AT_PREVIOUS_KERNEL);
        }
        run_cluster(*next);
        for (const auto &member : next->blocks) {
            require(count_threads(*member, FINISHED) == member->threads.size(), "a block hangs");
            waited |= member->waited;
        }
    }
    require(waited || !kernel.may_start_early, "a kernel could end before the previous one");
}

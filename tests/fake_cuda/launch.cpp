// Runs a kernel's thread blocks one after another, and their threads as coroutines.
#include <cstdio>
#include <cstdlib>

#include "launch.h"
#include "simt.h"

Index threadIdx, blockIdx, gridDim;
unsigned *simt::dynamic_shared;

// Saves the callee-saved registers and the stack pointer, and resumes another stack. `swapcontext` would do, but its
// system call per switch makes the tests ten times slower.
extern "C" void switch_stack(void **save, void *resume);
asm(".text\n.hidden switch_stack\nswitch_stack:\n"
    "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

namespace {
constexpr unsigned THREADS = 64, STACK_WORDS = 1 << 14;

struct Barrier {
  unsigned arrived, round;
};

alignas(16) void *stacks[THREADS][STACK_WORDS];
void *suspended[THREADS], *scheduler;
Barrier block_barrier, warp_barriers[THREADS / 32];
uint64_t exchanged[2][THREADS];
bool progressed;
Kernel kernel;
const void *argument;

void wait_at(Barrier &barrier, unsigned threads) {
  const unsigned round = barrier.round;
  if (++barrier.arrived == threads) barrier = {0, round + 1};
  progressed = true;
  while (barrier.round == round) switch_stack(&suspended[threadIdx.x], scheduler);
}

void run_thread() {
  kernel(argument);
  void *finished;
  suspended[threadIdx.x] = nullptr, progressed = true;
  switch_stack(&finished, scheduler);
}

void run_block() {
  for (unsigned thread = 0; thread < THREADS; thread++) {
    stacks[thread][STACK_WORDS - 2] = (void *)run_thread;
    suspended[thread] = &stacks[thread][STACK_WORDS - 8];
  }
  for (bool waiting = true; waiting;) {
    waiting = progressed = false;
    for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) {
      if (suspended[threadIdx.x]) switch_stack(&scheduler, suspended[threadIdx.x]);
      waiting |= suspended[threadIdx.x] != nullptr;
    }
    if (waiting && !progressed)
      std::fputs("fake CUDA: threads wait for others that never come\n", stderr), std::abort();
  }
}
} // namespace

void __syncthreads() { wait_at(block_barrier, THREADS); }

const uint64_t *simt::exchange(uint64_t value) {
  Barrier &barrier = warp_barriers[threadIdx.x / 32];
  uint64_t *const values = exchanged[barrier.round % 2];
  values[threadIdx.x] = value;
  wait_at(barrier, 32);
  return values + threadIdx.x / 32 * 32;
}

void launch(Kernel function, const void *structure, unsigned blocks, unsigned *shared, size_t shared_bytes) {
  kernel = function, argument = structure, gridDim.x = blocks, simt::dynamic_shared = shared;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    std::memset(shared, 0xcd, shared_bytes);
    run_block();
  }
}

// Runs a kernel's thread blocks one after another, and their threads as coroutines.
//
// Each thread has a stack of its own. The scheduler resumes them in turn, and each runs until
// it ends or must wait at a barrier: `__syncthreads` for its thread block, or a shuffle or a
// vote for its warp.
#include <cstdio>
#include <cstdlib>

#include "launch.h"
#include "simt.h"

Index threadIdx, blockIdx, gridDim;
unsigned *simt::dynamic_shared;

// Saves the callee-saved registers and the stack pointer, and resumes another stack. `swapcontext`
// would do, but its system call per switch makes the tests ten times slower.
extern "C" void switch_stack(void **save, void *resume);
asm(R"(
  .text
  .hidden switch_stack
switch_stack:
  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
  ret
)");

namespace {
constexpr unsigned THREADS = 64;
constexpr unsigned WARP_LANES = 32;
constexpr unsigned STACK_WORDS = 1 << 14;
// How many `switch_stack` pushes and pops.
constexpr unsigned SAVED_REGISTERS = 6;
// What shared memory starts as, so that a kernel that counts on zeros there fails.
constexpr int POISON = 0xcd;

struct Barrier {
  unsigned arrived; // threads, in this round
  unsigned round;
};

alignas(16) void *stacks[THREADS][STACK_WORDS];
// The saved stack pointers. A thread's is null once it has ended.
void *suspended[THREADS];
void *scheduler;

Barrier thread_block_barrier;
Barrier warp_barriers[THREADS / WARP_LANES];
// Two rounds of values, since one lane may pass its next before another has read the last.
uint64_t exchanged[2][THREADS];
// Whether any thread has got to a barrier or to its end since the scheduler last looked.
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
  suspended[threadIdx.x] = nullptr;
  progressed = true;
  void *never_resumed;
  switch_stack(&never_resumed, scheduler);
}

// Makes a stack on which `switch_stack` returns into `run_thread`. One word stays free
// on top, where a call would have put its return address, so that the stack is aligned
// as a function expects.
void *fresh_stack(unsigned thread) {
  void **const return_address = &stacks[thread][STACK_WORDS - 2];
  *return_address = (void *)run_thread;
  return return_address - SAVED_REGISTERS;
}

void run_thread_block() {
  for (unsigned thread = 0; thread < THREADS; thread++) suspended[thread] = fresh_stack(thread);
  for (bool waiting = true; waiting;) {
    waiting = false;
    progressed = false;
    for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) {
      if (suspended[threadIdx.x]) switch_stack(&scheduler, suspended[threadIdx.x]);
      waiting |= suspended[threadIdx.x] != nullptr;
    }
    if (waiting && !progressed) {
      std::fputs("fake CUDA: threads wait for others that never come\n", stderr);
      std::abort();
    }
  }
}
} // namespace

void __syncthreads() { wait_at(thread_block_barrier, THREADS); }

const uint64_t *simt::exchange(uint64_t value) {
  const unsigned warp = threadIdx.x / WARP_LANES;
  Barrier &barrier = warp_barriers[warp];
  uint64_t *const values = exchanged[barrier.round % 2];
  values[threadIdx.x] = value;
  wait_at(barrier, WARP_LANES);
  return values + warp * WARP_LANES;
}

void launch(Kernel function, const void *structure, unsigned thread_blocks, unsigned *shared, size_t shared_bytes) {
  kernel = function;
  argument = structure;
  gridDim.x = thread_blocks;
  simt::dynamic_shared = shared;
  for (blockIdx.x = 0; blockIdx.x < thread_blocks; blockIdx.x++) {
    std::memset(shared, POISON, shared_bytes);
    run_thread_block();
  }
}

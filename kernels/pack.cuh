// Joins the blocks of variable-rate chunks into streams.
//
// Where a block starts depends on the lengths of all before it. So the encoder puts each block in a *slot* that would
// hold the longest, and notes where it ends within its *piece*, the 32 blocks of a warp. Then:
//
//   sum_pieces   finds where each piece starts, and each stream's length, from which the host places the streams;
//   pack         has a warp make the 64-bit words that start in a piece. A lane finds the block that its word starts
//                in, and takes bits from one slot after another until the word is full.
//
// Each word is written once and whole, so the streams need no clearing and no atomic operation.
#pragma once
#include "batch.cuh"

constexpr u32 PIECE_BLOCKS = 32;

struct Packing {
  const Task *tasks_dev;
  Outcome *outcomes_dev;
  const u64 *slots_dev; // all tasks' in turn
  const u32 *ends_dev;  // for each block of each piece. Those past a chunk's last block have no length.
  u64 *starts_dev;      // for each piece
  Divisor pieces;       // in a task
  u32 tasks, blocks;
  u32 slot_bits; // a multiple of 64
};
MIRRORED(Packing, 64);

// A thread block has a task, and each of its threads a run of pieces.
DEVICE void find_starts(const Packing &packing) {
  __shared__ u64 sums[THREADS];
  const u32 pieces = packing.pieces.value;
  const u32 share = (pieces + THREADS - 1) / THREADS;
  const u32 first = blockIdx.x * pieces + min(threadIdx.x * share, pieces);
  const u32 end = min(first + share, (blockIdx.x + 1) * pieces);
  const auto length_of = [&](u64 piece) { return __ldg(packing.ends_dev + PIECE_BLOCKS * (piece + 1) - 1); };

  u64 sum = 0;
  for (u32 piece = first; piece < end; piece++) sum += length_of(piece);
  sums[threadIdx.x] = sum;
  __syncthreads();
  u64 at = 0;
  for (u32 thread = 0; thread < threadIdx.x; thread++) at += sums[thread];
  for (u32 piece = first; piece < end; piece++) {
    packing.starts_dev[piece] = at;
    at += length_of(piece);
  }
  if (threadIdx.x == THREADS - 1) packing.outcomes_dev[blockIdx.x].end = at;
}

// The 64 bits of a task's stream that start `at` bits into the piece of this block, and within the block.
DEVICE u64 gather(const Packing &packing, u32 task, u32 block, u32 at) {
  const u32 *const ends = packing.ends_dev + u64(task) * packing.pieces.value * PIECE_BLOCKS;
  const u64 *const slots = packing.slots_dev + u64(task) * packing.blocks * (packing.slot_bits / 64);
  u32 skip = at - (block % PIECE_BLOCKS ? __ldg(ends + block - 1) : 0);
  u64 word = 0;
  for (u32 filled = 0; filled < 64 && block < packing.blocks; skip = 0) {
    const u32 end = __ldg(ends + block);
    const u32 count = min(end - at, 64 - filled);
    // A block of one bit is a zero. Some fields have long runs of them.
    if (skip + end - at > 1) {
      const u64 *const pair = slots + u64(block) * (packing.slot_bits / 64) + skip / 64;
      u64 bits = __ldg(pair) >> skip % 64;
      if (skip % 64 + count > 64) bits |= __ldg(pair + 1) << (64 - skip % 64);
      word |= bits << (64 - count) >> (64 - count - filled);
    }
    filled += count;
    block++;
    at = block % PIECE_BLOCKS ? end : 0;
  }
  return word;
}

DEVICE void fill_words(const Packing &packing) {
  const u32 lane = threadIdx.x % 32;
  const u32 number = blockIdx.x * (THREADS / 32) + threadIdx.x / 32; // among all tasks' pieces
  u32 task = number;
  const u32 piece = packing.pieces.split(task);
  if (task >= packing.tasks) return;
  const u64 start = packing.starts_dev[number];
  const u32 own_end = packing.ends_dev[u64(number) * PIECE_BLOCKS + lane];
  const u32 length = __shfl_sync(ALL_LANES, own_end, 31);
  u64 *const stream = (u64 *)packing.tasks_dev[task].stream_dev;

  ROLLED for (u32 first = -start % 64; first < length; first += 32 * 64) {
    const u32 at = first + 64 * lane;
    u32 earlier_blocks = 0;
    UNROLLED for (u32 step = PIECE_BLOCKS / 2; step; step /= 2) {
      if (__shfl_sync(ALL_LANES, own_end, earlier_blocks + step - 1) <= at) earlier_blocks += step;
    }
    if (at < length) stream[(start + at) / 64] = gather(packing, task, PIECE_BLOCKS * piece + earlier_blocks, at);
  }
}

#define PACK_KERNELS()                                                                                                 \
  KERNEL(sum_pieces, Packing, find_starts)                                                                             \
  KERNEL(pack, Packing, fill_words)

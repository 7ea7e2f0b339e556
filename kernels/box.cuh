// Where a block's cells lie in the caller's array, and how they get there.
#pragma once
#include "batch.cuh"

// Calls `work(task, block, is_real)` for each of this thread's blocks, numbered within their task's box. Whole warps
// call it together, so a lane past the box's end comes along with `is_real` false.
template <typename Work> DEVICE void for_each_block(const Batch &batch, Work work) {
  ROLLED for (u32 share = blockIdx.x; share < batch.total_shares; share += gridDim.x) {
    u32 task = share;
    const u32 first = batch.shares.split(task) * batch.rounds * THREADS + threadIdx.x;
    const u32 blocks = batch.tasks_dev[task].box_blocks;
    const u32 end = min(first + batch.rounds * THREADS, blocks + threadIdx.x % 32);
    ROLLED for (u32 block = first; block < end; block += THREADS) work(task, min(block, blocks - 1), block < blocks);
  }
}

// The cells that one block and a box have in common.
template <int RANK> struct Overlap {
  u32 number = 0; // in the stream
  u32 masks = 0;  // four bits for each axis: the cells that are selected
  i64 offset = 0; // from the box's first cell to the block's first selected one

  DEVICE Overlap(const Batch &batch, const Task &task, u32 block) {
    u32 coordinates[RANK];
    UNROLLED for (int axis = 0; axis < RANK; axis++) {
      coordinates[axis] = task.start[axis] / 4 + (axis == RANK - 1 ? block : task.span[axis].split(block));
    }
    locate(batch, task, coordinates);
  }

  DEVICE Overlap(const Batch &batch, const Task &task, const u32 (&coordinates)[RANK]) {
    locate(batch, task, coordinates);
  }

  DEVICE u32 mask(int axis) const { return masks >> 4 * axis & 15; }

  DEVICE bool is_empty() const {
    bool empty = false;
    UNROLLED for (int axis = 0; axis < RANK; axis++) empty |= !mask(axis);
    return empty;
  }

private:
  DEVICE void locate(const Batch &batch, const Task &task, const u32 (&coordinates)[RANK]) {
    UNROLLED for (int axis = RANK - 1; axis >= 0; axis--) {
      const i32 into = 4 * coordinates[axis] - task.start[axis];
      const u32 step = batch.step[axis].value;
      u32 first = max(into, 0);
      u32 mask = 0;
      if (step == 1) {
        mask = low_bits(max(min(i32(task.count[axis]) - into, 4), 0)) & ~low_bits(first - into);
      } else {
        first = batch.step[axis].divide(first + step - 1);
        for (u32 taken = first; taken < task.count[axis] && taken * step - into < 4; taken++)
          mask |= 1 << (taken * step - into);
      }
      number = number * batch.coding.grid[axis] + coordinates[axis];
      masks |= mask << 4 * axis;
      offset += first * batch.strides[axis];
    }
  }
};

// Whether a block of N cells at `first` is all there, in rows that can move 16 bytes at a time.
template <int N, typename T> DEVICE bool has_whole_rows(const Batch &batch, u32 masks, const T *first) {
  constexpr u32 ALL = N == 4 ? 0xf : N == 16 ? 0xff : 0xfff;
  const u32 strides = (N > 4 ? batch.strides[1] : 0) | (N > 16 ? batch.strides[2] : 0);
  return (masks & ALL) == ALL && batch.strides[0] == 1 && (u32(u64(first)) | strides * sizeof(T)) % 16 == 0;
}

template <int N, typename T> DEVICE T *row_of(const Batch &batch, T *first, int row) {
  return first + row % 4 * batch.strides[1] + row / 4 * batch.strides[2];
}

// Stores whole rows. All lanes of the warp must call it. It uses an intrinsic, since the compiler splits plain stores
// of vectors into words here.
//
// A row of 32-bit cells is one 16-byte store, next to the next lane's. A row of 64-bit cells is two, and storing them
// in turn would send every 32-byte sector to memory twice, half filled. So pairs of lanes swap halves first:
//
//   lane 0 has  a0 a1     and stores  a0, then b0
//   lane 1 has  b0 b1                 a1, then b1
template <int N> DEVICE void store_rows(const Batch &batch, u32 *first, const u32 (&cells)[N]) {
  UNROLLED for (int at = 0; at < N; at += 4) {
    __stwb((uint4 *)row_of<N>(batch, first, at / 4), {cells[at], cells[at + 1], cells[at + 2], cells[at + 3]});
  }
}

template <int N> DEVICE void store_rows(const Batch &batch, u64 *first, const u64 (&cells)[N]) {
  const bool odd = threadIdx.x % 2;
  const auto swap = [](u64 value) { return __shfl_xor_sync(ALL_LANES, value, 1); };
  u64 *const other = (u64 *)swap(u64(first));
  u64 *const early = odd ? other + 2 : first;
  u64 *const late = odd ? first + 2 : other;
  UNROLLED for (int at = 0; at < N; at += 4) {
    const u64 left = swap(odd ? cells[at] : cells[at + 2]);
    const u64 right = swap(odd ? cells[at + 1] : cells[at + 3]);
    __stwb((ulonglong2 *)row_of<N>(batch, early, at / 4), {odd ? left : cells[at], odd ? right : cells[at + 1]});
    __stwb((ulonglong2 *)row_of<N>(batch, late, at / 4), {odd ? cells[at + 2] : left, odd ? cells[at + 3] : right});
  }
}

// Stores the cells that `masks` select, of a block of up to three axes. All lanes of the warp must call it.
template <typename T, int N> DEVICE void store_block(const Batch &batch, u32 masks, T *first, const T (&cells)[N]) {
  const bool whole = has_whole_rows<N>(batch, masks, first);
  if (sizeof(T) == 8 ? __all_sync(ALL_LANES, whole) : whole) return store_rows(batch, first, cells);
  UNROLLED for (int z = 0; z < (N + 15) / 16; z++) {
    if (N > 16 && !(masks >> (8 + z) & 1)) continue;
    T *row = first;
    UNROLLED for (int y = 0; y < (N > 4 ? 4 : 1); y++) {
      if (N > 4 && !(masks >> (4 + y) & 1)) continue;
      T *cell = row;
      UNROLLED for (int x = 0; x < 4; x++) {
        if (masks >> x & 1) {
          *cell = cells[x + 4 * y + 16 * z];
          cell += batch.strides[0];
        }
      }
      row += batch.strides[1];
    }
    first += batch.strides[2];
  }
}

// The cell that zfp repeats at `place`, along an axis of which `mask` has the first few cells.
DEVICE u32 padded(u32 mask, int place) {
  if (mask >> place & 1) return place;
  // Two cells `a b` become `a b b a`. All other padding repeats the first cell.
  return place == 2 && mask == 0b11;
}

// Loads a block of up to three axes, padded where it reaches past the chunk.
template <typename T, int N> DEVICE void load_block(const Batch &batch, u32 masks, const T *first, T (&cells)[N]) {
  if (has_whole_rows<N>(batch, masks, first)) {
    UNROLLED for (int at = 0; at < N; at += 16 / sizeof(T)) {
      const uint4 words = *(const uint4 *)(row_of<N>(batch, first, at / 4) + at % 4);
      if constexpr (sizeof(T) == 4) {
        cells[at] = words.x;
        cells[at + 1] = words.y;
        cells[at + 2] = words.z;
        cells[at + 3] = words.w;
      } else {
        cells[at] = u64(words.y) << 32 | words.x;
        cells[at + 1] = u64(words.w) << 32 | words.z;
      }
    }
    return;
  }
  UNROLLED for (int at = 0; at < N; at++) {
    const i64 row =
        padded(masks >> 4 & 15, at / 4 % 4) * batch.strides[1] + padded(masks >> 8 & 15, at / 16) * batch.strides[2];
    cells[at] = first[row + padded(masks & 15, at % 4) * batch.strides[0]];
  }
}

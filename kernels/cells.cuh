// The kernels that work cell by cell, around the codec.
#pragma once
#include "box.cuh"
#include "convert.cuh"

// One box of cells to copy. A source with no strides is a fill.
struct Move {
  const u8 *from_dev;
  i64 to_offset;
  i64 from_strides[4], to_strides[4];
  Divisor counts[3];
  u32 cells;

  // Where cell `number` lies on each side.
  DEVICE void locate(u32 number, i64 &from, i64 &to) const {
    from = 0;
    to = to_offset;
    UNROLLED for (int axis = 0; axis < 4; axis++) {
      const u32 coordinate = axis == 3 ? number : counts[axis].split(number);
      from += coordinate * from_strides[axis];
      to += coordinate * to_strides[axis];
    }
  }
};
MIRRORED(Move, 120);

struct Moves {
  const Move *moves_dev;
  u8 *to_dev;
  Element from, to;
  Divisor shares; // thread blocks for each move
  u32 is_unsigned;
  // For `check`.
  double tolerance;
  u64 missing[3];
  u32 missing_count;
  Outcome *outcomes_dev;

  template <typename Work> DEVICE void for_each_cell(Work work) const {
    u32 index = blockIdx.x;
    const u32 first = shares.split(index) * THREADS + threadIdx.x;
    const Move move = moves_dev[index];
    for (u32 number = first; number < move.cells; number += shares.value * THREADS) {
      i64 from_at, to_at;
      move.locate(number, from_at, to_at);
      work(index, from.load(move.from_dev, from_at), to_at);
    }
  }
};
MIRRORED(Moves, 112);

// Copies boxes, converting their cells.
DEVICE void place_cells(const Moves &input) {
  input.for_each_cell(
      [&](u32, u64 value, i64 at) { input.to.store(input.to_dev, at, convert(value, input.from, input.to)); });
}

// Compares decoded chunks with their originals at `to_dev`, and flags those that break the mode's promise.
DEVICE void check_cells(const Moves &input) {
  input.for_each_cell([&](u32 index, u64 decoded, i64 at) {
    const Element type = input.from;
    const u64 original = input.to.load(input.to_dev, at);
    const auto real = [&](u64 bits) {
      return type.bits == 32 ? double(__uint_as_float(bits)) : __longlong_as_double(bits);
    };
    const i64 a = type.sign_extend(decoded);
    const i64 b = type.sign_extend(original);
    const double error = type.exponent_bits ? real(decoded) - real(original) : double(u64(max(a, b)) - u64(min(a, b)));
    // An original that is below zero too is a fill value, which the trailer holds.
    const bool has_wrapped = input.is_unsigned && a < 0 && b >= 0;
    bool is_missing = type.exponent_bits && real(decoded) - real(decoded) != 0;
    UNROLLED for (u32 at = 0; at < 3; at++) is_missing |= at < input.missing_count && decoded == input.missing[at];
    if (error > input.tolerance || -error > input.tolerance || has_wrapped || (is_missing && decoded != original)) {
      atomicOr(&input.outcomes_dev[index].flags, NEEDS_GUARD);
    }
  });
}

#define CELLS_KERNELS()                                                                                                \
  KERNEL(place, Moves, place_cells)                                                                                    \
  KERNEL(check, Moves, check_cells)

// Reads a block's head. src/cpu/reference/block.rs has the table of its forms.
#pragma once
#include "batch.cuh"

constexpr i32 EMPTY = -1;    // in place of an exponent: the block's floats are all zero
constexpr i32 UNSCALED = -2; // in place of an exponent: the block is coded as integers

struct Head {
  u32 bits;     // its own length
  u32 planes;   // how many follow it at most, which may be more than a cell has
  i32 exponent; // as stored; or EMPTY, or UNSCALED
};

// The planes of a lossy float block, from its stored exponent. They go down to the tolerance, with
// 2 more and 2 for each axis, since the inverse transform magnifies errors.
template <int WIDTH, int RANK> DEVICE u32 lossy_planes(const Coding &coding, i32 exponent) {
  const i32 planes = exponent - Cell<WIDTH>::BIAS - coding.min_exp + 2 * RANK + 2;
  return min(u32(max(planes, 0)), coding.max_prec);
}

// Reads the head at the low end of `bits`.
template <int WIDTH, int RANK> DEVICE Head read_head(const Coding &coding, u32 bits) {
  constexpr u32 EXPONENT_BITS = Cell<WIDTH>::EXPONENT_BITS;
  constexpr u32 EXPONENT_MASK = (1 << EXPONENT_BITS) - 1;
  if (coding.is_float && !(bits & 1)) return {1, 0, EMPTY};
  if (!coding.reversible) {
    const i32 exponent = bits >> 1 & EXPONENT_MASK;
    return coding.is_float ? Head{1 + EXPONENT_BITS, lossy_planes<WIDTH, RANK>(coding, exponent), exponent}
                           : Head{0, coding.max_prec, UNSCALED};
  }

  // A reversible head ends with its planes less one. Floats have two flags first, and an exponent
  // if the second is zero.
  const bool is_scaled = coding.is_float && !(bits & 2);
  const u32 float_bits = is_scaled ? 2 + EXPONENT_BITS : 2;
  const u32 count_at = coding.is_float ? float_bits : 0;
  const u32 planes = (bits >> count_at) % WIDTH + 1;
  const i32 exponent = is_scaled ? i32(bits >> 2 & EXPONENT_MASK) : UNSCALED;
  return {count_at + Cell<WIDTH>::COUNT_BITS, planes, exponent};
}

// The bits left for planes after a head. A limit below the head wraps, in zfp, to no limit.
DEVICE u32 budget_after(const Coding &coding, u32 head_bits) {
  // More than any block takes, and little enough to add to a position.
  constexpr u32 NO_LIMIT = 1 << 20;
  return min(coding.max_bits - head_bits, NO_LIMIT);
}

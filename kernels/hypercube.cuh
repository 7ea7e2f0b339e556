// A 4-D block, which is too large for registers. It lives in a column of device memory, and passes through registers
// 32 coefficients or one 3-D slice at a time.
#pragma once
#include "lift.cuh"
#include "order.cuh"
#include "transpose.cuh"

template <int WIDTH> struct Hypercube {
  typedef typename Cell<WIDTH>::Bits Bits;
  static constexpr u32 WORDS = 8 * WIDTH;

  // As planes, word 8 p + g has coefficients 32 g and up of plane p. The transpose works in place, so as coefficients,
  // word 8 i + g has the top 32 bits of coefficient 32 g + i, and the word 256 later has the rest.
  Column words;

  DEVICE Bits get(u32 coefficient) const {
    const u32 at = coefficient % 32 * 8 + coefficient / 32;
    return WIDTH == 32 ? words[at] : u64(words[at]) << 32 | words[at + 256];
  }

  DEVICE void set(u32 coefficient, Bits bits) const {
    const u32 at = coefficient % 32 * 8 + coefficient / 32;
    words[at] = bits >> (WIDTH - 32);
    if (WIDTH == 64) words[at + 256] = u32(bits);
  }

  // Towards coefficients, only the first `planes` are read. Towards planes, only they are written.
  template <bool TO_PLANES> DEVICE void transpose(u32 planes) const {
    ROLLED for (u32 square = 0; square < WIDTH / 4; square++) {
      const u32 above = square / 8 * 32;
      if (TO_PLANES && above >= planes) break;
      const Column rows = words + (8 * above + square % 8);
      u32 bits[32];
      UNROLLED for (int row = 0; row < 32; row++) bits[row] = TO_PLANES || above + row < planes ? rows[8 * row] : 0;
      run_stages<TO_PLANES, 0, 4>(bits);
      UNROLLED for (int row = 0; row < 32; row++) {
        if (!TO_PLANES || above + row < planes) rows[8 * row] = bits[row];
      }
    }
  }

  // Transforms along w. `load` and `store` take a cell's place in the block, and `store` its value too. With constant
  // addresses, the compiler can see that a load need not wait for the stores before it.
  template <bool FORWARD, typename Load, typename Store>
  static DEVICE void lift_w(bool reversible, Load load, Store store) {
    UNROLLED for (u32 line = 0; line < 64; line++) {
      Bits values[4];
      UNROLLED for (int w = 0; w < 4; w++) values[w] = load(line + 64 * w);
      lift<FORWARD>(values, reversible);
      UNROLLED for (int w = 0; w < 4; w++) store(line + 64 * w, values[w]);
    }
  }

  DEVICE void load_slice(u32 w, Bits (&slice)[64]) const {
    UNROLLED for (int at = 0; at < 64; at++) slice[at] = get(COEFFICIENT_AT[64 * w + at]);
  }

  DEVICE void store_slice(u32 w, const Bits (&slice)[64]) const {
    UNROLLED for (int at = 0; at < 64; at++) set(COEFFICIENT_AT[64 * w + at], slice[at]);
  }
};

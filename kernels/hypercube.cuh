// A 4-D block, which is too large for registers. It lives in a column of device memory, and passes
// through registers 32 coefficients or one 3-D slice at a time.
//
// Its bits are *squares* of 32 planes by 32 coefficients, each of which is transposed in place. A
// plane has 8 words, so the rows of a square lie 8 words apart:
//
//   word           as planes                               as coefficients
//   8 r + s        plane r, coefficients from 32 s         coefficient 32 s + r, its top 32 bits
//   256 + 8 r + s  plane 32 + r, coefficients from 32 s    the rest of it, if it has 64
#pragma once
#include "lift.cuh"
#include "order.cuh"
#include "transpose.cuh"

template <int WIDTH> struct Hypercube {
  typedef typename Cell<WIDTH>::Bits Bits;
  static constexpr u32 PLANE_WORDS = 256 / 32;
  static constexpr u32 WORDS = PLANE_WORDS * WIDTH;
  // From the top half of a 64-bit coefficient to the other.
  static constexpr u32 LOW_HALF = 32 * PLANE_WORDS;

  Column words;

  static DEVICE u32 top_word(u32 coefficient) { return coefficient % 32 * PLANE_WORDS + coefficient / 32; }

  DEVICE Bits get(u32 coefficient) const {
    const u32 at = top_word(coefficient);
    return WIDTH == 32 ? words[at] : u64(words[at]) << 32 | words[at + LOW_HALF];
  }

  DEVICE void set(u32 coefficient, Bits bits) const {
    const u32 at = top_word(coefficient);
    words[at] = bits >> (WIDTH - 32);
    if (WIDTH == 64) words[at + LOW_HALF] = u32(bits);
  }

  // Towards coefficients, only the first `planes` are read. Towards planes, only they are written.
  template <bool TO_PLANES> DEVICE void transpose(u32 planes) const {
    ROLLED for (u32 square = 0; square < WORDS / 32; square++) {
      const u32 above = square / PLANE_WORDS * 32; // the planes before the square's first
      if (TO_PLANES && above >= planes) break;
      const Column rows = words + (PLANE_WORDS * above + square % PLANE_WORDS);
      u32 bits[32];
      UNROLLED for (int row = 0; row < 32; row++) {
        bits[row] = TO_PLANES || above + row < planes ? rows[PLANE_WORDS * row] : 0;
      }
      run_stages<TO_PLANES, 0, LAST_STAGE>(bits);
      UNROLLED for (int row = 0; row < 32; row++) {
        if (!TO_PLANES || above + row < planes) rows[PLANE_WORDS * row] = bits[row];
      }
    }
  }

  // Transforms along w. `load` and `store` take a cell's place in the block, and `store` its
  // value too. With constant addresses, the compiler can see that a load need not wait for
  // the stores before it.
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

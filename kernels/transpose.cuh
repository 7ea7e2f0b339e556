// Turns bit planes into coefficients and back, in registers.
//
// 32 planes of N bits are laid end to end, the top one first, in N words. Each of five stages swaps
// one binary digit of a word's number with one of the place in the word. src/cpu/simd/transpose.rs
// draws the method.
#pragma once
#include "basics.cuh"

// Stage s moves fields of 2^s bits.
constexpr int STAGE_COUNT = 5;
constexpr int LAST_STAGE = STAGE_COUNT - 1;
// In a 3-D block, the stages before this one stay within 8 planes.
constexpr int FIRST_ACROSS = 3;

// The binary digits in the number of one of 4, 16, 32 or 64 words.
DEVICE constexpr int digits_for(int words) {
  if (words == 4) return 2;
  if (words == 16) return 4;
  return words == 32 ? 5 : 6;
}

// The digit of a word's number that `stage` swaps. The last stage has the top one. Each earlier
// stage has the next lower, and goes round to the top again if there are too few.
template <int N> DEVICE constexpr int digit_of(int stage) {
  return digits_for(N) - 1 - (LAST_STAGE - stage) % digits_for(N);
}

// The word that holds a coefficient after the stages: its number, rotated.
template <int N> DEVICE constexpr int word_of(int coefficient) {
  const int turn = digit_of<N>(0);
  return (coefficient << turn | coefficient >> (digits_for(N) - turn)) % N;
}

// Of each pair of `shift`-bit fields: the lower of `a` above the lower of `b`, or the upper above
// the upper. Whole bytes take a single instruction.
template <bool UPPER> DEVICE u32 pair_fields(u32 a, u32 b, int shift) {
  if (shift == 16) return __byte_perm(b, a, UPPER ? 0x7632 : 0x5410);
  if (shift == 8) return __byte_perm(b, a, UPPER ? 0x7351 : 0x6240);
  const u32 lower_fields = ~0u / ((1u << shift) + 1); // 0x55555555, 0x33333333 or 0x0f0f0f0f
  const u32 above = UPPER ? a : a << shift;
  const u32 below = UPPER ? b >> shift : b;
  return above ^ (opaque(above ^ below) & lower_fields);
}

// Does, or undoes, the stages from LOW to HIGH on the `count` words from `first`.
template <bool TO_PLANES, int LOW, int HIGH, int N>
DEVICE void run_stages(u32 (&words)[N], int first = 0, int count = N) {
  UNROLLED for (int step = 0; step <= HIGH - LOW; step++) {
    const int stage = TO_PLANES ? LOW + step : HIGH - step;
    const int apart = 1 << digit_of<N>(stage);
    UNROLLED for (int at = 0; at < N; at++) {
      if (at < first || at >= first + count || (at & apart)) continue;
      // The earlier word goes to the higher bits, because the first plane is the most significant.
      const int a_at = at + (TO_PLANES ? apart : 0);
      const int b_at = at + (TO_PLANES ? 0 : apart);
      const u32 a = words[a_at];
      const u32 b = words[b_at];
      words[a_at] = pair_fields<false>(a, b, 1 << stage);
      words[b_at] = pair_fields<true>(a, b, 1 << stage);
    }
  }
}

// The transpose comes in two halves. This one has a 3-D block's costlier stages, for 8 planes in 16
// words, so that they can be spared where those planes are empty or unwanted.
template <bool TO_PLANES, int N> DEVICE void transpose_eight(u32 (&words)[N], int eight) {
  if (N == 64) run_stages<TO_PLANES, 0, FIRST_ACROSS - 1>(words, 16 * eight, 16);
}

// The other stages, which for a smaller block are all of them.
template <bool TO_PLANES, int N> DEVICE void transpose_across(u32 (&words)[N]) {
  run_stages<TO_PLANES, N == 64 ? FIRST_ACROSS : 0, LAST_STAGE>(words);
}

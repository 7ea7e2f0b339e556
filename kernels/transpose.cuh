// Turns bit planes into coefficients and back, in registers.
//
// 32 planes of N bits are laid end to end, the top one first, in N words. Each of five stages swaps one binary digit of
// a word's number with one of the place in the word, as in src/cpu/simd/transpose.rs.
#pragma once
#include "basics.cuh"

DEVICE constexpr int log2_of(int power) { return power == 4 ? 2 : power == 16 ? 4 : power == 32 ? 5 : 6; }

// The digit of a word's number that `stage` swaps.
template <int N> DEVICE constexpr int digit_of(int stage) { return (stage + 7 * log2_of(N) - 5) % log2_of(N); }

// The word that holds a coefficient after the stages.
template <int N> DEVICE constexpr int word_of(int coefficient) {
  return (coefficient << digit_of<N>(0) | coefficient >> (log2_of(N) - digit_of<N>(0))) % N;
}

// Of each pair of `shift`-bit fields: the lower of `a` above the lower of `b`, or the upper above the upper.
template <bool UPPER> DEVICE u32 pair_fields(u32 a, u32 b, int shift) {
  if (shift == 16) return __byte_perm(b, a, UPPER ? 0x7632 : 0x5410);
  if (shift == 8) return __byte_perm(b, a, UPPER ? 0x7351 : 0x6240);
  const u32 lower = ~0u / ((1u << shift) + 1), above = UPPER ? a : a << shift, below = UPPER ? b >> shift : b;
  return above ^ ((above ^ below) & lower);
}

// Does, or undoes, the stages from LOW to HIGH on the `count` words from `first`.
template <bool TO_PLANES, int LOW, int HIGH, int N>
DEVICE void run_stages(u32 (&words)[N], int first = 0, int count = N) {
  UNROLLED for (int step = 0; step <= HIGH - LOW; step++) {
    const int stage = TO_PLANES ? LOW + step : HIGH - step, apart = 1 << digit_of<N>(stage);
    UNROLLED for (int at = 0; at < N; at++) {
      if (at < first || at >= first + count || (at & apart)) continue;
      const u32 a = words[at + (TO_PLANES ? apart : 0)], b = words[at + (TO_PLANES ? 0 : apart)];
      words[at + (TO_PLANES ? apart : 0)] = pair_fields<false>(a, b, 1 << stage);
      words[at + (TO_PLANES ? 0 : apart)] = pair_fields<true>(a, b, 1 << stage);
    }
  }
}

// The transpose comes in two parts. In a 3-D block the costlier stages stay within 8 planes, and are spared where those
// are empty or unwanted.
template <bool TO_PLANES, int N> DEVICE void transpose_eight(u32 (&words)[N], int eight) {
  if (N == 64) run_stages<TO_PLANES, 0, 2>(words, 16 * eight, 16);
}

template <bool TO_PLANES, int N> DEVICE void transpose_across(u32 (&words)[N]) {
  run_stages<TO_PLANES, N == 64 ? 3 : 0, 4>(words);
}

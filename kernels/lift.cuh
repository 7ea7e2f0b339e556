// The transforms of src/cpu/reference/transform.rs, on a block in registers.
#pragma once
#include "batch.cuh"

// Halves a signed number, rounding down. Numbers are held unsigned, so that their sums may wrap.
DEVICE u32 half_of(u32 value) { return i32(value) >> 1; }
DEVICE u64 half_of(u64 value) { return i64(value) >> 1; }

// Adding this, then flipping the same bits, turns two's complement into base -2.
constexpr u64 ODD_BITS = 0xaaaaaaaaaaaaaaaa;

template <typename T> DEVICE T to_negabinary(T value) { return (value + T(ODD_BITS)) ^ T(ODD_BITS); }
template <typename T> DEVICE T from_negabinary(T value) { return (value ^ T(ODD_BITS)) - T(ODD_BITS); }

// The next four are the reference's functions of the same names, in place.

template <typename T> DEVICE void decorrelate(T &a, T &b, T &c, T &d) {
  const T outer = half_of(a + d);
  const T inner = half_of(b + c);
  const T inner_fall = b - inner;
  const T twist = half_of(d - outer + inner_fall);
  const T fall = inner_fall - twist;
  a = half_of(outer + inner); // mean
  c = inner - a;              // curve
  d = twist + half_of(fall);  // ripple
  b = fall - half_of(d);      // slope
}

template <typename T> DEVICE void correlate(T &a, T &b, T &c, T &d) {
  const T fall = b + half_of(d);
  const T twist = d - half_of(fall);
  const T inner = a + c;
  const T outer = a - c;
  a = outer - twist + fall;
  b = inner + twist + fall;
  c = inner - twist - fall;
  d = outer + twist - fall;
}

template <typename T> DEVICE void differences(T &a, T &b, T &c, T &d) {
  const T first = b - a;
  const T middle = c - b;
  const T second = middle - first;
  d = d - c - middle - second;
  b = first;
  c = second;
}

template <typename T> DEVICE void sums(T &a, T &b, T &c, T &d) {
  const T middle = b + c;
  const T last = middle + c + d;
  b += a;
  c = b + middle;
  d = c + last;
}

template <bool FORWARD, bool REVERSIBLE, typename T> DEVICE void lift_line(T &a, T &b, T &c, T &d) {
  if (FORWARD && REVERSIBLE) differences(a, b, c, d);
  if (FORWARD && !REVERSIBLE) decorrelate(a, b, c, d);
  if (!FORWARD && REVERSIBLE) sums(a, b, c, d);
  if (!FORWARD && !REVERSIBLE) correlate(a, b, c, d);
}

// Goes along x, y and z, or back along z, y and x, as far as the block has them.
template <bool FORWARD, bool REVERSIBLE, typename T, int N> DEVICE void lift_axes(T (&block)[N]) {
  UNROLLED for (int axis = 0; axis < 3; axis++) {
    const int stride = FORWARD ? 1 << 2 * axis : 16 >> 2 * axis;
    if (stride >= N) continue;
    UNROLLED for (int line = 0; line < N / 4; line++) {
      const int at = line / stride * 4 * stride + line % stride;
      lift_line<FORWARD, REVERSIBLE>(block[at], block[at + stride], block[at + 2 * stride], block[at + 3 * stride]);
    }
  }
}

// Transforms a block of up to three axes.
template <bool FORWARD, typename T, int N> DEVICE void lift(T (&block)[N], bool reversible) {
  if (reversible) {
    lift_axes<FORWARD, true>(block);
  } else {
    lift_axes<FORWARD, false>(block);
  }
}

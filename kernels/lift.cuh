// The transforms of src/cpu/reference/transform.rs, on a block in registers.
#pragma once
#include "batch.cuh"

DEVICE u32 half_of(u32 value) { return i32(value) >> 1; }
DEVICE u64 half_of(u64 value) { return i64(value) >> 1; }

constexpr u64 ODD_BITS = 0xaaaaaaaaaaaaaaaa;

template <typename T> DEVICE T to_negabinary(T value) { return (value + T(ODD_BITS)) ^ T(ODD_BITS); }
template <typename T> DEVICE T from_negabinary(T value) { return (value ^ T(ODD_BITS)) - T(ODD_BITS); }

template <bool FORWARD, bool REVERSIBLE, typename T> DEVICE void lift_line(T &a, T &b, T &c, T &d) {
  if (FORWARD && REVERSIBLE) {
    const T first = b - a, middle = c - b, second = middle - first;
    d = d - c - middle - second, b = first, c = second;
  } else if (FORWARD) {
    const T outer = half_of(a + d), inner = half_of(b + c), inner_fall = b - inner;
    const T twist = half_of(d - outer + inner_fall), fall = inner_fall - twist;
    a = half_of(outer + inner), c = inner - a, d = twist + half_of(fall), b = fall - half_of(d);
  } else if (REVERSIBLE) {
    const T middle = b + c, last = middle + c + d;
    b += a, c = b + middle, d = c + last;
  } else {
    const T fall = b + half_of(d), twist = d - half_of(fall), inner = a + c, outer = a - c;
    a = outer - twist + fall, b = inner + twist + fall, c = inner - twist - fall, d = outer + twist - fall;
  }
}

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
  reversible ? lift_axes<FORWARD, true>(block) : lift_axes<FORWARD, false>(block);
}

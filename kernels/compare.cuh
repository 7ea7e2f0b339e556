// The errors of one array against another, summed by each warp. The host merges the warps' sums.
//
// Most GPUs have little double-precision speed, so float32 is summed in pairs of floats, which hold
// 48 bits. Every operation names its rounding: the compiler would otherwise fuse a product and a
// sum, and spoil the exact ones.
#pragma once
#include "basics.cuh"

namespace compare {

DEVICE float add(float a, float b) { return __fadd_rn(a, b); }
DEVICE float multiply(float a, float b) { return __fmul_rn(a, b); }
DEVICE float fuse(float a, float b, float c) { return __fmaf_rn(a, b, c); }
DEVICE double add(double a, double b) { return __dadd_rn(a, b); }
DEVICE double multiply(double a, double b) { return __dmul_rn(a, b); }
DEVICE double fuse(double a, double b, double c) { return __fma_rn(a, b, c); }

// A normal power of two that brings a positive `value` below 4, and far above the subnormals. Twice
// the bias less a stored exponent is that of the reciprocal, which must be at least 1.
DEVICE float scale_for(float value) {
  constexpr u32 FRACTION_BITS = 23;
  constexpr u32 TWICE_BIAS = 2 * 127;
  const u32 stored = __float_as_uint(value) >> FRACTION_BITS;
  return __uint_as_float((TWICE_BIAS - min(stored, TWICE_BIAS - 1)) << FRACTION_BITS);
}

DEVICE double scale_for(double value) {
  constexpr u32 FRACTION_BITS = 52;
  constexpr u32 TWICE_BIAS = 2 * 1023;
  const u32 stored = __double_as_longlong(value) >> FRACTION_BITS;
  return __longlong_as_double(u64(TWICE_BIAS - min(stored, TWICE_BIAS - 1)) << FRACTION_BITS);
}

template <typename T> DEVICE T magnitude(T value) { return value < 0 ? -value : value; }
template <typename T> DEVICE bool is_finite(T value) { return add(value, -value) == 0; }

// The number `high + low`, where `high` is the nearest `T` to it.
template <typename T> struct Pair {
  T high, low;

  // Exact. With the larger term first, no step overflows unless the sum does.
  static DEVICE Pair sum(T a, T b) {
    const bool in_order = magnitude(a) >= magnitude(b);
    const T larger = in_order ? a : b;
    const T smaller = in_order ? b : a;
    const T high = add(larger, smaller);
    return {high, add(smaller, -add(high, -larger))};
  }

  DEVICE Pair plus(Pair other) const {
    const Pair highs = sum(high, other.high);
    return sum(highs.high, add(highs.low, add(low, other.low)));
  }

  // The square of `high` is exact, and that of `low` is too small to matter.
  DEVICE Pair squared() const {
    const T square = multiply(high, high);
    return {square, fuse(add(high, high), low, fuse(high, high, -square))};
  }

  // Exact, since `scale` is a power of two.
  DEVICE Pair times(T scale) const { return {multiply(high, scale), multiply(low, scale)}; }

  DEVICE Pair absolute() const { return high < 0 ? Pair{-high, -low} : *this; }

  DEVICE Pair larger(Pair other) const {
    return other.high > high || (other.high == high && other.low > low) ? other : *this;
  }

  DEVICE double rounded() const { return double(high) + double(low); }
};

// The value of the lane whose number differs from this one's in `bit`.
template <typename T> DEVICE T across(T value, u32 bit) { return __shfl_xor_sync(ALL_LANES, value, bit); }
template <typename T> DEVICE Pair<T> across(Pair<T> pair, u32 bit) {
  return {across(pair.high, bit), across(pair.low, bit)};
}

// Combines the values of a warp's 32 lanes, all of which must call it.
template <typename T, typename Combine> DEVICE T over_warp(T value, Combine combine) {
  UNROLLED for (u32 bit = 1; bit < 32; bit *= 2) value = combine(value, across(value, bit));
  return value;
}

// One warp's result, as `Sums` in src/array/difference.rs has it.
struct Sums {
  double errors, squares, scale, largest, least, most;
  u32 cells, mismatched;
};
MIRRORED(Sums, 56);

template <typename T> struct Arrays {
  const T *original_dev, *copy_dev, *missing_dev;
  Sums *sums_dev;
  u32 cells, missing_count;

  // Finite, and not one of the missing values.
  DEVICE bool is_ordinary(T value) const {
    bool ordinary = is_finite(value);
    for (u32 at = 0; at < missing_count; at++) ordinary &= value != missing_dev[at];
    return ordinary;
  }

  // Gives `work` this thread's cells that are ordinary on both sides. Returns how many of
  // the rest do not match. Missing values and NaNs all match each other, and an infinity
  // matches only itself.
  template <typename Work> DEVICE u32 for_each_cell(Work work) const {
    u32 mismatched = 0;
    for (u32 at = global_thread(); at < cells; at += gridDim.x * THREADS) {
      const T a = original_dev[at];
      const T b = copy_dev[at];
      const bool has_a = is_ordinary(a);
      const bool has_b = is_ordinary(b);
      if (has_a && has_b) {
        work(a, b);
      } else {
        const bool has_infinity = (a == a && !is_finite(a)) || (b == b && !is_finite(b));
        mismatched += has_a || has_b || (has_infinity && a != b);
      }
    }
    return mismatched;
  }
};

template <typename T> DEVICE void sum_errors(const Arrays<T> &arrays) {
  const auto lesser = [](T a, T b) { return b < a ? b : a; };
  const auto greater = [](T a, T b) { return b > a ? b : a; };
  const auto total = [](u32 a, u32 b) { return a + b; };
  const auto plus = [](Pair<T> a, Pair<T> b) { return a.plus(b); };
  const auto larger = [](Pair<T> a, Pair<T> b) { return a.larger(b); };

  // The first pass finds how large the errors are.
  constexpr u32 INFINITY_BITS = 0x7f800000;
  T rough = 0;
  T least = __uint_as_float(INFINITY_BITS);
  T most = -least;
  u32 cells = 0;
  const u32 mismatched = arrays.for_each_cell([&](T a, T b) {
    rough = greater(rough, magnitude(add(b, -a)));
    least = lesser(least, a);
    most = greater(most, a);
    cells++;
  });
  rough = over_warp(rough, greater);

  // The second sums them scaled. Where even a difference overflows, it takes that of the halves.
  const T shrink = is_finite(rough) ? 1 : 0.5;
  const T scale = scale_for(rough);
  Pair<T> errors = {};
  Pair<T> squares = {};
  Pair<T> largest = {};
  arrays.for_each_cell([&](T a, T b) {
    const Pair<T> error = Pair<T>::sum(multiply(b, shrink), -multiply(a, shrink));
    const Pair<T> scaled = error.times(scale);
    errors = errors.plus(scaled);
    squares = squares.plus(scaled.squared());
    largest = largest.larger(error.absolute());
  });

  const Sums sums = {over_warp(errors, plus).rounded(),
                     over_warp(squares, plus).rounded(),
                     double(scale) * shrink,
                     over_warp(largest, larger).rounded() / shrink,
                     over_warp(least, lesser),
                     over_warp(most, greater),
                     over_warp(cells, total),
                     over_warp(mismatched, total)};
  if (threadIdx.x % 32 == 0) arrays.sums_dev[global_thread() / 32] = sums;
}

typedef Arrays<double> Comparison;
MIRRORED(Comparison, 40);

} // namespace compare

#define COMPARE_KERNELS()                                                                                              \
  KERNEL(compare_32, compare::Arrays<float>, compare::sum_errors)                                                      \
  KERNEL(compare_64, compare::Arrays<double>, compare::sum_errors)

// Invents values for a block's hidden cells, bit for bit those of src/cpu/guard/stand_in.rs. That
// file explains the method and its constants, and has functions of the same names.
//
// Few blocks need this, so it is written to be small: the rank is a variable, and the block lies in
// device memory.
#pragma once
#include "basics.cuh"

// A float whose operations are rounded one by one. The compiler would fuse those of a plain one.
template <typename F> struct Real {
  F value;

  DEVICE Real operator+(Real other) const {
    return {sizeof(F) == 4 ? F(__fadd_rn(value, other.value)) : F(__dadd_rn(value, other.value))};
  }
  DEVICE Real operator*(Real other) const {
    return {sizeof(F) == 4 ? F(__fmul_rn(value, other.value)) : F(__dmul_rn(value, other.value))};
  }
  DEVICE Real operator-(Real other) const { return *this + Real{-other.value}; }
  DEVICE Real operator/(Real other) const { return {value / other.value}; }
  DEVICE Real times(double factor) const { return *this * Real{F(factor)}; }

  DEVICE bool is_number() const { return value == value; }
  DEVICE Real or_else(Real other) const { return is_number() ? *this : other; }
  DEVICE Real at_most(Real most) const { return value < most.value ? *this : most; }
  DEVICE Real at_least(Real least) const { return least.value < value ? *this : least; }
};

// An array of one thread's own, laid out as a `Column` is.
template <typename F> struct Reals {
  Real<F> *top;

  DEVICE Real<F> &operator[](u32 index) const { return top[index * THREADS]; }
  DEVICE Reals operator+(u32 index) const { return {top + index * THREADS}; }
};

template <typename F> struct StandIns {
  typedef Real<F> R;
  static constexpr double FARTHEST = 8.0, SMOOTH_RATIO = 300.0;
  static constexpr u32 SMOOTHING_STEPS = 2;

  u32 cells;
  // Five arrays of `cells` each, one after another.
  Reals<F> values;
  bool is_smooth = false;

  DEVICE Reals<F> hidden() const { return values + cells; }
  DEVICE Reals<F> gradient() const { return values + 2 * cells; }
  DEVICE Reals<F> direction() const { return values + 3 * cells; }
  DEVICE Reals<F> response() const { return values + 4 * cells; }

  DEVICE R either(double smooth, double rough) const { return {is_smooth ? F(smooth) : F(rough)}; }

  DEVICE void choose_style() {
    R slopes = {0}, ripples = {0};
    ROLLED for (u32 row = 0; row < cells; row += 4) {
      const R outer = values[row + 3] - values[row];
      const R inner = values[row + 2] - values[row + 1];
      const R slope = outer.times(3.0) + inner;
      const R ripple = outer - inner.times(3.0);
      slopes = slopes + (slope * slope).or_else({0});
      ripples = ripples + (ripple * ripple).or_else({0});
    }
    is_smooth = ripples.times(SMOOTH_RATIO * SMOOTH_RATIO).value < slopes.value;
  }

  DEVICE R after_two(R before, R last) const { return last + (last - before) * either(1.0, 0.75); }

  DEVICE R after_three(R first, R before, R last) const {
    return last + (last - before) * either(2.0, 0.75) - (before - first) * either(1.0, 0.0);
  }

  DEVICE R between(R end, R next, R far) const {
    return (end + next).times(0.5) + ((next - end) + (next - far).times(2.0)) * either(1.0 / 6.0, 0.125);
  }

  static DEVICE R ratio(R dividend, R divisor) { return 0 < divisor.value ? dividend / divisor : R{0}; }

  static DEVICE R mobility(u32 place) {
    switch (__popc((place ^ place >> 1) & 0b01010101)) {
    case 0:
      return {F(1.0)};
    case 1:
      return {F(0.2)};
    case 2:
      return {F(0.04)};
    case 3:
      return {F(0.008)};
    default:
      return {F(0.0016)};
    }
  }

  DEVICE bool sweep_line(Reals<F> line) const {
    R a = line[0], b = line[1], c = line[2], d = line[3];
    const R from_two = (a + c).times(0.5).or_else(a + (d - a).times(1.0 / 3.0)).or_else(after_two(d, c));
    b = b.or_else(between(a, c, d)).or_else(from_two).or_else(a).or_else(c).or_else(d);
    const bool has_known = b.is_number();
    b = b.or_else({0});
    c = c.or_else(between(d, b, a)).or_else((b + d).times(0.5)).or_else(after_two(a, b)).or_else(b);
    a = a.or_else(after_three(d, c, b)).or_else(after_two(c, b));
    line[0] = a;
    line[1] = b;
    line[2] = c;
    line[3] = d.or_else(after_three(a, b, c));
    return has_known;
  }

  // Fills a block of N cells. `guesses` has room for a slice of each rank below.
  template <u32 N> DEVICE bool sweep(Reals<F> block, Reals<F> guesses) const {
    if constexpr (N == 4) {
      return sweep_line(block);
    } else {
      constexpr u32 SIZE = N / 4;
      bool has_known = false;
      ROLLED for (u32 slice = 0; slice < 4; slice++) {
        const Reals<F> own = block + slice * SIZE;
        ROLLED for (u32 at = 0; slice && at < SIZE; at++) {
          R guess = block[at];
          if (slice == 2) guess = after_two(block[at], block[SIZE + at]);
          if (slice == 3) guess = after_three(block[at], block[SIZE + at], block[2 * SIZE + at]);
          guesses[at] = guess;
          own[at] = own[at] - guess;
        }
        const bool is_first_known = sweep<SIZE>(own, guesses + SIZE) && !has_known;
        has_known |= is_first_known;
        ROLLED for (u32 at = 0; slice && at < SIZE; at++) own[at] = own[at] + guesses[at];
        ROLLED for (u32 at = 0; is_first_known && at < slice * SIZE; at++) block[at] = own[at % SIZE];
      }
      return has_known;
    }
  }

  // The bits to flip in a place, to reverse the axes whose first half has more hidden cells.
  DEVICE u32 mirrored_bits() const {
    i32 leanings[4] = {};
    ROLLED for (u32 place = 0; place < cells; place++) {
      const i32 count = hidden()[place].value != 0;
      UNROLLED for (int axis = 0; axis < 4; axis++) leanings[axis] += place >> 2 * axis & 2 ? count : -count;
    }
    u32 bits = 0;
    UNROLLED for (int axis = 0; axis < 4; axis++) bits |= leanings[axis] < 0 ? 3 << 2 * axis : 0;
    return bits & (cells - 1);
  }

  DEVICE void mirror(u32 bits) const {
    ROLLED for (u32 place = 0; place < cells; place++) {
      if (place >= (place ^ bits)) continue;
      const R value = values[place];
      values[place] = values[place ^ bits];
      values[place ^ bits] = value;
    }
  }

  DEVICE void weigh(Reals<F> block) const {
    const R sum_itself = either(3.13, 12.5);
    const R sum_across = either(-3.12, -12.0);
    const R outer_itself = either(15.85, 20.3);
    const R inner_itself = either(140.65, 154.7);
    const R difference_across = either(-46.8, -50.4);
    ROLLED for (u32 stride = 1; stride < cells; stride *= 4) {
      ROLLED for (u32 number = 0; number < cells / 4; number++) {
        const Reals<F> line = block + (4 * number - 3 * (number & (stride - 1)));
        const R a = line[0], b = line[stride], c = line[2 * stride], d = line[3 * stride];
        const R outer_even = (a + d) * sum_itself + (b + c) * sum_across;
        const R inner_even = (b + c) * sum_itself + (a + d) * sum_across;
        const R outer_odd = (d - a) * outer_itself + (c - b) * difference_across;
        const R inner_odd = (c - b) * inner_itself + (d - a) * difference_across;
        line[0] = outer_even - outer_odd;
        line[stride] = inner_even - inner_odd;
        line[2 * stride] = inner_even + inner_odd;
        line[3 * stride] = outer_even + outer_odd;
      }
    }
  }

  template <typename Term> DEVICE R sum(Term term) const {
    R chains[4] = {};
    ROLLED for (u32 row = 0; row < cells; row += 4) {
      UNROLLED for (u32 x = 0; x < 4; x++) chains[x] = chains[x] + term(row + x);
    }
    return (chains[0] + chains[1]) + (chains[2] + chains[3]);
  }

  DEVICE void smooth() const {
    const Reals<F> free = hidden();
    ROLLED for (u32 place = 0; place < cells; place++) {
      free[place] = free[place] * mobility(place);
      gradient()[place] = values[place];
    }
    weigh(gradient());
    R last_steepness = {0};
    ROLLED for (u32 round = 0; round < SMOOTHING_STEPS; round++) {
      const R steepness = sum([&](u32 place) { return gradient()[place] * free[place] * gradient()[place]; });
      const R momentum = ratio(steepness, last_steepness);
      ROLLED for (u32 place = 0; place < cells; place++) {
        const R steepest = gradient()[place] * free[place];
        response()[place] = direction()[place] = round ? steepest + momentum * direction()[place] : steepest;
      }
      weigh(response());
      const R step = ratio(steepness, sum([&](u32 place) { return direction()[place] * response()[place]; }));
      ROLLED for (u32 place = 0; place < cells; place++) {
        values[place] = values[place] - step * direction()[place];
        gradient()[place] = gradient()[place] - step * response()[place];
      }
      last_steepness = steepness;
    }
  }

  // Replaces each NaN among `values`, of which at least one is a number. The numbers are lost.
  DEVICE void invent(R least, R most) {
    R low = most, high = least;
    ROLLED for (u32 place = 0; place < cells; place++) {
      low = values[place].at_most(low);
      high = values[place].at_least(high);
    }
    low = low + R{0};
    high = high + R{0};
    const R middle = low.times(0.5) + high.times(0.5);
    const R reach = high.times(0.5) - low.times(0.5);
    const R inverse = R{1} / reach;
    const bool is_finite = (inverse - inverse).is_number();
    const R scale = is_finite ? inverse : R{0};

    ROLLED for (u32 place = 0; place < cells; place++) {
      hidden()[place] = {F(!values[place].is_number())};
      values[place] = (values[place] - middle) * scale;
    }
    choose_style();
    if (cells == 4) {
      sweep_line(values);
    } else {
      const u32 bits = mirrored_bits();
      mirror(bits);
      if (cells == 16) sweep<16>(values, gradient());
      if (cells == 64) sweep<64>(values, gradient());
      if (cells == 256) sweep<256>(values, gradient());
      mirror(bits);
      smooth();
    }
    ROLLED for (u32 place = 0; place < cells; place++) {
      const R bounded = values[place].at_most({F(FARTHEST)}).at_least({F(-FARTHEST)});
      values[place] = (middle + reach * bounded).at_most(most).at_least(least);
    }
  }
};

// Rounds a block's floats to a grid, by the rule that src/codec/grid.rs explains.
#pragma once
#include "batch.cuh"

// The cells whose bits are from `first` to `last` become another.
struct Exception {
  u64 first, last, becomes;
};
MIRRORED(Exception, 24);

struct Grid {
  u64 pivot; // 0 unless the dataset is quantized
  u64 least_exception;
  const Exception *exceptions_dev; // the first that covers a cell decides
  u64 exceptions;

  // Returns whether all cells are sure to be on the grid now.
  template <typename Bits, int N> DEVICE bool round(Bits (&cells)[N]) const {
    typedef Cell<8 * sizeof(Bits)> C;
    constexpr Bits MAGNITUDE = ~Bits(0) >> 1;
    constexpr Bits TWOFOLD = Bits(1) << C::FRACTION_BITS;
    Bits most = 0;
    UNROLLED for (int at = 0; at < N; at++) most = max(most, cells[at] & MAGNITUDE);
    const u64 settled = most >= least_exception ? make_exceptions(cells, most) : 0;
    const bool is_usual = !settled && most + 2 * TWOFOLD < pivot;
    if (is_usual) {
      // Halfway to the pivot's double, there is room for a small cell of either sign.
      const auto origin = C::real(pivot + TWOFOLD / 2);
      UNROLLED for (int at = 0; at < N; at++) cells[at] = C::bits(C::real(cells[at]) + origin - origin);
    } else {
      UNROLLED for (int at = 0; at < N; at++) cells[at] = settled >> at & 1 ? cells[at] : nearest(cells[at]);
    }
    return is_usual;
  }

private:
  template <typename Bits> DEVICE Bits nearest(Bits cell) const {
    typedef Cell<8 * sizeof(Bits)> C;
    constexpr Bits MAGNITUDE = ~Bits(0) >> 1;
    const auto origin = C::real(pivot);
    const Bits rounded = C::bits(C::real(cell & MAGNITUDE) + origin - origin);
    // Adding zero turns -0 into +0.
    const Bits with_sign = C::bits(C::real(rounded | cell & ~MAGNITUDE) + 0);
    return (cell & MAGNITUDE) < Bits(pivot) ? with_sign : cell;
  }

  // Returns a bit for each cell that an exception covers. `most` is the largest magnitude.
  template <typename Bits, int N> DEVICE u64 make_exceptions(Bits (&cells)[N], Bits most) const {
    constexpr Bits MAGNITUDE = ~Bits(0) >> 1;
    Bits least = most;
    UNROLLED for (int at = 0; at < N; at++) least = min(least, cells[at] & MAGNITUDE);
    u64 settled = 0;
    ROLLED for (u32 index = 0; index < exceptions; index++) {
      const Bits first = exceptions_dev[index].first;
      const Bits last = exceptions_dev[index].last;
      if ((first & MAGNITUDE) > most || (last & MAGNITUDE) < least) continue;
      const Bits becomes = exceptions_dev[index].becomes;
      UNROLLED for (int at = 0; at < N; at++) {
        if (cells[at] - first > last - first || settled >> at & 1) continue;
        cells[at] = becomes;
        settled |= u64(1) << at;
      }
    }
    return settled;
  }
};
MIRRORED(Grid, 32);

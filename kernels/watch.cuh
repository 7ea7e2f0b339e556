// Notices the blocks of a lossy chunk that the encoder cannot code as they are.
//
// src/cpu/guard/risks.rs decides for a whole chunk whether it has a fill value that nobody declared.
// A block cannot know that, so it flags every chunk that might, and the CPU has the last word.
#pragma once
#include "batch.cuh"

struct Watch {
  u64 missing[3]; // cells that mean "missing"
  // Magnitudes, from which a float may: matter at all; be a huge fill value; decode to a missing value.
  u64 least_suspect, least_huge, least_risky;
  const u64 *fills_dev; // the customary fill values, by rising magnitude
  u32 fills, missing_count;
  u32 huge_ratio_bits;
  u32 is_unsigned;

  // Bits that rise with a cell's magnitude.
  template <typename Bits> DEVICE Bits size_of(Bits cell, bool is_float) const {
    constexpr Bits MAGNITUDE = ~Bits(0) >> 1;
    return is_float ? cell & MAGNITUDE : is_unsigned || cell <= MAGNITUDE ? cell : -cell;
  }

  // Returns the chunk's flags. `largest` has the bits of no less than the cells' largest magnitude.
  // Missing cells become zeros, since the code of their chunk is thrown away.
  template <typename Bits, int N> DEVICE u32 look_at(Bits (&cells)[N], Bits largest, bool is_float) const {
    const u32 flags = clear_missing(cells, largest, is_float) ? NEEDS_GUARD : 0;
    return is_float && largest < least_suspect ? flags : flags | find_risks(cells, is_float);
  }

private:
  template <typename Bits, int N> DEVICE bool clear_missing(Bits (&cells)[N], Bits largest, bool is_float) const {
    typedef Cell<8 * sizeof(Bits)> C;
    constexpr Bits MAGNITUDE = ~Bits(0) >> 1;
    // The transform needs two free high bits of an integer.
    const Bits unfit = is_float ? MAGNITUDE >> C::FRACTION_BITS << C::FRACTION_BITS : MAGNITUDE / 2 + 1;
    bool found = largest >= unfit;
    if (found) {
      UNROLLED for (int at = 0; at < N; at++) cells[at] = size_of(cells[at], is_float) >= unfit ? 0 : cells[at];
    }
    ROLLED for (u32 index = 0; index < missing_count; index++) {
      const Bits value = index == 0 ? missing[0] : index == 1 ? missing[1] : missing[2];
      if (largest < size_of(value, is_float)) continue;
      UNROLLED for (int at = 0; at < N; at++) {
        found |= cells[at] == value;
        cells[at] = cells[at] == value ? 0 : cells[at];
      }
    }
    return found;
  }

  template <typename Bits, int N> DEVICE u32 find_risks(const Bits (&cells)[N], bool is_float) const {
    typedef Cell<8 * sizeof(Bits)> C;
    typedef typename C::Signed Signed;
    constexpr Bits MAGNITUDE = ~Bits(0) >> 1;
    // The largest sizes of the positive cells, and of the negative ones.
    Signed height = 0;
    Signed depth = 0;
    UNROLLED for (int at = 0; at < N; at++) {
      height = max(height, Signed(cells[at]));
      depth = max(depth, Signed(is_float ? cells[at] ^ ~MAGNITUDE : -cells[at]));
    }
    const Bits top = max(height, depth);

    bool has_fill = false;
    ROLLED for (u32 index = 0; index < fills; index++) {
      const Bits fill = fills_dev[index];
      if (size_of(fill, is_float) > top) break;
      has_fill |= fill == height;
      if (fill <= MAGNITUDE || size_of(fill, is_float) > depth) continue;
      UNROLLED for (int at = 0; at < N; at++) has_fill |= cells[at] == fill;
    }
    if (top >= least_huge) {
      const Bits dwarfed = top - (Bits(huge_ratio_bits) << C::FRACTION_BITS);
      bool has_peer = false;
      UNROLLED for (int at = 0; at < N; at++) {
        has_peer |= (cells[at] & MAGNITUDE) > dwarfed && (cells[at] & MAGNITUDE) < top;
      }
      has_fill |= !has_peer;
    }
    return (has_fill ? NEEDS_CPU : 0) | (top >= least_risky ? MAY_TURN_MISSING : 0);
  }
};
MIRRORED(Watch, 72);

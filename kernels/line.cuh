// Reads the planes of a 1-D block, which are so short that one look-up takes several.
#pragma once
#include "parse.cuh"

// The table is indexed by the coefficients reached, 0 to 2, and by up to 7 bits of code with a one above them; the
// longest plane has 7. With fewer, the block's budget ends there. An entry has, from the low end: the bits used (3),
// the bits of the planes (5), the coefficients reached (2, then 2 spare), and up to 5 planes (20).
constexpr u32 LINE_TABLE_SIZE = 3 * 256;

struct alignas(16) LineTable {
  u32 entries[LINE_TABLE_SIZE];

  __device__ constexpr LineTable() : entries() {
    for (u32 index = 0; index < LINE_TABLE_SIZE; index++) {
      u32 length = 7, at = 0, reached = index / 256, planes = 0;
      while (length > 0 && !(index >> length & 1)) length--;
      for (u32 count = 0; count < 5 && at < length; count++) {
        // Past the code, a test is taken for a zero and a run's bit for a one, as zfp does.
        const auto next = [&](u32 otherwise) { return at++ < length ? index >> (at - 1) & 1 : otherwise; };
        for (u32 coefficient = 0; coefficient < reached; coefficient++) planes |= next(0) << (4 * count + coefficient);
        while (reached < 4 && next(0)) {
          while (reached < 3 && !next(1)) reached++;
          planes |= 1 << (4 * count + reached++);
        }
        if (at > length && length == 7) break;
        entries[index] =
            (at < length ? at : length) | 4 * (count + 1) << 3 | (reached < 3 ? reached : 3) << 8 | planes << 12;
      }
    }
  }
};

__device__ const LineTable LINE_TABLE = LineTable();

// Goes on from where a parser stands, at the start of a block's planes.
struct LineReader {
  Column words;
  const u32 *table;
  u32 at, end;
  u32 row = 0;    // of the table
  u32 filled = 0; // bits of
  u64 ready = 0;  // the planes that are read and not yet handed over

  DEVICE bool has_plane() const { return at < end || ready; }

  // The next 8 planes, the first in the low 4 bits.
  DEVICE u32 read_eight() {
    ROLLED while (filled < 32 && row < LINE_TABLE_SIZE && at < end) {
      const u32 top = 1 << min(end - at, 7u), entry = table[row | (peek(words, at) & (top - 1)) | top];
      ready |= u64(entry >> 12) << filled;
      at += entry & 7, filled += entry >> 3 & 31, row = entry & 0x300;
    }
    // From 3 coefficients on the planes are verbatim, since the last one's test is its bit.
    const u32 verbatim = min(u32(max(i32(32 - filled), 0)), end - at);
    const u32 eight = u32(ready) | (peek(words, at) & low_bits(verbatim)) << filled % 32;
    at += verbatim, ready >>= 32, filled = max(filled, 32u) - 32;
    return eight;
  }
};

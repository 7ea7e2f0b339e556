// Reads the planes of a 1-D block, which are so short that one look-up takes several.
//
// The table has a row for each of 0, 1 and 2 coefficients reached. From 3 on the planes
// are verbatim, since the last coefficient's group test is its bit. A row is indexed by up
// to LINE_CODE_BITS of code with a one above them. With fewer, the block's budget ends
// there. An entry has:
//
//   bits 0 to 2     the length of the code that it has used
//   bits 3 to 7     the length of the planes that it has read, 4 bits for each
//   bits 8 and 9    the coefficients reached, 3 at most; they are in place for the next index
//   bits 12 up      the planes, the first lowest
#pragma once
#include "parse.cuh"

// The longest plane: four tests, and the bits of all coefficients but the last.
constexpr u32 LINE_CODE_BITS = 7;
constexpr u32 LINE_ROWS = 3;
constexpr u32 LINE_ROW_SIZE = 2 << LINE_CODE_BITS;
constexpr u32 LINE_TABLE_SIZE = LINE_ROWS * LINE_ROW_SIZE;

constexpr u32 LINE_FILLED_AT = 3;
constexpr u32 LINE_PLANES_AT = 12;
constexpr u32 LINE_MOST_PLANES = (32 - LINE_PLANES_AT) / 4;

struct alignas(16) LineTable {
  u32 entries[LINE_TABLE_SIZE];

  __device__ constexpr LineTable() : entries() {
    for (u32 index = 0; index < LINE_TABLE_SIZE; index++) {
      entries[index] = entry(index / LINE_ROW_SIZE, index % LINE_ROW_SIZE);
    }
  }

  // Reads planes as the reference codec does, as long as they end within the code.
  static __device__ constexpr u32 entry(u32 reached, u32 code) {
    u32 length = LINE_CODE_BITS;
    while (length > 0 && !(code >> length & 1)) length--;
    u32 at = 0;
    // Past the code, a test is taken for a zero and a run's bit for a one, as zfp does.
    const auto next = [&](u32 otherwise) { return at++ < length ? code >> (at - 1) & 1 : otherwise; };

    u32 planes = 0;
    u32 result = 0;
    for (u32 count = 0; count < LINE_MOST_PLANES && at < length; count++) {
      for (u32 coefficient = 0; coefficient < reached; coefficient++) {
        planes |= next(0) << (4 * count + coefficient);
      }
      while (reached < 4 && next(0)) {
        while (reached < 3 && !next(1)) reached++;
        planes |= 1 << (4 * count + reached);
        reached++;
      }
      // Unless it is the budget that cuts this plane short, the next look-up reads it.
      if (at > length && length == LINE_CODE_BITS) break;
      const u32 used = at < length ? at : length;
      const u32 filled = 4 * (count + 1);
      const u32 row = reached < LINE_ROWS ? reached : LINE_ROWS;
      result = used | filled << LINE_FILLED_AT | row * LINE_ROW_SIZE | planes << LINE_PLANES_AT;
    }
    return result;
  }
};

__device__ const LineTable LINE_TABLE = LineTable();

// Goes on from where a parser stands, at the start of a block's planes.
struct LineReader {
  Column words;
  const u32 *table; // the entries of LINE_TABLE, or a copy
  u32 at;           // the position in `words`
  u32 end;          // where the budget is spent
  u32 row = 0;      // the first index of the table's row; past the table once planes are verbatim
  u32 filled = 0;   // how many bits `ready` has
  u64 ready = 0;    // the planes that are read and not yet handed over

  DEVICE bool has_plane() const { return at < end || ready; }

  // The next 8 planes, the first in the low 4 bits.
  DEVICE u32 read_eight() {
    ROLLED while (filled < 32 && row < LINE_TABLE_SIZE && at < end) {
      const u32 top = 1 << min(end - at, LINE_CODE_BITS);
      const u32 entry = table[row | (peek(words, at) & (top - 1)) | top];
      ready |= u64(entry >> LINE_PLANES_AT) << filled;
      at += entry & 0b111;
      filled += entry >> LINE_FILLED_AT & 0b11111;
      row = entry & 0b11 * LINE_ROW_SIZE;
    }
    // What is still missing is verbatim, or past the budget.
    const u32 missing = max(i32(32 - filled), 0);
    const u32 verbatim = min(missing, end - at);
    const u32 eight = u32(ready) | (peek(words, at) & low_bits(verbatim)) << filled % 32;
    at += verbatim;
    ready >>= 32;
    filled = max(filled, 32u) - 32;
    return eight;
  }
};

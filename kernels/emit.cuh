// Writes a block's planes: parse.cuh in reverse.
//
// After the verbatim bits comes a group test (t), and then the coefficients' bits up to the plane's
// last one, with a test after each one-bit. Every test but the last is a one, so a table can put
// them in by doubling the one-bits:
//
//   plane    0 1 1        0 0 1   0 1        3 coefficients were reached before, and 8 are after
//   code     0 1 1      1 0 0 1 1 0 1 0      in stream order
//            verbatim   t       t     t
#pragma once
#include "basics.cuh"

// For each 8 coefficients' bits, their code: a group test follows each one-bit.
constexpr u32 CODE_TABLE_SIZE = 256;

struct alignas(16) CodeTable {
  u32 entries[CODE_TABLE_SIZE];

  __device__ constexpr CodeTable() : entries() {
    for (u32 bits = 0; bits < CODE_TABLE_SIZE; bits++) {
      u32 length = 0;
      for (u32 at = 0; at < 8; at++) {
        const u32 bit = bits >> at & 1;
        if (bit) entries[bits] |= 0b11 << length;
        length += 1 + bit;
      }
    }
  }
};

__device__ const CodeTable CODE_TABLE = CodeTable();

// Builds one block's code in a column, at the position that it will have within a quad of the
// stream. It may write one plane past the block's budget.
template <int N> struct Emitter {
  Column words;
  const u32 *table; // the entries of CODE_TABLE, or a copy
  u32 at;           // the position in `words`
  u32 pending = 0;  // the bits of the word that `at` is in
  u32 reached = 0;  // coefficients

  DEVICE Emitter(Column words, const u32 *table, u64 start) : words(words), table(table), at(start % QUAD_BITS) {}

  // Writes up to 32 bits. `bits` must have no others set.
  DEVICE void put(u32 bits, u32 count) {
    const u32 word = pending | bits << at % 32;
    words[at / 32] = word;
    pending = at % 32 + count < 32 ? word : __funnelshift_l(bits, 0, at);
    at += count;
  }

  // Writes a plane, of which `word(i)` gives the coefficients from 32 i on.
  template <typename Word> DEVICE void put_plane(Word word) {
    constexpr int WORDS = (N + 31) / 32;
    u32 now_reached = reached;
    UNROLLED for (int index = 0; index < WORDS; index++) {
      const u32 bits = word(index);
      const u32 verbatim = min(max(i32(reached) - 32 * index, 0), 32);
      const u32 rest = bits & ~low_bits(verbatim);
      put(bits ^ rest, verbatim);
      if (rest) now_reached = 32 * index + 32 - __clz(rest);
    }
    if (reached == N) return;

    // The runs go out in pieces of up to 8 coefficients, none of which straddles two words. The first test goes with
    // the first piece. The last one-bit and the zero after it go with the last.
    u32 code = now_reached > reached;
    u32 length = 1;
    for (u32 next = reached; next + 1 < now_reached;) {
      const u32 wanted = min(8u, now_reached - 1 - next);
      const u32 count = min(wanted, N > 16 ? 32 - next % 32 : 8);
      const u32 bits = word(next / 32) >> next % 32 & low_bits(count);
      code |= table[bits] << length;
      length += count + __popc(bits);
      next += count;
      if (next + 1 < now_reached) {
        put(code, length);
        code = 0;
        length = 0;
      }
    }
    // A plane that gets to the last coefficient has neither that bit nor a test after it.
    const u32 closes = now_reached > reached && now_reached < N;
    put(code | closes << length, length + 2 * closes);
    reached = now_reached;
  }

  // Adds the code, up to position `end`, to a stream in which the block has `room` bits. A quad that is all this
  // block's is stored at once. Others are shared with neighbours, must start as zeros, and are merged a word at a time.
  DEVICE void copy_out(u32 *stream, u64 start, u32 room, u32 end) {
    words[at / 32] = pending;
    words[end / 32] &= low_bits(end % 32);
    UNROLLED for (u32 after = 1; after < 4; after++) words[end / 32 + after] = 0;
    const u32 begin = start % QUAD_BITS;
    u32 *const out = stream + start / QUAD_BITS * 4;
    for (u32 word = 0; 32 * word < end; word += 4) {
      if (32 * word >= begin && 32 * word + QUAD_BITS <= begin + room) {
        *(uint4 *)(out + word) = {words[word], words[word + 1], words[word + 2], words[word + 3]};
        continue;
      }
      for (u32 shared = max(word, begin / 32); shared < word + 4 && 32 * shared < end; shared++) {
        atomicOr(out + shared, words[shared]);
      }
    }
  }
};

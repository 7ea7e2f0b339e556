// Writes a block's planes: parse.cuh in reverse.
#pragma once
#include "basics.cuh"

// For each 8 coefficients' bits, their code: a group test follows each one-bit.
constexpr u32 CODE_TABLE_SIZE = 256;

struct alignas(16) CodeTable {
  u32 entries[CODE_TABLE_SIZE];

  __device__ constexpr CodeTable() : entries() {
    for (u32 bits = 0; bits < CODE_TABLE_SIZE; bits++) {
      for (u32 at = 0, length = 0; at < 8; at++, length++) {
        if (bits >> at & 1) entries[bits] |= 3 << length++;
      }
    }
  }
};

__device__ const CodeTable CODE_TABLE = CodeTable();

// Builds one block's code in a column, at the position that it will have within 16 bytes of the stream. It may write
// one plane past the block's budget. While `measuring`, it only counts.
template <int N> struct Emitter {
  Column words;
  const u32 *table;
  bool measuring;
  u32 at;
  u32 pending = 0; // the bits of the word that `at` is in
  u32 reached = 0;

  DEVICE Emitter(Column words, const u32 *table, bool measuring, u64 start)
      : words(words), table(table), measuring(measuring), at(start % 128) {}

  // Writes up to 32 bits. `bits` must have no others set.
  DEVICE void put(u32 bits, u32 count) {
    const u32 word = pending | bits << at % 32;
    if (!measuring) words[at / 32] = word;
    pending = at % 32 + count < 32 ? word : __funnelshift_l(bits, 0, at);
    at += count;
  }

  // Writes a plane, of which `word(i)` gives the coefficients from 32 i on.
  template <typename Word> DEVICE void put_plane(Word word) {
    constexpr int WORDS = (N + 31) / 32;
    u32 now_reached = reached, ones = 0;
    UNROLLED for (int index = 0; index < WORDS; index++) {
      const u32 bits = word(index), verbatim = min(max(i32(reached) - 32 * index, 0), 32),
                rest = bits & ~low_bits(verbatim);
      if (measuring)
        at += verbatim, ones += __popc(rest);
      else
        put(bits ^ rest, verbatim);
      if (rest) now_reached = 32 * index + 32 - __clz(rest);
    }
    if (reached == N) return;
    const u32 more = now_reached < N;
    if (measuring) {
      at += now_reached - reached + ones + (more ? 1 : -1);
    } else {
      // The first test goes out with the first piece. The last one-bit and the test after it go out with the last.
      u32 code = now_reached > reached, length = 1;
      for (u32 next = reached; next + 1 < now_reached;) {
        const u32 count = min(min(8u, now_reached - 1 - next), N > 16 ? 32 - next % 32 : 8);
        const u32 bits = word(next / 32) >> next % 32 & low_bits(count);
        code |= table[bits] << length, length += count + __popc(bits), next += count;
        if (next + 1 < now_reached) put(code, length), code = length = 0;
      }
      const u32 closes = now_reached > reached && more;
      put(code | closes << length, length + 2 * closes);
    }
    reached = now_reached;
  }

  // Adds the code, up to position `end`, to a stream that starts as zeros. Words that neighbours share are merged.
  DEVICE void copy_out(u32 *stream, u64 start, u32 end) {
    words[at / 32] = pending;
    const u32 begin = start % 128;
    u32 *const out = stream + start / 128 * 4;
    for (u32 word = 0; 32 * word < end; word += 4) {
      if (32 * word >= begin && 32 * word + 128 <= end) {
        *(uint4 *)(out + word) = {words[word], words[word + 1], words[word + 2], words[word + 3]};
        continue;
      }
      for (u32 part = max(word, begin / 32); part < word + 4 && 32 * part < end; part++) {
        atomicOr(out + part, words[part] & low_bits(end - 32 * part));
      }
    }
  }
};

// Finds a block through its chunk's block index, which src/codec/index.rs builds and describes.
#pragma once
#include "basics.cuh"

constexpr u32 INDEX_GROUP = 16;

// A block's place in its stream, in bits.
struct BlockPlace {
  u64 start;
  u32 length;
};

// The lengths are read four to a word. They are summed two at a time, in the halves of a 64-bit word.
DEVICE BlockPlace look_up(const u64 *index_dev, u32 blocks, u32 block) {
  constexpr u64 EVEN_LENGTHS = 0x0000ffff0000ffff;
  const u32 group = block / INDEX_GROUP;
  const u64 *const lengths = index_dev + (blocks - 1) / INDEX_GROUP + group * (INDEX_GROUP / 4);
  const u32 own_word = block % INDEX_GROUP / 4;
  const u32 own_shift = 16 * (block % 4);
  const u64 own = __ldg(lengths + own_word);

  u64 sums = 0;
  UNROLLED for (u32 word = 0; word < INDEX_GROUP / 4; word++) {
    u64 earlier = word < own_word ? __ldg(lengths + word) : 0;
    if (word == own_word) earlier = own & ((u64(1) << own_shift) - 1);
    sums += (earlier & EVEN_LENGTHS) + (earlier >> 16 & EVEN_LENGTHS);
  }
  const u64 group_start = group ? __ldg(index_dev + group - 1) : 0;
  return {group_start + u32(sums) + (sums >> 32), u16(own >> own_shift)};
}

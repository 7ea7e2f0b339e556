// Turns the notes that a walk of scan.cuh has left into its blocks' offsets.
//
// One lane wrote the notes, but a whole warp reads them, a lane for each. Neighbouring lanes then
// write neighbouring offsets, which memory takes far faster than scattered ones.
#pragma once
#include "basics.cuh"

// A note is one block's length less one, or a *run* of short blocks that have the same length:
//
//   bit    15   14 ... 6          5 ... 0
//          1    length less one   count
struct Run {
  static constexpr u32 MARK = 0x8000;
  static constexpr u32 COUNT_BITS = 6;
  static constexpr u32 MOST_BLOCKS = 32;
  static constexpr u32 MOST_LENGTH = 512;

  u32 count, length;

  static DEVICE Run noted(u32 note) {
    if (note < MARK) return {1, note + 1};
    return {note & low_bits(COUNT_BITS), ((note - MARK) >> COUNT_BITS) + 1};
  }

  DEVICE u32 note() const { return MARK | (length - 1) << COUNT_BITS | count; }
};

// One walk's notes.
struct Notes {
  const u16 *first;
  u32 stride;
  u32 count;

  DEVICE Notes of_lane(u32 lane) const {
    return {(const u16 *)__shfl_sync(ALL_LANES, u64(first), lane), __shfl_sync(ALL_LANES, stride, lane),
            __shfl_sync(ALL_LANES, count, lane)};
  }
};

// The offsets that are left to write for one walk.
struct Marks {
  u64 *offsets; // the task's
  u32 block;    // the next to get its offset
  u32 end;      // the block after the walk's last
  u64 at;       // where `block` starts

  DEVICE bool are_left() const { return block < end; }

  DEVICE Marks of_lane(u32 lane) const {
    return {(u64 *)__shfl_sync(ALL_LANES, u64(offsets), lane), __shfl_sync(ALL_LANES, block, lane),
            __shfl_sync(ALL_LANES, end, lane), __shfl_sync(ALL_LANES, at, lane)};
  }
};

// A count of blocks and one of their bits, in one word so that they are summed together. It has
// room for 32 notes.
struct Stretch {
  static constexpr u32 BLOCKS_AT = 21;

  u32 word;

  static DEVICE Stretch of(Run run) { return {run.count << BLOCKS_AT | run.count * run.length}; }

  DEVICE u32 blocks() const { return word >> BLOCKS_AT; }
  DEVICE u32 bits() const { return word & low_bits(BLOCKS_AT); }
};

// Writes the offsets that the notes give, and returns what is left. All lanes must call it, with
// the same arguments.
DEVICE Marks mark_from_notes(Notes notes, Marks marks) {
  const u32 lane = threadIdx.x % 32;
  ROLLED for (u32 first = 0; first < notes.count && marks.are_left(); first += 32) {
    // A run of no blocks fills up the last round.
    const u32 row = first + lane;
    const Run run = Run::noted(row < notes.count ? notes.first[row * notes.stride] : Run::MARK);
    const Stretch own = Stretch::of(run);
    const Stretch before = {running_sum(own.word, lane, ~0u) - own.word};
    const u32 block = marks.block + before.blocks();
    const u64 at = marks.at + before.bits();
    const u32 wanted = min(run.count, max(i32(marks.end - block), 0));
    ROLLED for (u32 nth = 0; nth < wanted; nth++) marks.offsets[block + nth] = at + nth * run.length;

    // Go on from the end of the last block that was wanted, which may be inside a run.
    const u32 last = 31 - __clz(__ballot_sync(ALL_LANES, wanted > 0));
    const Stretch passed = {__shfl_sync(ALL_LANES, before.word + Stretch::of({wanted, run.length}).word, last)};
    marks.block += passed.blocks();
    marks.at += passed.bits();
  }
  return marks;
}

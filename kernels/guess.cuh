// Guesses where a block starts, somewhere in the middle of a variable-rate stream.
//
// Neighbouring blocks have like heads, and a parse from a wrong bit ends on a random one. So a guess is the end of a
// chain of blocks whose heads are too alike for chance.
#pragma once
#include "cursor.cuh"

constexpr u64 NOWHERE = ~0ull;

// Starts empty.
struct Range {
  i32 least = 1 << 20, most = -(1 << 20);

  DEVICE bool is_empty() const { return least > most; }
  DEVICE bool has(i32 value) const { return value >= least && value <= most; }
  DEVICE Range operator|(Range other) const { return {min(least, other.least), max(most, other.most)}; }
  DEVICE Range operator&(Range other) const { return {max(least, other.least), min(most, other.most)}; }
};

template <int WIDTH, int RANK> struct Guesser {
  static constexpr i32 EXPONENT_BITS = Cell<WIDTH>::EXPONENT_BITS, COUNT_BITS = Cell<WIDTH>::COUNT_BITS,
                       IMPLAUSIBLE = 1 << 20;
  // Evidence is counted in bits of unlikeliness. Effort is counted in words searched; a candidate costs this many.
  static constexpr i32 EVIDENCE = 12, ROUND = 16;

  // What says most about whether a block starts with `bits`: a float block's exponent, or an integer block's empty
  // planes. Floats that are coded as integers nearly always need every plane, and then give UNSCALED.
  static DEVICE i32 signature(const Coding &coding, Head head, u32 bits) {
    if (!coding.is_float) return trailing_zeros(bits >> head.bits);
    return head.exponent == UNSCALED && head.planes < WIDTH ? IMPLAUSIBLE : head.exponent;
  }

  // The signatures to expect with nothing known of the data. Few ask for a tolerance finer than their type.
  static DEVICE Range any_signature(const Coding &coding) {
    constexpr i32 HIGHEST = 2 * Cell<WIDTH>::BIAS + 1;
    if (!coding.is_float) return {2, 32};
    const i32 lowest = coding.min_exp + Cell<WIDTH>::BIAS - 2 * RANK - 1;
    return lowest <= 0 || lowest > HIGHEST ? Range{1, HIGHEST} : Range{lowest, min(lowest + WIDTH + 8, HIGHEST)};
  }

  // The part of `any` that is not far from the stream's first head, if that has an exponent.
  static DEVICE Range like_first(const Coding &coding, const Task &task, Range any) {
    const i32 first = read_head<WIDTH, RANK>(coding, task.stream_dev[0]).exponent;
    return any.has(first) ? Range{first - 15, first + 16} & any : any;
  }

  // Which of the 32 positions in `low` have a number in `range` after `skip` bits. It compares a digit at a time.
  template <int DIGITS> static DEVICE u32 have_number(u32 low, u32 high, u32 skip, Range range) {
    u32 above = ~0u, below = ~0u;
    UNROLLED for (int digit = 0; digit < DIGITS; digit++) {
      const u32 bits = __funnelshift_r(low, high, skip + digit);
      const u32 least = -(range.least >> digit & 1), most = -(range.most >> digit & 1);
      above = (bits & above) | (~least & (bits | above)), below = (~bits & below) | (most & (~bits | below));
    }
    return range.is_empty() ? 0 : above & below;
  }

  // Which of the 32 positions in `low` have a signature in `range`, and if they are reversible floats, enough planes.
  static DEVICE u32 candidates(const Coding &coding, u32 low, u32 high, Range range, i32 least_planes) {
    u32 found = 0;
    if (!coding.is_float) {
      ROLLED for (u32 at = 0; at < 32; at++) {
        const u32 bits = __funnelshift_r(low, high, at);
        found |= u32(range.has(signature(coding, read_head<WIDTH, RANK>(coding, bits), bits))) << at;
      }
      return found;
    }
    found = low & have_number<EXPONENT_BITS>(low, high, 1 + coding.reversible, range);
    if (!coding.reversible) return found;
    const u32 unscaled = __funnelshift_r(low, high, 1);
    found &= ~unscaled & have_number<COUNT_BITS>(low, high, 2 + EXPONENT_BITS, {least_planes, WIDTH - 1});
    return found | (low & unscaled & have_number<COUNT_BITS>(low, high, 2, {WIDTH - 1, WIDTH - 1}));
  }

  // Tries the candidates in every `team`th word from `word` to `end`, for a bounded time, or until another lane of its
  // team has a guess. Returns its own, and leaves the signatures of that chain in `seen`. All lanes must call it.
  static DEVICE u64 search(Cursor<WIDTH, RANK> &cursor, const Task &task, u64 word, u64 end, u32 team, Range range,
                           u32 step, Range &seen) {
    const Coding &coding = cursor.coding;
    const u32 teammates = low_bits(team) << (threadIdx.x % 32 & -team);
    // The wider the range, the more false candidates there are to outdo.
    const i32 vagueness = 32 - __clz(max(range.most - range.least, 0)), in_range = EXPONENT_BITS - vagueness;
    const i32 needed = EVIDENCE + vagueness;
    // A long block has more false candidates in it. It also has at least as many planes as bits per value, which the
    // last steps do not count on, since a stream may have thin parts.
    const i32 mean_bits = min(float(task.stream_bits) / coding.blocks, float(coding.coded_bits));
    const i32 least_planes = step < 6 ? (mean_bits >> 2 * RANK) * 7 / 8 : 0, rounds = step % 3 ? 8 + step % 3 * 2 : 32;
    i32 effort = ROUND * (rounds + rounds * mean_bits / 1024), evidence = 0, previous = 0;
    u32 untried = 0;
    u64 guess = NOWHERE;
    bool on_chain = false;
    word -= team;
    // Each round takes one block of one chain, so that the lanes stay together.
    while (true) {
      if (__ballot_sync(ALL_LANES, guess != NOWHERE) & teammates) effort = 0;
      if (!__any_sync(ALL_LANES, effort > 0)) return guess;
      while (!on_chain && !untried && effort > 0) {
        word += team, effort = word < end ? effort - 1 : 0;
        if (effort > 0)
          untried =
              candidates(coding, __ldg(task.stream_dev + word), __ldg(task.stream_dev + word + 1), range, least_planes);
      }
      if (effort <= 0) continue;
      if (!on_chain) {
        cursor.seek(task, 32 * word + trailing_zeros(untried));
        untried &= untried - 1, evidence = 0, seen = Range();
      }
      u32 bits = cursor.peek();
      const Head head = read_head<WIDTH, RANK>(coding, bits);
      i32 found = signature(coding, head, bits);
      if (found >= 0) previous = found, seen = seen | Range{found, found};
      cursor.pass_block(head);
      effort -= on_chain ? ROUND / 4 : ROUND;

      u32 empty = 0;
      while (cursor.position() < task.stream_bits && empty < 2048 && cursor.empty_blocks(bits = cursor.peek())) {
        cursor.at += trailing_zeros(bits), empty += trailing_zeros(bits);
      }
      const Head next = read_head<WIDTH, RANK>(coding, bits);
      found = signature(coding, next, bits);
      const bool is_thin = coding.is_float && coding.reversible && found >= 0 && next.planes <= least_planes;
      const bool is_first = seen.is_empty();
      const i32 apart = found >= 0 && !is_first ? abs(found - previous) : IMPLAUSIBLE;
      const i32 likeness = max(apart <= 7 ? EXPONENT_BITS - 3 - (apart > 3) : -1,
                               range.has(found) && (is_first || in_range >= 3) ? in_range : -1);
      const i32 gained = cursor.position() >= task.stream_bits || found == IMPLAUSIBLE || is_thin ? -1
                         : !coding.is_float  ? (apart <= 3 && found ? min(min(found, previous), 6) : -1)
                         : found == EMPTY    ? 0
                         : found == UNSCALED ? 4 + !empty
                         : likeness >= 0     ? likeness + !empty
                                             : -1;
      on_chain = gained >= 0, evidence += gained;
      if (evidence >= needed) guess = cursor.position();
    }
  }

  // Shares the warp's lanes among the segments of the `owners`, which get what is found in `guess`. Returns the range
  // of all signatures met on the way.
  static DEVICE Range search_for(u32 owners, Cursor<WIDTH, RANK> &cursor, const Task *tasks, u32 index, u32 segment,
                                 Range range, u32 step, u64 &guess) {
    const u32 lane = threadIdx.x % 32, team = 32 >> (32 - __clz(__popc(owners) - 1));
    u32 later = owners;
    for (u32 earlier = lane / team; earlier > 0; earlier--) later &= later - 1;
    const Task &task = tasks[__shfl_sync(ALL_LANES, index, trailing_zeros(later))];
    const u64 begin = u64(__shfl_sync(ALL_LANES, segment, trailing_zeros(later))) * (task.segment_bits / 32);
    const u64 end = later ? min(begin + task.segment_bits / 32, task.stream_bits / 32) : 0;
    Range seen;
    const u64 found = search(cursor, task, begin + lane % team, end, team, range, step, seen);

    const u32 own_team = low_bits(team) << team * __popc(owners & low_bits(lane)) % 32;
    const u32 finders = __ballot_sync(ALL_LANES, found != NOWHERE) & own_team;
    const u64 theirs = __shfl_sync(ALL_LANES, found, trailing_zeros(finders));
    if (finders && (owners >> lane & 1)) guess = theirs;
    if (found == NOWHERE) seen = Range();
    UNROLLED for (u32 apart = 1; apart < 32; apart *= 2) {
      seen = seen | Range{__shfl_xor_sync(ALL_LANES, seen.least, apart), __shfl_xor_sync(ALL_LANES, seen.most, apart)};
    }
    return seen;
  }

  // Guesses once in the segment of each lane that `wants` it. All lanes must call it.
  //
  // With nothing known of the data, half of all positions are candidates. So the whole warp first searches one segment.
  // Then each lane looks in its own for heads like those found, and last the lanes that are done help the rest, with a
  // wider range. If the data changes so much that neighbouring segments still have no guess, that is repeated.
  static DEVICE u64 guess(Cursor<WIDTH, RANK> &cursor, const Task *tasks, u32 index, u32 segment, bool wants) {
    const Coding &coding = cursor.coding;
    const Range any = any_signature(coding);
    Range range = any;
    u64 guess = NOWHERE;
    u32 scouted = 0;
    ROLLED for (u32 step = 0; step < 9; step++) {
      const u32 stage = step % 3;
      u32 owners = __ballot_sync(ALL_LANES, wants && guess == NOWHERE);
      if (stage == 0) {
        owners &= (step ? owners << 1 : owners) & ~scouted;
        if (!owners) break;
        const u32 scout = trailing_zeros(owners >> 16 ? owners & 0xffff0000 : owners);
        owners = 1 << scout, scouted |= owners;
        range = step > 3 ? any : like_first(coding, tasks[__shfl_sync(ALL_LANES, index, scout)], any);
      }
      // Floats that are coded as integers are candidates whatever the range.
      if (!owners || (range.is_empty() && !(coding.is_float && coding.reversible))) continue;
      const Range seen = search_for(owners, cursor, tasks, index, segment, range, step, guess);
      const i32 margin = stage ? 3 : 2;
      range = stage ? range | seen : seen;
      range = Range{range.least - margin, range.most + margin} & any;
    }
    return guess;
  }
};

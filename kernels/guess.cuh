// Guesses where a block starts, somewhere in the middle of a variable-rate stream.
//
// Nothing marks a block's start, and any bits parse as a block. But neighbouring blocks have like
// signatures (signature.cuh), while a parse from a wrong bit ends on a random one. So:
//
//   1. Find a *candidate*, a position whose signature is in the range that is expected. A lossy block
//      may have to be *calm* too, as most are.
//   2. Pass the block there and look at the next head, again and again. These blocks are a *chain*.
//   3. Each head that fits adds *evidence* (chain.cuh), counted in bits: n bits for a fit that random
//      bits would give about once in 2^n times. A head that does not fit breaks the chain; go to 1.
//   4. With enough evidence, the guess is where the chain has got to. Its end is safer than its
//      start, since a false chain may fall onto a true block, and a true one never leaves them.
//
//   stream     ...|   block    |  block  |   block   |  block  |   block   |...
//   1st chain       ^-------x                       an exponent far from the first: broken
//   2nd chain                  ^-------->^---------->^-------->^
//   evidence                   0         6           12        18, which is enough: the guess
//
// Each false candidate costs the parse of a block, and with nothing known of the data, up to half
// of all positions are candidates. So the lanes of a warp, which have a segment each, learn
// the range together. Every search shares all 32 lanes, in equal *teams*, among the
// segments that it is for:
//
//   stage    is for                  expects                          tries for each lane
//   SCOUT    one segment             a wide range                     32
//   SPREAD   all without a guess     what the scout's chains met      10
//   HELP     those still without     that and what SPREAD met, wider  12
//
// Where the data changes so much that two segments in a row are left without a guess, the three
// stages are repeated from one of those, up to PASSES times in all. Heads on the grid are so rare
// by chance that quantized data needs no scout, and one pass. Effort is bounded, so a
// segment may get no guess, or a wrong one. scan.cuh needs neither for its result: all weights
// here bear on speed only.
#pragma once
#include "chain.cuh"
#include "cursor.cuh"

// In place of a position in a stream.
constexpr u64 NOWHERE = ~0ull;

// Every function here that searches must be called by all lanes of a warp.
template <int WIDTH, int RANK> struct Guesser {
  typedef Signature<WIDTH, RANK> Signatures;

  enum Stage : u32 { SCOUT, SPREAD, HELP, STAGES };
  static constexpr u32 PASSES = 3;

  // One stage of one pass.
  struct Step {
    u32 number;

    DEVICE u32 stage() const { return number % STAGES; }
    DEVICE bool in_first_pass() const { return number < STAGES; }
    // The last pass drops what the others assume: that blocks are calm, and not thin.
    DEVICE bool in_last_pass() const { return number >= (PASSES - 1) * STAGES; }

    // How many candidates a lane can afford to try, where blocks are short.
    DEVICE i32 tries() const {
      if (stage() == SCOUT) return 32;
      if (stage() == SPREAD) return 10;
      return 12;
    }
  };

  // The words in which a lane looks for candidates: every `team`th from `first`, up to `end`.
  struct Share {
    u64 first;
    u64 end;
    u32 team; // how many lanes share the segment, a power of two
  };

  // The evidence for a guess, if one signature alone is expected.
  static constexpr i32 EVIDENCE = 12;

  // Effort is counted in words searched for candidates. A chain that goes on is likely to be true,
  // so its later blocks are charged less than its first.
  static constexpr i32 CANDIDATE_COST = 16;
  static constexpr i32 LATER_BLOCK_COST = 4;
  // A long block has more false candidates in it, so the tries are given again for
  // each so many bits.
  static constexpr i32 LONG_BLOCK_BITS = 1024;
  // And they are multiplied by this where blocks have false starts inside them.
  static constexpr i32 FALSE_START_FACTOR = 3;
  // About the most empty blocks that one turn passes, since the other lanes wait for it.
  static constexpr u32 MOST_EMPTY = 2048;
  // The same for blocks of zero integers, which are passed one by one.
  static constexpr u32 MOST_ZERO_BLOCKS = 64;

  // Lossy integers have no head, and their large blocks hold runs of zeros that look like empty planes.
  static DEVICE bool has_false_starts(const Coding &coding) {
    return !coding.is_float && !coding.reversible && RANK >= 3;
  }

  // Asking for calm blocks costs some true candidates, so it must sift out many false ones.
  static DEVICE bool calm_pays(const Coding &coding, Range expected) {
    // A range that is narrower than this has sifted out enough.
    constexpr i32 WIDE_DIGITS = Signatures::EXPONENT_BITS - 5;
    if (coding.reversible) return false;
    // The empty planes of 64-bit integers often reach past the bits that are looked at.
    return coding.is_float ? expected.digits() >= WIDE_DIGITS : WIDTH == 32;
  }

  // How far past the signatures met so far the next stage looks.
  static DEVICE i32 margin_after(const Coding &coding, Step step) {
    const bool after_scout = step.stage() == SCOUT;
    // Each further signature would add a candidate to every run of zeros.
    if (has_false_starts(coding)) return 0;
    // Calm floats have the fewest false candidates, and can afford more.
    if (coding.is_float && !coding.reversible) return after_scout ? 4 : 6;
    return after_scout ? 2 : 3;
  }

  // Follows chains from the candidates in `share`, until the effort is spent or a lane of the team
  // has a guess. Returns this lane's guess or NOWHERE, and leaves that guess's chain in `chain`.
  static DEVICE u64 search(Cursor<WIDTH, RANK> &cursor, const Task &task, Share share, Range expected, Step step,
                           Chain<WIDTH, RANK> &chain) {
    const Coding &coding = cursor.coding;
    const u32 teammates = low_bits(share.team) << (threadIdx.x % 32 & -share.team);
    // The wider the range, the more false candidates there are to outdo.
    const i32 needed = EVIDENCE + expected.digits();
    const i32 mean_bits = min(float(task.stream_bits) / coding.blocks, float(coding.coded_bits));
    // A float block has about as many planes as bits per value, or more. An integer block has
    // nearly all, unless its values share low zeros. One with clearly fewer is *thin*.
    const i32 bits_per_value = mean_bits >> 2 * RANK;
    const i32 usual_planes = coding.is_float ? bits_per_value : WIDTH;
    const bool on_grid = coding.grid_offset && step.in_first_pass();
    const i32 thin_planes = step.in_last_pass() || on_grid ? 0 : usual_planes * 7 / 8;
    const bool wants_calm = calm_pays(coding, expected) && !step.in_last_pass();
    const i32 tries = step.tries() * (has_false_starts(coding) ? FALSE_START_FACTOR : 1);

    i32 effort = CANDIDATE_COST * (tries + tries * mean_bits / LONG_BLOCK_BITS);
    u64 word = share.first - share.team;
    u32 untried = 0; // the candidates left in that word
    u64 guess = NOWHERE;
    // Each turn passes one block of one chain, so that the lanes stay together.
    while (true) {
      if (__ballot_sync(ALL_LANES, guess != NOWHERE) & teammates) effort = 0;
      if (!__any_sync(ALL_LANES, effort > 0)) return guess;

      // Without a chain, start one at the next candidate.
      while (!chain.is_alive && !untried && effort > 0) {
        word += share.team;
        effort = word < share.end ? effort - 1 : 0;
        if (effort > 0) {
          const u32 low = __ldg(task.stream_dev + word);
          const u32 high = __ldg(task.stream_dev + word + 1);
          untried = Signatures::candidates(coding, low, high, expected, thin_planes, on_grid);
          if (wants_calm && untried) untried &= Signatures::calm_starts(coding, low, high);
        }
      }
      if (effort <= 0) continue;
      if (!chain.is_alive) {
        cursor.seek(task, 32 * word + trailing_zeros(untried));
        untried &= untried - 1;
        chain.restart();
      }

      // Pass its block, and the empty ones after that, which say nothing.
      u32 bits = cursor.peek();
      const Head head = read_head<WIDTH, RANK>(coding, bits);
      chain.add(Signatures::of(coding, head, bits));
      cursor.pass_block(head, bits);
      effort -= chain.is_alive ? LATER_BLOCK_COST : CANDIDATE_COST;
      u32 empty = 0;
      while (cursor.position() < task.stream_bits && empty < MOST_EMPTY && cursor.empty_blocks(bits = cursor.peek())) {
        cursor.at += trailing_zeros(bits);
        empty += trailing_zeros(bits);
      }
      while (cursor.position() < task.stream_bits && empty < MOST_ZERO_BLOCKS &&
             Signatures::is_zero_block(coding, bits)) {
        cursor.at += Signatures::padded_zero_block_bits(coding);
        empty++;
        bits = cursor.peek();
      }

      // Judge the head that it has landed on.
      const Head next = read_head<WIDTH, RANK>(coding, bits);
      const i32 signature = Signatures::of(coding, next, bits);
      const bool counts_planes = coding.reversible && signature >= 0;
      const bool is_thin = counts_planes && next.planes <= thin_planes;
      i32 weight = chain.BROKEN;
      if (cursor.position() < task.stream_bits && !is_thin) {
        weight = chain.weigh(coding, signature, expected, empty > 0);
      }
      if (on_grid && weight >= 0) weight = chain.with_grid(coding, next, signature, weight);
      const bool may_be_false = has_false_starts(coding) && wants_calm && !(Signatures::calm_integers(bits) & 1);
      if (may_be_false) weight = min(weight, 0);
      chain.is_alive = weight >= 0;
      chain.evidence += weight;
      if (chain.evidence >= needed) guess = cursor.position();
    }
  }

  // Searches the segments of the lanes in `owners`, which get what is found in `guess`. Returns the
  // signatures of all chains that led to a guess. `index` and `segment` say which
  // is this lane's own.
  static DEVICE Range search_for(u32 owners, Cursor<WIDTH, RANK> &cursor, const Task *tasks, u32 index, u32 segment,
                                 Range expected, Step step, u64 &guess) {
    // The nth team works for the nth owner. The count of teams is rounded up to a power of two.
    const u32 lane = threadIdx.x % 32;
    const u32 team = 32 >> (32 - __clz(__popc(owners) - 1));
    u32 unserved = owners;
    for (u32 earlier = lane / team; earlier > 0; earlier--) unserved &= unserved - 1;
    const u32 owner = trailing_zeros(unserved);

    const Task &task = tasks[__shfl_sync(ALL_LANES, index, owner)];
    const u64 begin = u64(__shfl_sync(ALL_LANES, segment, owner)) * (task.segment_bits / 32);
    // A team that is left without an owner gets no words.
    const u64 end = unserved ? min(begin + task.segment_bits / 32, task.stream_bits / 32) : 0;
    Chain<WIDTH, RANK> chain;
    const u64 found = search(cursor, task, {begin + lane % team, end, team}, expected, step, chain);

    // Each owner takes the guess of the first lane in its team that has one.
    const u32 earlier_owners = __popc(owners & low_bits(lane));
    const u32 own_team = low_bits(team) << team * earlier_owners % 32;
    const u32 finders = __ballot_sync(ALL_LANES, found != NOWHERE) & own_team;
    const u64 theirs = __shfl_sync(ALL_LANES, found, trailing_zeros(finders));
    if (finders && (owners >> lane & 1)) guess = theirs;
    return over_warp(found == NOWHERE ? Range() : chain.seen);
  }

  // The least range that holds those of all lanes.
  static DEVICE Range over_warp(Range range) {
    UNROLLED for (u32 apart = 1; apart < 32; apart *= 2) {
      const i32 least = __shfl_xor_sync(ALL_LANES, range.least, apart);
      const i32 most = __shfl_xor_sync(ALL_LANES, range.most, apart);
      range = range | Range{least, most};
    }
    return range;
  }

  // The first of `lanes` in the warp's upper half, or else the first of all. Data from the middle
  // is the most like that of the other segments.
  static DEVICE u32 choose_scout(u32 lanes) {
    constexpr u32 UPPER_HALF = 0xffff0000;
    return trailing_zeros(lanes >> 16 ? lanes & UPPER_HALF : lanes);
  }

  // A guess for each lane that `wants` one, in or after that `segment` of task `index`; or NOWHERE.
  static DEVICE u64 guess(Cursor<WIDTH, RANK> &cursor, const Task *tasks, u32 index, u32 segment, bool wants) {
    const Coding &coding = cursor.coding;
    const Range any = Signatures::any(coding);
    Range expected = any;
    u64 guess = NOWHERE;
    u32 scouted = 0;
    ROLLED for (Step step = {0}; step.number < PASSES * STAGES; step.number++) {
      const bool is_scouting = step.stage() == SCOUT;
      u32 owners = __ballot_sync(ALL_LANES, wants && guess == NOWHERE);
      const bool on_grid = coding.grid_offset && step.in_first_pass();
      if (on_grid && is_scouting) continue;
      if (is_scouting) {
        // Segments of nothing but coast have no head on the grid. Only a chunk that H5Z-ZFP rewrote lacks them all.
        if (coding.grid_offset && __any_sync(ALL_LANES, guess != NOWHERE)) break;
        // A lone segment without a guess is left to the walk from the one before it.
        if (!step.in_first_pass()) owners &= owners << 1;
        owners &= ~scouted;
        if (!owners) break;
        const u32 scout = choose_scout(owners);
        owners = 1 << scout;
        scouted |= owners;
        expected = any;
        if (step.in_first_pass()) {
          const Task &task = tasks[__shfl_sync(ALL_LANES, index, scout)];
          expected = Signatures::like_first(coding, task, any);
        }
      }
      // Fill, and floats that are coded as integers, are candidates whatever the range.
      const bool has_candidates =
          !expected.is_empty() || coding.fill_exponent || (coding.is_float && coding.reversible);
      if (!owners || !has_candidates) continue;

      const Range seen = search_for(owners, cursor, tasks, index, segment, expected, step, guess);
      if (on_grid) continue;
      expected = is_scouting ? seen : expected | seen;
      expected = expected.widened(margin_after(coding, step)) & any;
      // If SPREAD has met no exponent, the scout was misled. Reversible blocks are too long to try HELP anyway.
      const bool was_misled = step.stage() == SPREAD && seen.is_empty();
      if (was_misled && coding.reversible && !step.in_last_pass()) step.number++;
    }
    return guess;
  }
};

// Finds where each block of a variable-rate stream starts. The stream has no index, so:
//
//   sample   reads a chunk's first blocks, to learn what heads to expect;
//   guess    finds in each segment of the stream an anchor: the end of several plausible blocks in a row;
//   walk     goes from each anchor, block by block, until it lands exactly on a later one;
//   resolve  follows those links from the stream's start, which proves every anchor on the way, and counts blocks;
//   mark     walks the proven links again, and writes the offsets.
//
// A wrong guess is walked past, and costs time only.
#pragma once
#include "parse.cuh"

struct Segment {
  u64 anchor;
  u64 stop;  // where its walk ended,
  u32 count; // after how many blocks,
  u32 next;  // and on whose anchor; or one of the constants below
  u32 first_block;
};

constexpr u32 STREAM_END = ~0u, GAVE_UP = ~0u - 1, UNPROVEN = ~0u;
constexpr u64 NO_ANCHOR = ~0ull;

struct Scan {
  Batch batch;
  Segment *segments_dev; // filled with ones before the first kernel
  Divisor segments;      // room for each task
  u32 searchers_log2;    // threads that look for each anchor
};

template <int WIDTH, int RANK> struct Scanner {
  static constexpr u32 SAMPLE = 16;
  // A guess needs heads that are together this many bits unlikely to occur by chance.
  static constexpr u32 EVIDENCE = 26;
  static constexpr i32 IMPLAUSIBLE = 1 << 20;

  const Coding &coding;
  const Task &task;
  Outcome &outcome;
  Segment *const segments;
  const u32 *const table;

  DEVICE Scanner(const Scan &scan, u32 index, const u32 *table)
      : coding(scan.batch.coding), task(scan.batch.tasks_dev[index]), outcome(scan.batch.outcomes_dev[index]),
        segments(scan.segments_dev + u64(index) * scan.segments.value), table(table) {}

  // Every thread of the block must call it.
  static DEVICE const u32 *shared_table() {
    __shared__ __align__(16) u32 table[RUN_TABLE_SIZE];
    share_table<RUN_TABLE_SIZE>(table, RUN_TABLE.entries);
    return table;
  }

  DEVICE u32 bits_at(u64 at) const { return peek(task.stream_dev + at / 32, at % 32); }

  DEVICE u64 block_end(u64 at) const {
    Parser<WIDTH, RANK, const u32 *> parser(coding, task.stream_dev + at / 32, at % 32, table);
    parser.skip_planes();
    return at + max(parser.at - u32(at % 32), coding.min_bits);
  }

  // How many one-bit blocks start at the low end of `bits`.
  DEVICE u32 empty_blocks(u32 bits) const { return coding.is_float && coding.min_bits == 1 ? trailing_zeros(bits) : 0; }

  // What says most about whether a block starts here: a float block's exponent, or an integer block's empty planes.
  DEVICE i32 signature(u32 bits) const {
    const Head head = read_head<WIDTH, RANK>(coding, bits);
    if (!coding.is_float) return trailing_zeros(bits >> head.bits);
    // Floats that are coded as integers nearly always need every plane.
    return head.exponent == UNSCALED && head.planes < WIDTH ? IMPLAUSIBLE : head.exponent;
  }

  static DEVICE bool is_within(i32 found, i32 least, i32 most) {
    return found == UNSCALED || (found >= max(least, 0) && found <= most);
  }

  static DEVICE void sample(const Scan &scan) {
    const u32 *const table = shared_table();
    if (global_thread() >= scan.batch.tasks) return;
    const Scanner self(scan, global_thread(), table);
    i32 least = IMPLAUSIBLE, most = -IMPLAUSIBLE;
    u32 seen = 0, total = 0;
    u64 at = 0;
    for (u32 step = 0; seen < SAMPLE && step < 16 * SAMPLE && at < self.task.stream_bits; step++) {
      const u32 bits = self.bits_at(at), empty = self.empty_blocks(bits);
      const i32 found = self.signature(bits);
      const u64 end = empty ? at + empty : self.block_end(at);
      if (found >= 0 && found != IMPLAUSIBLE) least = min(least, found), most = max(most, found);
      if (found != EMPTY) seen++, total += end - at;
      at = end;
    }
    // With nothing to go by, expect values near 1.
    if (least > most) least = most = Cell<WIDTH>::BIAS;
    self.outcome = {NO_ANCHOR, least, most, total / max(seen, 1u), 0};
    self.segments[0].anchor = 0;
  }

  static DEVICE void guess(const Scan &scan) {
    const u32 *const table = shared_table();
    const u32 searchers = 1 << scan.searchers_log2;
    u32 index = global_thread() >> scan.searchers_log2;
    const u32 segment = scan.segments.split(index);
    if (index >= scan.batch.tasks) return;
    const Scanner self(scan, index, table);
    if (segment == 0 || segment >= self.task.segments) return;
    volatile u64 &anchor = self.segments[segment].anchor;

    const u64 begin = u64(segment) * self.task.segment_bits;
    const i32 least = self.outcome.least, most = self.outcome.most;
    // The range of plausible heads widens after each stretch that should have held a few.
    const u32 stretch = 3 * max(max(self.outcome.mean_bits, u32(self.task.stream_bits / self.coding.blocks)), 16u);
    const u32 reach = min(self.task.segment_bits, max(4 * stretch, self.coding.coded_bits));
    const u32 loose_evidence = max(Cell<WIDTH>::EXPONENT_BITS - (32 - __clz(most - least + 4)), 1);

    // Each round tests one block of one chain, so that the lanes of a warp stay together.
    u32 span = 32 * (global_thread() % searchers - searchers), candidates = 0, evidence = 0;
    i32 previous = 0;
    u64 at = NO_ANCHOR;
    while (anchor == NO_ANCHOR) {
      if (at == NO_ANCHOR && !candidates) {
        span += 32 * searchers;
        if (span >= reach) break;
        const i32 margin = self.coding.is_float ? 2 << 2 * min(span / stretch, 3u) : 1 + span / stretch;
        const u32 low = self.bits_at(begin + span), high = self.bits_at(begin + span + 32);
        _Pragma("unroll 8") for (u32 bit = 0; bit < 32; bit++) {
          candidates |= u32(is_within(self.signature(__funnelshift_r(low, high, bit)), least - margin, most + margin))
                        << bit;
        }
      }
      if (at == NO_ANCHOR && candidates) {
        at = begin + span + trailing_zeros(candidates), candidates &= candidates - 1;
        previous = self.signature(self.bits_at(at)), evidence = 0;
      }
      if (at == NO_ANCHOR) continue;

      at = self.block_end(at);
      for (u32 empty = 32, words = 0; empty == 32 && words < 64 && at < self.task.stream_bits; words++) {
        at += empty = self.empty_blocks(self.bits_at(at));
      }
      if (at >= self.task.stream_bits) {
        at = NO_ANCHOR;
        continue;
      }
      const i32 found = self.signature(self.bits_at(at));
      const bool is_near = is_within(found, previous - 3, previous + 3) && found != IMPLAUSIBLE;
      if (!is_near && found != EMPTY && !is_within(found, least - 2, most + 2)) {
        at = NO_ANCHOR;
        continue;
      }
      evidence += found == EMPTY          ? 1
                  : !self.coding.is_float ? max(min(found, 3), 1)
                  : is_near               ? Cell<WIDTH>::EXPONENT_BITS - 3
                                          : loose_evidence;
      previous = found == EMPTY ? previous : found;
      if (evidence >= EVIDENCE) anchor = at;
    }
  }

  // A segment where nothing was found is entered at its start, which is right inside a run of empty blocks.
  DEVICE u64 anchor_of(u32 segment) const {
    const u64 anchor = segments[segment].anchor;
    return anchor == NO_ANCHOR ? u64(segment) * task.segment_bits : anchor;
  }

  // Goes on from `at` after `count` blocks. Unless `is_proven`, it gives up on a chain that looks like noise.
  DEVICE void walk_from(u32 segment, u64 at, u32 count, bool is_proven) const {
    u32 next = segment + 1, seen = 0, odd = 0;
    i32 previous = 0;
    u64 target = next < task.segments ? anchor_of(next) : NO_ANCHOR;
    while (true) {
      while (target < at) target = ++next < task.segments ? anchor_of(next) : NO_ANCHOR;
      if (target == at) break;
      const bool ended = at >= task.stream_bits || count >= coding.blocks;
      if (ended || (!is_proven && odd > 8 && 2 * odd > seen && next > segment + 1)) {
        next = ended ? STREAM_END : GAVE_UP;
        break;
      }
      u32 bits = bits_at(at);
      const u32 empty = min(u64(empty_blocks(bits)), target - at);
      if (empty) {
        at += empty, count += empty;
        if (empty == 32 || at == target || at >= task.stream_bits) continue;
        bits = bits_at(at);
      }
      const i32 found = signature(bits);
      const bool is_near = coding.is_float && is_within(found, previous - 8, previous + 8);
      odd += found != EMPTY && !is_near && !is_within(found, outcome.least - 4, outcome.most + 4);
      seen++, previous = found;
      at = block_end(at), count++;
    }
    segments[segment].stop = at, segments[segment].count = count, segments[segment].next = next;
  }

  static DEVICE void walk(const Scan &scan) {
    const u32 *const table = shared_table();
    u32 index = global_thread();
    const u32 segment = scan.segments.split(index);
    if (index >= scan.batch.tasks) return;
    const Scanner self(scan, index, table);
    if (segment < self.task.segments) self.walk_from(segment, self.anchor_of(segment), 0, segment == 0);
  }

  // A warp for each task. It takes up to 32 links at a step, for as long as each leads to the segment after it.
  static DEVICE void resolve(const Scan &scan) {
    const u32 *const table = shared_table();
    const u32 index = global_thread() / 32, lane = threadIdx.x % 32;
    if (index >= scan.batch.tasks) return;
    const Scanner self(scan, index, table);
    u64 total = 0;
    for (u32 first = 0; first != STREAM_END && total < self.coding.blocks;) {
      Segment &own = self.segments[min(first + lane, self.task.segments - 1)];
      const u32 breaks = __ballot_sync(ALL_LANES, own.next != first + lane + 1),
                last = min(trailing_zeros(breaks), 31u);
      if (lane == last && own.next == GAVE_UP) self.walk_from(first + lane, own.stop, own.count, true);
      const u64 count = lane <= last ? own.count : 0;
      u64 sum = count;
      UNROLLED for (u32 distance = 1; distance < 32; distance *= 2) {
        const u64 earlier = __shfl_up_sync(ALL_LANES, sum, distance);
        if (lane >= distance) sum += earlier;
      }
      if (lane <= last && total + sum - count < self.coding.blocks) own.first_block = total + sum - count;
      total += __shfl_sync(ALL_LANES, sum, last);
      first = __shfl_sync(ALL_LANES, lane == last ? own.next : 0, last);
    }
  }

  static DEVICE void mark(const Scan &scan) {
    const u32 *const table = shared_table();
    u32 index = global_thread();
    const u32 segment = scan.segments.split(index);
    if (index >= scan.batch.tasks) return;
    const Scanner self(scan, index, table);
    u32 block = self.segments[segment].first_block;
    if (block == UNPROVEN) return;
    const u32 end = min(u64(block) + self.segments[segment].count, u64(self.coding.blocks));
    u64 *const offsets = scan.batch.offsets(index), at = self.anchor_of(segment);
    while (block < end) {
      const u32 empty = min(self.empty_blocks(self.bits_at(at)), end - block);
      for (u32 left = empty; left > 0; left--) offsets[block++] = at++;
      if (block < end && empty < 32) offsets[block++] = at, at = self.block_end(at);
    }
    if (end == self.coding.blocks) self.outcome.end = offsets[end] = at;
  }
};

#define SCAN_KERNELS(WIDTH, RANK)                                                                                      \
  KERNEL(sample_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::sample)                                                  \
  KERNEL(guess_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::guess)                                                    \
  KERNEL(walk_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::walk)                                                      \
  KERNEL(resolve_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::resolve)                                                \
  KERNEL(mark_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::mark)

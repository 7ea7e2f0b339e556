// Finds where each block of a variable-rate stream starts. The stream has no index, so it is cut into segments, and:
//
//   guess    finds in each segment an anchor, where a block probably starts;
//   walk     goes from each anchor, block by block, until it lands exactly on a later one;
//   resolve  follows those links from the stream's start, which proves every anchor on the way, and counts blocks;
//   mark     walks the proven links again, and writes the offsets.
//
// A wrong guess is walked past, and costs time only.
#pragma once
#include "guess.cuh"

struct Segment {
  u64 anchor;
  u64 stop;  // where its walk ended,
  u32 count; // after how many blocks,
  u32 next;  // and on whose anchor; or one of the constants below
  u32 first_block;
};

constexpr u32 STREAM_END = ~0u, GAVE_UP = ~0u - 1, UNPROVEN = ~0u;

struct Scan {
  Batch batch;
  Segment *segments_dev;
  Divisor segments; // room for each task
};

template <int WIDTH, int RANK> struct Scanner {
  const Coding &coding;
  const Task &task;
  Segment *const segments;
  Cursor<WIDTH, RANK> cursor;

  DEVICE Scanner(const Scan &scan, u32 index)
      : coding(scan.batch.coding), task(scan.batch.tasks_dev[index]),
        segments(scan.segments_dev + u64(index) * scan.segments.value), cursor(coding) {}

  static DEVICE void guess(const Scan &scan) {
    u32 index = global_thread();
    const u32 segment = scan.segments.split(index);
    const bool has_room = index < scan.batch.tasks;
    index = has_room ? index : 0;
    Scanner self(scan, index);
    const bool wants = has_room && segment > 0 && segment < self.task.segments;
    // A long run of zeros is most likely one of empty blocks, which can be entered anywhere.
    const u64 begin = u64(segment) * self.task.segment_bits;
    u32 zeros = 0;
    while (wants && zeros < 8 && self.cursor.empty_blocks(self.task.stream_dev[begin / 32 + zeros]) == 32) zeros++;
    u64 anchor = Guesser<WIDTH, RANK>::guess(self.cursor, scan.batch.tasks_dev, index, segment, wants && zeros < 8);
    if (segment == 0 || (anchor == NOWHERE && zeros > 0)) anchor = begin;
    if (has_room) self.segments[segment] = {anchor, 0, 0, STREAM_END, UNPROVEN};
    if (has_room && segment == 0) scan.batch.outcomes_dev[index] = {NOWHERE, 0};
  }

  // Goes on from `at` after `count` blocks. Unless `is_proven`, it gives up on a chain that looks like noise.
  DEVICE void walk_from(u32 segment, u64 at, u32 count, bool is_proven) {
    const u64 doubt_from = is_proven ? NOWHERE : at + task.segment_bits;
    u32 next = segment;
    i32 previous = 0, doubt = 0;
    u64 target = NOWHERE;
    for (cursor.seek(task, at);; at = cursor.position()) {
      while ((target < at || target == NOWHERE) && next < task.segments) {
        target = ++next < task.segments ? segments[next].anchor : NOWHERE;
      }
      if (target == at) break;
      const bool ended = at >= task.stream_bits || count >= coding.blocks;
      if (ended || (doubt > 8 && at > doubt_from)) {
        next = ended ? STREAM_END : GAVE_UP;
        break;
      }
      u32 bits = cursor.peek();
      // Empty blocks are passed here as far as nothing else can happen among them.
      for (u32 empty; count < coding.blocks &&
                      (empty = min(u64(cursor.empty_blocks(bits)), min(target, task.stream_bits) - at));) {
        cursor.at += empty, at += empty, count += empty, bits = cursor.peek();
      }
      if (at == target || at == task.stream_bits || count >= coding.blocks) continue;
      const Head head = read_head<WIDTH, RANK>(coding, bits);
      const i32 found = Guesser<WIDTH, RANK>::signature(coding, head, bits);
      const bool is_odd = coding.is_float ? abs(found - previous) > 12 : found < 2;
      if (found >= 0) doubt = max(doubt + (is_odd ? 1 : -1), 0), previous = found;
      cursor.pass_block(head), count++;
    }
    segments[segment].stop = at, segments[segment].count = count, segments[segment].next = next;
  }

  static DEVICE void walk(const Scan &scan) {
    u32 index = global_thread();
    const u32 segment = scan.segments.split(index);
    if (index >= scan.batch.tasks) return;
    Scanner self(scan, index);
    const u64 anchor = self.segments[segment].anchor;
    if (anchor != NOWHERE) self.walk_from(segment, anchor, 0, segment == 0);
  }

  // A warp for each task, which takes its segments 32 at a time.
  static DEVICE void resolve(const Scan &scan) {
    const u32 index = global_thread() / 32, lane = threadIdx.x % 32;
    if (index >= scan.batch.tasks) return;
    Scanner self(scan, index);
    const auto segment = [&](u32 first) -> Segment & {
      return self.segments[min(first + lane, self.task.segments - 1)];
    };
    u64 total = 0;
    u32 reached = 0, coming_next = segment(0).next, coming_count = segment(0).count;
    for (u32 first = 0; reached != STREAM_END && total < self.coding.blocks; first += 32) {
      u32 next = coming_next, count = coming_count, proven = 0;
      coming_next = segment(first + 32).next, coming_count = segment(first + 32).count;
      const u32 breaks = __ballot_sync(ALL_LANES, next != first + lane + 1) | 1u << 31;
      while (reached - first < 32) {
        const u32 from = reached - first, last = from + trailing_zeros(breaks >> from);
        if (lane == last && next == GAVE_UP) {
          self.walk_from(first + lane, segment(first).stop, count, true);
          next = segment(first).next, count = segment(first).count;
        }
        proven |= low_bits(last + 1) & ~low_bits(from), reached = __shfl_sync(ALL_LANES, next, last);
      }
      const u64 own = proven >> lane & 1 ? count : 0;
      u64 sum = own;
      UNROLLED for (u32 distance = 1; distance < 32; distance *= 2) {
        const u64 earlier = __shfl_up_sync(ALL_LANES, sum, distance);
        if (lane >= distance) sum += earlier;
      }
      if (own && total + sum - own < self.coding.blocks) segment(first).first_block = total + sum - own;
      total += __shfl_sync(ALL_LANES, sum, 31);
    }
  }

  static DEVICE void mark(const Scan &scan) {
    u32 index = global_thread();
    const u32 segment = scan.segments.split(index);
    if (index >= scan.batch.tasks) return;
    Scanner self(scan, index);
    Cursor<WIDTH, RANK> &cursor = self.cursor;
    u32 block = self.segments[segment].first_block;
    if (block == UNPROVEN) return;
    const u32 end = min(u64(block) + self.segments[segment].count, u64(self.coding.blocks));
    u64 *const offsets = scan.batch.offsets(index);
    for (cursor.seek(self.task, self.segments[segment].anchor); block < end;) {
      u32 bits = cursor.peek();
      for (u32 empty; (empty = min(cursor.empty_blocks(bits), end - block)); bits = cursor.peek()) {
        for (; empty > 0; empty--) offsets[block++] = cursor.position(), cursor.at++;
      }
      if (block < end)
        offsets[block++] = cursor.position(), cursor.pass_block(read_head<WIDTH, RANK>(self.coding, bits));
    }
    if (end == self.coding.blocks) scan.batch.outcomes_dev[index].end = offsets[end] = cursor.position();
  }
};

#define SCAN_KERNELS(WIDTH, RANK)                                                                                      \
  KERNEL(guess_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::guess)                                                    \
  KERNEL(walk_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::walk)                                                      \
  KERNEL(resolve_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::resolve)                                                \
  KERNEL(mark_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::mark)

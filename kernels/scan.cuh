// Finds where each block of a variable-rate stream starts. The stream has no index, so it is cut into segments, and:
//
//   guess    finds in each segment an anchor, where a block probably starts;
//   walk     goes from each anchor, block by block, until it lands exactly on a later one, and notes their lengths;
//   resolve  follows those links from the stream's start, which proves every anchor on the way, and counts blocks;
//   mark     turns the proven walks' notes into offsets.
//
// A wrong guess is walked past, and costs time only.
#pragma once
#include "guess.cuh"

struct Segment {
  u64 anchor;
  u64 stop;  // where its walk ended,
  u32 count; // after how many blocks,
  u32 next;  // and on whose anchor; or one of the constants below
  u32 noted; // how many notes it left
  u32 first_block;
};

constexpr u32 STREAM_END = ~0u, GAVE_UP = ~0u - 1, UNPROVEN = ~0u;
// A note is a block's length less one, or this plus a count of one-bit blocks.
constexpr u32 EMPTY_RUN = 0x8000;

struct Scan {
  Batch batch;
  Segment *segments_dev;
  u16 *notes_dev;   // each task's are a table, with a column for each segment
  Divisor segments; // room for each task
  u32 notes;        // likewise
};

template <int WIDTH, int RANK> struct Scanner {
  const Coding &coding;
  const Task &task;
  Segment *const segments;
  u16 *const notes;
  const u32 note_room;
  Cursor<WIDTH, RANK> cursor;

  DEVICE Scanner(const Scan &scan, u32 index)
      : coding(scan.batch.coding), task(scan.batch.tasks_dev[index]),
        segments(scan.segments_dev + u64(index) * scan.segments.value), notes(scan.notes_dev + u64(index) * scan.notes),
        note_room(scan.notes), cursor(coding) {}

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
    if (has_room) self.segments[segment] = {anchor, anchor, 0, STREAM_END, 0, UNPROVEN};
    if (has_room && segment == 0) scan.batch.outcomes_dev[index] = {NOWHERE, 0};
  }

  // Goes on from where a segment's walk stands. Unless `is_proven`, it gives up on a chain that looks like noise.
  DEVICE void walk_on(u32 segment, bool is_proven) {
    Segment &own = segments[segment];
    u64 at = own.stop;
    u32 count = own.count, noted = own.noted;
    const u32 stride = task.segments, most_notes = note_room / stride;
    const auto note = [&](u32 what) {
      if (noted < most_notes) notes[noted++ * stride + segment] = what;
    };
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
        cursor.at += empty, at += empty, count += empty, note(EMPTY_RUN + empty), bits = cursor.peek();
      }
      if (at == target || at == task.stream_bits || count >= coding.blocks) continue;
      const Head head = read_head<WIDTH, RANK>(coding, bits);
      const i32 found = Guesser<WIDTH, RANK>::signature(coding, head, bits);
      const bool is_odd = coding.is_float ? abs(found - previous) > 12 : found < 2;
      if (found >= 0) doubt = max(doubt + (is_odd ? 1 : -1), 0), previous = found;
      cursor.pass_block(head), count++, note(cursor.position() - at - 1);
    }
    own.stop = at, own.count = count, own.next = next, own.noted = noted;
  }

  static DEVICE void walk(const Scan &scan) {
    u32 index = global_thread();
    const u32 segment = scan.segments.split(index);
    if (index >= scan.batch.tasks) return;
    Scanner self(scan, index);
    if (self.segments[segment].anchor != NOWHERE) self.walk_on(segment, segment == 0);
  }

  // A warp for each task, which takes its segments 32 at a time.
  static DEVICE void resolve(const Scan &scan) {
    constexpr u32 AHEAD = 8;
    __shared__ u32 nexts[AHEAD][THREADS], counts[AHEAD][THREADS];
    const u32 index = global_thread() / 32, lane = threadIdx.x % 32, blocks = scan.batch.coding.blocks;
    if (index >= scan.batch.tasks) return;
    Scanner self(scan, index);
    const u32 last_segment = self.task.segments - 1;
    const auto segment = [&](u32 first) -> Segment & { return self.segments[min(first + lane, last_segment)]; };
    ROLLED for (u32 first = 0, reached = 0, total = 0; reached != STREAM_END && total < blocks; first += 32) {
      if (first / 32 % AHEAD == 0) {
        UNROLLED for (u32 row = 0; row < AHEAD; row++) {
          nexts[row][threadIdx.x] = segment(first + 32 * row).next;
          counts[row][threadIdx.x] = segment(first + 32 * row).count;
        }
      }
      u32 next = nexts[first / 32 % AHEAD][threadIdx.x], count = counts[first / 32 % AHEAD][threadIdx.x], proven = 0;
      const u32 breaks = __ballot_sync(ALL_LANES, next != first + lane + 1) | 1u << 31;
      while (reached - first < 32) {
        const u32 from = reached - first, last = from + trailing_zeros(breaks >> from);
        if (lane == last && next == GAVE_UP) {
          self.walk_on(first + lane, true);
          next = segment(first).next, count = segment(first).count;
        }
        proven |= low_bits(last + 1) & ~low_bits(from), reached = __shfl_sync(ALL_LANES, next, last);
      }
      // The sums stop at the chunk's blocks, so that noise cannot make them overflow.
      const u32 own = proven >> lane & 1 ? count : 0;
      u32 sum = own;
      UNROLLED for (u32 distance = 1; distance < 32; distance *= 2) {
        const u32 earlier = __shfl_up_sync(ALL_LANES, sum, distance);
        if (lane >= distance) sum = min(sum + earlier, blocks);
      }
      const u32 before = __shfl_up_sync(ALL_LANES, sum, 1), first_block = total + (lane ? before : 0);
      if (own && first_block < blocks) segment(first).first_block = first_block;
      total += __shfl_sync(ALL_LANES, sum, 31);
    }
  }

  static DEVICE void mark(const Scan &scan) {
    u32 index = global_thread();
    const u32 segment = scan.segments.split(index);
    if (index >= scan.batch.tasks) return;
    Scanner self(scan, index);
    const Segment own = self.segments[segment];
    if (own.first_block == UNPROVEN) return;
    const u32 end = min(own.first_block + own.count, self.coding.blocks), stride = self.task.segments;
    u64 *const offsets = scan.batch.offsets(index), at = own.anchor;
    u32 block = own.first_block;
    ROLLED for (u32 first = 0; first < own.noted; first += 8) {
      u32 notes[8];
      UNROLLED for (u32 row = 0; row < 8; row++) {
        notes[row] = first + row < own.noted ? self.notes[(first + row) * stride + segment] : EMPTY_RUN;
      }
      UNROLLED for (u32 row = 0; row < 8; row++) {
        if (notes[row] < EMPTY_RUN && block < end) offsets[block++] = at, at += notes[row] + 1;
        ROLLED for (; notes[row] > EMPTY_RUN && block < end; notes[row]--) offsets[block++] = at++;
      }
    }

    // What the notes had no room for is walked again.
    Cursor<WIDTH, RANK> &cursor = self.cursor;
    if (block < end) cursor.seek(self.task, at);
    for (; block < end; at = cursor.position()) {
      u32 bits = cursor.peek();
      for (u32 empty; (empty = min(cursor.empty_blocks(bits), end - block)); bits = cursor.peek()) {
        for (; empty > 0; empty--) offsets[block++] = cursor.position(), cursor.at++;
      }
      if (block == end) continue;
      offsets[block++] = cursor.position();
      cursor.pass_block(read_head<WIDTH, RANK>(self.coding, bits));
    }
    if (end == self.coding.blocks) scan.batch.outcomes_dev[index].end = offsets[end] = at;
  }
};

#define SCAN_KERNELS(WIDTH, RANK)                                                                                      \
  KERNEL(guess_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::guess)                                                    \
  KERNEL(walk_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::walk)                                                      \
  KERNEL(resolve_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::resolve)                                                \
  KERNEL(mark_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::mark)

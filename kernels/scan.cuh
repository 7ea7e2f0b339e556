// Finds where each block of a variable-rate stream starts.
//
// The stream has no index: a block's start is known only from the length of the one before. But a
// parse depends on nothing except its starting bit, so two that ever stand on the same bit agree
// from there on. So the stream is cut into equal *segments*, and four kernels run in turn:
//
//   guess    finds for each segment an *anchor*, where a block probably starts (guess.cuh);
//   walk     goes from each anchor, block by block (cursor.cuh), until it lands exactly on a later
//            anchor, and notes the blocks' lengths;
//   resolve  follows those links from the stream's start, which *proves* every anchor on the way,
//            and sums the proven walks' counts, which gives each the number of its first block;
//   mark     turns the proven walks' notes into offsets (notes.cuh).
//
//   segment       0             1             2             3
//   blocks        |   |     |     |    |    |    |     |      |   |    |    |
//   anchors       A0              A1            A2            A3
//   walk 0        o-->o---->o---->A1
//   walk 1                        o--->o--->o--->o---->o----->A3               passes the wrong A2
//   walk 2                                      o---->o---------->o--->o--->   is never proven
//   walk 3                                                    o-->o--->o--->
//   first block   0               3             none          8
//
// A wrong or missing guess is walked past, and costs time only. At worst, segment 0 walks the whole
// stream. `resolve` has a warp for each task, and the other kernels a thread for each segment.
#pragma once
#include "guess.cuh"
#include "notes.cuh"

// What the kernels pass on to each other about one segment.
struct Segment {
  u64 anchor;      // or NOWHERE
  u64 stop;        // where its walk ended
  u32 count;       // the blocks that its walk passed
  u32 next;        // the segment on whose anchor it ended; or STREAM_END, or GAVE_UP
  u32 noted;       // how many notes it left
  u32 longest;     // the most bits in one of those blocks
  u32 first_block; // the number of the block at its anchor, or UNPROVEN
};
MIRRORED(Segment, 40);

constexpr u32 STREAM_END = ~0u;  // the walk has run out of bits, or passed a whole chunk's blocks
constexpr u32 GAVE_UP = ~0u - 1; // it seemed to be reading noise; `resolve` goes on if it was not
constexpr u32 UNPROVEN = ~0u;

struct Scan {
  Batch batch;
  Segment *segments_dev;
  u16 *notes_dev;   // each task's are a table, with a column for each segment
  Divisor segments; // how many each task has room for
  u32 notes;        // how many each task has room for
};
MIRRORED(Scan, 256);

// Tells a walk through noise from one through blocks, so that a wrong guess does not cost a walk to
// the stream's end. Each odd signature raises the doubt, and each other one lowers it.
template <int WIDTH, int RANK> struct Doubt {
  // A walk gives up above this level.
  static constexpr i32 LIMIT = 8;
  // Random exponents are mostly further apart than this, and neighbouring blocks' seldom.
  static constexpr i32 ODD_JUMP = 12;

  i32 previous = 0;
  i32 level = 0;

  DEVICE void add(const Coding &coding, i32 signature) {
    constexpr i32 FEWEST = Signature<WIDTH, RANK>::FEWEST_EMPTY_PLANES;
    const bool is_odd = coding.is_float ? abs(signature - previous) > ODD_JUMP : signature < FEWEST;
    if (signature >= 0) {
      level = max(level + (is_odd ? 1 : -1), 0);
      previous = signature;
    }
  }
};

// One thread's view of one task. The static functions are the kernels.
template <int WIDTH, int RANK> struct Scanner {
  typedef Signature<WIDTH, RANK> Signatures;

  const Coding &coding;
  const Task &task;
  Segment *const segments;
  u16 *const notes;
  const u32 note_room;
  Cursor<WIDTH, RANK> cursor;

  DEVICE Scanner(const Scan &scan, u32 index)
      : coding(scan.batch.coding), task(scan.batch.tasks_dev[index]),
        segments(scan.segments_dev + u64(index) * scan.segments.value), // the task's own
        notes(scan.notes_dev + u64(index) * scan.notes), note_room(scan.notes), cursor(coding) {}

  static DEVICE void guess(const Scan &scan) {
    u32 index = global_thread();
    const u32 segment = scan.segments.split(index);
    // Threads past the last task stay, since a search needs all lanes of a warp.
    const bool has_task = index < scan.batch.tasks;
    index = has_task ? index : 0;
    Scanner self(scan, index);
    const bool needs_anchor = has_task && segment > 0 && segment < self.task.segments;

    // A long run of zeros is most likely one of empty blocks, which can be entered anywhere.
    constexpr u32 LONG_RUN = 8; // words
    const u64 begin = u64(segment) * self.task.segment_bits;
    u32 zero_words = 0;
    while (needs_anchor && zero_words < LONG_RUN) {
      const u32 word = self.task.stream_dev[begin / 32 + zero_words];
      if (self.cursor.empty_blocks(word) != 32) break;
      zero_words++;
    }

    const bool wants = needs_anchor && zero_words < LONG_RUN;
    const Task *const tasks = scan.batch.tasks_dev;
    u64 anchor = Guesser<WIDTH, RANK>::guess(self.cursor, tasks, index, segment, wants);
    // Even a short run of zeros is better than no guess.
    if (segment == 0 || (anchor == NOWHERE && zero_words > 0)) anchor = begin;
    // Blocks of zero integers cannot be entered anywhere. But if nothing else comes before, their starts are known.
    if (needs_anchor && anchor == NOWHERE && Signatures::is_zero_block(self.coding, self.task.stream_dev[begin / 32])) {
      const u32 length = Signatures::padded_zero_block_bits(self.coding);
      anchor = begin - begin % length;
    }
    if (has_task) self.segments[segment] = {anchor, anchor, 0, STREAM_END, 0, 1, UNPROVEN};
    // The stream counts as cut short until `mark` gets to its last block.
    if (has_task && segment == 0) scan.batch.outcomes_dev[index] = {NOWHERE, 0, 0};
  }

  static DEVICE void walk(const Scan &scan) {
    u32 index = global_thread();
    const u32 segment = scan.segments.split(index);
    if (index >= scan.batch.tasks) return;
    Scanner self(scan, index);
    if (self.segments[segment].anchor != NOWHERE) self.walk_on(segment, segment == 0);
  }

  // Goes on from where a segment's walk stands. Unless it `is_proven`, it may give up, once it has
  // gone a segment's length.
  DEVICE void walk_on(u32 segment, bool is_proven) {
    Segment &own = segments[segment];
    u32 count = own.count;
    u32 noted = own.noted;
    u32 longest = own.longest;
    const u32 columns = task.segments;
    const u32 most_notes = note_room / columns;
    const auto note = [&](u32 what) {
      if (noted < most_notes) notes[noted++ * columns + segment] = what;
    };
    const u64 stream_bits = task.stream_bits;
    const u32 segment_bits = task.segment_bits;
    u32 next = segment;
    Doubt<WIDTH, RANK> doubt;
    u64 target = NOWHERE; // the anchor of segment `next`
    u32 gone = 0;         // in bits
    i32 clear = 0;        // the bits ahead with neither the target nor the stream's end in them

    cursor.seek(task, own.stop);
    while (true) {
      if (clear <= 0) {
        // Aim at the first later segment whose anchor has not been passed.
        const u64 at = cursor.position();
        while ((target < at || target == NOWHERE) && next < columns) {
          next++;
          target = next < columns ? segments[next].anchor : NOWHERE;
        }
        if (target == at) break;
        if (at >= stream_bits || count >= coding.blocks) {
          next = STREAM_END;
          break;
        }
        clear = min(min(target, stream_bits) - at, u64(2 * segment_bits));
      }
      if (doubt.level > doubt.LIMIT && gone > segment_bits && !is_proven) {
        next = GAVE_UP;
        break;
      }

      // Pass empty blocks, up to 32 at a time.
      u32 bits = cursor.peek();
      while (const u32 empty = min(cursor.empty_blocks(bits), u32(clear))) {
        cursor.at += empty;
        clear -= empty;
        gone += empty;
        count += empty;
        note(Run{empty, 1}.note());
        bits = cursor.peek();
      }
      if (clear == 0) continue;

      // Pass one other block.
      const Head head = read_head<WIDTH, RANK>(coding, bits);
      doubt.add(coding, Signatures::of(coding, head, bits));
      const u32 length = cursor.pass_block(head, bits);
      clear -= length;
      gone += length;
      count++;
      longest = max(longest, length);
      note(length - 1);

      // Where the data is constant, as on land, the same block comes again and again.
      const bool may_repeat = cursor.reached <= 1 && length <= Run::MOST_LENGTH && clear > 0;
      for (u32 copies = may_repeat ? cursor.copies_ahead(length, clear) : 0; copies;) {
        const Run run = {min(copies, Run::MOST_BLOCKS), length};
        copies -= run.count;
        cursor.at += run.count * length;
        clear -= run.count * length;
        gone += run.count * length;
        count += run.count;
        note(run.note());
      }
    }
    own.stop = cursor.position();
    own.count = count;
    own.next = next;
    own.noted = noted;
    own.longest = longest;
  }

  // A warp takes its task's segments in *rows* of 32, a lane for each.
  static DEVICE void resolve(const Scan &scan) {
    // Each row must wait for the one before, but its loads need not. So many are loaded at once.
    constexpr u32 ROWS = 8;
    __shared__ u32 nexts[ROWS][THREADS];
    __shared__ u32 counts[ROWS][THREADS];
    const u32 index = global_thread() / 32;
    const u32 lane = threadIdx.x % 32;
    const u32 blocks = scan.batch.coding.blocks;
    if (index >= scan.batch.tasks) return;
    Scanner self(scan, index);
    const u32 last_segment = self.task.segments - 1;
    // This lane's segment in the row that starts with segment `first`.
    const auto own = [&](u32 first) -> Segment & {
      const u32 segment = min(first + lane, last_segment);
      return self.segments[segment];
    };

    u32 proven_next = 0; // the segment that the proven walks have got to
    u32 total = 0;       // the blocks of those in earlier rows
    ROLLED for (u32 first = 0; proven_next != STREAM_END && total < blocks; first += 32) {
      if (first / 32 % ROWS == 0) {
        UNROLLED for (u32 row = 0; row < ROWS; row++) {
          nexts[row][threadIdx.x] = own(first + 32 * row).next;
          counts[row][threadIdx.x] = own(first + 32 * row).count;
        }
      }
      u32 next = nexts[first / 32 % ROWS][threadIdx.x];
      u32 count = counts[first / 32 % ROWS][threadIdx.x];

      // Most walks end on the very next anchor. So one turn proves all lanes up to a *break*: a
      // walk that ends elsewhere, or the row's last.
      u32 proven_lanes = 0;
      const u32 breaks = __ballot_sync(ALL_LANES, next != first + lane + 1) | 1u << 31;
      while (proven_next - first < 32) {
        const u32 from = proven_next - first;
        const u32 last = from + trailing_zeros(breaks >> from);
        if (lane == last && next == GAVE_UP) {
          self.walk_on(first + lane, true);
          next = own(first).next;
          count = own(first).count;
        }
        proven_lanes |= low_bits(last + 1) & ~low_bits(from);
        proven_next = __shfl_sync(ALL_LANES, next, last);
      }

      const u32 proven_count = proven_lanes >> lane & 1 ? count : 0;
      const u32 sum = running_sum(proven_count, lane, blocks);
      const u32 before = __shfl_up_sync(ALL_LANES, sum, 1);
      const u32 first_block = total + (lane ? before : 0);
      if (proven_count && first_block < blocks) own(first).first_block = first_block;
      total += __shfl_sync(ALL_LANES, sum, 31);
    }
  }

  static DEVICE void mark(const Scan &scan) {
    u32 index = global_thread();
    const u32 segment = scan.segments.split(index);
    // Threads with nothing to mark stay, since they help with the others' notes.
    const bool has_task = index < scan.batch.tasks;
    index = has_task ? index : 0;
    Scanner self(scan, index);
    const Segment own = self.segments[segment];
    const bool is_proven = has_task && own.first_block != UNPROVEN;

    // The last walk may have gone on into what follows the blocks: padding, or a trailer.
    const u32 end = min(own.first_block + own.count, self.coding.blocks);
    Marks marks = {scan.batch.offsets(index), own.first_block, end, own.anchor};
    const Notes notes = {self.notes + segment, self.task.segments, own.noted};
    for (u32 owners = __ballot_sync(ALL_LANES, is_proven); owners; owners &= owners - 1) {
      const u32 owner = trailing_zeros(owners);
      const Marks rest = mark_from_notes(notes.of_lane(owner), marks.of_lane(owner));
      if (threadIdx.x % 32 == owner) marks = rest;
    }
    if (!is_proven) return;
    // Few walks raise the chunk's figure, and only those queue up for it.
    u32 *const longest = &scan.batch.outcomes_dev[index].longest;
    if (own.longest > *longest) atomicMax(longest, own.longest);
    self.mark_by_walking(marks);
    if (end == self.coding.blocks) {
      marks.offsets[end] = marks.at;
      scan.batch.outcomes_dev[index].end = marks.at;
    }
  }

  // What the notes had no room for is walked again.
  DEVICE void mark_by_walking(Marks &marks) {
    if (marks.are_left()) cursor.seek(task, marks.at);
    for (; marks.are_left(); marks.at = cursor.position()) {
      u32 bits = cursor.peek();
      while (u32 empty = min(cursor.empty_blocks(bits), marks.end - marks.block)) {
        for (; empty > 0; empty--) {
          marks.offsets[marks.block++] = cursor.position();
          cursor.at++;
        }
        bits = cursor.peek();
      }
      if (marks.block == marks.end) continue;
      marks.offsets[marks.block++] = cursor.position();
      cursor.pass_block(read_head<WIDTH, RANK>(coding, bits), bits);
    }
  }
};

// The compiler's own choice of registers is too few to load a cursor's whole copy at once.
constexpr int CURSOR_RESIDENTS = 12;

#define SCAN_KERNELS(WIDTH, RANK)                                                                                      \
  RESIDENT_KERNEL(CURSOR_RESIDENTS, guess_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::guess)                         \
  RESIDENT_KERNEL(CURSOR_RESIDENTS, walk_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::walk)                           \
  KERNEL(resolve_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::resolve)                                                \
  KERNEL(mark_##WIDTH##_##RANK, Scan, Scanner<WIDTH, RANK>::mark)

// Encodes a batch of chunks, a thread for each block.
//
// At a variable rate it runs twice: first to measure each block, and after `offsets` has summed those, to write.
// It does not write trailers. It flags the chunks that need one, or may: see hide.cuh for what comes next.
#pragma once
#include "box.cuh"
#include "emit.cuh"
#include "hypercube.cuh"
#include "parse.cuh"
#include "quantize.cuh"
#include "watch.cuh"

struct EncoderInput {
  Batch batch;
  Grid grid;
  Watch watch;
  u32 guarded; // whether the watch is kept
  // The limits of src/codec/limits.rs, past which a block's tolerance is not certain.
  u32 safe_planes, risky_planes, risky_fraction;
  u32 measuring;
};
MIRRORED(EncoderInput, 352);

template <int WIDTH, int RANK> struct Encoder {
  typedef Cell<WIDTH> C;
  typedef typename C::Bits Bits;
  static constexpr int N = 1 << 2 * RANK, EIGHT = N / 4;
  static constexpr Bits MAGNITUDE = ~Bits(0) >> 1;
  static constexpr i32 INFINITE = 2 * C::BIAS + 2, TINY = WIDTH - 2;

  const EncoderInput &input;
  const Coding &coding;
  u32 flags = 0;
  Bits largest = 0; // magnitude
  Bits used = 0;    // the bits that any coefficient has
  i32 exponent = UNSCALED;
  u32 planes;

  DEVICE Encoder(const EncoderInput &input)
      : input(input), coding(input.batch.coding), planes(min(coding.max_prec, u32(WIDTH))) {}

  template <int M> DEVICE void load(u32 masks, const Bits *first, Bits (&cells)[M]) const {
    load_block(input.batch, masks, first, cells);
    if (coding.big_endian) {
      UNROLLED for (int at = 0; at < M; at++) cells[at] = C::swap_bytes(cells[at]);
    }
    if (input.grid.pivot) input.grid.round(cells);
  }

  template <int M> DEVICE void survey(Bits (&cells)[M]) {
    if (coding.is_float) {
      UNROLLED for (int at = 0; at < M; at++) largest = max(largest, cells[at] & MAGNITUDE);
    } else if (input.guarded) {
      UNROLLED for (int at = 0; at < M; at++) largest |= input.watch.size_of(cells[at], false);
    }
    if (input.guarded) flags |= input.watch.look_at(cells, largest, coding.is_float);
  }

  // Once all cells are surveyed.
  DEVICE void choose_exponent() {
    if (!coding.is_float) return;
    exponent = largest ? i32(largest >> C::FRACTION_BITS) + 1 : 0;
    const bool is_odd = exponent == INFINITE || (exponent > 0 && exponent < TINY);
    if (coding.reversible) {
      if (is_odd) exponent = UNSCALED;
      return;
    }
    planes = exponent ? min(lossy_planes<WIDTH, RANK>(coding, exponent), planes) : 0;
    if (exponent == INFINITE || (is_odd && planes)) flags |= NEEDS_GUARD;
    const bool may_overflow =
        planes == input.risky_planes && (largest >> (C::FRACTION_BITS - 8) & 255) >= input.risky_fraction;
    if (planes > input.safe_planes || may_overflow || exponent == INFINITE - 1) flags |= NEEDS_CHECK;
    if (!planes) exponent = 0;
  }

  DEVICE Bits factor() const {
    return Bits(exponent >= TINY ? WIDTH - 2 + 2 * C::BIAS - exponent : C::BIAS) << C::FRACTION_BITS;
  }

  // Reversible floats that do not survive scaling are coded as integers.
  template <int M> DEVICE void test_scaling(const Bits (&cells)[M]) {
    if (exponent == UNSCALED) return;
    const Bits up = factor();
    const Bits down = scale_of<WIDTH>(exponent);
    Bits lost = 0;
    UNROLLED for (int at = 0; at < M; at++) lost |= C::to_float(C::to_integer(cells[at], up), down) ^ cells[at];
    if (lost) exponent = UNSCALED;
  }

  template <int M> DEVICE void transform(Bits (&cells)[M]) const {
    if (exponent != UNSCALED) {
      const Bits up = factor();
      UNROLLED for (int at = 0; at < M; at++) cells[at] = C::to_integer(cells[at], up);
    } else if (coding.is_float) {
      UNROLLED for (int at = 0; at < M; at++) cells[at] = flip_negative(cells[at]);
    }
    lift<true>(cells, coding.reversible);
  }

  // Returns the position at which the block's budget ends.
  DEVICE u32 put_head(Emitter<N> &out) {
    u32 head = 0;
    u32 bits = 1;
    if (exponent == 0) {
      planes = 0;
    } else if (coding.reversible) {
      const u32 low = used;
      const u32 empty = low || WIDTH == 32 ? trailing_zeros(low) : 32 + trailing_zeros(u64(used) >> 32);
      planes = min(max(WIDTH - empty, 1u), planes);
      head = !coding.is_float ? 0 : exponent == UNSCALED ? 3 : 1 | exponent << 2;
      bits = !coding.is_float ? 0 : exponent == UNSCALED ? 2 : 2 + C::EXPONENT_BITS;
      head |= (planes - 1) << bits;
      bits += C::COUNT_BITS;
    } else {
      head = coding.is_float ? 1 | exponent << 1 : 0;
      bits = coding.is_float ? 1 + C::EXPONENT_BITS : 0;
    }
    out.put(head, bits);
    return out.at + budget_after(coding, bits);
  }

  // Writes the planes that lie in 32 bits of each coefficient.
  DEVICE void put_half(u32 (&words)[N], u32 above, u32 end, Column spare, Emitter<N> &out) const {
    if (above >= planes || out.at >= end) return;
    transpose_across<true>(words);
    UNROLLED for (int eight = 0; eight < 4; eight++) {
      if (above + 8 * eight >= planes || out.at >= end) break;
      transpose_eight<true>(words, eight);
      UNROLLED for (int at = 0; at < EIGHT; at++) spare[at] = words[EIGHT * eight + at];
      const u32 count = min(planes - above - 8 * eight, 8u);
      ROLLED for (u32 plane = 0; plane < count && out.at < end; plane++) {
        const u32 low = spare[plane * N / 32] >> plane * N % 32 & low_bits(N),
                  high = N == 64 ? spare[2 * plane + 1] : 0;
        out.put_plane([&](u32 index) { return index ? high : low; });
      }
    }
  }

  DEVICE u32 encode_cube(u32 masks, const Bits *first, Column spare, Emitter<N> &out) {
    Bits cells[N];
    load(masks, first, cells);
    survey(cells);
    choose_exponent();
    if (coding.reversible) test_scaling(cells);
    transform(cells);
    u32 high[N], low[N];
    UNROLLED for (int at = 0; at < N; at++) {
      const Bits coefficient = to_negabinary(cells[place_of<N>(at)]);
      used |= coefficient;
      high[word_of<N>(at)] = coefficient >> (WIDTH - 32);
      low[word_of<N>(at)] = coefficient;
    }
    const u32 end = put_head(out);
    put_half(high, 0, end, spare, out);
    if (WIDTH == 64) put_half(low, 32, end, spare, out);
    return end;
  }

  DEVICE u32 encode_hypercube(u32 masks, const Bits *first, Hypercube<WIDTH> block, Emitter<N> &out) {
    // The exponent must be known before any slice is scaled, so the cells are read once for each step.
    ROLLED for (u32 step = 0; step < 3; step++) {
      if (step == 1) choose_exponent();
      if (step == 1 && !coding.reversible) continue;
      ROLLED for (u32 w = 0; w < 4; w++) {
        Bits cells[64];
        load(masks, first + padded(masks >> 12, w) * input.batch.strides[3], cells);
        if (step == 0) survey(cells);
        if (step == 1) test_scaling(cells);
        if (step == 2) transform(cells), block.store_slice(w, cells);
      }
    }
    block.template lift_w<true>(
        coding.reversible, [&](u32 place) { return block.get(COEFFICIENT_AT[place]); },
        [&](u32 place, Bits bits) {
          used |= to_negabinary(bits), block.set(COEFFICIENT_AT[place], to_negabinary(bits));
        });
    const u32 end = put_head(out);
    block.template transpose<true>(planes);
    for (u32 plane = 0; plane < planes && out.at < end; plane++) {
      out.put_plane([&](u32 index) { return block.words[8 * plane + index]; });
    }
    return end;
  }

  static DEVICE void run(const EncoderInput &input) {
    __shared__ __align__(16) u32 table[CODE_TABLE_SIZE];
    DYNAMIC_SHARED(columns);
    share_table<CODE_TABLE_SIZE>(table, CODE_TABLE.entries);
    const Batch &batch = input.batch;
    const Coding &coding = batch.coding;
    constexpr u32 SPARE = RANK == 4 ? Hypercube<WIDTH>::WORDS : EIGHT;
    const Column spare{
        (RANK == 4 ? batch.scratch_dev + u64(blockIdx.x) * THREADS * (SPARE + coding.column_words) : columns) +
        threadIdx.x};

    for_each_block(batch, [&](u32 index, u32 block, bool is_real) {
      if (!is_real) return;
      const Task &task = batch.tasks_dev[index];
      const Overlap<RANK> overlap(batch, task, block);
      const Bits *const first = (const Bits *)task.cells_dev + overlap.offset;
      const u64 start = input.measuring     ? 0
                        : coding.fixed_bits ? u64(block) * coding.fixed_bits
                                            : batch.offsets(index)[block];
      Emitter<N> out(spare + SPARE, table, input.measuring, start);
      Encoder self(input);
      u32 end;
      if constexpr (RANK == 4)
        end = self.encode_hypercube(overlap.masks, first, {spare}, out);
      else
        end = self.encode_cube(overlap.masks, first, spare, out);
      end = min(end, out.at);

      if (input.measuring)
        batch.offsets(index)[block] = max(end, coding.min_bits);
      else
        out.copy_out(task.stream_dev, start, end);
      u32 *const flags = &batch.outcomes_dev[index].flags;
      if (self.flags && (self.flags & ~*flags)) atomicOr(flags, self.flags);
    });
  }
};

// Turns each task's block lengths into offsets, a thread block for each task.
DEVICE void sum_lengths(const Batch &batch) {
  __shared__ u64 sums[THREADS];
  const u32 blocks = batch.coding.blocks;
  const u32 share = (blocks + THREADS - 1) / THREADS;
  const u32 first = min(threadIdx.x * share, blocks);
  const u32 end = min(first + share, blocks);
  u64 *const offsets = batch.offsets(blockIdx.x);
  u64 at = 0;
  for (u32 block = first; block < end; block++) at += offsets[block];
  sums[threadIdx.x] = at;
  __syncthreads();
  at = 0;
  for (u32 thread = 0; thread < threadIdx.x; thread++) at += sums[thread];
  for (u32 block = first; block < end; block++) {
    const u64 length = offsets[block];
    offsets[block] = at;
    at += length;
  }
  if (threadIdx.x == THREADS - 1) batch.outcomes_dev[blockIdx.x].end = offsets[blocks] = at;
}

#define ENCODE_KERNELS(WIDTH, RANK)                                                                                    \
  KERNEL(encode_##WIDTH##_##RANK, EncoderInput, Encoder<WIDTH, RANK>::run)                                             \
  KERNEL(offsets_##WIDTH##_##RANK, Batch, sum_lengths)

// Encodes a batch of chunks, a thread for each block.
//
// Each block gets `fixed_bits` of the task's stream. At a variable rate those are the slots that pack.cuh joins.
// It does not write trailers. It flags the chunks that need one, or may: see hide.cuh for what comes next.
#pragma once
#include "box.cuh"
#include "emit.cuh"
#include "parse.cuh"
#include "quantize.cuh"
#include "team.cuh"
#include "watch.cuh"

struct EncoderInput {
  Batch batch;
  Grid grid;
  Watch watch;
  u32 *ends_dev; // for pack.cuh, or null
  u32 guarded;   // whether the watch is kept
  // The limits of src/codec/limits.rs, past which a block's tolerance is not certain.
  u32 safe_planes, risky_planes, risky_fraction;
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
  bool is_on_grid = false;

  DEVICE Encoder(const EncoderInput &input)
      : input(input), coding(input.batch.coding), planes(min(coding.max_prec, u32(WIDTH))) {}

  template <int M> DEVICE void load(u32 masks, const Bits *first, Bits (&cells)[M]) {
    load_block(input.batch, masks, first, cells);
    if (coding.big_endian) {
      UNROLLED for (int at = 0; at < M; at++) cells[at] = C::swap_bytes(cells[at]);
    }
    is_on_grid = input.grid.pivot && input.grid.round(cells);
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
    const bool has_room_for_grid = coding.grid_offset && exponent - coding.grid_offset <= WIDTH;
    if (exponent == UNSCALED || (is_on_grid && has_room_for_grid)) return;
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

  // Once all coefficients are known. A reversible block stops at its last plane that has a one.
  DEVICE void count_planes() {
    const u32 low = used;
    const u32 empty = low || WIDTH == 32 ? trailing_zeros(low) : 32 + trailing_zeros(u64(used) >> 32);
    if (coding.reversible) planes = min(max(WIDTH - empty, 1u), planes);
    if (exponent == 0) planes = 0;
  }

  // Returns the position at which the block's budget ends.
  DEVICE u32 put_head(Emitter<N> &out) const {
    u32 head = 0;
    u32 bits = 1;
    if (exponent != 0 && coding.reversible) {
      head = !coding.is_float ? 0 : exponent == UNSCALED ? 3 : 1 | exponent << 2;
      bits = !coding.is_float ? 0 : exponent == UNSCALED ? 2 : 2 + C::EXPONENT_BITS;
      head |= (planes - 1) << bits;
      bits += C::COUNT_BITS;
    } else if (exponent != 0) {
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

  // Cuts M coefficients, in stream order, into the halves that the transposes take.
  template <int M> DEVICE void split(const Bits (&coefficients)[M], u32 (&high)[M], u32 (&low)[M]) {
    UNROLLED for (int at = 0; at < M; at++) {
      const Bits coefficient = to_negabinary(coefficients[at]);
      used |= coefficient;
      high[word_of<M>(at)] = coefficient >> (WIDTH - 32);
      low[word_of<M>(at)] = coefficient;
    }
  }

  DEVICE u32 encode_cube(u32 masks, const Bits *first, Column spare, Emitter<N> &out) {
    Bits cells[N], coefficients[N];
    load(masks, first, cells);
    survey(cells);
    choose_exponent();
    if (coding.reversible) test_scaling(cells);
    transform(cells);
    UNROLLED for (int at = 0; at < N; at++) coefficients[at] = cells[place_of<N>(at)];
    u32 high[N], low[N];
    split(coefficients, high, low);
    count_planes();
    const u32 end = put_head(out);
    put_half(high, 0, end, spare, out);
    if (WIDTH == 64) put_half(low, 32, end, spare, out);
    return end;
  }

  // Leaves the planes of a team's block in its owner's column. All members end up with the same exponent and planes.
  DEVICE void make_planes(const Team<WIDTH> &team, u32 masks, const Bits *first) {
    constexpr int SLICE = Team<WIDTH>::SLICE;
    Bits cells[SLICE];
    load(masks, first + padded(masks >> 12, team.member) * input.batch.strides[3], cells);
    survey(cells);
    largest = team.joined(largest, [](Bits one, Bits other) { return max(one, other); });
    choose_exponent();
    if (coding.reversible) {
      test_scaling(cells);
      // UNSCALED is below every exponent.
      exponent = team.joined(exponent, [](i32 one, i32 other) { return min(one, other); });
    }
    transform(cells);
    team.template lift_w<true>(cells, coding.reversible);
    u32 high[SLICE], low[SLICE];
    split(cells, high, low);
    used = team.joined(used, [](Bits one, Bits other) { return one | other; });
    count_planes();
    team.store_planes(0, planes, high);
    if (WIDTH == 64) team.store_planes(32, planes, low);
  }

  DEVICE u32 encode_hypercube(u32 masks, const Bits *first, Column own_planes, Emitter<N> &out) {
    ROLLED for (u32 round = 0; round < Team<WIDTH>::MEMBERS; round++) {
      const Team<WIDTH> team(round, own_planes);
      Encoder member(input);
      member.make_planes(team, team.of_owner(masks), (const Bits *)team.of_owner(u64(first)));
      flags |= member.flags;
      if (team.has_owner_here()) {
        exponent = member.exponent;
        planes = member.planes;
      }
    }
    __syncwarp();
    const u32 end = put_head(out);
    for (u32 plane = 0; plane < planes && out.at < end; plane++) {
      out.put_plane([&](u32 index) { return own_planes[PLANE_WORDS * plane + index]; });
    }
    return end;
  }

  static DEVICE void run(const EncoderInput &input) {
    __shared__ __align__(16) u32 table[CODE_TABLE_SIZE];
    DYNAMIC_SHARED(columns);
    share_table<CODE_TABLE_SIZE>(table, CODE_TABLE.entries);
    const Batch &batch = input.batch;
    const Coding &coding = batch.coding;
    constexpr u32 SPARE = RANK == 4 ? Team<WIDTH>::COLUMN_WORDS : EIGHT;
    const Column spare{
        (RANK == 4 ? batch.scratch_dev + u64(blockIdx.x) * THREADS * (SPARE + coding.column_words) : columns) +
        threadIdx.x};

    for_each_block(batch, [&](u32 index, u32 block, bool is_real) {
      const Task &task = batch.tasks_dev[index];
      const Overlap<RANK> overlap(batch, task, block);
      const Bits *const first = (const Bits *)task.cells_dev + overlap.offset;
      const u64 start = u64(block) * coding.fixed_bits;
      Emitter<N> out(spare + SPARE, table, start);
      Encoder self(input);
      u32 end;
      if constexpr (RANK == 4) {
        end = self.encode_hypercube(overlap.masks, first, spare, out);
      } else {
        end = self.encode_cube(overlap.masks, first, spare, out);
      }
      end = min(end, out.at);
      if (is_real) out.copy_out(task.stream_dev, start, coding.fixed_bits, end);

      if (input.ends_dev) {
        const u32 lane = threadIdx.x % 32;
        const u64 piece = u64(index) * ((coding.blocks + 31) / 32) + block / 32;
        input.ends_dev[32 * piece + lane] = running_sum(is_real ? max(end, coding.min_bits) : 0, lane, ~0u);
      }
      u32 *const flags = &batch.outcomes_dev[index].flags;
      if (self.flags && (self.flags & ~*flags)) atomicOr(flags, self.flags);
    });
  }
};

// Left to itself, the compiler gives this kernel so many registers that too few warps run to hide their waits.
template <int WIDTH, int RANK> constexpr int ENCODER_RESIDENTS = RANK == 3 && WIDTH == 32 ? 8 : 0;

#define ENCODE_KERNELS(WIDTH, RANK)                                                                                    \
  RESIDENT_KERNEL((ENCODER_RESIDENTS<WIDTH, RANK>), encode_##WIDTH##_##RANK, EncoderInput, Encoder<WIDTH, RANK>::run)

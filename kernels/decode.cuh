// Decodes a batch of chunks, a thread for each block.
#pragma once
#include "box.cuh"
#include "index.cuh"
#include "line.cuh"
#include "team.cuh"

template <int WIDTH, int RANK> struct Decoder {
  typedef typename Cell<WIDTH>::Bits Bits;
  static constexpr int N = 1 << 2 * RANK;
  // The words of 8 planes. They pass through a column, so that the parser's loop need not be unrolled.
  static constexpr int EIGHT = N / 4;

  // Copies a block's code to a column, 16 bytes at a time, and returns where it starts there.
  template <typename Words> static DEVICE u32 stage(const u32 *stream, u64 start, u32 length, Words column) {
    const uint4 *const quads = (const uint4 *)stream + start / QUAD_BITS;
    const u32 skip = start % QUAD_BITS;
    const u32 count = (skip + length + QUAD_BITS - 1) / QUAD_BITS;
    // Quads are loaded so many at once, to wait for memory less often.
    constexpr u32 AT_ONCE = RANK >= 3 ? 4 : 2;
    ROLLED for (u32 first = 0; first < count; first += AT_ONCE) {
      uint4 loaded[AT_ONCE] = {};
      UNROLLED for (u32 at = 0; at < AT_ONCE; at++) {
        if (first + at < count) loaded[at] = __ldg(quads + first + at);
      }
      UNROLLED for (u32 at = 0; at < AT_ONCE; at++) {
        if (first + at < count) (column + 4 * first).set_quad(4 * at, loaded[at]);
      }
    }
    return skip;
  }

  // Reads up to 32 planes, and turns them into 32 bits of each coefficient.
  template <typename P> static DEVICE void read_half(P &parser, u32 above, Column spare, u32 (&words)[N]) {
    UNROLLED for (int at = 0; at < N; at++) words[at] = 0;
    if (!parser.has_plane()) return;
    UNROLLED for (int eight = 0; eight < 4; eight++) {
      const u32 stop = min(above + 8 * eight + 8, parser.planes);
      if (parser.begun >= stop || parser.at >= parser.end) continue;
      UNROLLED for (int at = 0; at < EIGHT; at++) spare[at] = 0;
      ROLLED do {
        const u32 plane = parser.begun % 8;
        const u32 from = parser.at;
        const u32 verbatim = parser.begin_plane();
        u64 bits = peek(parser.words, from) & low_bits(verbatim);
        if (N == 64) bits |= u64(peek(parser.words + 1, from) & low_bits(max(i32(verbatim - 32), 0))) << 32;
        parser.read_runs([&](u32 first, u32 runs) { bits |= N == 64 ? u64(runs) << first : runs << first; });
        if (N == 16) ((u16 *)&spare[plane / 2])[plane % 2] = bits;
        if (N == 64) {
          spare[2 * plane] = bits;
          spare[2 * plane + 1] = bits >> 32;
        }
      }
      while (parser.begun < stop && parser.at < parser.end);
      UNROLLED for (int at = 0; at < EIGHT; at++) {
        const u16 *const halves = (const u16 *)&spare[at];
        words[EIGHT * eight + at] = N == 16 ? halves[0] | u32(halves[1]) << 16 : spare[at];
      }
      transpose_eight<false>(words, eight);
    }
    transpose_across<false>(words);
  }

  static DEVICE void read_half(LineReader &reader, u32 planes, u32 (&words)[4]) {
    UNROLLED for (int at = 0; at < 4; at++) words[at] = 0;
    if (!planes || !reader.has_plane()) return;
    UNROLLED for (int eight = 0; eight < 4; eight++) {
      words[eight] = reader.read_eight() & low_bits(4 * (planes - 8 * eight));
      if (planes <= 8 * eight + 8 || !reader.has_plane()) break;
    }
    transpose_across<false>(words);
  }

  // From transformed integers to the cells that HDF5 expects.
  template <int M> static DEVICE void finish(const Coding &coding, i32 exponent, Bits (&cells)[M]) {
    lift<false>(cells, coding.reversible);
    if (exponent != UNSCALED) {
      const Bits scale = scale_of<WIDTH>(exponent);
      UNROLLED for (int at = 0; at < M; at++) cells[at] = Cell<WIDTH>::to_float(cells[at], scale);
    } else if (coding.is_float) {
      UNROLLED for (int at = 0; at < M; at++) cells[at] = flip_negative(cells[at]);
    }
    if (coding.big_endian) {
      UNROLLED for (int at = 0; at < M; at++) cells[at] = Cell<WIDTH>::swap_bytes(cells[at]);
    }
  }

  // Makes M coefficients, in stream order, of the halves that the transposes leave.
  template <int M>
  static DEVICE void join(const Coding &coding, const u32 (&high)[M], const u32 (&low)[M], Rounding<WIDTH> rounding,
                          Bits (&coefficients)[M]) {
    UNROLLED for (int at = 0; at < M; at++) {
      coefficients[at] = WIDTH == 32 ? high[word_of<M>(at)] : u64(high[word_of<M>(at)]) << 32 | low[word_of<M>(at)];
    }
    if (coding.round_last) {
      UNROLLED for (int at = 0; at < M; at++) coefficients[at] += rounding.of(at);
    }
    UNROLLED for (int at = 0; at < M; at++) coefficients[at] = from_negabinary(coefficients[at]);
  }

  template <typename Words>
  static DEVICE Parser<WIDTH, RANK, Words> parser_of(const Coding &coding, Words words, u32 start, const u32 *table,
                                                     u32 masks) {
    Parser<WIDTH, RANK, Words> parser(coding, words, start, RANK == 1 ? RUN_TABLE.entries : table);
    // zfp reads a reversible block with the lowest exponent as zeros, whatever its planes.
    if (!masks || (coding.reversible && parser.head.exponent == 0)) parser.planes = 0;
    return parser;
  }

  static DEVICE void decode_cube(const Batch &batch, const u32 *stream, BlockPlace place, const u32 *table, u32 masks,
                                 Bits *first) {
    DYNAMIC_SHARED(columns);
    const Coding &coding = batch.coding;
    const Column spare{columns + threadIdx.x};
    const Column code = spare + EIGHT;
    auto parser = parser_of(coding, code, stage(stream, place.start, place.length, code), table, masks);
    Rounding<WIDTH> rounding;
    if (coding.round_last) {
      auto finished = parser;
      finished.skip_planes();
      rounding = {finished, parser.end - parser.at};
    }

    u32 high[N], low[N];
    if constexpr (RANK == 1) {
      LineReader reader{parser.words, table, parser.at, parser.end};
      read_half(reader, parser.planes, high);
      if (WIDTH == 64) read_half(reader, max(parser.planes, 32u) - 32, low);
    } else {
      if (!coding.is_float) parser.skip_empty_planes(32);
      read_half(parser, 0, spare, high);
      if (WIDTH == 64) read_half(parser, 32, spare, low);
    }
    Bits coefficients[N], cells[N];
    join(coding, high, low, rounding, coefficients);
    UNROLLED for (int at = 0; at < N; at++) cells[place_of<N>(at)] = coefficients[at];
    finish(coding, parser.head.exponent, cells);
    store_block(batch, masks, first, cells);
  }

  // Reads a plane of a 4-D block into the 8 words of `plane`.
  template <typename P> static DEVICE void read_plane(P &parser, Column plane) {
    const u32 from = parser.at;
    const u32 verbatim = parser.begin_plane();
    // The word that the runs have got to stays in a register until they pass it.
    u32 word = 0;
    for (; word < verbatim / 32; word++) plane[word] = peek(parser.words + word, from);
    u64 open = peek(parser.words + word, from) & low_bits(verbatim % 32);
    const auto close_word = [&] {
      plane[word++] = open;
      open >>= 32;
    };
    parser.read_runs([&](u32 coefficient, u32 runs) {
      if (coefficient / 32 > word) close_word();
      open |= u64(runs) << coefficient % 32;
    });
    while (word < PLANE_WORDS) close_word();
  }

  // A 4-D block's code is too long for shared memory, so a window there moves along it.
  static DEVICE void decode_hypercube(const Batch &batch, const u32 *stream, BlockPlace place, const u32 *table,
                                      u32 masks, Bits *first) {
    typedef Team<WIDTH> T;
    constexpr u32 WINDOW_BITS = 32 * T::SLICE;
    // The most that a plane takes, and the words that the parser may read past it.
    constexpr u32 PLANE_REACH = 2 * N + 1 + 3 * 32;
    const Coding &coding = batch.coding;
    const Column planes{batch.scratch_dev + u64(blockIdx.x) * THREADS * T::COLUMN_WORDS + threadIdx.x};
    const ColumnOf<32> window{(u32 *)T::warp_memory() + threadIdx.x % 32};
    u64 origin = place.start - place.start % QUAD_BITS;
    const auto fill_window = [&] {
      const i32 left = place.start + place.length - origin;
      stage(stream, origin, min(u32(max(left, 0)), WINDOW_BITS), window);
    };

    __syncwarp();
    fill_window();
    auto parser = parser_of(coding, window, place.start % QUAD_BITS, table, masks);
    const u32 budget = parser.end - parser.at;
    parser.skip_empty_planes(32);
    const u32 empty_planes = parser.begun;
    while (parser.has_plane()) {
      if (__any_sync(__activemask(), parser.at > WINDOW_BITS - PLANE_REACH)) {
        const u32 passed = parser.at - parser.at % QUAD_BITS;
        origin += passed;
        parser.at -= passed;
        parser.end -= passed;
        fill_window();
      }
      read_plane(parser, planes + PLANE_WORDS * parser.begun);
    }
    const Rounding<WIDTH> rounding = coding.round_last ? Rounding<WIDTH>(parser, budget) : Rounding<WIDTH>();
    __syncwarp();

    ROLLED for (u32 round = 0; round < T::MEMBERS; round++) {
      const T team(round, planes);
      u32 high[T::SLICE], low[T::SLICE];
      const u32 first_plane = team.of_owner(empty_planes);
      const u32 end_plane = team.of_owner(parser.begun);
      team.load_planes(0, first_plane, end_plane, high);
      if (WIDTH == 64) team.load_planes(32, first_plane, end_plane, low);
      Rounding<WIDTH> own_rounding;
      own_rounding.bias = team.of_owner(rounding.bias);
      own_rounding.halved = max(i32(team.of_owner(rounding.halved) - T::SLICE * team.member), 0);
      Bits cells[T::SLICE];
      join(coding, high, low, own_rounding, cells);
      team.template lift_w<false>(cells, coding.reversible);
      finish(coding, team.of_owner(parser.head.exponent), cells);

      const u32 block_masks = team.of_owner(masks);
      const u32 slices = block_masks >> 12;
      Bits *const slice = (Bits *)team.of_owner(u64(first)) + __popc(slices & low_bits(team.member)) * batch.strides[3];
      store_block(batch, slices >> team.member & 1 ? block_masks : 0, slice, cells);
    }
  }

  static DEVICE void run(const Batch &batch) {
    constexpr u32 TABLE_SIZE = RANK == 1 ? LINE_TABLE_SIZE : RUN_TABLE_SIZE;
    __shared__ __align__(16) u32 table[TABLE_SIZE];
    share_table<TABLE_SIZE>(table, RANK == 1 ? LINE_TABLE.entries : RUN_TABLE.entries);
    const Coding &coding = batch.coding;

    for_each_block(batch, [&](u32 index, u32 block, bool is_real) {
      const Task &task = batch.tasks_dev[index];
      const Overlap<RANK> overlap(batch, task, block);
      BlockPlace place = {u64(overlap.number) * coding.fixed_bits, coding.coded_bits};
      if (task.index_dev) {
        place = look_up(task.index_dev, coding.blocks, overlap.number);
      } else if (!coding.fixed_bits) {
        const bool is_cut_short = batch.outcomes_dev[index].end > task.stream_bits;
        if (is_cut_short) return;
        const u64 *const offsets = batch.offsets(index) + overlap.number;
        place = {offsets[0], u32(offsets[1] - offsets[0])};
      }
      place.length = min(place.length, coding.coded_bits);
      const u32 masks = is_real && !overlap.is_empty() ? overlap.masks : 0;
      Bits *const first = (Bits *)task.cells_dev + overlap.offset;
      if constexpr (RANK == 4) {
        decode_hypercube(batch, task.stream_dev, place, table, masks, first);
      } else {
        decode_cube(batch, task.stream_dev, place, table, masks, first);
      }
    });
  }
};

// Left to itself, the compiler gives a block of 64 cells so many registers that too few warps run to hide their waits.
template <int WIDTH, int RANK> constexpr int DECODER_RESIDENTS = RANK < 3 ? 0 : (RANK == 3 ? 12 : 8) * 32 / WIDTH;

#define DECODE_KERNELS(WIDTH, RANK)                                                                                    \
  RESIDENT_KERNEL((DECODER_RESIDENTS<WIDTH, RANK>), decode_##WIDTH##_##RANK, Batch, Decoder<WIDTH, RANK>::run)

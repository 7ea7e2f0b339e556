// Decodes a batch of chunks, a thread for each block.
#pragma once
#include "box.cuh"
#include "hypercube.cuh"
#include "index.cuh"
#include "line.cuh"

template <int WIDTH, int RANK> struct Decoder {
  typedef typename Cell<WIDTH>::Bits Bits;
  static constexpr int N = 1 << 2 * RANK;
  // The words of 8 planes. They pass through a column, so that the parser's loop need not be unrolled.
  static constexpr int EIGHT = N / 4;

  // Copies a block's code to a column, 16 bytes at a time, and returns where it starts there.
  static DEVICE u32 stage(const u32 *stream, u64 start, u32 length, Column column) {
    const uint4 *const quads = (const uint4 *)stream + start / QUAD_BITS;
    const u32 skip = start % QUAD_BITS;
    const u32 count = (skip + length + QUAD_BITS - 1) / QUAD_BITS;
    // Quads are loaded so many at once, to wait for memory less often.
    constexpr u32 AT_ONCE = RANK == 3 ? 4 : 2;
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

  template <typename P>
  static DEVICE void decode_cube(const Batch &batch, P &parser, Rounding<WIDTH> rounding, const u32 *table,
                                 Column spare, u32 masks, Bits *first) {
    u32 high[N], low[N];
    if constexpr (RANK == 1) {
      LineReader reader{parser.words, table, parser.at, parser.end};
      read_half(reader, parser.planes, high);
      if (WIDTH == 64) read_half(reader, max(parser.planes, 32u) - 32, low);
    } else {
      if (!batch.coding.is_float) parser.skip_empty_planes(32);
      read_half(parser, 0, spare, high);
      if (WIDTH == 64) read_half(parser, 32, spare, low);
    }
    Bits cells[N];
    UNROLLED for (int at = 0; at < N; at++) {
      cells[place_of<N>(at)] =
          WIDTH == 32 ? high[word_of<N>(at)] : u64(high[word_of<N>(at)]) << 32 | low[word_of<N>(at)];
    }
    if (batch.coding.round_last) {
      UNROLLED for (int at = 0; at < N; at++) cells[place_of<N>(at)] += rounding.of(at);
    }
    UNROLLED for (int at = 0; at < N; at++) cells[at] = from_negabinary(cells[at]);
    finish(batch.coding, parser.head.exponent, cells);
    store_block(batch, masks, first, cells);
  }

  template <typename P>
  static DEVICE void decode_hypercube(const Batch &batch, P &parser, Rounding<WIDTH> rounding, u32 masks, Bits *first) {
    const Hypercube<WIDTH> block{
        {batch.scratch_dev + u64(blockIdx.x) * THREADS * Hypercube<WIDTH>::WORDS + threadIdx.x}};
    while (parser.has_plane()) {
      const Column plane = block.words + (8 * parser.begun);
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
      while (word < 8) close_word();
    }
    block.template transpose<false>(parser.begun);
    // The first slice stays in registers.
    Bits cells[64];
    block.template lift_w<false>(
        batch.coding.reversible,
        [&](u32 place) {
          return from_negabinary(Bits(block.get(COEFFICIENT_AT[place]) + rounding.of(COEFFICIENT_AT[place])));
        },
        [&](u32 place, Bits bits) {
          if (place < 64) {
            cells[place] = bits;
          } else {
            block.set(COEFFICIENT_AT[place], bits);
          }
        });
    ROLLED for (u32 w = 0; w < 4; w++) {
      const bool wanted = masks >> (12 + w) & 1;
      if (w) block.load_slice(w, cells);
      finish(batch.coding, parser.head.exponent, cells);
      store_block(batch, wanted ? masks : 0, first, cells);
      if (wanted) first += batch.strides[3];
    }
  }

  template <typename Words>
  static DEVICE void decode_from(const Batch &batch, Words words, u32 start, const u32 *table, Column spare, u32 masks,
                                 Bits *first) {
    Parser<WIDTH, RANK, Words> parser(batch.coding, words, start, RANK == 1 ? RUN_TABLE.entries : table);
    // zfp reads a reversible block with the lowest exponent as zeros, whatever its planes.
    if (!masks || (batch.coding.reversible && parser.head.exponent == 0)) parser.planes = 0;
    Rounding<WIDTH> rounding;
    if (batch.coding.round_last) rounding.measure(parser);
    if constexpr (RANK == 4) {
      decode_hypercube(batch, parser, rounding, masks, first);
    } else {
      decode_cube(batch, parser, rounding, table, spare, masks, first);
    }
  }

  static DEVICE void run(const Batch &batch) {
    constexpr u32 TABLE_SIZE = RANK == 1 ? LINE_TABLE_SIZE : RUN_TABLE_SIZE;
    __shared__ __align__(16) u32 table[TABLE_SIZE];
    DYNAMIC_SHARED(columns);
    share_table<TABLE_SIZE>(table, RANK == 1 ? LINE_TABLE.entries : RUN_TABLE.entries);
    const Coding &coding = batch.coding;
    const Column spare{columns + threadIdx.x};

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
      const u64 start = place.start;
      const u32 length = min(place.length, coding.coded_bits);
      const u32 masks = is_real && !overlap.is_empty() ? overlap.masks : 0;
      Bits *const first = (Bits *)task.cells_dev + overlap.offset;
      if constexpr (RANK == 4) {
        decode_from(batch, (const u32 *)task.stream_dev + start / 32, start % 32, table, spare, masks, first);
      } else {
        const Column code = spare + EIGHT;
        decode_from(batch, code, stage(task.stream_dev, start, length, code), table, spare, masks, first);
      }
    });
  }
};

// Left to itself, the compiler gives a 3-D block so many registers that too few warps run to hide their waits.
template <int WIDTH, int RANK> constexpr int DECODER_RESIDENTS = RANK != 3 ? 0 : WIDTH == 32 ? 12 : 6;

#define DECODE_KERNELS(WIDTH, RANK)                                                                                    \
  RESIDENT_KERNEL((DECODER_RESIDENTS<WIDTH, RANK>), decode_##WIDTH##_##RANK, Batch, Decoder<WIDTH, RANK>::run)

// What the host tells the codec kernels. src/gpu/batch.rs mirrors these structures.
#pragma once
#include "basics.cuh"

// How a dataset's blocks are coded.
struct Coding {
  u32 min_bits, max_bits, max_prec;
  i32 min_exp;
  u32 is_float, reversible, round_last, big_endian;
  u32 fixed_bits; // the length of every block, or 0
  u32 coded_bits; // the most that a block takes without its padding
  u32 size[4];    // the chunk, x first
  u32 grid[4];    // the same in blocks
  u32 blocks;
  u32 column_words;  // each thread's room for its block's code
  i32 fill_exponent; // that of a block of nothing but the fill value, or 0
  i32 grid_offset;   // if quantized: a scaled block's exponent less the planes that reach down to the grid. Else 0.
};
MIRRORED(Coding, 88);

// One chunk. Its box is the cells that are read or written.
struct Task {
  u32 *stream_dev; // 16-byte aligned, and followed by enough readable memory for the longest block
  u64 stream_bits;
  const u64 *index_dev; // its block index, or null
  u8 *cells_dev;        // the box's first cell
  u32 start[4], count[4];
  Divisor span[3]; // blocks along the box's first three axes
  u32 box_blocks;
  u32 segments, segment_bits; // how the scan cuts the stream, at whole words
};
MIRRORED(Task, 112);

// What the kernels find out about one chunk.
struct Outcome {
  u64 end;     // the stream's length in bits
  u32 flags;   // what the encoder has noticed
  u32 longest; // from the scan: no block has more bits
};
MIRRORED(Outcome, 16);

constexpr u32 NEEDS_GUARD = 1;      // the chunk cannot be encoded as it is
constexpr u32 NEEDS_CHECK = 2;      // its tolerance is not certain until it is decoded
constexpr u32 MAY_TURN_MISSING = 4; // nor is it that no cell decodes to a missing value
constexpr u32 NEEDS_CPU = 8;        // it may have a fill value that nobody declared

struct Batch {
  Coding coding;
  const Task *tasks_dev;
  Outcome *outcomes_dev;
  u64 *offsets_dev; // variable rate with no index: for each task, where each block starts and where the last ends
  u32 *scratch_dev; // 4-D: a column for each thread, as team.cuh explains
  i64 strides[4];   // in cells, from one cell of a box to the next
  Divisor step[4];  // in the chunk, from one cell of a box to the next
  Divisor shares;   // thread blocks' shares of a task
  u32 total_shares;
  u32 rounds; // blocks per thread in a share
  u32 tasks;

  DEVICE u64 *offsets(u32 task) const { return offsets_dev + u64(task) * (coding.blocks + 1); }
};
MIRRORED(Batch, 224);

// The properties of a 32- or 64-bit cell.
template <int WIDTH> struct Cell;

template <> struct Cell<32> {
  typedef u32 Bits;
  typedef i32 Signed;
  static constexpr int EXPONENT_BITS = 8, FRACTION_BITS = 23, BIAS = 127, COUNT_BITS = 5;

  static DEVICE float real(u32 bits) { return __uint_as_float(bits); }
  static DEVICE u32 bits(float real) { return __float_as_uint(real); }
  static DEVICE u32 to_float(i32 integer, u32 scale) {
    return __float_as_uint(float(integer) * __uint_as_float(scale));
  }
  static DEVICE i32 to_integer(u32 bits, u32 scale) {
    return __float2int_rz(__uint_as_float(bits) * __uint_as_float(scale));
  }
  static DEVICE u32 swap_bytes(u32 bits) { return __byte_perm(bits, 0, 0x0123); }
};

template <> struct Cell<64> {
  typedef u64 Bits;
  typedef i64 Signed;
  static constexpr int EXPONENT_BITS = 11, FRACTION_BITS = 52, BIAS = 1023, COUNT_BITS = 6;

  static DEVICE double real(u64 bits) { return __longlong_as_double(bits); }
  static DEVICE u64 bits(double real) { return __double_as_longlong(real); }
  static DEVICE u64 to_float(i64 integer, u64 scale) {
    return __double_as_longlong(double(integer) * __longlong_as_double(scale));
  }
  static DEVICE i64 to_integer(u64 bits, u64 scale) {
    return __double2ll_rz(__longlong_as_double(bits) * __longlong_as_double(scale));
  }
  static DEVICE u64 swap_bytes(u64 bits) {
    return u64(Cell<32>::swap_bytes(u32(bits))) << 32 | Cell<32>::swap_bytes(bits >> 32);
  }
};

// The bits of the factor from a block's integers to its floats, which may be subnormal or zero.
template <int WIDTH> DEVICE typename Cell<WIDTH>::Bits scale_of(i32 stored_exponent) {
  typedef typename Cell<WIDTH>::Bits Bits;
  constexpr i32 FRACTION_BITS = Cell<WIDTH>::FRACTION_BITS;
  const i32 exponent = stored_exponent - (WIDTH - 2);
  if (exponent > 0) return Bits(exponent) << FRACTION_BITS;
  const bool is_subnormal = exponent > -FRACTION_BITS;
  return is_subnormal ? Bits(1) << (FRACTION_BITS - 1 + exponent) : 0;
}

// Maps a float's bits to an integer that rises with it, and back.
template <typename Bits> DEVICE Bits flip_negative(Bits bits) {
  const Bits magnitude = ~Bits(0) >> 1;
  return bits > magnitude ? bits ^ magnitude : bits;
}

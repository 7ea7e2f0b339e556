// Copies a batch of chunks with stand-ins for their missing cells, a thread for each block. The
// encoder then takes the copies, and the host makes the trailers from each block's *record*:
//
//   | a bit for each missing cell, in one word or more | the value of those cells |
//
// A chunk with several missing values in one block is left to the CPU.
#pragma once
#include "box.cuh"
#include "stand_in.cuh"

struct Hiding {
  Batch batch;
  u8 *copies_dev; // dense, in this machine's byte order, and padded to whole blocks
  u32 *records_dev;
  u64 missing[3];     // cells that mean "missing"
  double least, most; // stand-in
  u32 missing_count, is_unsigned;
  u32 block_cells;
};
MIRRORED(Hiding, 296);

template <typename F> struct Hider {
  static constexpr int WIDTH = 8 * sizeof(F);
  typedef Cell<WIDTH> C;
  typedef typename C::Bits Bits;
  typedef typename C::Signed Signed;
  static constexpr Bits MAGNITUDE = ~Bits(0) >> 1;
  static constexpr Bits INFINITY_BITS = MAGNITUDE >> C::FRACTION_BITS << C::FRACTION_BITS;
  static constexpr u32 SCRATCH_ARRAYS = 5;

  const Hiding &input;

  static DEVICE F as_float(Bits bits) { return WIDTH == 32 ? F(__uint_as_float(bits)) : F(__longlong_as_double(bits)); }

  DEVICE Real<F> to_real(Bits cell) const { return {input.batch.coding.is_float ? as_float(cell) : F(Signed(cell))}; }

  DEVICE Bits to_cell(Real<F> real) const {
    if (!input.batch.coding.is_float) return Signed(real.value);
    return WIDTH == 32 ? Bits(__float_as_uint(real.value)) : Bits(__double_as_longlong(real.value));
  }

  DEVICE bool is_declared(Bits cell) const {
    bool found = false;
    UNROLLED for (u32 at = 0; at < 3; at++) found |= at < input.missing_count && cell == input.missing[at];
    return found;
  }

  DEVICE bool is_missing(Bits cell) const {
    if (input.batch.coding.is_float) return (cell & MAGNITUDE) >= INFINITY_BITS || is_declared(cell);
    // The transform needs two free high bits.
    const Bits size = input.is_unsigned || cell <= MAGNITUDE ? cell : -cell;
    return size >> (WIDTH - 2) || is_declared(cell);
  }

  // Calls `visit(place, cell, copy)` for each place of a block, with the cell that zfp puts there.
  template <typename Visit> DEVICE void for_each_cell(u32 index, u32 block, Visit visit) const {
    const Batch &batch = input.batch;
    const Task &task = batch.tasks_dev[index];
    const Overlap<4> overlap(batch, task, block);
    Bits *corner = (Bits *)input.copies_dev + u64(index) * batch.coding.blocks * input.block_cells;
    u64 strides[4];
    UNROLLED for (int axis = 0; axis < 4; axis++) {
      strides[axis] = axis ? strides[axis - 1] * 4 * batch.coding.grid[axis - 1] : 1;
      corner += 4 * (axis == 3 ? block : task.span[axis].split(block)) * strides[axis];
    }
    ROLLED for (u32 row = 0; row < input.block_cells / 4; row++) {
      const Bits *from = (const Bits *)task.cells_dev + overlap.offset;
      Bits *to = corner;
      UNROLLED for (int axis = 1; axis < 4; axis++) {
        const u32 place = row >> 2 * (axis - 1) & 3;
        from += padded(overlap.mask(axis), place) * batch.strides[axis];
        to += place * strides[axis];
      }
      Bits cells[4];
      UNROLLED for (int x = 0; x < 4; x++) cells[x] = from[padded(overlap.mask(0), x) * batch.strides[0]];
      UNROLLED for (int x = 0; x < 4; x++) {
        visit(4 * row + x, batch.coding.big_endian ? C::swap_bytes(cells[x]) : cells[x], to[x]);
      }
    }
  }

  DEVICE void hide(u32 index, u32 block) const {
    const u32 cells = input.block_cells;
    const u32 mark_words = (cells + 31) / 32;
    u32 *const record =
        input.records_dev + (u64(index) * input.batch.coding.blocks + block) * (mark_words + WIDTH / 32);
    u32 marks = 0;
    u32 count = 0;
    Bits in_any = 0;
    Bits in_all = ~Bits(0);
    for_each_cell(index, block, [&](u32 place, Bits cell, Bits &copy) {
      copy = cell;
      if (is_missing(cell)) {
        marks |= 1u << place % 32;
        count++;
        in_any |= cell;
        in_all &= cell;
      }
      if (place % 32 == 31 || place == cells - 1) {
        record[place / 32] = marks;
        marks = 0;
      }
    });
    record[mark_words] = in_any;
    if (WIDTH == 64) record[mark_words + 1] = u64(in_any) >> 32;

    if (!count) return;
    if (in_any != in_all) {
      atomicOr(&input.batch.outcomes_dev[index].flags, NEEDS_GUARD);
    } else if (count < cells) {
      replace_missing(index, block);
    } else if (!is_declared(in_any)) {
      for_each_cell(index, block, [](u32, Bits, Bits &copy) { copy = 0; });
    }
  }

  DEVICE void replace_missing(u32 index, u32 block) const {
    const u64 before = u64(blockIdx.x) * THREADS * SCRATCH_ARRAYS * input.block_cells;
    StandIns<F> stand_ins{input.block_cells, {(Real<F> *)input.batch.scratch_dev + before + threadIdx.x}};
    const Real<F> nan{as_float(MAGNITUDE)};
    for_each_cell(index, block, [&](u32 place, Bits cell, Bits &) {
      stand_ins.values[place] = is_missing(cell) ? nan : to_real(cell);
    });
    stand_ins.invent({F(input.least)}, {F(input.most)});
    for_each_cell(index, block, [&](u32 place, Bits cell, Bits &copy) {
      if (is_missing(cell)) copy = to_cell(stand_ins.values[place]);
    });
  }

  static DEVICE void run(const Hiding &input) {
    for_each_block(input.batch, [&](u32 index, u32 block, bool is_real) {
      if (is_real) Hider{input}.hide(index, block);
    });
  }
};

#define HIDE_KERNELS()                                                                                                 \
  KERNEL(hide_32, Hiding, Hider<float>::run)                                                                           \
  KERNEL(hide_64, Hiding, Hider<double>::run)

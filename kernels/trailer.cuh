// Stores the exact values of trailers over what the decoder wrote, a thread for each block.
//
// A trailer is read as it is stored; docs/format.md has its bytes. The host has found it sound, and
// has noted where a reader stands at every 64th block. A thread walks the runs from there.
#pragma once
#include "box.cuh"
#include "convert.cuh"

constexpr u32 CHECKPOINT_BLOCKS = 64;

// src/format/trailer/index.rs explains these.
struct Checkpoint {
  u64 run, run_start, classes, literals;
};
MIRRORED(Checkpoint, 32);

struct TrailerPlace {
  const u8 *palette_dev, *runs_dev, *classes_dev, *literals_dev;
  const Checkpoint *checkpoints_dev;
  u32 blocks; // that the runs cover; 0 if there is no trailer
  u32 listed, has_literals;
  u32 class_bits;

  DEVICE u32 literal() const { return listed + 1; }
  DEVICE u32 mixed() const { return listed + 1 + has_literals; }

  DEVICE u32 class_of(u64 number) const {
    const u64 at = number * class_bits;
    return __ldg(classes_dev + at / 8) >> at % 8 & low_bits(class_bits);
  }

  // Reads the number at byte `at` of the runs, and moves past it.
  DEVICE u64 next_run(u64 &at) const {
    u64 number = 0;
    for (u32 shift = 0;; shift += 7) {
      const u32 byte = __ldg(runs_dev + at++);
      number |= u64(byte & 0x7f) << shift;
      if (byte < 0x80) return number;
    }
  }

  // Returns a block's kind, and leaves in `at` the classes and literals before it.
  DEVICE u32 find(u32 block, u32 cells, Checkpoint &at) const {
    at = checkpoints_dev[block / CHECKPOINT_BLOCKS];
    u32 passed = block - block % CHECKPOINT_BLOCKS;
    while (true) {
      const u64 number = next_run(at.run);
      // The usual divisor is a constant, which is several times faster.
      const u64 more_blocks = mixed() == 2 ? number / 3 : number / (mixed() + 1);
      const u32 kind = number - more_blocks * (mixed() + 1);
      at.run_start += more_blocks + 1;
      const u32 end = min(u32(at.run_start), block);
      const u32 count = (end - passed) * cells;
      passed = end;
      if (kind == mixed()) {
        for (u32 cell = 0; has_literals && cell < count; cell++)
          at.literals += class_of(at.classes + cell) == literal();
        at.classes += count;
      } else if (kind == literal()) {
        at.literals += count;
      }
      if (at.run_start > block) return kind;
    }
  }
};
MIRRORED(TrailerPlace, 56);

struct Trailers {
  Batch batch;
  const TrailerPlace *places_dev; // one for each task
  Element cell;
  u32 block_cells;
};
MIRRORED(Trailers, 256);

// The value with this number in a part of a trailer, which has no alignment.
DEVICE u64 stored_value(Element cell, const u8 *part, u64 number) {
  const u32 bytes = cell.bits / 8;
  u64 value = 0;
  for (u32 byte = 0; byte < bytes; byte++) value |= u64(__ldg(part + number * bytes + byte)) << 8 * byte;
  return cell.swapped ? cell.swap_bytes(value) : value;
}

// The usual case: a trailer with one value, and a block whose rows are all selected and can move 16
// bytes at a time. `marks` is null if all cells have that value.
template <typename T> DEVICE void patch_rows(const Trailers &input, T value, const u8 *marks, T *first) {
  const i64 *const strides = input.batch.strides;
  const uint4 quad = sizeof(T) == 4 ? uint4{u32(value), u32(value), u32(value), u32(value)}
                                    : uint4{u32(value), u32(u64(value) >> 32), u32(value), u32(u64(value) >> 32)};
  ROLLED for (u32 sheet = 0; sheet < input.block_cells / 16; sheet++) {
    const u32 bits = marks ? __ldg(marks + 2 * sheet) | __ldg(marks + 2 * sheet + 1) << 8 : 0xffff;
    T *const corner = first + sheet % 4 * strides[2] + sheet / 4 * strides[3];
    UNROLLED for (u32 y = 0; y < 4; y++) {
      T *const row = corner + y * strides[1];
      if ((bits >> 4 * y & 15) == 15) {
        UNROLLED for (u32 part = 0; part < sizeof(T) / 4; part++)((uint4 *)row)[part] = quad;
      } else {
        UNROLLED for (u32 x = 0; x < 4; x++) {
          if (bits >> (4 * y + x) & 1) row[x] = value;
        }
      }
    }
  }
}

// Whether `patch_rows` can take a block.
template <typename T> DEVICE bool has_aligned_rows(const Trailers &input, u32 masks, const T *first) {
  const u32 cells = input.block_cells;
  const i64 *const strides = input.batch.strides;
  const u32 whole = cells == 16 ? 0xff : cells == 64 ? 0xfff : 0xffff;
  const u32 steps = strides[1] | (cells > 16 ? strides[2] : 0) | (cells > 64 ? strides[3] : 0);
  return cells > 4 && (masks & whole) == whole && strides[0] == 1 && (u32(u64(first)) | steps * sizeof(T)) % 16 == 0;
}

template <typename T>
DEVICE void patch_block(const Trailers &input, const TrailerPlace &trailer, const Overlap<4> &overlap, T *first) {
  Checkpoint at;
  const u32 kind = trailer.find(overlap.number, input.block_cells, at);
  if (!kind) return;
  if (trailer.listed == 1 && !trailer.has_literals && has_aligned_rows(input, overlap.masks, first)) {
    const u8 *const marks = kind == trailer.mixed() ? trailer.classes_dev + at.classes / 8 : nullptr;
    return patch_rows(input, T(stored_value(input.cell, trailer.palette_dev, 0)), marks, first);
  }
  // The latest entry of the palette that was read.
  u32 known_class = 0;
  T known_value = 0;
  ROLLED for (u32 row = 0; row < input.block_cells / 4; row++) {
    T *cell = first;
    u32 selected = overlap.mask(0);
    UNROLLED for (int axis = 1; axis < 4; axis++) {
      const u32 place = row >> 2 * (axis - 1) & 3;
      if (!(overlap.mask(axis) >> place & 1)) selected = 0;
      cell += __popc(overlap.mask(axis) & low_bits(place)) * input.batch.strides[axis];
    }
    UNROLLED for (u32 x = 0; x < 4; x++) {
      const u32 own = kind == trailer.mixed() ? trailer.class_of(at.classes + 4 * row + x) : kind;
      const bool is_literal = own == trailer.literal();
      at.literals += is_literal;
      if (!(selected >> x & 1)) continue;
      if (is_literal) {
        *cell = stored_value(input.cell, trailer.literals_dev, at.literals - 1);
      } else if (own) {
        if (own != known_class) known_value = stored_value(input.cell, trailer.palette_dev, own - 1);
        known_class = own;
        *cell = known_value;
      }
      cell += input.batch.strides[0];
    }
  }
}

DEVICE void patch_cells(const Trailers &input) {
  for_each_block(input.batch, [&](u32 index, u32 block, bool is_real) {
    const TrailerPlace trailer = input.places_dev[index];
    const Task &task = input.batch.tasks_dev[index];
    const Overlap<4> overlap(input.batch, task, block);
    if (!is_real || overlap.is_empty() || overlap.number >= trailer.blocks) return;
    if (input.cell.bits == 32) {
      patch_block(input, trailer, overlap, (u32 *)task.cells_dev + overlap.offset);
    } else {
      patch_block(input, trailer, overlap, (u64 *)task.cells_dev + overlap.offset);
    }
  });
}

#define TRAILER_KERNELS() KERNEL(patch, Trailers, patch_cells)

// Shares the work on a 4-D block, which is too large for one thread's registers.
//
// A block's *owner* parses or emits its planes, which wait in a column of device memory, 8 words to a plane. All else
// is done by a *team* of four lanes, so a warp takes its 32 blocks in four rounds. Member m of a team has the 64
// coefficients from 64 m on, and the 3-D slice at w = m. It treats both as a 3-D block's thread does. Between the two
// the block passes through shared memory, where it is transformed along w.
//
//   lane     0 1 ... 7   8 9 ... 15   16 ... 23   24 ... 31
//   team     0 1 ... 7   0 1 ... 7    0  ... 7    0  ... 7
//   member   0           1            2           3            its owner in the round of that number
//
// All lanes of a warp must call each function together.
#pragma once
#include "lift.cuh"
#include "order.cuh"
#include "transpose.cuh"

constexpr u32 PLANE_WORDS = 256 / 32;

template <int WIDTH> struct Team {
  typedef typename Cell<WIDTH>::Bits Bits;
  static constexpr u32 MEMBERS = 4;
  static constexpr u32 TEAMS = 32 / MEMBERS; // in a warp
  static constexpr u32 SLICE = 64;           // cells
  static constexpr u32 COLUMN_WORDS = PLANE_WORDS * WIDTH;

  u32 member = threadIdx.x % 32 / TEAMS;
  u32 round;
  Bits *cells; // TEAMS apart
  Column planes;

  // The shared memory of this thread's warp, which is free for other uses between blocks.
  static DEVICE Bits *warp_memory() {
    __shared__ Bits memory[THREADS / 32][32 * SLICE];
    return memory[threadIdx.x / 32];
  }

  // `own_planes` is this thread's column.
  DEVICE Team(u32 round, Column own_planes)
      : round(round), cells(warp_memory() + threadIdx.x % TEAMS),
        planes(Column{own_planes.top + i32(TEAMS * (round - member))} + 2 * member) {}

  DEVICE bool has_owner_here() const { return member == round; }

  template <typename T> DEVICE T of_owner(T value) const {
    return __shfl_sync(ALL_LANES, value, TEAMS * round + threadIdx.x % TEAMS);
  }

  // Joins the members' values.
  template <typename T, typename Join> DEVICE T joined(T value, Join join) const {
    value = join(value, __shfl_xor_sync(ALL_LANES, value, TEAMS));
    return join(value, __shfl_xor_sync(ALL_LANES, value, 2 * TEAMS));
  }

  // Gives 32 bits of each of this member's coefficients, from the planes after those `above`. The column has the
  // planes from `first` up to `end`, and all others are zeros.
  DEVICE void load_planes(u32 above, u32 first, u32 end, u32 (&words)[SLICE]) const {
    UNROLLED for (int at = 0; at < SLICE; at++) {
      const u32 plane = above + at / 2;
      words[at] = plane - first < end - first ? planes[PLANE_WORDS * plane + at % 2] : 0;
    }
    if (above >= end) return;
    UNROLLED for (int eight = 0; eight < 4; eight++) {
      const u32 top = above + 8 * eight;
      if (top < end && top + 8 > first) transpose_eight<false>(words, eight);
    }
    transpose_across<false>(words);
  }

  // The reverse, for the first `count` planes. It writes them 8 at a time.
  DEVICE void store_planes(u32 above, u32 count, u32 (&words)[SLICE]) const {
    if (above >= count) return;
    transpose_across<true>(words);
    UNROLLED for (int eight = 0; eight < 4; eight++) {
      if (above + 8 * eight >= count) break;
      transpose_eight<true>(words, eight);
      UNROLLED for (int at = 16 * eight; at < 16 * eight + 16; at++) {
        planes[PLANE_WORDS * (above + at / 2) + at % 2] = words[at];
      }
    }
  }

  // Transforms along w. Forwards, it takes this member's slice and leaves its coefficients; backwards, the reverse.
  template <bool FORWARD> DEVICE void lift_w(Bits (&own)[SLICE], bool reversible) const {
    __syncwarp();
    UNROLLED for (int at = 0; at < SLICE; at++) cell(FORWARD ? SLICE * member + at : place(at)) = own[at];
    __syncwarp();
    if (reversible) {
      lift_lines<FORWARD, true>();
    } else {
      lift_lines<FORWARD, false>();
    }
    __syncwarp();
    UNROLLED for (int at = 0; at < SLICE; at++) own[at] = cell(FORWARD ? place(at) : SLICE * member + at);
  }

private:
  DEVICE Bits &cell(u32 place) const { return cells[TEAMS * place]; }

  // That of this member's nth coefficient. Four are loaded at once.
  DEVICE u32 place(int nth) const {
    const u32 four = __ldg((const u32 *)ORDER_4 + SLICE / 4 * member + nth / 4);
    return __byte_perm(four, 0, 0x4440 + nth % 4);
  }

  template <bool FORWARD, bool REVERSIBLE> DEVICE void lift_lines() const {
    UNROLLED for (u32 first = 0; first < SLICE; first += MEMBERS) {
      Bits line[4];
      UNROLLED for (int w = 0; w < 4; w++) line[w] = cell(first + member + SLICE * w);
      lift_axes<FORWARD, REVERSIBLE>(line);
      UNROLLED for (int w = 0; w < 4; w++) cell(first + member + SLICE * w) = line[w];
    }
  }
};

// Reads a block's head and planes. src/cpu/reference/ explains the code.
#pragma once
#include "batch.cuh"

// A plane's group tests and runs are read 8 bits at a time. The table is indexed by those bits, and by whether they
// start inside a run. An entry has the coefficients' bits in its low byte, their count in its top byte, and these
// flags.
constexpr u32 IN_RUN = 0x100, PLANE_ENDS = 0x200, RUN_TABLE_SIZE = 512;

struct alignas(16) RunTable {
  u32 entries[RUN_TABLE_SIZE];

  __device__ constexpr RunTable() : entries() {
    for (u32 index = 0; index < RUN_TABLE_SIZE; index++) {
      u32 state = index & IN_RUN, bits = 0, count = 0;
      for (u32 at = 0; at < 8 && state != PLANE_ENDS; at++) {
        const u32 bit = index >> at & 1;
        if (state == IN_RUN) bits |= bit << count++;
        state = state == IN_RUN ? (bit ? 0 : IN_RUN) : (bit ? IN_RUN : PLANE_ENDS);
      }
      entries[index] = bits | state | count << 24;
    }
  }
};

__device__ const RunTable RUN_TABLE = RunTable();

// Gives 32 bits from any position of an array of words.
template <typename Words> DEVICE u32 peek(Words words, u32 at) {
  const Words pair = words + at / 32;
  return __funnelshift_r(pair[0], pair[1], at);
}

constexpr i32 EMPTY = -1;    // in place of an exponent: the block's floats are all zero
constexpr i32 UNSCALED = -2; // in place of an exponent: the block is coded as integers

struct Head {
  u32 bits, planes;
  i32 exponent;
};

// The planes of a lossy float block, from its stored exponent.
template <int WIDTH, int RANK> DEVICE u32 lossy_planes(const Coding &coding, i32 exponent) {
  return min(u32(max(exponent - Cell<WIDTH>::BIAS - coding.min_exp + 2 * RANK + 2, 0)), coding.max_prec);
}

template <int WIDTH, int RANK> DEVICE Head read_head(const Coding &coding, u32 bits) {
  constexpr u32 EXPONENT_BITS = Cell<WIDTH>::EXPONENT_BITS, EXPONENTS = (1 << EXPONENT_BITS) - 1;
  if (coding.is_float && !(bits & 1)) return {1, 0, EMPTY};
  if (!coding.reversible) {
    const i32 exponent = bits >> 1 & EXPONENTS;
    return coding.is_float ? Head{1 + EXPONENT_BITS, lossy_planes<WIDTH, RANK>(coding, exponent), exponent}
                           : Head{0, coding.max_prec, UNSCALED};
  }
  const bool scaled = coding.is_float && !(bits & 2);
  const u32 before = coding.is_float ? (scaled ? 2 + EXPONENT_BITS : 2) : 0;
  return {before + Cell<WIDTH>::COUNT_BITS, (bits >> before) % WIDTH + 1,
          scaled ? i32(bits >> 2 & EXPONENTS) : UNSCALED};
}

// The bits left for planes after a head. A limit below the head wraps, in zfp, to no limit.
DEVICE u32 budget_after(const Coding &coding, u32 head_bits) { return min(coding.max_bits - head_bits, 1u << 20); }

// Steps through the planes of one block. It may read 3 words past the block's end, but they decide nothing.
template <int WIDTH, int RANK, typename Words> struct Parser {
  static constexpr u32 N = 1 << 2 * RANK;

  Words words;
  const u32 *table;
  Head head;
  u32 at, end, planes;
  u32 begun = 0;   // planes
  u32 reached = 0; // coefficients
  u32 known = 0;   // the coefficients that have their bit of the latest plane

  DEVICE Parser(const Coding &coding, Words words, u32 start, const u32 *table)
      : words(words), table(table), head(read_head<WIDTH, RANK>(coding, peek(words, start))), at(start + head.bits),
        end(at + budget_after(coding, head.bits)), planes(min(head.planes, u32(WIDTH))) {}

  DEVICE bool has_plane() const { return begun < planes && at < end; }

  // Passes the planes before the first coefficient, a zero each, but at most `most`.
  DEVICE void skip_empty_planes(u32 most) {
    begun = min(min(trailing_zeros(peek(words, at)), most), min(planes, end - at));
    at += begun, known = begun ? N : 0;
  }

  // Starts the next plane: passes its verbatim bits, and returns how many there are.
  DEVICE u32 begin_plane() {
    known = min(reached, end - at);
    at += known, begun++;
    return known;
  }

  // Finishes the plane. `add(first, bits)` gets the bits of up to 32 coefficients at a time.
  template <typename Add> DEVICE void read_runs(Add add) {
    if (reached == N || known < reached) return;
    u32 state = 0;
    do {
      u32 code = peek(words, at);
      const u32 room = max(i32(end - at), 0), tested = state == IN_RUN ? 0 : 1;
      if (room < 32) {
        // Where the budget ends inside a run, zfp takes the next coefficient to be the one.
        code &= low_bits(room);
        code |= (~(__popc(code) + tested) & 1) << room;
      }
      u32 runs = 0, advance = 0;
      UNROLLED for (int byte = 0; byte < (N == 4 ? 1 : 4); byte++) {
        state = table[(code >> 8 * byte & 0xff) | (state & IN_RUN)];
        runs |= (state & 0xff) << advance;
        advance += state >> 24;
        if (state & PLANE_ENDS) break;
      }
      // A run that gets to the last coefficient ends the plane, and leaves that bit out.
      const u32 before_last = N - 1 - reached;
      const bool complete = advance > before_last, ends = complete || (state & PLANE_ENDS);
      runs &= low_bits(before_last);
      at += ends ? tested + min(advance, before_last) + __popc(runs) : 32;
      add(reached, complete ? runs | 1u << before_last : runs);
      reached = min(reached + advance, N);
      state = ends ? PLANE_ENDS : state & IN_RUN;
    } while (N > 4 && state != PLANE_ENDS);
    known = at > end ? reached : N;
    at = min(at, end);
  }

  // Passes all planes without keeping them.
  DEVICE void skip_planes() {
    skip_empty_planes(32);
    while (has_plane() && reached < N) {
      begin_plane();
      read_runs([](u32, u32) {});
    }
    const u32 rest = min((planes - begun) * N, end - at);
    if (rest) at += rest, begun += (rest + N - 1) / N, known = (rest - 1) % N + 1;
  }
};

// What ZFP_ROUND_LAST adds to a block's coefficients.
template <int WIDTH> struct Rounding {
  typename Cell<WIDTH>::Bits bias = 0;
  u32 halved = 0;

  // Takes a parser that is still at the block's first plane.
  template <typename P> DEVICE void measure(P parser) {
    const u32 budget = parser.end - parser.at;
    parser.skip_planes();
    const bool cut = parser.at == parser.end && (parser.head.planes + 1) * P::N - 1 > budget;
    const u32 depth = parser.begun + !cut;
    if (parser.head.exponent != EMPTY && depth < WIDTH - 1) bias = (0x5555555555555555 >> (64 - WIDTH)) >> depth;
    halved = cut ? parser.known : 0;
  }

  DEVICE typename Cell<WIDTH>::Bits of(u32 coefficient) const { return coefficient < halved ? bias >> 1 : bias; }
};

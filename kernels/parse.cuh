// Reads a block's planes, in one thread. src/cpu/reference/planes.rs explains their code.
//
// A plane has two pieces. `begin_plane` passes the verbatim bits, which the caller copies. Then
// `read_runs` takes the group tests (t) out of the rest, which leaves the coefficients' bits:
//
//            verbatim   t       t     t
//   code     0 1 1      1 0 0 1 1 0 1 0      in stream order
//   plane    0 1 1        0 0 1   0 1        3 coefficients were reached before, and 8 are after
//
// The reference does that a bit at a time, with two states: a test is next, or it is inside a run.
// Here a table does 8 such steps at once. It knows of neither the last coefficient nor the
// budget, so the code is mended for the budget before the look-ups, and their result cut
// to size afterwards.
#pragma once
#include "head.cuh"

// The table is indexed by a byte of code, with the state before it in the next byte. An entry has:
//
//   byte 0    the count of coefficients
//   byte 1    the state after the code, and so in place for the next index
//   byte 2    zeros
//   byte 3    the coefficients' bits, from the top down
//
// One funnel shift thus appends an entry's coefficients, since it takes both its distance and its
// new bits from there.
constexpr u32 TEST_IS_NEXT = 0;
constexpr u32 IN_RUN = 0x100;
constexpr u32 PLANE_ENDS = 0x200; // a test was zero, and the rest of the code is ignored
constexpr u32 RUN_TABLE_SIZE = 3 * 256;

struct alignas(16) RunTable {
  u32 entries[RUN_TABLE_SIZE];

  __device__ constexpr RunTable() : entries() {
    for (u32 index = 0; index < RUN_TABLE_SIZE; index++) {
      u32 state = index & ~0xff;
      u32 bits = 0;
      u32 count = 0;
      for (u32 at = 0; at < 8 && state != PLANE_ENDS; at++) {
        const u32 bit = index >> at & 1;
        if (state == IN_RUN) {
          bits |= bit << (31 - count++);
          state = bit ? TEST_IS_NEXT : IN_RUN;
        } else {
          state = bit ? IN_RUN : PLANE_ENDS;
        }
      }
      entries[index] = bits | state | count;
    }
  }
};

__device__ const RunTable RUN_TABLE = RunTable();

// Gives 32 bits from any position of an array of words.
template <typename Words> DEVICE u32 peek(Words words, u32 at) {
  const Words pair = words + opaque(at / 32);
  return __funnelshift_r(pair[0], pair[1], at);
}

// Steps through the planes of one block. It may read 3 words past the block's end, but they decide
// nothing.
template <int WIDTH, int RANK, typename Words> struct Parser {
  static constexpr u32 N = 1 << 2 * RANK; // coefficients in a block

  Words words;
  const u32 *table; // the entries of RUN_TABLE, or a copy
  Head head;
  u32 at;          // the position in `words`
  u32 end;         // where the budget is spent
  u32 planes;      // how many the block has, if the budget lasts
  u32 begun = 0;   // planes
  u32 reached = 0; // coefficients
  u32 known = 0;   // the coefficients that have their bit of the latest plane

  DEVICE Parser(const Coding &coding, Words words, u32 start, const u32 *table) : words(words), table(table) {
    head = read_head<WIDTH, RANK>(coding, peek(words, start));
    at = start + head.bits;
    end = at + budget_after(coding, head.bits);
    planes = min(head.planes, u32(WIDTH));
  }

  DEVICE bool has_plane() const { return begun < planes && at < end; }

  // Passes the planes before the first coefficient, a zero each, but at most `most`.
  DEVICE void skip_empty_planes(u32 most) {
    const u32 zeros = min(trailing_zeros(peek(words, at)), most);
    begun = min(zeros, min(planes, end - at));
    at += begun;
    known = begun ? N : 0;
  }

  // Starts the next plane: passes its verbatim bits, and returns how many there are.
  DEVICE u32 begin_plane() {
    known = min(reached, end - at);
    at += known;
    begun++;
    return known;
  }

  // Finishes the plane. `add(first, bits)` gets the bits of up to 32 coefficients at a time.
  template <typename Add> DEVICE void read_runs(Add add) {
    // The plane may be all verbatim, or the budget may have ended among its verbatim bits.
    if (reached == N || known < reached) return;
    // A 1-D plane has at most 7 bits of code, so one look-up and one turn do for it.
    constexpr int BYTES = N == 4 ? 1 : 4;
    u32 state = TEST_IS_NEXT;
    do {
      // Zeros past the budget end the plane. But where it ends inside a run, zfp takes the next
      // coefficient to be the one. Each one-bit enters or leaves a run, so their parity tells.
      const u32 room = max(i32(end - at), 0);
      const u32 opening_test = state == IN_RUN ? 0 : 1;
      u32 code = peek(words, at) & low_bits(room);
      const u32 ends_in_run = ~(__popc(code) ^ opening_test) & 1;
      code |= __funnelshift_lc(0, ends_in_run, room);

      u32 reversed = 0; // the coefficients' bits, the latest lowest
      u32 sum = 0;      // of the entries
      UNROLLED for (int byte = 0; byte < BYTES; byte++) {
        // That byte of the code, the state, and two bytes of zeros.
        const u32 index = __byte_perm(code, state, 0x6650 + byte);
        state = table[index];
        reversed = __funnelshift_l(state, reversed, state);
        sum += state;
        // A branch costs as much as a look-up, so there is only this one.
        if (byte == 1 && (state & PLANE_ENDS)) break;
      }
      const u32 advance = sum & 0xff;
      u32 runs = __brev(__funnelshift_rc(0, reversed, advance));

      // A run that gets to the last coefficient ends the plane, and leaves that bit out.
      const u32 before_last = N - 1 - reached;
      const bool reaches_last = advance > before_last;
      const bool ends = reaches_last || (state & PLANE_ENDS);
      runs &= low_bits(before_last);
      // The code has a bit for each coefficient, and a test after each that is a one.
      at += ends ? opening_test + min(advance, before_last) + __popc(runs) : 32;
      add(reached, reaches_last ? runs | 1u << before_last : runs);
      reached = min(reached + advance, N);
      state = ends ? PLANE_ENDS : state & IN_RUN;
    } while (N > 4 && state != PLANE_ENDS);
    // A closing test inside the budget says that all later coefficients have a zero.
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
    // Once every coefficient is reached, the planes are stored as they are.
    const u32 rest = min((planes - begun) * N, end - at);
    if (rest) {
      at += rest;
      begun += (rest + N - 1) / N;
      known = (rest - 1) % N + 1;
    }
  }
};

// What ZFP_ROUND_LAST adds to a block's coefficients: the middle of what the planes that were not
// coded could have added. It follows `Limits::rounding` and `Limits::bias` of the reference.
template <int WIDTH> struct Rounding {
  typename Cell<WIDTH>::Bits bias = 0;
  u32 halved = 0; // so many coefficients have one more plane than the rest, and get half the bias

  DEVICE Rounding() {}

  // Takes a parser that has passed all planes, and the budget that they had.
  template <typename P> DEVICE Rounding(const P &parser, u32 budget) {
    constexpr u64 EVEN_BITS = 0x5555555555555555 >> (64 - WIDTH);
    // zfp heeds a budget only if it is below the longest code that the planes could have.
    const bool is_cut = parser.at == parser.end && (parser.head.planes + 1) * P::N - 1 > budget;
    const u32 depth = parser.begun + !is_cut;
    if (parser.head.exponent != EMPTY && depth < WIDTH - 1) bias = EVEN_BITS >> depth;
    halved = is_cut ? parser.known : 0;
  }

  DEVICE typename Cell<WIDTH>::Bits of(u32 coefficient) const { return coefficient < halved ? bias >> 1 : bias; }
};

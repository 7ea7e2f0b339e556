// Passes blocks without decoding them, which takes about a tenth of the work.
//
// Only a block's length is wanted, and that follows from where each plane ends. After its verbatim
// bits, a plane's one-bits take turns: a group test (t), the coefficient that ends its run (c), a
// test... The plane ends at a test that is zero.
//
// Put a pretended coefficient in front. Then every test directly follows a coefficient, so the ones
// come in pairs, "c t", up to the last coefficient, which stands alone. The plane thus ends at the
// zero after the first *odd* streak of ones, and one subtraction finds that:
//
//   position             0 1 2 3 4 5 6 7 8 9     in stream order, so borrows go to the right
//                        c t     c t   c t
//   code                 1 1 0 0 1 1 0 1 0 0
//   code << 1 | ODD      0 1 1 1 0 1 1 1 1 1     ODD has the odd positions
//   that - code          1 1 0 1 1 1 0 0 1 1
//   that ^ ODD           1 0 0 0 1 0 0 1 1 0
//   that & ~code         0 0 0 0 0 0 0 0 1 0     the plane's end
//
// The shift sets the bit after each streak. A streak that starts at an even position finds a zero
// there to subtract from, and borrows that bit; one that starts at an odd position does not. So the
// bit is left as the parity of the start, and `^ ODD` turns that into the parity of the length.
#pragma once
#include "parse.cuh"

// The rest of a plane's tests and runs, or 31 bits of them.
struct Turn {
  u32 code;   // the pretended coefficient, then the stream
  u32 length; // in the stream
  u32 ones;   // in that much of `code`
  bool ends_plane;

  static DEVICE Turn over(u32 code) {
    constexpr u32 ODD = 0xaaaaaaaa;
    const u32 ends = (((code << 1 | ODD) - code) ^ ODD) & ~code; // as drawn above
    const u32 taken = ends ^ (ends - 1); // up to and with the first end; all bits if there is none
    return {code, u32(__popc(taken) - 1), u32(__popc(code & taken)), ends != 0};
  }

  // Every second one is a test, and so is the closing zero. Each other bit is a coefficient's.
  DEVICE u32 coefficients() const { return length - ones / 2 - ends_plane; }
};

// A position in a stream, and a copy in shared memory of the words from there on. Without that copy
// some lane of a warp would miss the cache at almost every plane, and hold up the others.
template <int WIDTH, int RANK> struct Cursor {
  static constexpr u32 N = 1 << 2 * RANK; // coefficients in a block
  static constexpr u32 WORDS = 32;        // in the copy
  // A peek reads two words, so it must start before the copy's last.
  static constexpr u32 REACH = 32 * (WORDS - 1);

  const Coding &coding;
  Column words;
  const uint4 *stream = nullptr;
  u32 quad = 0; // where the copy starts
  u32 at = 0;   // in bits from there; it may be past the copy
  u32 reached;  // the coefficients that the latest block has reached, or more

  DEVICE Cursor(const Coding &coding) : coding(coding) {
    __shared__ u32 columns[WORDS * THREADS];
    words = {columns + threadIdx.x};
  }

  DEVICE u64 position() const { return u64(quad) * QUAD_BITS + at; }

  // Goes to bit `to` of a task's stream, and keeps the copy if that has it.
  DEVICE void seek(const Task &task, u64 to) {
    const u64 distance = to - u64(quad) * QUAD_BITS;
    if (stream == (const uint4 *)task.stream_dev && distance < REACH) {
      at = distance;
    } else {
      stream = (const uint4 *)task.stream_dev;
      jump(to);
    }
  }

  // The next 32 bits.
  DEVICE u32 peek() {
    look_ahead(0);
    return ::peek(words, at);
  }

  // How many one-bit blocks start at the low end of `bits`. Only floats without padding have any.
  DEVICE u32 empty_blocks(u32 bits) const {
    const bool are_possible = coding.is_float && coding.min_bits == 1;
    return are_possible ? trailing_zeros(bits) : 0;
  }

  // Passes the block whose first `bits` have just been peeked at and give `head`. Returns its length.
  DEVICE u32 pass_block(Head head, u32 bits) {
    // Positions may wrap at 32 bits here, since only their difference is used.
    const u32 start = QUAD_BITS * quad + at;
    const u32 planes = min(head.planes, u32(WIDTH));
    // Many planes on top may be a single zero each, since integers are not scaled to fill their width.
    const u32 empty = min(trailing_zeros(bits >> head.bits), min(planes, 32 - head.bits));
    at += head.bits + empty;
    pass_planes(pass_calm_planes(planes - empty));

    // The planes were passed as if there were no budget. Cut the block to that, or pad it.
    const u32 uncut = QUAD_BITS * quad + at - start;
    const u32 longest = head.bits + budget_after(coding, head.bits);
    const u32 length = max(min(uncut, longest), coding.min_bits);
    const bool ends_before_copy = length + at < uncut;
    if (ends_before_copy) {
      jump(position() + length - uncut);
    } else {
      at += length - uncut;
    }
    return length;
  }

  // How many copies of the `length` bits just passed come next, within `most` bits.
  DEVICE u32 copies_ahead(u32 length, u32 most) const {
    const u64 start = position() - length;
    const u32 *const original = (const u32 *)stream + start / 32;
    u32 same = 0;
    u32 difference = 0;
    ROLLED for (u32 from = start % 32; !difference && same < most; from += 32) {
      difference = ::peek(original, from) ^ ::peek(original, from + length);
      same += trailing_zeros(difference);
    }
    return min(same, most) / length;
  }

private:
  // Makes sure that the copy reaches so many bits further. Lanes refill together, so that a warp
  // waits for memory once and not 32 times.
  DEVICE void look_ahead(u32 bits) {
    if (__any_sync(__activemask(), at >= REACH - bits)) refill();
  }

  DEVICE void jump(u64 to) {
    quad = to / QUAD_BITS;
    at = to % QUAD_BITS;
    refill();
  }

  // Makes the copy start with the quad that the position is in.
  DEVICE void refill() {
    quad += at / QUAD_BITS;
    at %= QUAD_BITS;
    UNROLLED for (u32 word = 0; word < WORDS; word += 4) words.set_quad(word, __ldg(stream + quad + word / 4));
  }

  // Passes the planes on top that reach only the first coefficient, and returns how many of `planes` are left. The
  // first such plane is 1 1 0. Each later one is that coefficient's bit, and a zero.
  DEVICE u32 pass_calm_planes(u32 planes) {
    constexpr u32 TESTS = 0xaaaaaaaa;
    u32 code = peek();
    reached = planes && (code & 7) == 3;
    if (!reached) return planes;
    const u32 calm = min(trailing_zeros(code >> 3 & TESTS | 1 << 29) / 2, planes - 1);
    at += 3 + 2 * calm;
    return planes - 1 - calm;
  }

  // Passes `planes`, from the start of the first.
  DEVICE void pass_planes(u32 planes) {
    // With this much in the copy, most blocks need no refill on the way.
    constexpr u32 AHEAD = 256;
    if (planes) at += reached;
    u32 test_is_next = 1; // the pretended coefficient; 0 inside a run
    Turn turn = {};
    ROLLED while (planes && reached < N) {
      look_ahead(AHEAD);
      ROLLED do {
        turn = Turn::over(::peek(words, at) << 1 | test_is_next);
        reached += turn.coefficients();
        test_is_next = turn.ones & 1;
        at += turn.length;
        if (turn.ends_plane) {
          planes--;
          at += reached; // the next plane's verbatim bits
        }
      }
      while (planes && reached < N && at < REACH);
    }
    // The verbatim bits after the last turn were passed in vain.
    if (turn.ends_plane) at -= reached;
    if (reached < N) return;

    // That turn ran past the last coefficient. Take it back, and go only so far. All later planes are verbatim.
    const u32 later_planes = planes + turn.ends_plane - 1;
    at -= turn.length;
    at += length_before_last(turn.code, reached - turn.coefficients()) + later_planes * N;
  }

  // A run that gets to the last coefficient leaves its bit out, so the plane ends where that
  // would be. This finds by bisection how many bits of `code`, after the pretended one,
  // reach fewer than N.
  static DEVICE u32 length_before_last(u32 code, u32 reached) {
    // The steps add up to the most that it can be: 7 in a 1-D block, and otherwise all 31.
    constexpr u32 FIRST_STEP = N == 4 ? 4 : 16;
    u32 length = 0;
    UNROLLED for (u32 step = FIRST_STEP; step; step /= 2) {
      const u32 tests = __popc(code << (31 - length - step)) / 2;
      if (reached + length + step - tests < N) length += step;
    }
    return length;
  }
};

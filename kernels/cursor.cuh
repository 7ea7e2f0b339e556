// Passes blocks without decoding them, which takes about a tenth of the work.
#pragma once
#include "parse.cuh"

// A position in a stream, and a copy in shared memory of the words from there on. Without that copy some lane of a warp
// would miss the cache at almost every plane, and hold up the others.
template <int WIDTH, int RANK> struct Cursor {
  static constexpr u32 N = 1 << 2 * RANK, WORDS = 32, REACH = 32 * (WORDS - 1);

  const Coding &coding;
  Column words;
  const uint4 *stream = nullptr;
  u32 quad = 0; // where the copy starts, in units of 128 bits
  u32 at = 0;   // in the copy, or past it

  DEVICE Cursor(const Coding &coding) : coding(coding) {
    __shared__ u32 columns[WORDS * THREADS];
    words = {columns + threadIdx.x};
  }

  DEVICE u64 position() const { return u64(quad) * 128 + at; }

  DEVICE void seek(const Task &task, u64 to) {
    const u64 distance = to - u64(quad) * 128;
    if (stream == (const uint4 *)task.stream_dev && distance < REACH) {
      at = distance;
    } else {
      stream = (const uint4 *)task.stream_dev, quad = to / 128, at = to % 128;
      refill();
    }
  }

  DEVICE void refill() {
    quad += at / 128, at %= 128;
    UNROLLED for (u32 word = 0; word < WORDS; word += 4) {
      const uint4 four = __ldg(stream + quad + word / 4);
      words[word] = four.x, words[word + 1] = four.y, words[word + 2] = four.z, words[word + 3] = four.w;
    }
  }

  // Lanes refill together, so that a warp waits for memory once and not 32 times.
  DEVICE u32 peek() {
    if (__any_sync(__activemask(), at >= REACH)) refill();
    return ::peek(words, at);
  }

  // How many one-bit blocks start at the low end of `bits`.
  DEVICE u32 empty_blocks(u32 bits) const { return coding.is_float && coding.min_bits == 1 ? trailing_zeros(bits) : 0; }

  // Passes the block whose `head` has just been peeked at.
  DEVICE void pass_block(Head head) {
    const u32 start = 128 * quad + at;
    u32 planes = min(head.planes, u32(WIDTH));
    at += head.bits;
    if (!coding.is_float) {
      const u32 empty = min(trailing_zeros(peek()), planes);
      at += empty, planes -= empty;
    }

    // A plane's one-bits take turns as group tests and as coefficients, and it ends at a test that is zero. With a
    // coefficient put in front, that is the zero after the first odd run of ones, which one subtraction finds.
    constexpr u32 ODD = 0xaaaaaaaa;
    u32 reached = 0, tests_next = 1, code = 0;
    ROLLED while (planes) {
      code = peek() << 1 | tests_next;
      const u32 ends = (((code << 1 | ODD) - code) ^ ODD) & ~code, taken = ends ^ (ends - 1);
      const u32 length = __popc(taken) - 1, ones = __popc(code & taken), ended = ends != 0;
      const u32 further = reached + length - ones / 2 - ended;
      if (further >= N) break;
      reached = further, planes -= ended, tests_next = ones & 1;
      at += length + (ended && planes ? reached : 0);
    }
    if (planes) {
      // The last coefficient's bit is left out, so the plane ends where that would be. All later planes are verbatim.
      u32 length = 0;
      UNROLLED for (u32 step = N == 4 ? 4 : 16; step; step /= 2) {
        if (reached + length + step - __popc(code << (31 - length - step)) / 2 < N) length += step;
      }
      at += length + (planes - 1) * N;
    }

    const u32 length = 128 * quad + at - start,
              limited = max(min(length, head.bits + budget_after(coding, head.bits)), coding.min_bits);
    if (limited + at < length) {
      const u64 end = position() + limited - length;
      quad = end / 128, at = end % 128;
      refill();
    } else {
      at += limited - length;
    }
  }
};

// What a plausible head looks like, and where in a word of the stream there may be one.
//
// A block's *signature* is the one number in its first bits that says most about whether a block
// starts there, because it changes little from one block to the next:
//
//   block                      signature
//   integers                   the count of empty planes on top, which are a zero bit each
//   integers, all zero         EMPTY, if 32 bits show that
//   floats with an exponent    that exponent, as stored
//   floats, all fill           FILL, as for any block with the fill value's exponent
//   reversible, all NaN        FILL
//   floats, all zero           EMPTY
//   floats coded as integers   UNSCALED if it has every plane, as nearly all do unless quantized; else IMPLAUSIBLE
//
// Quantized floats say more. A block's lowest plane is nearly always the grid's, so its count of planes follows from
// its exponent. Such a head is *on the grid*.
//
// EMPTY, UNSCALED and FILL are negative, and cannot be compared with a neighbour's signature.
#pragma once
#include "head.cuh"

constexpr i32 FILL = -3;
// Far above any exponent.
constexpr i32 IMPLAUSIBLE = 1 << 20;

// The numbers from `least` to `most`, both included. It starts so far inside out that it stays
// empty when widened.
struct Range {
  i32 least = IMPLAUSIBLE;
  i32 most = -IMPLAUSIBLE;

  DEVICE bool is_empty() const { return least > most; }
  DEVICE bool has(i32 value) const { return value >= least && value <= most; }
  DEVICE Range widened(i32 margin) const { return {least - margin, most + margin}; }

  // The binary digits that it takes to tell its numbers apart.
  DEVICE i32 digits() const { return 32 - __clz(max(most - least, 0)); }

  // The least range that holds both.
  DEVICE Range operator|(Range other) const { return {min(least, other.least), max(most, other.most)}; }

  // What both hold.
  DEVICE Range operator&(Range other) const { return {max(least, other.least), min(most, other.most)}; }
};

template <int WIDTH, int RANK> struct Signature {
  static constexpr i32 EXPONENT_BITS = Cell<WIDTH>::EXPONENT_BITS;
  static constexpr i32 COUNT_BITS = Cell<WIDTH>::COUNT_BITS;
  static constexpr i32 HIGHEST_EXPONENT = (1 << EXPONENT_BITS) - 1;
  // Integers seldom fill their type, while three in four random positions have
  // fewer zeros than this.
  static constexpr i32 FEWEST_EMPTY_PLANES = 2;

  // How a reversible block of nothing but the usual NaN starts: as an unscaled one with the planes down to the
  // fraction's top bit, of which the first reaches the first coefficient, and then zeros.
  static constexpr u32 NAN_START = 0b11 | (EXPONENT_BITS + 1) << 2 | 0b11 << (2 + COUNT_BITS);
  static constexpr i32 NAN_START_BITS = 16;

  // A block of zero integers has a zero for each plane. A reversible one has just one plane, after a head of zeros.
  static DEVICE u32 zero_block_bits(const Coding &coding) {
    return coding.reversible ? COUNT_BITS + 1 : min(coding.max_prec, u32(WIDTH));
  }

  static DEVICE u32 padded_zero_block_bits(const Coding &coding) {
    return max(zero_block_bits(coding), coding.min_bits);
  }

  static DEVICE bool is_zero_block(const Coding &coding, u32 bits) {
    return !coding.is_float && trailing_zeros(bits) >= zero_block_bits(coding);
  }

  // The signature of a block that starts with `bits`, from which `head` was read.
  static DEVICE i32 of(const Coding &coding, Head head, u32 bits) {
    if (!coding.is_float) return is_zero_block(coding, bits) ? EMPTY : i32(trailing_zeros(bits >> head.bits));
    if (coding.fill_exponent && head.exponent == coding.fill_exponent) return FILL;
    if (head.exponent != UNSCALED) return head.exponent;
    if ((bits & low_bits(NAN_START_BITS)) == NAN_START) return FILL;
    const u32 fewest_planes = coding.grid_offset ? EXPONENT_BITS + 2 : WIDTH;
    return head.planes < fewest_planes ? IMPLAUSIBLE : UNSCALED;
  }

  // How many planes a scaled head has beyond those down to the grid.
  static DEVICE i32 planes_past_grid(const Coding &coding, Head head) {
    return i32(head.planes) - (head.exponent - coding.grid_offset);
  }

  // The signatures to expect with nothing known of the data.
  static DEVICE Range any(const Coding &coding) {
    // No more than a word's zeros are counted.
    if (!coding.is_float) return {FEWEST_EMPTY_PLANES, 32};
    if (coding.grid_offset) return {coding.grid_offset + 1, min(coding.grid_offset + WIDTH, HIGHEST_EXPONENT)};
    // The exponent that `lossy_planes` gives one plane. A block with a lower one is coded as empty.
    const i32 lowest = coding.min_exp + Cell<WIDTH>::BIAS - 2 * RANK - 1;
    if (lowest <= 0 || lowest > HIGHEST_EXPONENT) return {1, HIGHEST_EXPONENT};
    // Each step up adds a plane, and few ask for a tolerance much finer than their type.
    constexpr i32 PLANES_PAST_WIDTH = 8;
    return {lowest, min(lowest + WIDTH + PLANES_PAST_WIDTH, HIGHEST_EXPONENT)};
  }

  // Those of `any` that are among the 32 exponents around that of the stream's first block, the one
  // block whose place is known. All of `any` if it has no such exponent.
  static DEVICE Range like_first(const Coding &coding, const Task &task, Range any) {
    const i32 first = read_head<WIDTH, RANK>(coding, task.stream_dev[0]).exponent;
    return any.has(first) && first != coding.fill_exponent ? Range{first - 15, first + 16} & any : any;
  }

  // A bit for each position in the word `low`, which `high` follows, where a *calm* lossy block may
  // start: one whose first coefficient, the mean, is its largest. Most blocks of real data are calm.
  static DEVICE u32 calm_starts(const Coding &coding, u32 low, u32 high) {
    const u64 code = u64(high) << 32 | low;
    return coding.is_float ? calm_floats(code >> (1 + EXPONENT_BITS)) : calm_integers(code);
  }

  // After their empty planes, calm integers have a test and the first coefficient, both ones.
  static DEVICE u32 calm_integers(u64 code) {
    // Each such pair is handed down through the zeros before it, twice as far at each step.
    u64 calm = code & code >> 1;
    u64 zeros = ~code;
    UNROLLED for (int apart = 1; apart < 32; apart *= 2) {
      calm |= zeros & calm >> apart;
      zeros &= zeros >> apart;
    }
    return calm;
  }

  // Floats are scaled so that the largest fills all but two bits. If they are calm, the top three
  // planes reach no coefficient but the first, and one of the top eight reaches some. Only one in
  // five random positions has one of these:
  //
  //   0 0 0      0 0 110      0 110 x0      110 x0 x0         x is the first coefficient's verbatim bit
  static DEVICE u32 calm_floats(u64 code) {
    constexpr int CALM_PLANES = 3;
    const u64 reaches_first = code & code >> 1 & ~(code >> 2);
    // Where so many planes are calm, with no coefficient reached before them, and with the first.
    u64 from_none = ~0ull;
    u64 from_first = ~0ull;
    UNROLLED for (int plane = 0; plane < CALM_PLANES; plane++) {
      from_none = (~code & from_none >> 1) | (reaches_first & from_first >> 3);
      from_first = ~(code >> 1) & from_first >> 2;
    }
    u64 one_in_eight = code;
    UNROLLED for (int apart = 1; apart < 8; apart *= 2) one_in_eight |= one_in_eight >> apart;
    return from_none & one_in_eight;
  }

  // The *candidates* in the word `low`, which `high` follows: a bit for each position whose signature is in `range`,
  // UNSCALED or FILL. Reversible blocks in the range also need more than `thin_planes`. If they must be `on_grid`,
  // that is asked instead, and UNSCALED ones are left out.
  static DEVICE u32 candidates(const Coding &coding, u32 low, u32 high, Range range, i32 thin_planes, bool on_grid) {
    if (!coding.is_float) return integer_candidates(coding, low, high, range, thin_planes);

    const u32 exponent_at = 1 + coding.reversible;
    const u32 in_range = field_in_range<EXPONENT_BITS>(low, high, exponent_at, range);
    const u32 fill = coding.fill_exponent ? field_is<EXPONENT_BITS>(low, high, exponent_at, coding.fill_exponent) : 0;
    // A float block that is not empty starts with a one, so `low` is itself the first filter.
    if (!coding.reversible) return low & (in_range | fill);

    // A reversible head's second bit tells its two forms apart. Both end with their planes less one.
    const u32 second_bits = __funnelshift_r(low, high, 1);
    const u32 has_planes = on_grid ? grid_heads(coding, low, high)
                                   : field_in_range<COUNT_BITS>(low, high, 2 + EXPONENT_BITS, {thin_planes, WIDTH - 1});
    const u32 scaled = ~second_bits & ((in_range & has_planes) | fill);
    const u32 unscaled = on_grid ? 0 : second_bits & field_is<COUNT_BITS>(low, high, 2, WIDTH - 1);
    return (low & (scaled | unscaled)) | field_is<NAN_START_BITS>(low, high, 0, NAN_START);
  }

private:
  static DEVICE u32 integer_candidates(const Coding &coding, u32 low, u32 high, Range range, i32 thin_planes) {
    const u32 head_bits = coding.reversible ? COUNT_BITS : 0;
    const u64 code = (u64(high) << 32 | low) >> head_bits;
    // A signature comes from 32 bits, and is 32 if all after the head are zeros. Zero blocks have none.
    const i32 visible = 32 - head_bits;
    const i32 most = coding.reversible ? range.most : min(range.most, i32(zero_block_bits(coding)) - 1);
    u32 found = 0;
    u32 empty = ~0u; // the positions with at least so many empty planes
    ROLLED for (i32 planes = 0; planes <= most && planes < visible; planes++) {
      const u32 ones = code >> planes;
      if (planes >= range.least) found |= empty & ones;
      empty &= ~ones;
    }
    if (most >= 32) found |= empty;
    const Range enough = {thin_planes, WIDTH - 1};
    return coding.reversible ? found & field_in_range<COUNT_BITS>(low, high, 0, enough) : found;
  }

  // A bit for each position in `low` where a scaled reversible head would be on the grid, by the low digits of its
  // exponent. The sum of its two numbers is made as in `field_in_range`, for all positions at once.
  static DEVICE u32 grid_heads(const Coding &coding, u32 low, u32 high) {
    u32 carries = 0;
    u32 found = ~0u;
    UNROLLED for (int digit = 0; digit < COUNT_BITS; digit++) {
      const u32 count = __funnelshift_r(low, high, 2 + EXPONENT_BITS + digit);
      const u32 offset = spread_digit(coding.grid_offset + 1, digit);
      found &= ~(count ^ offset ^ carries ^ __funnelshift_r(low, high, 2 + digit));
      carries = (count & offset) | (carries & (count | offset));
    }
    return found;
  }

  // That binary digit of a number, in all 32 positions.
  static DEVICE u32 spread_digit(u32 number, int digit) { return i32(opaque(number << (31 - digit))) >> 31; }

  // A bit for each position in `low` where the DIGITS bits that start `skip` later are `number`.
  template <int DIGITS> static DEVICE u32 field_is(u32 low, u32 high, u32 skip, u32 number) {
    u32 found = ~0u;
    UNROLLED for (int digit = 0; digit < DIGITS; digit++) {
      found &= __funnelshift_r(low, high, skip + digit) ^ ((number >> digit & 1) - 1);
    }
    return found;
  }

  // A bit for each position in `low` where the DIGITS bits that start `skip` later are in `range`.
  //
  // The stream shifted by `skip + d` has digit d of all 32 numbers, so they are compared at once,
  // from the lowest digit up. A digit that differs from the bound's decides anew. One that is equal
  // leaves the verdict of the digits below it.
  template <int DIGITS> static DEVICE u32 field_in_range(u32 low, u32 high, u32 skip, Range range) {
    const u64 fields = (u64(high) << 32 | low) >> skip;
    u32 at_least = ~0u;
    u32 at_most = ~0u;
    UNROLLED for (int digit = 0; digit < DIGITS; digit++) {
      const u32 bits = fields >> digit;
      const u32 least = spread_digit(range.least, digit);
      const u32 most = spread_digit(range.most, digit);
      at_least = (bits & at_least) | (~least & (bits | at_least));
      at_most = (~bits & at_most) | (most & (~bits | at_most));
    }
    return range.is_empty() ? 0 : at_least & at_most;
  }
};

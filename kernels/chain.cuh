// Weighs the evidence that a run of parsed blocks is a true one. guess.cuh explains its use.
#pragma once
#include "signature.cuh"

// The blocks that follow from one candidate, and how much speaks for them.
template <int WIDTH, int RANK> struct Chain {
  static constexpr i32 EXPONENT_BITS = Cell<WIDTH>::EXPONENT_BITS;
  // In place of a weight: the head does not fit.
  static constexpr i32 BROKEN = -1;
  // How far apart two signatures may be. The 7 close ones fill 3 digits, and the 15 near ones 4.
  static constexpr i32 CLOSE = 3;
  static constexpr i32 NEAR = 7;

  bool is_alive = false;
  i32 evidence = 0;
  i32 previous = 0; // the latest signature in `seen`
  Range seen;       // the signatures of the blocks passed, without the negative ones

  DEVICE void restart() {
    evidence = 0;
    seen = Range();
  }

  // Records the signature of a block that is being passed.
  DEVICE void add(i32 signature) {
    if (signature < 0) return;
    previous = signature;
    seen = seen | Range{signature, signature};
  }

  // The evidence in the signature of the next block, or BROKEN.
  DEVICE i32 weigh(const Coding &coding, i32 signature, Range expected, bool follows_empty) const {
    if (signature == IMPLAUSIBLE) return BROKEN;
    const bool can_compare = signature >= 0 && !seen.is_empty();
    const i32 apart = can_compare ? abs(signature - previous) : IMPLAUSIBLE;
    if (!coding.is_float) return signature == EMPTY ? 0 : weigh_empty_planes(coding, signature, apart);

    // Half of all positions look like an empty block, but true chains hold them too.
    if (signature == EMPTY) return 0;
    // The head's leading one is a bit of evidence, unless zeros were skipped to get to it.
    const i32 leading_one = !follows_empty;
    // Such a head has 6 or 7 more ones. It counts for less, since any run of ones looks like it.
    constexpr i32 UNSCALED_WEIGHT = 4;
    if (signature == UNSCALED) return UNSCALED_WEIGHT + leading_one;
    if (signature == FILL) return EXPONENT_BITS + leading_one;
    const i32 likeness = max(weigh_nearness(apart), weigh_range(signature, expected));
    return likeness >= 0 ? likeness + leading_one : BROKEN;
  }

  // That `weight` again, if heads are taken to be on the grid.
  static DEVICE i32 with_grid(const Coding &coding, Head head, i32 signature, i32 weight) {
    // A quarter of all positions pass for an unscaled head then.
    if (signature == UNSCALED) return 1;
    const i32 past_grid = Signature<WIDTH, RANK>::planes_past_grid(coding, head);
    if (signature < 0 || past_grid < 0) return weight;
    return past_grid == 0 ? weight + Cell<WIDTH>::COUNT_BITS : BROKEN;
  }

private:
  // Random bits start with n zeros once in 2^n times. The cap keeps a lone run of zeros from
  // deciding. A reversible head is evidence too, so its zeros may vary more. Lossy streams are
  // full of short runs of zeros, so theirs weigh a quarter.
  DEVICE i32 weigh_empty_planes(const Coding &coding, i32 empty_planes, i32 apart) const {
    const i32 most_apart = coding.reversible ? NEAR : CLOSE;
    if (apart > most_apart || empty_planes == 0) return BROKEN;
    const i32 zeros = min(empty_planes, previous);
    return coding.reversible ? min(zeros, 10) : min((zeros + 3) / 4, 6);
  }

  // An exponent near the previous one weighs the digits that were not free to vary.
  static DEVICE i32 weigh_nearness(i32 apart) {
    if (apart > NEAR) return BROKEN;
    const i32 free_digits = apart > CLOSE ? 4 : 3;
    return EXPONENT_BITS - free_digits;
  }

  // So does one in the expected range, which lets a chain cross a jump in the data. A range
  // that holds over an eighth of all exponents would keep false chains alive, so it serves
  // for the first only.
  DEVICE i32 weigh_range(i32 exponent, Range expected) const {
    constexpr i32 LEAST_WEIGHT = 3;
    const i32 weight = EXPONENT_BITS - expected.digits();
    const bool counts = expected.has(exponent) && (seen.is_empty() || weight >= LEAST_WEIGHT);
    return counts ? weight : BROKEN;
  }
};

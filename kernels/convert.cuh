// Conversions between element types, bit for bit those of src/format/element.rs.
#pragma once
#include "basics.cuh"

struct Element {
  u32 bits;
  u32 exponent_bits; // 0 for integers
  u32 is_signed;
  u32 swapped; // its bytes are in the other order; for sources only

  DEVICE u64 load(const u8 *base, i64 index) const {
    const u64 value = load_as_stored(base, index);
    return swapped ? swap_bytes(value) : value;
  }

  DEVICE u64 load_as_stored(const u8 *base, i64 index) const {
    return bits == 64   ? ((const u64 *)base)[index]
           : bits == 32 ? ((const u32 *)base)[index]
           : bits == 16 ? ((const u16 *)base)[index]
                        : base[index];
  }

  DEVICE u64 swap_bytes(u64 value) const {
    constexpr u32 REVERSED = 0x0123;
    const u64 high = u64(__byte_perm(value, 0, REVERSED)) << 32;
    return (high | __byte_perm(value >> 32, 0, REVERSED)) >> (64 - bits);
  }

  DEVICE void store(u8 *base, i64 index, u64 value) const {
    if (bits == 64) ((u64 *)base)[index] = value;
    if (bits == 32) ((u32 *)base)[index] = value;
    if (bits == 16) ((u16 *)base)[index] = value;
    if (bits == 8) base[index] = value;
    if (bits >= 8) return;
    // Packed neighbours may belong to other threads, or to other launches.
    const u64 at = u64(base) % 4 * 8 + index * bits;
    u32 *const word = (u32 *)(base - u64(base) % 4) + at / 32;
    atomicAnd(word, ~(low_bits(bits) << at % 32));
    atomicOr(word, (u32(value) & low_bits(bits)) << at % 32);
  }

  DEVICE u32 bias() const { return low_bits(exponent_bits - 1); }

  DEVICE i64 sign_extend(u64 value) const { return i64(value << (64 - bits)) >> (64 - bits); }
};
MIRRORED(Element, 16);

// Rounds to nearest, ties to even.
DEVICE u64 convert_float(u64 value, Element from, Element to) {
  // The place of a normal number's leading one while it is worked on. The bit above takes a carry.
  constexpr i32 LEADING = 62;
  const i32 old_fraction = from.bits - 1 - from.exponent_bits;
  const i32 new_fraction = to.bits - 1 - to.exponent_bits;
  const u64 sign = value >> (from.bits - 1) << (to.bits - 1);
  const u64 infinity = u64(low_bits(to.exponent_bits)) << new_fraction;
  const u32 stored = u32(value >> old_fraction) & low_bits(from.exponent_bits);
  const u64 fraction = value << (64 - old_fraction);
  if (stored == low_bits(from.exponent_bits)) {
    // An infinity stays one. A NaN keeps the top of its payload, and becomes quiet.
    constexpr u64 QUIET = 1ull << 63;
    return sign | infinity | (fraction ? (fraction | QUIET) >> (64 - new_fraction) : 0);
  }

  // A subnormal source has no leading one, and is raised until it has.
  const u64 digits = fraction >> (64 - LEADING) | u64(stored > 0) << LEADING;
  if (!digits) return sign;
  const i32 raise = __clzll(digits) - (63 - LEADING);
  const i32 exponent = max(i32(stored), 1) - raise - from.bias() + to.bias();

  // A subnormal result drops more digits.
  const i32 dropped = LEADING - new_fraction + max(1 - exponent, 0);
  if (dropped > 63) return sign;
  const u64 normal = digits << raise;
  // Just under a half is added, and one more to an odd number, so that ties go to even.
  const u64 rounded = (normal + (1ull << (dropped - 1)) - 1 + (normal >> dropped & 1)) >> dropped;
  // The leading one adds itself to the exponent, and so does a carry out of the fraction.
  return sign | min((u64(max(exponent - 1, 0)) << new_fraction) + rounded, infinity);
}

// The integer of type `to` that is nearest.
DEVICE u64 saturate(u64 value, Element from, Element to) {
  const u64 most = ~0ull >> (64 - to.bits) >> to.is_signed;
  if (!from.is_signed || from.sign_extend(value) >= 0) return min(value, most);
  return to.is_signed ? max(from.sign_extend(value), i64(~most)) : 0;
}

// Both types are floats, or both are integers.
DEVICE u64 convert(u64 value, Element from, Element to) {
  const bool same_fields = from.bits == to.bits && from.exponent_bits == to.exponent_bits;
  if (same_fields && from.is_signed == to.is_signed) return value;
  return from.exponent_bits ? convert_float(value, from, to) : saturate(value, from, to);
}

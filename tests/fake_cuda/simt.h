// Just enough of CUDA C++ for a host compiler to build kernels/. launch.cpp runs their threads.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#define __device__
#define __constant__
#define __forceinline__ inline
// Thread blocks run one at a time, so one copy serves them all.
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define DYNAMIC_SHARED(name) u32 *const name = simt::dynamic_shared
#define RESIDENT_KERNEL(thread_blocks, name, Argument, ...)                                                            \
  extern "C" void kernel_##name(const void *argument) { __VA_ARGS__(*(const Argument *)argument); }

struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx, gridDim;

// The device faults on a misaligned vector, which -fsanitize=alignment does here.
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) ulonglong2 {
  unsigned long long x, y;
};

namespace simt {
extern unsigned *dynamic_shared;
// Gives the values that all 32 lanes of this warp pass.
const uint64_t *exchange(uint64_t value);

template <typename To, typename From> To reinterpret(From value) {
  To result{};
  std::memcpy(&result, &value, std::min(sizeof result, sizeof value));
  return result;
}

template <typename T> T shuffle(T value, unsigned lane) {
  return reinterpret<T>(exchange(reinterpret<uint64_t>(value))[lane % 32]);
}

// The device saturates, and gives some integer for NaN.
template <typename To, typename From> To truncate(From value) {
  using Limits = std::numeric_limits<To>;
  return value >= From(Limits::max()) ? Limits::max() : value > From(Limits::min()) ? To(value) : Limits::min();
}
} // namespace simt

void __syncthreads();

inline unsigned opaque(unsigned value) { return value; }

template <typename A, typename B> auto min(A a, B b) { return std::min<decltype(a + b)>(a, b); }
template <typename A, typename B> auto max(A a, B b) { return std::max<decltype(a + b)>(a, b); }
template <typename T> T __ldg(const T *address) { return *address; }
template <typename T> void __stwb(T *address, T value) { *address = value; }
// Threads take turns only at barriers, so every operation is atomic.
inline void atomicOr(unsigned *word, unsigned bits) { *word |= bits; }
inline void atomicMax(unsigned *word, unsigned value) { *word = std::max(*word, value); }
inline void atomicAnd(unsigned *word, unsigned bits) { *word &= bits; }

// Shuffles and votes wait for all 32 lanes, whatever their mask says.
template <typename T> T __shfl_sync(unsigned, T value, unsigned lane) { return simt::shuffle(value, lane); }
template <typename T> T __shfl_xor_sync(unsigned, T value, unsigned bits) {
  return simt::shuffle(value, threadIdx.x ^ bits);
}
template <typename T> T __shfl_up_sync(unsigned, T value, unsigned by) {
  return simt::shuffle(value, threadIdx.x - (threadIdx.x % 32 < by ? 0 : by));
}

inline void __syncwarp() { simt::exchange(0); }

inline unsigned __ballot_sync(unsigned, bool vote) {
  const uint64_t *const votes = simt::exchange(vote);
  unsigned mask = 0;
  for (int lane = 0; lane < 32; lane++) mask |= unsigned(votes[lane]) << lane;
  return mask;
}
// The kernels ask which lanes are active only to act sooner with them, so a lane
// may always be alone.
inline unsigned __activemask() { return 1u << threadIdx.x % 32; }
inline bool __any_sync(unsigned lanes, bool vote) {
  return lanes == __activemask() ? vote : __ballot_sync(lanes, vote);
}
inline bool __all_sync(unsigned lanes, bool vote) { return __ballot_sync(lanes, vote) == lanes; }

inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __clz(unsigned word) { return word ? __builtin_clz(word) : 32; }
inline int __clzll(uint64_t word) { return word ? __builtin_clzll(word) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return (uint64_t(high) << 32 | low) >> by % 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) {
  return (uint64_t(high) << 32 | low) >> min(by, 32u);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return (uint64_t(high) << 32 | low) << by % 32 >> 32;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
  return (uint64_t(high) << 32 | low) << min(by, 32u) >> 32;
}

// Reverses the bits: neighbours, then pairs, then the halves of each byte, then the bytes.
inline unsigned __brev(unsigned word) {
  word = (word & 0x55555555) << 1 | (word >> 1 & 0x55555555);
  word = (word & 0x33333333) << 2 | (word >> 2 & 0x33333333);
  return __builtin_bswap32((word & 0x0f0f0f0f) << 4 | (word >> 4 & 0x0f0f0f0f));
}

// Each hexadecimal digit of `selector` picks one of the 8 bytes.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t(high) << 32 | low;
  unsigned result = 0;
  for (int at = 0; at < 4; at++) {
    const unsigned picked = selector >> 4 * at & 7;
    result |= unsigned(bytes >> 8 * picked & 0xff) << 8 * at;
  }
  return result;
}

inline float __uint_as_float(unsigned bits) { return simt::reinterpret<float>(bits); }
inline unsigned __float_as_uint(float value) { return simt::reinterpret<unsigned>(value); }
inline double __longlong_as_double(uint64_t bits) { return simt::reinterpret<double>(bits); }
inline long long __double_as_longlong(double value) { return simt::reinterpret<long long>(value); }
inline int __float2int_rz(float value) { return simt::truncate<int>(value); }
inline long long __double2ll_rz(double value) { return simt::truncate<long long>(value); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fmaf_rn(float a, float b, float c) { return std::fma(a, b, c); }

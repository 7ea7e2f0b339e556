// Types and bit operations for all kernels.
//
// The kernels use no library header and few intrinsics, so that a host compiler can build them too:
// tests/fake_cuda runs them on machines without a GPU.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;

#define DEVICE __device__ __forceinline__
// Register arrays must only ever be indexed by constants, so every loop over one is unrolled.
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

// Checks the size of a structure that the host shares. build.rs passes these lines on to src/gpu,
// which checks its twin against the same number.
#define MIRRORED(Name, bytes) static_assert(sizeof(Name) == bytes, "src/gpu mirrors " #Name)

#ifdef __CUDACC__
#define DYNAMIC_SHARED(name) extern __shared__ u32 name[]

// Hides how a value was made. The compiler then cannot merge its last step with the next, where
// that would cost more instructions.
DEVICE u32 opaque(u32 value) {
  asm("" : "+r"(value));
  return value;
}
#endif

// The threads in a thread block, for every kernel. The longest 3-D blocks of more would
// not fit in 48 KiB.
constexpr u32 THREADS = 64;
constexpr u32 ALL_LANES = ~0u;
// A *word* has 32 bits. Streams are loaded and stored in aligned *quads* of four words.
constexpr u32 QUAD_BITS = 128;

DEVICE u32 global_thread() { return blockIdx.x * THREADS + threadIdx.x; }

// The lowest `count` bits; all of them from 32 up.
DEVICE u32 low_bits(u32 count) { return __funnelshift_lc(~0u, 0, count); }

// Gives 32 for a word of zeros.
DEVICE u32 trailing_zeros(u32 word) { return __clz(__brev(word)); }

// The sum of `value` over the lanes up to and with this one, all of which must call it. Sums stop
// at `most`, so that noise cannot make them overflow.
DEVICE u32 running_sum(u32 value, u32 lane, u32 most) {
  UNROLLED for (u32 distance = 1; distance < 32; distance *= 2) {
    const u32 earlier = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane >= distance) value = min(value + earlier, most);
  }
  return value;
}

// Division by a number that the host knows in advance, as a multiplication by its reciprocal,
// (2^32 + magic) / 2^(32 + shift). Dividends are below 2^31, so that the sum cannot overflow.
struct Divisor {
  u32 value, magic, shift;

  DEVICE u32 divide(u32 dividend) const { return (__umulhi(dividend, magic) + dividend) >> shift; }

  // Returns the remainder, and leaves the quotient in `number`.
  DEVICE u32 split(u32 &number) const {
    const u32 dividend = number;
    number = divide(dividend);
    return dividend - number * value;
  }
};
MIRRORED(Divisor, 12);

// An array of one thread's own that may be indexed at run time. Neighbouring threads' words are
// neighbours, so that whatever the indices, shared memory has no bank conflict:
//
//             thread 0   thread 1   ...   thread 63
//   index 0   word 0     word 1           word 63
//   index 1   word 64    word 65          word 127
template <u32 COLUMNS> struct ColumnOf {
  static constexpr u32 ROW_BYTES = COLUMNS * sizeof(u32);

  u32 *top;

  DEVICE u32 &operator[](u32 index) const { return top[index * COLUMNS]; }
  // Counted in bytes, the address takes one instruction.
  DEVICE ColumnOf operator+(u32 index) const { return {(u32 *)((u8 *)top + index * ROW_BYTES)}; }

  DEVICE void set_quad(u32 index, uint4 quad) const {
    (*this)[index] = quad.x;
    (*this)[index + 1] = quad.y;
    (*this)[index + 2] = quad.z;
    (*this)[index + 3] = quad.w;
  }
};

typedef ColumnOf<THREADS> Column;

// Copies a table of `SIZE` words to shared memory. Every thread of the thread block must call it.
template <u32 SIZE> DEVICE void share_table(u32 *shared, const u32 *table) {
  UNROLLED for (u32 at = 0; at < SIZE / 4; at += THREADS) {
    ((uint4 *)shared)[at + threadIdx.x] = ((const uint4 *)table)[at + threadIdx.x];
  }
  __syncthreads();
}

// Defines an entry point that takes one structure and hands it to a device function.
#define KERNEL(...) RESIDENT_KERNEL(0, __VA_ARGS__)

#ifdef __CUDACC__
// The same, with as many registers as let `thread_blocks` share a multiprocessor. With 0, the compiler chooses.
#define RESIDENT_KERNEL(thread_blocks, name, Argument, ...)                                                            \
  extern "C" __global__ void __launch_bounds__(THREADS, thread_blocks)                                                 \
      name(const __grid_constant__ Argument argument) {                                                                \
    __VA_ARGS__(argument);                                                                                             \
  }
#endif

// CUDA's double-precision operations with a named rounding. The Makefile keeps the host compiler from fusing them.
#pragma once
#include <cmath>

inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double __fma_rn(double a, double b, double c) { return std::fma(a, b, c); }

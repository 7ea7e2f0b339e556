// Every kernel, built for the host.
#include "doubles.h"
#include "simt.h"

#include "../../kernels/cells.cuh"
#include "../../kernels/compare.cuh"
#include "../../kernels/decode.cuh"
#include "../../kernels/encode.cuh"
#include "../../kernels/hide.cuh"
#include "../../kernels/pack.cuh"
#include "../../kernels/scan.cuh"
#include "../../kernels/trailer.cuh"

#define VARIANT(WIDTH, RANK) DECODE_KERNELS(WIDTH, RANK) ENCODE_KERNELS(WIDTH, RANK) SCAN_KERNELS(WIDTH, RANK)
#define RANKS(WIDTH) VARIANT(WIDTH, 1) VARIANT(WIDTH, 2) VARIANT(WIDTH, 3) VARIANT(WIDTH, 4)

RANKS(32)
RANKS(64)
CELLS_KERNELS()
COMPARE_KERNELS()
HIDE_KERNELS()
PACK_KERNELS()
TRAILER_KERNELS()

/* H5Z-ZFP's interface, and what h5zfp adds to it.
 *
 * Unless it says otherwise, a function here returns 0, or a negative status whose cause h5zfp_last_error gives.
 */
#ifndef H5ZFP_H
#define H5ZFP_H

#include <hdf5.h>
#include <stdint.h>

#include "H5Zzfp.h"
#include "h5zfp_chunk.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Missing values ---- */

/* Names the value that means "missing" in datasets created with this list, in place of any named before. Such cells
 * read back exactly, and do not harm their neighbours. NaN, the infinities and the fill value need no naming. */
int h5zfp_set_missing(hid_t dcpl, double value);
/* The same, for integers that a double cannot hold. */
int h5zfp_set_missing_int64(hid_t dcpl, int64_t value);
int h5zfp_set_missing_uint64(hid_t dcpl, uint64_t value);

/* ---- Options ---- */

/* In accuracy mode, spend the whole tolerance. Files are about half the size, their bytes are not H5Z-ZFP's, and the
 * root-mean-square error is about ten times as large. H5Z-ZFP reads them within the tolerance, but if it writes to one,
 * it uses a tolerance up to 20 times as wide. */
#define H5ZFP_TIGHT 1u
/* For floats in a lossy mode: a zero reads back as zero, and no value crosses zero. Only h5zfp's readers see that. */
#define H5ZFP_KEEP_SIGN 2u
/* In accuracy mode, round floats to a grid and store the result exactly, in place of ZFP's transform. Every reader then
 * sees the same missing cells, and no rewrite adds error. The root-mean-square error is about 12 times as large. With
 * neither of these two, a dataset is quantized if it has a missing value, or a fill value other than 0, and is not
 * tight. */
#define H5ZFP_QUANTIZE 4u
#define H5ZFP_NO_QUANTIZE 8u
/* Where there are only cd_values, as in netCDF, set their word 1 to this with the options ORed in. */
#define H5ZFP_OPTIONS_MARK 0x68357a00u

/* Chooses the options of datasets created with this list, ORed together, in place of any chosen before. */
int h5zfp_set_options(hid_t dcpl, unsigned options);
/* Gets those that a dataset has. One that keeps every bit has none, and none has H5ZFP_NO_QUANTIZE. */
int h5zfp_get_options(hid_t dataset, unsigned *options);

/* ---- A dataset's mode ---- */

#define H5ZFP_MODE_NONE 0

typedef struct h5zfp_mode {
  int mode; /* An H5Z_ZFP_MODE_*, or H5ZFP_MODE_NONE if ZFP does not compress the dataset. */
  /* The parameter of that mode; the other two are 0. */
  double rate;
  unsigned precision;
  double accuracy;
  /* The limits that the mode comes down to, as H5Pset_zfp_expert takes them. */
  unsigned minbits, maxbits, maxprec;
  int minexp;
} h5zfp_mode;

/* Gets the mode as the file keeps it: a tolerance is rounded down to a power of two, and a rate to whole bits per
 * block. A tight dataset's `accuracy` is rounded down to five digits, and its limits alone give a wider one. A
 * quantized dataset is in accuracy mode, with the limits of reversible mode. */
int h5zfp_get_mode(hid_t dataset, h5zfp_mode *mode);

/* ---- Direct reads and writes ---- */

#define H5ZFP_TYPE_OWN 0 /* The dataset's own type, in native byte order. */
#define H5ZFP_TYPE_FLOAT32 1
#define H5ZFP_TYPE_FLOAT64 2
#define H5ZFP_TYPE_FLOAT16 3
#define H5ZFP_TYPE_BFLOAT16 4
#define H5ZFP_TYPE_INT8 5
#define H5ZFP_TYPE_UINT8 6
#define H5ZFP_TYPE_INT16 7
#define H5ZFP_TYPE_UINT16 8
#define H5ZFP_TYPE_INT32 9
#define H5ZFP_TYPE_UINT32 10
#define H5ZFP_TYPE_INT64 11
#define H5ZFP_TYPE_UINT64 12
#define H5ZFP_TYPE_INT4 13
#define H5ZFP_TYPE_UINT4 14
#define H5ZFP_TYPE_INT2 15
#define H5ZFP_TYPE_UINT2 16
#define H5ZFP_TYPE_UINT1 17

#define H5ZFP_HOST 0
#define H5ZFP_CUDA 1
/* As H5ZFP_CUDA. But a reader that keeps its chunks only queues the read on the array's stream, and returns. */
#define H5ZFP_CUDA_QUEUED 2

/* The caller's array. All zeros but `data` means host memory, in C order, of the dataset's own type. */
typedef struct h5zfp_array {
  void *data;             /* The first element. */
  int type;               /* An H5ZFP_TYPE_*. */
  int device;             /* H5ZFP_HOST, or H5ZFP_CUDA for device memory, whose GPU is found from the pointer. */
  const int64_t *strides; /* In elements, one for each axis of the dataset; NULL for C order. */
  void *stream;           /* For device memory: the CUDA stream whose earlier work must finish first, or NULL. */
} h5zfp_array;

/* Reads a hyperslab, many chunks at a time, and returns when the array is complete. `start`, `step` and `count` have
 * one number for each axis; NULL means zeros, ones, and all that remains. Floats convert to any float type, and
 * integers to any integer type, saturating. */
int h5zfp_read(hid_t dataset, const hsize_t *start, const hsize_t *step, const hsize_t *count,
               const h5zfp_array *array);
/* Writes a hyperslab from an array of the dataset's own type. */
int h5zfp_write(hid_t dataset, const hsize_t *start, const hsize_t *step, const hsize_t *count,
                const h5zfp_array *array);

#ifdef __cplusplus
}
#endif

#endif

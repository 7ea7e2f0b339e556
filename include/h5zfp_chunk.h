/* The part of h5zfp that needs no HDF5: errors, the coding of single chunks, and the backends.
 *
 * Unless it says otherwise, a function here returns 0, or a negative status whose cause h5zfp_last_error gives.
 */
#ifndef H5ZFP_CHUNK_H
#define H5ZFP_CHUNK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

#define H5ZFP_FAILED (-1)    /* A damaged file, or a failure of HDF5 or of the disk. */
#define H5ZFP_REFUSED (-3)   /* A request that cannot be met. */
#define H5ZFP_NO_GPU (-4)    /* The call needed a GPU, and could use none. */
#define H5ZFP_NO_MEMORY (-5) /* Host memory ran out. */

/* Why this thread's latest failed call, or filter callback, failed; "" if none has. The text lasts until its next
 * failure. */
const char *h5zfp_last_error(void);

/* The errno of that failure, such as ENOSPC, if the system refused to read or write a file; otherwise 0. */
int h5zfp_last_errno(void);

#define H5ZFP_DAMAGED (-6) /* A kind, never a status: the stored bytes are not what a writer left. */

/* The kind of that failure, which is its status unless it is H5ZFP_DAMAGED; 0 if there has been none. */
int h5zfp_last_error_kind(void);

/* ---- Single chunks ----
 *
 * `cd_values` are the filter's parameters as the file stores them. Values are a whole chunk's, in C order, in the type
 * and the byte order that the dataset has. */

/* Gets the size of a chunk's values, which the two calls below must be given. */
int h5zfp_value_bytes(size_t cd_nelmts, const unsigned *cd_values, size_t *value_bytes);
/* Decodes a stored chunk, with its trailer. */
int h5zfp_decode_chunk(size_t cd_nelmts, const unsigned *cd_values, const void *chunk, size_t chunk_bytes, void *values,
                       size_t value_bytes);
/* Encodes the bytes that the filter would store, into memory that h5zfp_free_chunk releases. */
int h5zfp_encode_chunk(size_t cd_nelmts, const unsigned *cd_values, const void *values, size_t value_bytes,
                       void **chunk, size_t *chunk_bytes);
void h5zfp_free_chunk(void *chunk);

/* ---- Backends ---- */

#define H5ZFP_BACKEND_AUTO 0 /* Whichever is faster, and the CPU if the GPU fails. */
#define H5ZFP_BACKEND_CPU 1  /* CUDA is never touched. */
#define H5ZFP_BACKEND_GPU 2  /* Decoding and direct calls fail if the GPU cannot be used. */

/* Overrides the variable H5ZFP_BACKEND for this process. */
int h5zfp_set_backend(int backend);
/* Returns the backend in force. */
int h5zfp_get_backend(void);

/* The work of one backend. Bytes are those of the values, not of their codes. */
typedef struct h5zfp_counts {
  uint64_t decoded_chunks, decoded_bytes, encoded_chunks, encoded_bytes;
} h5zfp_counts;

typedef struct h5zfp_stats {
  h5zfp_counts cpu, gpu;
} h5zfp_stats;

/* Gets the work of this process so far. */
int h5zfp_get_stats(h5zfp_stats *stats);

#ifdef __cplusplus
}
#endif

#endif

/* Many small reads of ZFP datasets in read-only files.
 *
 * A reader lists the chunks once, and then needs HDF5 no more: it outlives the dataset, and any number of threads may
 * read through it at once. A read fails if its file has changed since. Closing a reader's descriptors drops the
 * process's fcntl locks on those files.
 *
 * A function here returns 0, or a negative status whose cause h5zfp_last_error gives.
 */
#ifndef H5ZFP_READER_H
#define H5ZFP_READER_H

#include "h5zfp.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct h5zfp_reader h5zfp_reader;

/* Lists a dataset's chunks. Its filters must be ZFP alone, or ZFP and then fletcher32. So must those of a virtual
 * dataset's sources, whose mappings must be boxes. */
int h5zfp_reader_open(hid_t dataset, h5zfp_reader **reader);
/* Joins another dataset to the end of the first axis. Its type and its other axes must be the same. */
int h5zfp_reader_append(h5zfp_reader *reader, hid_t dataset);
/* Loads the compressed chunks into H5ZFP_HOST or H5ZFP_CUDA memory. An ordinal of -1 leaves the GPU to the settings.
 * `progress` may be NULL. It is told the stored bytes so far, and stops the call by returning other than 0.
 * Neither this nor h5zfp_reader_append may run beside another call on the same reader. */
int h5zfp_reader_keep(h5zfp_reader *reader, int device, int ordinal, int (*progress)(size_t done, size_t total));
void h5zfp_reader_close(h5zfp_reader *reader);

/* As h5zfp_read. */
int h5zfp_reader_read(const h5zfp_reader *reader, const hsize_t *start, const hsize_t *step, const hsize_t *count,
                      const h5zfp_array *array);
/* Reads `count` boxes of one shape. `starts` has a row for each, of one number for each axis. The array has one more
 * axis than the dataset, which comes first in its strides. */
int h5zfp_reader_crops(const h5zfp_reader *reader, size_t count, const hsize_t *starts, const hsize_t *shape,
                       const h5zfp_array *array);

#define H5ZFP_NOT_KEPT (-1)

typedef struct h5zfp_reader_info {
  int rank;
  int type;            /* An H5ZFP_TYPE_*. */
  uint64_t shape[32];  /* Of all its datasets together. */
  uint64_t chunk[32];  /* Of the first dataset; zeros if that is virtual. */
  int device, ordinal; /* Where the chunks are kept: H5ZFP_NOT_KEPT, H5ZFP_HOST, or H5ZFP_CUDA and which GPU. */
  uint64_t held_bytes; /* What kept chunks and block indices take. */
} h5zfp_reader_info;

int h5zfp_reader_get_info(const h5zfp_reader *reader, h5zfp_reader_info *info);

#ifdef __cplusplus
}
#endif

#endif

/* What the shim calls in the Rust library.
 *
 * That library links no HDF5. The shim is the part of libh5zzfp that does: it is always linked into the program, and
 * passes the program's own HDF5 to each call. */
#ifndef H5ZFP_CORE_H
#define H5ZFP_CORE_H

#include "h5zfp.h"

typedef struct h5zfp_hdf5 h5zfp_hdf5;

int h5zfp_hdf5_of_program(void *(*find)(const char *name), const h5zfp_hdf5 **hdf5);
int h5zfp_register_in(const h5zfp_hdf5 *hdf5);
int h5zfp_unregister_in(const h5zfp_hdf5 *hdf5);
int h5zfp_set_mode_in(const h5zfp_hdf5 *hdf5, int64_t list, const h5zfp_mode *mode);
int h5zfp_get_mode_in(const h5zfp_hdf5 *hdf5, int64_t dataset, h5zfp_mode *mode);
int h5zfp_set_options_in(const h5zfp_hdf5 *hdf5, int64_t list, unsigned options);
int h5zfp_get_options_in(const h5zfp_hdf5 *hdf5, int64_t dataset, unsigned *options);
int h5zfp_set_missing_in(const h5zfp_hdf5 *hdf5, int64_t list, double value);
int h5zfp_set_missing_int64_in(const h5zfp_hdf5 *hdf5, int64_t list, int64_t value);
int h5zfp_set_missing_uint64_in(const h5zfp_hdf5 *hdf5, int64_t list, uint64_t value);
int h5zfp_read_in(const h5zfp_hdf5 *hdf5, int64_t dataset, const uint64_t *start, const uint64_t *step,
                  const uint64_t *count, const uint64_t *const *lists, const h5zfp_array *array,
                  int (*should_stop)(void));
int h5zfp_write_in(const h5zfp_hdf5 *hdf5, int64_t dataset, const uint64_t *start, const uint64_t *step,
                   const uint64_t *count, const h5zfp_array *array, const void *missing, int (*should_stop)(void));
int h5zfp_refuse(const char *cause);

/* Before HDF5 1.14, hsize_t is unsigned long long, which has the same 64 bits. */
static inline const uint64_t *as_uint64(const hsize_t *list) { return (const uint64_t *)list; }

/* The HDF5 that the shim is linked with. */
__attribute__((visibility("hidden"))) const h5zfp_hdf5 *h5zfp_linked_hdf5(void);

#endif

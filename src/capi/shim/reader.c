/* The functions of h5zfp_reader.h that take HDF5's types. */
#include "h5zfp_reader.h"

#include "core.h"

int h5zfp_reader_join_in(const h5zfp_hdf5 *hdf5, int64_t dataset, const char *path, int64_t remote,
                         h5zfp_reader **reader);
int h5zfp_reader_read_until(const h5zfp_reader *reader, const uint64_t *start, const uint64_t *step,
                            const uint64_t *count, const uint64_t *const *lists, const h5zfp_array *array,
                            int (*should_stop)(void));
int h5zfp_reader_crops_until(const h5zfp_reader *reader, size_t count, const uint64_t *starts, const uint64_t *shape,
                             const uint64_t *const *lists, const h5zfp_array *array, int (*should_stop)(void));

enum { NOT_REMOTE = -1 };

int h5zfp_reader_open(hid_t dataset, h5zfp_reader **reader) {
  if (reader) *reader = NULL;
  return h5zfp_reader_join_in(h5zfp_linked_hdf5(), dataset, NULL, NOT_REMOTE, reader);
}

int h5zfp_reader_append(h5zfp_reader *reader, hid_t dataset) {
  return h5zfp_reader_join_in(h5zfp_linked_hdf5(), dataset, NULL, NOT_REMOTE, reader ? &reader : NULL);
}

int h5zfp_reader_read(const h5zfp_reader *reader, const hsize_t *start, const hsize_t *step, const hsize_t *count,
                      const h5zfp_array *array) {
  return h5zfp_reader_read_until(reader, as_uint64(start), as_uint64(step), as_uint64(count), NULL, array, NULL);
}

int h5zfp_reader_crops(const h5zfp_reader *reader, size_t count, const hsize_t *starts, const hsize_t *shape,
                       const h5zfp_array *array) {
  return h5zfp_reader_crops_until(reader, count, as_uint64(starts), as_uint64(shape), NULL, array, NULL);
}

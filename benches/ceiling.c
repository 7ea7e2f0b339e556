// An HDF5 filter that does as little as one can: no real filter is faster, unless it allocates memory more cleverly.
// Its two parameters are the sizes of a chunk before and after "compression".
#include <stdlib.h>
#include <string.h>

enum { FILTER_ID = 400, DECODING = 0x100 };

static size_t filter(unsigned flags, size_t count, const unsigned sizes[], size_t bytes, size_t *capacity,
                     void **buffer) {
  if (count != 2) return 0;
  if (!(flags & DECODING)) return sizes[1] < bytes ? sizes[1] : bytes;

  void *values = malloc(sizes[0]);
  if (!values) return 0;
  // With zeros, the compiler would call `calloc`, which touches no page.
  memset(values, 1, sizes[0]);
  free(*buffer);
  *buffer = values;
  return *capacity = sizes[0];
}

// HDF5's `H5Z_class2_t`.
static const struct {
  int version, id;
  unsigned encodes, decodes;
  const char *name;
  void *can_apply, *set_local;
  size_t (*filter)(unsigned, size_t, const unsigned[], size_t, size_t *, void **);
} filter_class = {1, FILTER_ID, 1, 1, "ceiling", NULL, NULL, filter};

const void *H5PLget_plugin_info(void) { return &filter_class; }

/* libh5zfp_run: an H5Dread and an H5Dwrite that come before HDF5's own, by LD_PRELOAD or by the order of linking.
 *
 * Every program that `h5zfp run` starts has this library, whether or not it uses HDF5. So it links nothing, and loads
 * libh5zzfp from its own folder only at the first call. That library makes the call, or names HDF5's function. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef int64_t hid_t;
typedef int transfer_function(hid_t, hid_t, hid_t, hid_t, hid_t, const void *);
typedef transfer_function *intercept_function(const void *caller, bool is_write, const hid_t *ids, const void *buffer,
                                              int *status);

/* Threads that race here find the same function. */
static intercept_function *load_intercept(void) {
  static intercept_function *_Atomic loaded;
  if (!loaded) {
    void *const library = dlopen("$ORIGIN/libh5zzfp.so", RTLD_LAZY);
    loaded = library ? (intercept_function *)dlsym(library, "h5zfp_intercept") : NULL;
  }
  return loaded;
}

static int transfer(const void *caller, bool is_write, const hid_t *ids, const void *buffer) {
  intercept_function *const intercept = load_intercept();
  if (!intercept) {
    fprintf(stderr, "h5zfp: libh5zfp_run.so needs the libh5zzfp.so of its own release beside it: %s\n", dlerror());
    return -1;
  }
  int status;
  transfer_function *const hdf5s = intercept(caller, is_write, ids, buffer, &status);
  return hdf5s ? hdf5s(ids[0], ids[1], ids[2], ids[3], ids[4], buffer) : status;
}

int H5Dread(hid_t dataset, hid_t memory_type, hid_t memory_space, hid_t file_space, hid_t list, void *buffer) {
  const hid_t ids[] = {dataset, memory_type, memory_space, file_space, list};
  return transfer(__builtin_return_address(0), false, ids, buffer);
}

int H5Dwrite(hid_t dataset, hid_t memory_type, hid_t memory_space, hid_t file_space, hid_t list, const void *buffer) {
  const hid_t ids[] = {dataset, memory_type, memory_space, file_space, list};
  return transfer(__builtin_return_address(0), true, ids, buffer);
}

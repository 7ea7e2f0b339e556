/* Names every HDF5 symbol in the table of src/hdf5/api.rs, so that the linker supplies it even from a static HDF5, and
 * the library finds it even in a stripped program. */
#include <pthread.h>
#include <string.h>

#include "core.h"

#if !H5_VERSION_GE(1, 10, 3)
#error "linking libh5zzfp needs HDF5 1.10.3 or later"
#endif

#define SYMBOL(name) {#name, (void *)&name}

static const struct {
  const char *name;
  void *address;
} symbols[] = {
    SYMBOL(H5E_CANTFILTER_g),
    SYMBOL(H5E_ERR_CLS_g),
    SYMBOL(H5E_PLINE_g),
    SYMBOL(H5Epush2),
    SYMBOL(H5Ewalk2),
    SYMBOL(H5get_libversion),
    SYMBOL(H5Dflush),
    SYMBOL(H5Dget_access_plist),
    SYMBOL(H5Dget_chunk_index_type),
    SYMBOL(H5Dget_chunk_storage_size),
    SYMBOL(H5Dget_create_plist),
    SYMBOL(H5Dget_space),
    SYMBOL(H5Dget_type),
    SYMBOL(H5Dopen2),
    SYMBOL(H5Dread),
    SYMBOL(H5Dwrite),
    SYMBOL(H5Dwrite_chunk),
    SYMBOL(H5Eget_auto2),
    SYMBOL(H5Eset_auto2),
    SYMBOL(H5Fget_access_plist),
    SYMBOL(H5Fget_create_plist),
    SYMBOL(H5Fget_intent),
    SYMBOL(H5Fget_name),
    SYMBOL(H5Fget_vfd_handle),
    SYMBOL(H5Fopen),
    SYMBOL(H5Idec_ref),
    SYMBOL(H5Iget_file_id),
    SYMBOL(H5Iget_type),
    SYMBOL(H5Iis_valid),
    SYMBOL(H5Pexist),
    SYMBOL(H5Pfill_value_defined),
    SYMBOL(H5Pget),
    SYMBOL(H5Pget_attr_creation_order),
    SYMBOL(H5Pget_chunk),
    SYMBOL(H5Pget_chunk_cache),
    SYMBOL(H5Pget_chunk_opts),
    SYMBOL(H5Pget_data_transform),
    SYMBOL(H5Pget_driver),
    SYMBOL(H5Pget_fill_time),
    SYMBOL(H5Pget_fill_value),
    SYMBOL(H5Pget_filter2),
    SYMBOL(H5Pget_layout),
    SYMBOL(H5Pget_nfilters),
    SYMBOL(H5Pget_size),
    SYMBOL(H5Pget_type_conv_cb),
    SYMBOL(H5Pget_userblock),
    SYMBOL(H5Pget_virtual_count),
    SYMBOL(H5Pget_virtual_dsetname),
    SYMBOL(H5Pget_virtual_filename),
    SYMBOL(H5Pget_virtual_prefix),
    SYMBOL(H5Pget_virtual_srcspace),
    SYMBOL(H5Pget_virtual_vspace),
    SYMBOL(H5Pinsert2),
    SYMBOL(H5Pmodify_filter),
    SYMBOL(H5Pset),
    SYMBOL(H5Pset_fapl_sec2),
    SYMBOL(H5Pset_filter),
    SYMBOL(H5Screate_simple),
    SYMBOL(H5Sget_regular_hyperslab),
    SYMBOL(H5Sget_select_bounds),
    SYMBOL(H5Sget_select_npoints),
    SYMBOL(H5Sget_select_type),
    SYMBOL(H5Sget_simple_extent_dims),
    SYMBOL(H5Sget_simple_extent_npoints),
    SYMBOL(H5Sis_regular_hyperslab),
    SYMBOL(H5Sselect_hyperslab),
    SYMBOL(H5Tget_class),
    SYMBOL(H5Tget_ebias),
    SYMBOL(H5Tget_order),
    SYMBOL(H5Tget_precision),
    SYMBOL(H5Tget_sign),
    SYMBOL(H5Tget_size),
    SYMBOL(H5Zregister),
    SYMBOL(H5Zunregister),
#ifdef H5_HAVE_PARALLEL
    SYMBOL(H5Fget_mpi_atomicity),
#endif
#if H5_VERSION_GE(1, 10, 5)
    SYMBOL(H5Dget_chunk_info_by_coord),
    SYMBOL(H5Dget_num_chunks),
#endif
#if H5_VERSION_GE(1, 14, 0)
    SYMBOL(H5Dchunk_iter),
#endif
#if H5_VERSION_GE(2, 0, 0)
    SYMBOL(H5Dread_chunk2),
#else
    SYMBOL(H5Dread_chunk),
#endif
};

static void *find(const char *name) {
  for (size_t at = 0; at < sizeof symbols / sizeof *symbols; at++) {
    if (strcmp(symbols[at].name, name) == 0) {
      return symbols[at].address;
    }
  }
  return NULL;
}

static const h5zfp_hdf5 *linked;

/* After a failure `linked` stays null, which every call refuses. */
static void fill_table(void) { h5zfp_hdf5_of_program(find, &linked); }

const h5zfp_hdf5 *h5zfp_linked_hdf5(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_table);
  return linked;
}

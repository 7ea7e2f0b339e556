/* The public functions that take an HDF5 id, or act on the program's HDF5. */
#include "core.h"

/* H5Z-ZFP's way to fail: -1, with the cause on HDF5's error stack. */
static herr_t fail(const char *function) {
  H5Epush2(H5E_DEFAULT, "h5zfp", function, 0, H5E_ERR_CLS, H5E_PLINE, H5E_BADVALUE, "%s", h5zfp_last_error());
  return -1;
}

static int check_list(hid_t list) {
  return H5Pisa_class(list, H5P_DATASET_CREATE) > 0
             ? 0
             : h5zfp_refuse("the id is not a dataset creation property list; make one with H5P_DATASET_CREATE");
}

static herr_t set_mode(const char *function, hid_t list, h5zfp_mode mode) {
  return check_list(list) < 0 || h5zfp_set_mode_in(h5zfp_linked_hdf5(), list, &mode) < 0 ? fail(function) : 0;
}

static int is_registered;

int H5Z_zfp_initialize(void) {
  if (h5zfp_register_in(h5zfp_linked_hdf5()) < 0) {
    return fail(__func__);
  }
  is_registered = 1;
  return 1;
}

int H5Z_zfp_finalize(void) {
  if (is_registered && h5zfp_unregister_in(h5zfp_linked_hdf5()) < 0) {
    return fail(__func__);
  }
  is_registered = 0;
  return 1;
}

herr_t H5Pset_zfp_rate(hid_t plist, double rate) {
  return set_mode(__func__, plist, (h5zfp_mode){.mode = H5Z_ZFP_MODE_RATE, .rate = rate});
}

herr_t H5Pset_zfp_precision(hid_t plist, unsigned int prec) {
  return set_mode(__func__, plist, (h5zfp_mode){.mode = H5Z_ZFP_MODE_PRECISION, .precision = prec});
}

herr_t H5Pset_zfp_accuracy(hid_t plist, double acc) {
  return set_mode(__func__, plist, (h5zfp_mode){.mode = H5Z_ZFP_MODE_ACCURACY, .accuracy = acc});
}

herr_t H5Pset_zfp_expert(hid_t plist, unsigned int minbits, unsigned int maxbits, unsigned int maxprec, int minexp) {
  const h5zfp_mode mode = {
      .mode = H5Z_ZFP_MODE_EXPERT, .minbits = minbits, .maxbits = maxbits, .maxprec = maxprec, .minexp = minexp};
  return set_mode(__func__, plist, mode);
}

herr_t H5Pset_zfp_reversible(hid_t plist) {
  return set_mode(__func__, plist, (h5zfp_mode){.mode = H5Z_ZFP_MODE_REVERSIBLE});
}

int h5zfp_set_missing(hid_t dcpl, double value) {
  return check_list(dcpl) < 0 ? H5ZFP_REFUSED : h5zfp_set_missing_in(h5zfp_linked_hdf5(), dcpl, value);
}

int h5zfp_set_missing_int64(hid_t dcpl, int64_t value) {
  return check_list(dcpl) < 0 ? H5ZFP_REFUSED : h5zfp_set_missing_int64_in(h5zfp_linked_hdf5(), dcpl, value);
}

int h5zfp_set_missing_uint64(hid_t dcpl, uint64_t value) {
  return check_list(dcpl) < 0 ? H5ZFP_REFUSED : h5zfp_set_missing_uint64_in(h5zfp_linked_hdf5(), dcpl, value);
}

int h5zfp_get_mode(hid_t dataset, h5zfp_mode *mode) { return h5zfp_get_mode_in(h5zfp_linked_hdf5(), dataset, mode); }

int h5zfp_set_options(hid_t dcpl, unsigned options) {
  return check_list(dcpl) < 0 ? H5ZFP_REFUSED : h5zfp_set_options_in(h5zfp_linked_hdf5(), dcpl, options);
}

int h5zfp_get_options(hid_t dataset, unsigned *options) {
  return h5zfp_get_options_in(h5zfp_linked_hdf5(), dataset, options);
}

int h5zfp_read(hid_t dataset, const hsize_t *start, const hsize_t *step, const hsize_t *count,
               const h5zfp_array *array) {
  return h5zfp_read_in(h5zfp_linked_hdf5(), dataset, as_uint64(start), as_uint64(step), as_uint64(count), NULL, array,
                       NULL);
}

int h5zfp_write(hid_t dataset, const hsize_t *start, const hsize_t *step, const hsize_t *count,
                const h5zfp_array *array) {
  return h5zfp_write_in(h5zfp_linked_hdf5(), dataset, as_uint64(start), as_uint64(step), as_uint64(count), array, NULL,
                        NULL);
}

/* Writes one file for each mode, with nothing but H5Z-ZFP's interface. It is valid C and C++.
 *
 * It sets the modes through cd_values, and unless PLUGIN is defined also through the property functions. */
#include <assert.h>
#include <hdf5.h>
#include <stdio.h>

#ifdef PLUGIN
#include <H5Zzfp_plugin.h>
#else
#include <H5Zzfp.h>
#endif

enum { ROWS = 20, COLUMNS = 30 };

static hid_t chunked(void) {
  const hsize_t chunk[] = {8, 16};
  hid_t dcpl = H5Pcreate(H5P_DATASET_CREATE);
  assert(H5Pset_chunk(dcpl, 2, chunk) == 0);
  return dcpl;
}

static void write_file(const char *path, hid_t dcpl) {
  const hsize_t shape[] = {ROWS, COLUMNS};
  double values[ROWS * COLUMNS];
  for (int cell = 0; cell < ROWS * COLUMNS; cell++) values[cell] = cell * cell % 1009 / 7.0;

  hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT), space = H5Screate_simple(2, shape, NULL);
  hid_t dataset = H5Dcreate2(file, "v", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, dcpl, H5P_DEFAULT);
  assert(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) == 0);
  assert(H5Dclose(dataset) == 0 && H5Sclose(space) == 0 && H5Pclose(dcpl) == 0 && H5Fclose(file) == 0);
}

static void write_words(const char *path, size_t *count, const unsigned *words) {
  hid_t dcpl = chunked();
  assert(H5Pset_filter(dcpl, H5Z_FILTER_ZFP, H5Z_FLAG_MANDATORY, *count, words) == 0);
  write_file(path, dcpl);
  *count = H5Z_ZFP_CD_NELMTS_MEM;
}

static void through_macros(void) {
  unsigned words[H5Z_ZFP_CD_NELMTS_MEM] = {0}, minbits = 0, maxbits = 0, maxprec = 0;
  int minexp = 0;

  size_t count = 3;
  H5Pset_zfp_rate_cdata(9.5, count, words);
  assert(count == 3 && words[0] == 0);

  count = H5Z_ZFP_CD_NELMTS_MEM;
  H5Pset_zfp_rate_cdata(9.5, count, words);
  assert(count == 4 && H5Pget_zfp_rate_cdata(count, words) == 9.5 && H5Pget_zfp_accuracy_cdata(count, words) == 0);
  write_words("cdata-rate.h5", &count, words);

  H5Pset_zfp_precision_cdata(14, count, words);
  assert(count == 3 && H5Pget_zfp_precision_cdata(count, words) == 14 && !H5Pget_zfp_reversible_cdata(count, words));
  write_words("cdata-precision.h5", &count, words);

  H5Pset_zfp_accuracy_cdata(0.01, count, words);
  assert(count == 4 && H5Pget_zfp_accuracy_cdata(count, words) == 0.01 && H5Pget_zfp_rate_cdata(count, words) == 0);
  write_words("cdata-accuracy.h5", &count, words);

  H5Pset_zfp_expert_cdata(40, 200, 30, -7, count, words);
  H5Pget_zfp_expert_cdata(count, words, minbits, maxbits, maxprec, minexp);
  assert(count == 6 && minbits == 40 && maxbits == 200 && maxprec == 30 && minexp == -7);
  write_words("cdata-expert.h5", &count, words);

  H5Pset_zfp_reversible_cdata(count, words);
  assert(count == 1 && H5Pget_zfp_reversible_cdata(count, words) && H5Pget_zfp_precision_cdata(count, words) == 0);
  write_words("cdata-reversible.h5", &count, words);
}

#ifndef PLUGIN
/* One list serves all, so each mode has to replace the one before. */
static void through_properties(void) {
  hid_t dcpl = chunked();
  assert(H5Pset_zfp_rate(dcpl, 9.5) == 0);
  write_file("props-rate.h5", H5Pcopy(dcpl));
  assert(H5Pset_zfp_precision(dcpl, 14) == 0);
  write_file("props-precision.h5", H5Pcopy(dcpl));
  assert(H5Pset_zfp_accuracy(dcpl, 0.01) == 0);
  write_file("props-accuracy.h5", H5Pcopy(dcpl));
  assert(H5Pset_zfp_expert(dcpl, 40, 200, 30, -7) == 0);
  write_file("props-expert.h5", H5Pcopy(dcpl));
  assert(H5Pset_zfp_reversible(dcpl) == 0);
  write_file("props-reversible.h5", dcpl);
}
#endif

int main(void) {
  printf("%d %d %d %d %d %d %d %d %d %d %d\n", H5Z_FILTER_ZFP, H5Z_FILTER_ZFP_VERSION_MAJOR,
         H5Z_FILTER_ZFP_VERSION_MINOR, H5Z_FILTER_ZFP_VERSION_PATCH, H5Z_ZFP_MODE_RATE, H5Z_ZFP_MODE_PRECISION,
         H5Z_ZFP_MODE_ACCURACY, H5Z_ZFP_MODE_EXPERT, H5Z_ZFP_MODE_REVERSIBLE, H5Z_ZFP_CD_NELMTS_MEM,
         H5Z_ZFP_CD_NELMTS_MAX);
#ifdef PLUGIN
  through_macros();
#else
  assert(H5Z_zfp_finalize() == 1);
  assert(H5Z_zfp_initialize() == 1 && H5Z_zfp_initialize() == 1);
  through_macros();
  through_properties();
  assert(H5Z_zfp_finalize() == 1 && H5Z_zfp_finalize() == 1);
#endif
  return 0;
}

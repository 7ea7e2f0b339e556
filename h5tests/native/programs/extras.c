/* Exercises what h5zfp.h adds. The argument names the part to run. */
#include <assert.h>
#include <h5zfp.h>
#include <stdio.h>
#include <string.h>

static const hsize_t SHAPE[] = {16, 16};

static hid_t chunked(void) {
  hid_t dcpl = H5Pcreate(H5P_DATASET_CREATE);
  assert(H5Pset_chunk(dcpl, 2, SHAPE) == 0);
  return dcpl;
}

static hid_t create(const char *path, hid_t type, hid_t dcpl) {
  hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  hid_t dataset = H5Dcreate2(file, "v", type, H5Screate_simple(2, SHAPE, NULL), H5P_DEFAULT, dcpl, H5P_DEFAULT);
  /* Closing the file would clear the error stack. */
  assert(dataset < 0 || H5Fclose(file) == 0);
  return dataset;
}

static hid_t open_again(const char *path) {
  hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT), dataset = H5Dopen2(file, "v", H5P_DEFAULT);
  assert(dataset >= 0 && H5Fclose(file) == 0);
  return dataset;
}

static void write_file(const char *path, hid_t type, hid_t dcpl, const void *values) {
  hid_t dataset = create(path, type, dcpl);
  assert(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) == 0 && H5Dclose(dataset) == 0);
}

static void print_mode(hid_t type, hid_t dcpl) {
  assert(H5Dclose(create("mode.h5", type, dcpl)) == 0);
  hid_t dataset = open_again("mode.h5");
  h5zfp_mode got;
  memset(&got, 0xff, sizeof got);
  assert(h5zfp_get_mode(dataset, &got) == 0 && H5Dclose(dataset) == 0);
  printf("%d %g %u %g / %u %u %u %d\n", got.mode, got.rate, got.precision, got.accuracy, got.minbits, got.maxbits,
         got.maxprec, got.minexp);
}

static void modes(void) {
  hid_t dcpl = chunked(), optional = chunked();
  print_mode(H5T_NATIVE_FLOAT, H5P_DEFAULT);
  assert(H5Pset_filter(optional, H5Z_FILTER_ZFP, H5Z_FLAG_OPTIONAL, 0, NULL) == 0);
  print_mode(H5T_C_S1, optional);
  assert(H5Pset_zfp_rate(dcpl, 9.51) == 0);
  print_mode(H5T_NATIVE_FLOAT, dcpl);
  assert(H5Pset_zfp_precision(dcpl, 14) == 0);
  print_mode(H5T_NATIVE_FLOAT, dcpl);
  assert(H5Pset_zfp_accuracy(dcpl, 0.3) == 0);
  print_mode(H5T_NATIVE_FLOAT, dcpl);
  assert(H5Pset_zfp_expert(dcpl, 40, 200, 30, -7) == 0);
  print_mode(H5T_NATIVE_FLOAT, dcpl);
  assert(H5Pset_zfp_reversible(dcpl) == 0);
  print_mode(H5T_NATIVE_FLOAT, dcpl);
}

/* Every fifth cell is missing. */
static void missing(void) {
  float floats[256];
  int64_t integers[256];
  uint64_t naturals[256];
  for (int cell = 0; cell < 256; cell++) {
    floats[cell] = cell % 5 ? (float)cell : 1e20f;
    integers[cell] = cell % 5 ? 1000 + cell : -999999;
    naturals[cell] = cell % 5 ? (uint64_t)(1000 + cell) : UINT64_MAX - 1;
  }
  hid_t dcpl = chunked();
  assert(h5zfp_set_missing(dcpl, 1e20) == 0 && H5Pset_zfp_rate(dcpl, 16) == 0);
  write_file("float.h5", H5T_NATIVE_FLOAT, dcpl, floats);
  assert(h5zfp_set_missing_int64(dcpl, -999999) == 0);
  write_file("int64.h5", H5T_NATIVE_INT64, dcpl, integers);
  assert(h5zfp_set_missing_uint64(dcpl, UINT64_MAX - 1) == 0);
  write_file("uint64.h5", H5T_NATIVE_UINT64, dcpl, naturals);
}

static unsigned stored_options(void) {
  hid_t dataset = open_again("mode.h5");
  unsigned options = 9;
  assert(h5zfp_get_options(dataset, &options) == 0 && H5Dclose(dataset) == 0);
  return options;
}

static void options(void) {
  hid_t dcpl = chunked(), by_words = chunked();
  assert(h5zfp_set_options(dcpl, 16) == H5ZFP_REFUSED);
  assert(h5zfp_set_options(dcpl, H5ZFP_QUANTIZE | H5ZFP_NO_QUANTIZE) == H5ZFP_REFUSED);
  assert(h5zfp_set_options(dcpl, H5ZFP_TIGHT | H5ZFP_KEEP_SIGN) == 0 && H5Pset_zfp_accuracy(dcpl, 0.3) == 0);
  print_mode(H5T_NATIVE_FLOAT, dcpl);
  assert(stored_options() == (H5ZFP_TIGHT | H5ZFP_KEEP_SIGN));
  assert(h5zfp_set_options(dcpl, 0) == 0);
  print_mode(H5T_NATIVE_FLOAT, dcpl);
  assert(stored_options() == 0);
  assert(h5zfp_set_options(dcpl, H5ZFP_QUANTIZE) == 0);
  print_mode(H5T_NATIVE_FLOAT, dcpl);
  assert(stored_options() == H5ZFP_QUANTIZE);

  unsigned words[H5Z_ZFP_CD_NELMTS_MEM];
  size_t count = H5Z_ZFP_CD_NELMTS_MEM;
  H5Pset_zfp_accuracy_cdata(0.3, count, words);
  words[1] = H5ZFP_OPTIONS_MARK | H5ZFP_TIGHT;
  assert(H5Pset_filter(by_words, H5Z_FILTER_ZFP, H5Z_FLAG_MANDATORY, count, words) == 0);
  print_mode(H5T_NATIVE_FLOAT, by_words);
  assert(stored_options() == H5ZFP_TIGHT);
}

static void backends(void) {
  float values[256] = {1};
  hid_t dcpl = chunked();
  assert(h5zfp_get_backend() == H5ZFP_BACKEND_CPU && H5Pset_zfp_rate(dcpl, 8) == 0);
  write_file("one.h5", H5T_NATIVE_FLOAT, dcpl, values);
  for (int pass = 0; pass < 2; pass++) {
    hid_t dataset = open_again("one.h5");
    assert(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) == 0 && H5Dclose(dataset) == 0);
  }
  h5zfp_stats stats;
  assert(h5zfp_get_stats(&stats) == 0);
  assert(stats.cpu.encoded_chunks == 1 && stats.cpu.encoded_bytes == 1024);
  assert(stats.cpu.decoded_chunks == 2 && stats.cpu.decoded_bytes == 2048);
  assert(stats.gpu.encoded_chunks == 0 && stats.gpu.decoded_chunks == 0);

  assert(h5zfp_set_backend(H5ZFP_BACKEND_AUTO) == 0 && h5zfp_get_backend() == H5ZFP_BACKEND_AUTO);
  assert(h5zfp_set_backend(H5ZFP_BACKEND_GPU) == 0 && h5zfp_get_backend() == H5ZFP_BACKEND_GPU);
  hid_t dataset = open_again("one.h5");
  assert(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0 && H5Dclose(dataset) == 0);
  puts(h5zfp_last_error());
}

static herr_t find_cause(unsigned depth, const H5E_error2_t *error, void *found) {
  (void)depth;
  *(int *)found |= strcmp(error->desc, h5zfp_last_error()) == 0;
  return 0;
}

static int cause_is_on_stack(void) {
  int found = 0;
  return H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, find_cause, &found) == 0 && found;
}

static int says(const char *text) { return strstr(h5zfp_last_error(), text) != NULL; }

static void errors(void) {
  hid_t dcpl = chunked(), fapl = H5Pcreate(H5P_FILE_ACCESS);
  h5zfp_mode mode;
  assert(*h5zfp_last_error() == 0);
  assert(H5Pset_zfp_rate(dcpl, -1) == -1 && says("rate out of range") && cause_is_on_stack());
  assert(H5Pset_zfp_accuracy(dcpl, -1) == -1 && says("accuracy out of range") && cause_is_on_stack());
  assert(H5Pget_nfilters(dcpl) == 0);
  assert(H5Pset_zfp_reversible(fapl) == -1 && says("not a dataset creation property list") && cause_is_on_stack());
  assert(h5zfp_set_missing(H5P_DEFAULT, 1) == H5ZFP_REFUSED && says("not a dataset creation property list"));
  assert(h5zfp_get_mode(dcpl, &mode) == H5ZFP_FAILED && says("H5Dget_create_plist"));
  assert(h5zfp_set_backend(3) == H5ZFP_REFUSED && says("backend 3"));
  assert(h5zfp_get_stats(NULL) == H5ZFP_REFUSED && says("null"));

  assert(H5Pset_zfp_rate(dcpl, 8) == 0);
  assert(create("short.h5", H5T_NATIVE_SHORT, dcpl) < 0 && says("size of 4 or 8") && cause_is_on_stack());
  hid_t dataset = create("open.h5", H5T_NATIVE_FLOAT, dcpl);
  assert(h5zfp_get_mode(dataset, NULL) == H5ZFP_REFUSED && says("null"));
  assert(H5Z_zfp_finalize() == -1 && says("H5Zunregister") && H5Dclose(dataset) == 0);
}

int main(int argc, char **argv) {
  assert(argc == 2 && H5Z_zfp_initialize() == 1);
  if (strcmp(argv[1], "modes") == 0) modes();
  if (strcmp(argv[1], "missing") == 0) missing();
  if (strcmp(argv[1], "options") == 0) options();
  if (strcmp(argv[1], "backends") == 0) backends();
  if (strcmp(argv[1], "errors") == 0) errors();
  assert(H5Z_zfp_finalize() == 1 && H5Zfilter_avail(H5Z_FILTER_ZFP) <= 0);
  return 0;
}

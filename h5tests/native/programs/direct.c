/* Writes direct.h5 with h5zfp_write, and compares what h5zfp_read and H5Dread make of it. */
#include <assert.h>
#include <h5zfp.h>
#include <stdio.h>

enum { ROWS = 20, COLUMNS = 30 };
static double values[ROWS][COLUMNS], filtered[ROWS][COLUMNS], whole[ROWS][COLUMNS];

static void write_file(void) {
  const hsize_t shape[] = {ROWS, COLUMNS}, chunk[] = {8, 16}, top[] = {8, COLUMNS}, below_top[] = {8, 0};
  hid_t dcpl = H5Pcreate(H5P_DATASET_CREATE), file = H5Fcreate("direct.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  assert(H5Pset_chunk(dcpl, 2, chunk) == 0 && H5Pset_zfp_accuracy(dcpl, 0.01) == 0);
  hid_t space = H5Screate_simple(2, shape, NULL);
  hid_t dataset = H5Dcreate2(file, "v", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, dcpl, H5P_DEFAULT);

  assert(h5zfp_write(dataset, NULL, NULL, top, &(h5zfp_array){.data = values}) == 0);
  assert(h5zfp_write(dataset, below_top, NULL, NULL, &(h5zfp_array){.data = values[8]}) == 0);
  assert(h5zfp_write(dataset, NULL, NULL, NULL, &(h5zfp_array){.data = values, .type = H5ZFP_TYPE_INT8}) < 0);
  assert(H5Dclose(dataset) == 0 && H5Fclose(file) == 0);
}

int main(void) {
  for (int cell = 0; cell < ROWS * COLUMNS; cell++) values[cell / COLUMNS][cell % COLUMNS] = cell * cell % 1009 / 7.0;
  assert(H5Z_zfp_initialize() == 1);
  write_file();

  hid_t dataset = H5Dopen2(H5Fopen("direct.h5", H5F_ACC_RDONLY, H5P_DEFAULT), "v", H5P_DEFAULT);
  assert(h5zfp_read(dataset, NULL, NULL, NULL, &(h5zfp_array){.data = whole}) == 0);
  assert(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, filtered) == 0);
  assert(memcmp(whole, filtered, sizeof whole) == 0);

  float transposed[7][5];
  const hsize_t start[] = {1, 2}, step[] = {3, 4}, count[] = {5, 7}, too_many[] = {5, 31};
  const int64_t strides[] = {1, 5};
  const h5zfp_array array = {.data = transposed, .type = H5ZFP_TYPE_FLOAT32, .device = H5ZFP_HOST, .strides = strides};
  assert(h5zfp_read(dataset, start, step, count, &array) == 0);
  for (int row = 0; row < 5; row++)
    for (int column = 0; column < 7; column++)
      assert(transposed[column][row] == (float)filtered[1 + 3 * row][2 + 4 * column]);

  assert(h5zfp_read(dataset, start, step, too_many, &array) == H5ZFP_REFUSED && *h5zfp_last_error());
  assert(h5zfp_read(dataset, NULL, NULL, NULL, &(h5zfp_array){.data = whole, .device = H5ZFP_CUDA}) < 0);
  puts(h5zfp_last_error());
  return 0;
}

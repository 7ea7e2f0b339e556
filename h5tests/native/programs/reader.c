/* Joins file.h5's dataset to itself, and compares a reader's crops with H5Dread's values once HDF5 has closed it. */
#include <assert.h>
#include <h5zfp_reader.h>
#include <stdio.h>

enum { ROWS = 20, COLUMNS = 30, CROPS = 3, SIDE = 7 };
static double filtered[ROWS][COLUMNS], whole[2][ROWS][COLUMNS];

static void check(const h5zfp_reader *reader) {
  const hsize_t starts[CROPS][2] = {{0, 0}, {17, 11}, {33, 23}};
  const hsize_t shape[] = {SIDE, SIDE};
  float batch[CROPS][SIDE][SIDE];
  const h5zfp_array array = {.data = batch, .type = H5ZFP_TYPE_FLOAT32};
  assert(h5zfp_reader_crops(reader, CROPS, starts[0], shape, &array) == 0);
  for (int crop = 0; crop < CROPS; crop++)
    for (int y = 0; y < SIDE; y++)
      for (int x = 0; x < SIDE; x++)
        assert(batch[crop][y][x] == (float)filtered[(starts[crop][0] + y) % ROWS][starts[crop][1] + x]);

  assert(h5zfp_reader_read(reader, NULL, NULL, NULL, &(h5zfp_array){.data = whole}) == 0);
  assert(memcmp(whole[0], filtered, sizeof filtered) == 0 && memcmp(whole[1], filtered, sizeof filtered) == 0);
}

int main(void) {
  assert(H5Z_zfp_initialize() == 1);
  const hid_t file = H5Fopen("file.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
  const hid_t dataset = H5Dopen2(file, "v", H5P_DEFAULT);
  assert(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, filtered) == 0);
  h5zfp_reader *reader;
  assert(h5zfp_reader_open(dataset, &reader) == 0 && h5zfp_reader_append(reader, dataset) == 0);
  assert(H5Dclose(dataset) == 0 && H5Fclose(file) == 0);

  check(reader);
  assert(h5zfp_reader_keep(reader, H5ZFP_HOST, -1, NULL) == 0 && remove("file.h5") == 0);
  check(reader);

  h5zfp_reader_info info;
  assert(h5zfp_reader_get_info(reader, &info) == 0);
  assert(info.rank == 2 && info.type == H5ZFP_TYPE_FLOAT64 && info.shape[0] == 2 * ROWS && info.chunk[1] == 16);
  assert(info.device == H5ZFP_HOST && info.held_bytes > 0);

  const hsize_t starts[] = {0, 0, 2 * ROWS, 0}, shape[] = {1, 1};
  assert(h5zfp_reader_crops(reader, 2, starts, shape, &(h5zfp_array){.data = whole}) == H5ZFP_REFUSED);
  puts(h5zfp_last_error());
  h5zfp_reader_close(reader);
  return 0;
}

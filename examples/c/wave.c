/* Writes a field with ZFP, reads it back, and says which backend did the work.
 *
 *     wave [file]
 *     H5ZFP_BACKEND=gpu wave [file]
 */
#include <h5zfp.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 128, CELLS = SIDE * SIDE * SIDE };
static const double TOLERANCE = 1e-3;

static float written[CELLS], read_back[CELLS];

/* Passes on an id or a status, unless it tells of a failure. */
static hid_t check(hid_t result) {
  if (result < 0) {
    fprintf(stderr, "wave failed. %s\n", h5zfp_last_error());
    exit(EXIT_FAILURE);
  }
  return result;
}

static void write_field(const char *path) {
  const hsize_t shape[] = {SIDE, SIDE, SIDE}, chunk[] = {64, 64, 64};
  hid_t dcpl = check(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_chunk(dcpl, 3, chunk));
  check(H5Pset_zfp_accuracy(dcpl, TOLERANCE));

  hid_t file = check(H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  hid_t space = check(H5Screate_simple(3, shape, NULL));
  hid_t dataset = check(H5Dcreate2(file, "wave", H5T_NATIVE_FLOAT, space, H5P_DEFAULT, dcpl, H5P_DEFAULT));
  check(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, written));

  /* Chunks that wait in HDF5's cache are compressed here, so this can fail too. */
  check(H5Dclose(dataset));
  check(H5Sclose(space));
  check(H5Pclose(dcpl));
  check(H5Fclose(file));
}

static void read_field(const char *path) {
  hid_t file = check(H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT));
  hid_t dataset = check(H5Dopen2(file, "wave", H5P_DEFAULT));
  check(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, read_back));

  h5zfp_mode mode;
  check(h5zfp_get_mode(dataset, &mode));
  printf("tolerance %g, ratio %.1f\n", mode.accuracy, (double)sizeof written / (double)H5Dget_storage_size(dataset));

  check(H5Dclose(dataset));
  check(H5Fclose(file));
}

int main(int argc, char **argv) {
  const char *path = argc > 1 ? argv[1] : "wave.h5";
  for (int cell = 0; cell < CELLS; cell++) {
    const int x = cell % SIDE, y = cell / SIDE % SIDE, z = cell / SIDE / SIDE;
    written[cell] = (float)sin(0.1 * x + 0.05 * y + 0.02 * z);
  }

  check(H5Z_zfp_initialize());
  write_field(path);
  read_field(path);
  check(H5Z_zfp_finalize());

  int wrong = 0;
  for (int cell = 0; cell < CELLS; cell++) {
    wrong += !(fabsf(read_back[cell] - written[cell]) <= TOLERANCE);
  }
  h5zfp_stats stats;
  check(h5zfp_get_stats(&stats));
  printf("%d values beyond the tolerance\n", wrong);
  printf("chunks decoded: %" PRIu64 " on the CPU, %" PRIu64 " on the GPU\n", stats.cpu.decoded_chunks,
         stats.gpu.decoded_chunks);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

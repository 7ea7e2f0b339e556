/* Each rank writes its slab of one ZFP dataset. Then each reads all of it, and they check that they agree.
 *
 *     mpirun -n 4 wave [file]
 */
#include <H5Zzfp.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 128, PLANE = SIDE * SIDE, CELLS = SIDE * PLANE };
static const double TOLERANCE = 1e-3;

static float field[CELLS], read_back[CELLS], read_by_first[CELLS];

/* Passes on an id or a status, unless it tells of a failure. */
static hid_t check(hid_t result) {
  if (result < 0) {
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  return result;
}

static void write_slab(const char *path, hid_t fapl, hid_t dxpl, int rank, int ranks) {
  const hsize_t shape[] = {SIDE, SIDE, SIDE}, chunk[] = {64, SIDE, SIDE};
  hid_t dcpl = check(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_chunk(dcpl, 3, chunk));
  check(H5Pset_zfp_accuracy(dcpl, TOLERANCE));

  hid_t file = check(H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, fapl));
  hid_t space = check(H5Screate_simple(3, shape, NULL));
  hid_t dataset = check(H5Dcreate2(file, "wave", H5T_NATIVE_FLOAT, space, H5P_DEFAULT, dcpl, H5P_DEFAULT));

  const hsize_t first = (hsize_t)(SIDE * rank / ranks), end = (hsize_t)(SIDE * (rank + 1) / ranks);
  const hsize_t start[] = {first, 0, 0}, count[] = {end - first, SIDE, SIDE};
  hid_t slab = check(H5Screate_simple(3, count, NULL));
  check(H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL));
  check(H5Dwrite(dataset, H5T_NATIVE_FLOAT, slab, space, dxpl, &field[first * PLANE]));

  check(H5Dclose(dataset));
  check(H5Sclose(slab));
  check(H5Sclose(space));
  check(H5Pclose(dcpl));
  check(H5Fclose(file));
}

static void read_all(const char *path, hid_t fapl, hid_t dxpl) {
  hid_t file = check(H5Fopen(path, H5F_ACC_RDONLY, fapl));
  hid_t dataset = check(H5Dopen2(file, "wave", H5P_DEFAULT));
  check(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, dxpl, read_back));
  check(H5Dclose(dataset));
  check(H5Fclose(file));
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const char *path = argc > 1 ? argv[1] : "wave.h5";
  for (int cell = 0; cell < CELLS; cell++) {
    const int x = cell % SIDE, y = cell / SIDE % SIDE, z = cell / PLANE;
    field[cell] = (float)sin(0.1 * x + 0.05 * y + 0.02 * z);
  }

  /* HDF5 writes filtered datasets only collectively. */
  hid_t fapl = check(H5Pcreate(H5P_FILE_ACCESS)), dxpl = check(H5Pcreate(H5P_DATASET_XFER));
  check(H5Pset_fapl_mpio(fapl, MPI_COMM_WORLD, MPI_INFO_NULL));
  check(H5Pset_dxpl_mpio(dxpl, H5FD_MPIO_COLLECTIVE));

  check(H5Z_zfp_initialize());
  write_slab(path, fapl, dxpl, rank, ranks);
  read_all(path, fapl, dxpl);
  check(H5Z_zfp_finalize());
  check(H5Pclose(dxpl));
  check(H5Pclose(fapl));

  int wrong = 0;
  for (int cell = 0; cell < CELLS; cell++) {
    wrong += !(fabsf(read_back[cell] - field[cell]) <= TOLERANCE);
  }
  memcpy(read_by_first, read_back, sizeof read_back);
  MPI_Bcast(read_by_first, CELLS, MPI_FLOAT, 0, MPI_COMM_WORLD);
  const int agrees = memcmp(read_by_first, read_back, sizeof read_back) == 0;
  printf("rank %d: %d values beyond the tolerance; %s rank 0\n", rank, wrong,
         agrees ? "the same bits as" : "differs from");

  MPI_Finalize();
  return wrong == 0 && agrees ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Reads the dataset of modes.c from a file, and prints its sum. It knows nothing of ZFP. */
#include <assert.h>
#include <hdf5.h>
#include <stdio.h>

int main(int argc, char **argv) {
  double values[600], total = 0;
  assert(argc == 2);
  hid_t dataset = H5Dopen2(H5Fopen(argv[1], H5F_ACC_RDONLY, H5P_DEFAULT), "v", H5P_DEFAULT);
  assert(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) == 0);
  for (int cell = 0; cell < 600; cell++) total += values[cell];
  printf("%.17g\n", total);
  return 0;
}

/* The surroundings of the C recipe in docs/netcdf.md, which the test puts in recipe.inc. */
#include <H5Zzfp_plugin.h>
#include <assert.h>
#include <netcdf.h>
#include <netcdf_filter.h>
#include <stdio.h>

#define CHECK(call) assert((call) == NC_NOERR)

int main(void) {
  static float values[90][150];
  FILE *raw = fopen("values.bin", "rb");
  assert(raw && fread(values, sizeof values, 1, raw) == 1);

  int file, axes[2], sst;
  CHECK(nc_create("zfp.nc", NC_NETCDF4, &file));
  CHECK(nc_def_dim(file, "y", 90, &axes[0]));
  CHECK(nc_def_dim(file, "x", 150, &axes[1]));
#include "recipe.inc"
  CHECK(nc_put_var_float(file, sst, *values));
  CHECK(nc_close(file));
  return 0;
}

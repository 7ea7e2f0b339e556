/* Usage: chunk decode|encode CD_VALUE... < in > out. It includes and links no HDF5. */
#include <h5zfp_chunk.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  static unsigned char input[1 << 20], values[1 << 20];
  const size_t input_bytes = fread(input, 1, sizeof input, stdin);
  const size_t cd_nelmts = (size_t)argc - 2;
  unsigned cd_values[16];
  for (size_t at = 0; at < cd_nelmts; at++) cd_values[at] = (unsigned)strtoul(argv[at + 2], NULL, 10);

  void *chunk = NULL;
  size_t bytes = 0;
  int status = h5zfp_value_bytes(cd_nelmts, cd_values, &bytes);
  if (status == 0 && strcmp(argv[1], "decode") == 0) {
    status = h5zfp_decode_chunk(cd_nelmts, cd_values, input, input_bytes, values, bytes);
  } else if (status == 0) {
    status = h5zfp_encode_chunk(cd_nelmts, cd_values, input, input_bytes, &chunk, &bytes);
  }
  if (status < 0) {
    fprintf(stderr, "%d %d %s\n", status, h5zfp_last_error_kind(), h5zfp_last_error());
    return 0;
  }
  fwrite(chunk ? chunk : values, 1, bytes, stdout);
  h5zfp_free_chunk(chunk);
  return 0;
}

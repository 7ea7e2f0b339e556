/* One call into LLNL's library: encodes or decodes a whole chunk, and returns the stream's length in bytes. */
#include "zfp.h"

size_t ENTRY(int decode, int type, const size_t size[4], const int limits[4], void *values, void *words, size_t bytes) {
  zfp_field *field = zfp_field_4d(values, (zfp_type)(type + 1), size[0], size[1], size[2], size[3]);
  bitstream *bits = stream_open(words, bytes);
  zfp_stream *stream = zfp_stream_open(bits);
  zfp_stream_set_params(stream, limits[0], limits[1], limits[2], limits[3]);
  size_t length = decode ? zfp_decompress(stream, field) : zfp_compress(stream, field);
  zfp_stream_close(stream);
  stream_close(bits);
  zfp_field_free(field);
  return length;
}

// LLNL's CUDA back end for the benchmark, device to device. It calls the launchers directly, which spares cuZFP the
// checks and the stream set-up of its public interface.
#include "cuZFP.cu"

// That interface refers to these two of zfp's functions, without which Python cannot load the library.
size_t zfp_stream_maximum_size(const zfp_stream *, const zfp_field *) { abort(); }
size_t zfp_type_size(zfp_type) { abort(); }

template <typename T> static void run(bool decode, uint size[3], int bits, void *cells, Word *stream) {
  const int3 strides = make_int3(1, size[0], size[0] * size[1]);
  decode ? internal::decode<T>(size, strides, bits, stream, (T *)cells)
         : internal::encode<T>(size, strides, bits, (T *)cells, stream);
}

// Axes that the field lacks have size 0. Returns a CUDA status.
extern "C" int cuzfp(int decode, int width, uint size[3], int bits, void *cells, Word *stream) {
  width == 32 ? run<float>(decode, size, bits, cells, stream) : run<double>(decode, size, bits, cells, stream);
  return cudaDeviceSynchronize();
}

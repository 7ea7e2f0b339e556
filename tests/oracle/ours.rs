//! h5zfp's own backends, as the tests call them.

use h5zfp::internal::array::{View, ViewMut, Window};
use h5zfp::internal::codec::Codec;
use h5zfp::internal::cpu;
use h5zfp::internal::gpu::Device;
use h5zfp::internal::platform::Level;
use h5zfp::{Backend, Result};

/// `codec` at each level that this processor has, the scalar one first.
pub fn at_each_level(codec: Codec) -> impl Iterator<Item = Codec> {
    Level::ALL.into_iter().filter(|level| level.is_supported()).map(move |level| Codec { level, ..codec })
}

/// A whole chunk's values.
pub fn whole<'a>(codec: &Codec, values: &'a [u8]) -> View<'a> {
    View::dense(values, codec.element(), codec.header.shape.size())
}

/// Encodes on the CPU.
pub fn encode(codec: &Codec, values: &[u8], threads: usize) -> Vec<u8> {
    cpu::encode_chunk(codec, &whole(codec, values), threads).unwrap().into_vec().unwrap()
}

/// Decodes on the CPU, over a pattern that shows any cell left unwritten.
pub fn decode(codec: &Codec, chunk: &[u8], window: Window, threads: usize) -> Result<Vec<u8>> {
    let mut values = vec![0xa5; window.cells() * codec.header.scalar.bytes()];
    decode_into(codec, chunk, window, threads, &mut values)?;
    Ok(values)
}

pub fn decode_into(codec: &Codec, chunk: &[u8], window: Window, threads: usize, values: &mut [u8]) -> Result<()> {
    let into = &mut ViewMut::dense(values, codec.element(), window.counts());
    cpu::decode_chunk(codec, chunk, None, &window, into, threads)
}

/// The GPU, or a note that it is left out. With `H5ZFP_BACKEND=gpu` its absence fails the test.
pub fn device() -> Option<&'static Device> {
    let skip = |error| {
        assert!(h5zfp::backend() != Backend::Gpu, "{error}");
        // The test harness hides what `eprintln!` prints.
        _ = std::io::Write::write_all(&mut std::io::stderr(), format!("SKIPPED a GPU test: {error}\n").as_bytes());
    };
    Device::chosen().map_err(skip).ok()
}

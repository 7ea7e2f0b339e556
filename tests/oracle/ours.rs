//! h5zfp's own backends, as the tests call them.

use h5zfp::cpu::{Codec, Level, Source, Target};
use h5zfp::format::Window;
use h5zfp::gpu::Device;
use h5zfp::{Backend, Result};

/// `codec` at each level that this processor has, the scalar one first.
pub fn at_each_level(codec: Codec) -> impl Iterator<Item = Codec> {
    Level::ALL.into_iter().filter(|level| level.is_supported()).map(move |level| Codec { level, ..codec })
}

/// Encodes on the CPU.
pub fn encode(codec: &Codec, values: &[u8], threads: usize) -> Vec<u8> {
    codec.encode(&Source::dense(&codec.header, values), threads).unwrap().to_vec().unwrap()
}

/// Decodes on the CPU, over a pattern that shows any cell left unwritten.
pub fn decode(codec: &Codec, chunk: &[u8], window: Window, threads: usize) -> Result<Vec<u8>> {
    let mut values = vec![0xa5; window.cells() * codec.header.scalar.bytes()];
    codec.decode(chunk, &mut Target::dense(&codec.header, window, &mut values), threads)?;
    Ok(values)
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

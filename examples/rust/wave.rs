//! Writes a compressed field, and reads a plane of it back: `cargo run --release --features hdf5 --example wave`.

use h5zfp::Mode;
use hdf5_metno::File;
use ndarray::{Array3, s};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let wave = Array3::from_shape_fn((64, 96, 96), |(z, y, x)| (x as f32 / 9.0).sin() * ((y + z) as f32 / 7.0).cos());
    let file = File::create("wave.h5")?;
    let builder = h5zfp::with_zfp(file.new_dataset_builder(), Mode::Accuracy(1e-3))?;
    let dataset = builder.chunk((32, 32, 32)).empty::<f32>().shape(wave.dim()).create("wave")?;
    h5zfp::write(&dataset, .., wave.view().into_dyn())?;

    let plane = h5zfp::read::<f32>(&dataset, (10..50, .., 3))?;
    assert!((plane - wave.slice(s![10..50, .., 3])).iter().all(|error| error.abs() <= 1e-3));
    println!("{} bytes are stored in {}", 4 * wave.len(), dataset.storage_size());
    Ok(())
}

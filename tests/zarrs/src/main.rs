//! `zarrs-copy FROM TO ...` copies the values of each array FROM into the array TO, which exists and has its own codecs.

use std::error::Error;
use std::sync::Arc;

use zarrs::array::{Array, ArrayBytes};
use zarrs::filesystem::FilesystemStore;

fn open(folder: &str) -> Result<Array<FilesystemStore>, Box<dyn Error>> {
    Ok(Array::open(Arc::new(FilesystemStore::new(folder)?), "/")?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let folders: Vec<String> = std::env::args().skip(1).collect();
    for pair in folders.chunks(2) {
        let [from, to] = pair else { return Err("give pairs of folders".into()) };
        let (from, to) = (open(from)?, open(to)?);
        let values: ArrayBytes = from.retrieve_array_subset(&from.subset_all())?;
        to.store_array_subset(&to.subset_all(), values)?;
    }
    Ok(())
}

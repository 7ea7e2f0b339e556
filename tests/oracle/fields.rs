//! The real fields in `$H5ZFP_TEST_DATA/fields`.

use std::path::Path;

use h5zfp::internal::format::{Header, Mode, Scalar, Shape};

pub struct Field {
    pub name: String,
    pub scalar: Scalar,
    pub shape: Shape,
    pub values: Vec<u8>,
}

/// Every real field; none, with a message, if the variable is not set.
pub fn real() -> Vec<Field> {
    let Some(folder) = std::env::var_os("H5ZFP_TEST_DATA") else {
        eprintln!("skipped: the real fields, because H5ZFP_TEST_DATA is not set");
        return Vec::new();
    };
    let files = std::fs::read_dir(Path::new(&folder).join("fields")).expect("H5ZFP_TEST_DATA has a folder `fields`");
    let mut files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|end| end == "npy"));
    files.sort();
    files.iter().map(|path| Field::load(path)).collect()
}

impl Field {
    /// Reads a version 1 `.npy` file in C order.
    fn load(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap();
        let (head, values) = bytes[10..].split_at(u16::from_le_bytes([bytes[8], bytes[9]]).into());
        let head = std::str::from_utf8(head).unwrap();
        let scalar = Scalar::ALL[["<i4", "<i8", "<f4", "<f8"].iter().position(|name| head.contains(name)).unwrap()];
        let sizes: Vec<u64> =
            head.split(['(', ')']).nth(1).unwrap().split(',').flat_map(|size| size.trim().parse()).collect();
        let name = path.file_stem().unwrap().to_string_lossy().into();
        Self { name, scalar, shape: Shape::of_chunk(&sizes).unwrap(), values: values.to_vec() }
    }

    pub fn header(&self, mode: Mode) -> Header {
        Header::new(self.scalar, self.shape, mode).unwrap()
    }

    /// The largest value less the smallest, leaving out fill values.
    pub fn range(&self) -> f64 {
        let cells = crate::cases::to_cells(&self.header(Mode::Reversible), &self.values);
        let values = || cells.iter().map(|&cell| self.scalar.value(cell)).filter(|value| value.abs() < 1e30);
        values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min)
    }

    /// The box of `shape` at `origin` in the field's endless mirror tiling.
    pub fn tile(&self, origin: [usize; 4], shape: &Shape) -> Vec<u8> {
        let (width, own) = (self.scalar.bytes(), self.shape.size());
        let [xs, ys, zs, ws] = [0, 1, 2, 3].map(|axis| {
            let stride = own[..axis].iter().product::<usize>() * width;
            let mirror = |cell: usize| (cell % (2 * own[axis])).min(2 * own[axis] - 1 - cell % (2 * own[axis]));
            (0..shape.size()[axis]).map(|cell| mirror(origin[axis] + cell) * stride).collect::<Vec<_>>()
        });
        let mut values = Vec::with_capacity(shape.cells() * width);
        for slab in ws.iter().flat_map(|w| zs.iter().map(move |z| w + z)) {
            for row in ys.iter().map(|y| &self.values[slab + y..]) {
                match width {
                    4 => xs.iter().for_each(|&x| values.extend_from_slice(&row[x..x + 4])),
                    _ => xs.iter().for_each(|&x| values.extend_from_slice(&row[x..x + 8])),
                }
            }
        }
        values
    }
}

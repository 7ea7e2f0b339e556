//! What h5zfp's tests and benchmarks are judged by: LLNL's zfp, and fields to feed it.

pub mod cases;
pub mod fields;
pub mod ours;

use h5zfp::internal::format::Header;

type Entry = unsafe extern "C" fn(i32, i32, &[usize; 4], &[i32; 4], *mut u8, *mut u64, usize) -> usize;

unsafe extern "C" {
    fn zfp_plain(_: i32, _: i32, _: &[usize; 4], _: &[i32; 4], _: *mut u8, _: *mut u64, _: usize) -> usize;
    fn zfp_round_last(_: i32, _: i32, _: &[usize; 4], _: &[i32; 4], _: *mut u8, _: *mut u64, _: usize) -> usize;
}

/// A stream in a buffer that is long enough for any block to be read or written, since zfp checks no bounds.
pub struct Stream {
    header: Header,
    words: Vec<u64>,
    bytes: usize,
}

impl Stream {
    pub fn new(header: &Header, content: &[u8]) -> Self {
        let longest = header.shape.blocks() * header.longest_block_bits() as usize / 64;
        let mut words = vec![0u64; longest.max(content.len() / 8) + 2];
        bytemuck::cast_slice_mut(&mut words)[..content.len()].copy_from_slice(content);
        Self { header: *header, words, bytes: content.len() }
    }

    fn call(&mut self, entry: Entry, decode: bool, values: *mut u8) -> usize {
        let Header { scalar, shape, params, .. } = self.header;
        let size = std::array::from_fn(|axis| if axis < shape.rank() { shape.size()[axis] } else { 0 });
        let limits = [params.min_bits as i32, params.max_bits as i32, params.max_prec as i32, params.min_exp];
        // SAFETY: callers pass a whole chunk of values, and `new` made room for the longest stream.
        unsafe {
            entry(decode.into(), scalar as i32, &size, &limits, values, self.words.as_mut_ptr(), self.words.len() * 8)
        }
    }

    pub fn encode(&mut self, values: &[u8]) {
        assert_eq!(values.len(), self.header.chunk_bytes());
        self.bytes = self.call(zfp_plain, false, values.as_ptr().cast_mut());
    }

    pub fn decode(&mut self, round_last: bool, values: &mut [u8]) {
        assert_eq!(values.len(), self.header.chunk_bytes());
        self.call(if round_last { zfp_round_last } else { zfp_plain }, true, values.as_mut_ptr());
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.bytes]
    }

    /// Whether `ours` is this stream, which zfp pads to 8 bytes here and to 1 in H5Z-ZFP.
    pub fn equals(&self, ours: &[u8]) -> bool {
        let (body, padding) = self.bytes().split_at(ours.len().min(self.bytes));
        body == ours && padding.len() < 8 && padding.iter().all(|&byte| byte == 0)
    }
}

/// Values in the other byte order, if the header says that they are big-endian.
pub fn in_file_order(header: &Header, mut values: Vec<u8>) -> Vec<u8> {
    if header.big_endian {
        values.chunks_mut(header.scalar.bytes()).for_each(<[u8]>::reverse);
    }
    values
}

/// What H5Z-ZFP stores for `values`.
pub fn encode(header: &Header, values: &[u8]) -> Stream {
    let mut stream = Stream::new(header, &[]);
    stream.encode(&in_file_order(header, values.to_vec()));
    stream
}

/// Whether zfp encodes `values` here as it does on x86-64, which is what we write on every processor.
///
/// It casts NaN, infinities and blocks of tiny floats to integers that cannot hold them. C leaves
/// that undefined, and Arm gives other integers.
pub fn encodes_as_on_x86(header: &Header, values: &[u8]) -> bool {
    let scalar = header.scalar;
    let tiny = 2f64.powi(scalar.bits() as i32 - scalar.exponent_bias());
    let is_defined = |value: f64| value == 0.0 || (value.is_finite() && value.abs() >= tiny);
    cfg!(target_arch = "x86_64")
        || !scalar.is_float()
        || cases::to_cells(header, values).into_iter().all(|cell| is_defined(scalar.value(cell)))
}

/// What H5Z-ZFP reads from `chunk`. Reversible streams are never rounded.
pub fn decode(header: &Header, round_last: bool, chunk: &[u8]) -> Vec<u8> {
    let mut values = vec![0; header.chunk_bytes()];
    Stream::new(header, chunk).decode(round_last && !header.is_reversible(), &mut values);
    in_file_order(header, values)
}

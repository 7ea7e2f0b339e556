//! The `cd_values` stored with a dataset: a version word, zfp's own header, then our hints.

use super::{Bound, Hints, Mode, Options, Params, Scalar, Shape, low_bits, power_of_two};
use crate::{Error, Result};

/// zfp 1.0.1.0, codec 5, H5Z-ZFP 1.1.1: the releases whose output ours equals.
const VERSION_WORD: u32 = 0x1010_5111;
const CODEC: u32 = 5;
const MAGIC: u32 = u32::from_le_bytes([b'z', b'f', b'p', CODEC as u8]);
const FIELD_BITS: u32 = 52;
/// Stock readers refuse more `cd_values` than this.
const MOST_WORDS: usize = 7;

/// All that is needed to code a dataset's chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Header {
    pub scalar: Scalar,
    pub shape: Shape,
    pub params: Params,
    /// The values that HDF5 hands over and expects back are big-endian.
    pub big_endian: bool,
    pub hints: Hints,
}

impl Header {
    /// The header of little-endian, signed data with no missing value.
    pub fn new(scalar: Scalar, shape: Shape, mode: Mode) -> Result<Self> {
        let params = Params::new(mode, scalar, shape.rank())?;
        Ok(Self { scalar, shape, params, big_endian: false, hints: Hints::default() })
    }

    /// As [`Self::new`], for floats whose encoder spends all of `bound`.
    pub fn tight(scalar: Scalar, shape: Shape, bound: Bound) -> Result<Self> {
        let mut header = Self::new(scalar, shape, Mode::Accuracy(bound.widened(shape.rank())))?;
        header.hints.bound = Some(bound);
        Ok(header)
    }

    /// As [`Self::new`], for floats that are rounded to within `tolerance`, which is above 0, and then stored exactly.
    pub fn quantized(scalar: Scalar, shape: Shape, tolerance: f64) -> Result<Self> {
        let exponent = Params::new(Mode::Accuracy(tolerance), scalar, shape.rank())?.min_exp;
        let mut header = Self::new(scalar, shape, Mode::Reversible)?;
        header.hints.grid_exponent = Some(exponent);
        Ok(header)
    }

    /// Tells a stored header from the parameters that a user passes, whose first word is a small mode number.
    pub fn is_stored(words: &[u32]) -> bool {
        let magic = |word: u32| word & 0xff_ffff == MAGIC & 0xff_ffff;
        words.len() > 1 && words[0] > 0xff && (magic(words[1]) || magic(words[1].swap_bytes()))
    }

    pub fn parse(words: &[u32]) -> Result<Self> {
        let malformed = |cause: String| Err(Error::Header(cause));
        if !Self::is_stored(words) {
            return malformed(format!("the filter's parameters {words:?} lack zfp's signature"));
        }
        let big_endian = words[1] & 0xff != u32::from(b'z');
        let word = |at: usize| words.get(at).map_or(0, |&word| if big_endian { word.swap_bytes() } else { word });
        let (stamped, signed) = (stamped_codec(words[0]), word(1) >> 24);
        if stamped > CODEC || signed != CODEC {
            let found = if signed == CODEC { stamped } else { signed };
            return malformed(format!("ZFP codec version mismatch: the file has codec {found}, and we read {CODEC}"));
        }

        let bits = (0..4).fold(0, |bits, at| bits | u128::from(word(2 + at)) << (32 * at));
        let (params, mode_bits) = Params::from_code(bits >> FIELD_BITS)?;
        let used = 2 + (FIELD_BITS + mode_bits).div_ceil(32) as usize;
        if !(used..=MOST_WORDS).contains(&words.len()) {
            return malformed(format!("it has {} words, where {used} to {MOST_WORDS} are needed", words.len()));
        }
        let scalar = Scalar::ALL[bits as usize & 3];
        let rank = (bits as u32 >> 2 & 3) + 1;
        let axis = |axis: u32| ((bits as u64 >> (4 + axis * 48 / rank)) & low_bits(48 / rank)) as usize + 1;
        let shape = Shape::new(&[0, 1, 2, 3].map(|at| axis(at.min(rank - 1)))[..rank as usize]);
        let shape = shape.map_err(|cause| Error::Header(cause.to_string()))?;
        let mut hints = Hints::parse(&words[used..], scalar);
        // A bound counts only beside the tolerance that it gives.
        hints.bound.take_if(|&mut bound| Self::tight(scalar, shape, bound).map(|tight| tight.params) != Ok(params));
        hints.grid_exponent.take_if(|_| params.mode(shape.rank()) != Mode::Reversible);
        Ok(Self { scalar, shape, params, big_endian, hints })
    }

    /// The `cd_values` to store. Fails if the hints do not fit after zfp's header.
    pub fn to_words(&self) -> Result<Vec<u32>> {
        let rank = self.shape.rank();
        let mut bits = self.scalar as u128 | (rank as u128 - 1) << 2;
        for (axis, size) in self.shape.size().into_iter().take(rank).enumerate() {
            bits |= (size as u128 - 1) << (4 + axis * 48 / rank);
        }
        let (mode, mode_bits) = self.params.code();
        bits |= u128::from(mode) << FIELD_BITS;

        let body = (0..(FIELD_BITS + mode_bits).div_ceil(32)).map(|at| (bits >> (32 * at)) as u32);
        // zfp writes its header as bytes, so a big-endian machine's words come out swapped.
        let body =
            std::iter::once(MAGIC).chain(body).map(|word| if self.big_endian { word.swap_bytes() } else { word });
        let mut words: Vec<u32> = std::iter::once(VERSION_WORD).chain(body).collect();
        words.extend(self.hints.to_words(self.scalar, MOST_WORDS - words.len())?);
        Ok(words)
    }

    /// The mode that the user asked for. A tight or quantized dataset's is in its hints, and not in `params`.
    pub fn mode(&self) -> Mode {
        match (self.hints.bound, self.hints.grid_exponent) {
            (Some(bound), _) => Mode::Accuracy(bound.value()),
            (_, Some(exponent)) => Mode::Accuracy(power_of_two(exponent)),
            (None, None) => self.params.mode(self.shape.rank()),
        }
    }

    /// The options that are on.
    pub fn options(&self) -> Options {
        let quantize = self.is_quantized().then_some(true);
        Options { tight: self.hints.bound.is_some(), keep_sign: self.hints.keep_sign, quantize }
    }

    pub fn is_quantized(&self) -> bool {
        self.hints.grid_exponent.is_some()
    }

    /// Whether a missing cell is one that the stream can hold, where a block has nothing else.
    pub fn may_be_fill(&self, cell: u64) -> bool {
        if self.scalar.is_float() { self.scalar.value(cell).is_finite() } else { self.hints.missing().contains(&cell) }
    }

    /// Whether a cell is NaN or declared missing, and so could be the fill value that HDF5 pads an edge chunk with.
    pub fn is_nan_or_missing(&self, cell: u64) -> bool {
        self.scalar.value(cell).is_nan() || self.hints.missing().contains(&cell)
    }

    /// The cell at the start of `values`, which are in the dataset's byte order.
    #[inline]
    pub fn read_cell(&self, values: &[u8]) -> u64 {
        let cell = self.scalar.read(values);
        if self.big_endian { self.scalar.swap_bytes(cell) } else { cell }
    }

    /// The size of a decoded chunk.
    pub fn chunk_bytes(&self) -> usize {
        self.shape.cells() * self.scalar.bytes()
    }

    /// The error that no value may exceed, if the mode promises one.
    pub fn tolerance(&self) -> Option<f64> {
        if let Mode::Accuracy(tolerance) = self.mode() { Some(tolerance) } else { None }
    }

    /// Whether blocks use the reversible transform, although limits may still cut them.
    pub fn is_reversible(&self) -> bool {
        self.params.is_reversible()
    }

    /// Whether every bit of every value comes back.
    pub fn is_lossless(&self) -> bool {
        self.has_exact_stream() && !self.is_quantized()
    }

    /// Whether the stream holds every bit that it is given, which may have been quantized first.
    pub fn has_exact_stream(&self) -> bool {
        let Params { max_bits, max_prec, .. } = self.params;
        self.params.is_reversible() && max_prec >= self.scalar.bits() && max_bits >= self.uncut_block_bits()
    }

    /// The length of every block, if they all have the same.
    pub fn fixed_block_bits(&self) -> Option<u32> {
        let Params { min_bits, max_bits, .. } = self.params;
        (min_bits == max_bits && max_bits >= self.params.head_bits(self.scalar)).then_some(max_bits)
    }

    /// The most bits that a block's head and planes can take, without its padding.
    pub fn coded_block_bits(&self) -> u32 {
        let limited = self.params.max_bits >= self.params.head_bits(self.scalar);
        self.uncut_block_bits().min(if limited { self.params.max_bits } else { u32::MAX })
    }

    /// The most bits that a block can take.
    pub fn longest_block_bits(&self) -> u32 {
        self.coded_block_bits().max(self.params.min_bits)
    }

    fn uncut_block_bits(&self) -> u32 {
        self.params.head_bits(self.scalar) + (self.scalar.bits() + 1) * self.shape.block_cells() as u32 - 1
    }

    /// Refuses a chunk that is too short for even the shortest blocks, before memory is spent on decoding it.
    pub fn check_length(&self, bytes: usize) -> Result<()> {
        let least = self.shape.blocks() as u128 * u128::from(self.params.min_bits);
        if least > bytes as u128 * 8 { Err(self.truncated(bytes)) } else { Ok(()) }
    }

    pub fn truncated(&self, bytes: usize) -> Error {
        Error::Truncated { bytes, blocks: self.shape.blocks() }
    }
}

/// The codec that the version word names. Filters before 1.1.0 stamped only zfp's version, 0.x.y, whose x it is.
fn stamped_codec(word: u32) -> u32 {
    match (word & 0xfff, word >> 16) {
        (0x110.., _) => word >> 12 & 0xf,
        (_, library @ ..0x100) => library >> 4,
        _ => CODEC,
    }
}

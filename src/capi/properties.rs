//! Setting the filter on a creation property list, and reading a dataset's mode back.
#![allow(non_camel_case_types)]

use std::ffi::{c_int, c_uint};

use h5zfp::internal::array::Element;
use h5zfp::internal::format::{Header, Number, Request};
use h5zfp::internal::hdf5::Hid;
use h5zfp::{Error, Mode, Options, Params, Result};

use crate::arguments::element_numbered;
use crate::binding::h5zfp_hdf5;
use crate::{required, status_of};

/// A mode and its parameters. `mode` is H5Z-ZFP's number for it, or 0 for a dataset that ZFP does not compress.
#[derive(Default)]
#[repr(C)]
pub struct h5zfp_mode {
    pub mode: c_int,
    pub rate: f64,
    pub precision: c_uint,
    pub accuracy: f64,
    pub minbits: c_uint,
    pub maxbits: c_uint,
    pub maxprec: c_uint,
    pub minexp: c_int,
}

impl h5zfp_mode {
    pub(crate) fn requested(&self) -> Result<Mode> {
        let Self { minbits: min_bits, maxbits: max_bits, maxprec: max_prec, minexp: min_exp, .. } = *self;
        Ok(match self.mode {
            1 => Mode::Rate(self.rate),
            2 => Mode::Precision(self.precision),
            3 => Mode::Accuracy(self.accuracy),
            4 => Mode::Expert(Params { min_bits, max_bits, max_prec, min_exp }),
            5 => Mode::Reversible,
            other => return Err(Error::Refused(format!("unknown ZFP mode {other}; the modes are 1 to 5"))),
        })
    }

    fn stored(header: Header) -> Self {
        let Params { min_bits: minbits, max_bits: maxbits, max_prec: maxprec, min_exp: minexp } = header.params;
        let mode = Request::mode_words(header.mode())[0] as c_int;
        let limits = Self { mode, minbits, maxbits, maxprec, minexp, ..Self::default() };
        match header.mode() {
            Mode::Rate(rate) => Self { rate, ..limits },
            Mode::Precision(precision) => Self { precision, ..limits },
            Mode::Accuracy(accuracy) => Self { accuracy, ..limits },
            Mode::Expert(_) | Mode::Reversible => limits,
        }
    }
}

/// Puts the filter on a creation property list, or changes its mode there.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_set_mode_in(hdf5: Option<&h5zfp_hdf5>, list: i64, mode: Option<&h5zfp_mode>) -> c_int {
    status_of(|| required(hdf5, "hdf5")?.0.set_mode(list, required(mode, "mode")?.requested()?))
}

/// Gets the mode that is stored with a dataset.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_get_mode_in(hdf5: Option<&h5zfp_hdf5>, dataset: i64, mode: Option<&mut h5zfp_mode>) -> c_int {
    status_of(|| {
        let header = required(hdf5, "hdf5")?.0.stored_header(dataset)?;
        *required(mode, "mode")? = header.map(h5zfp_mode::stored).unwrap_or_default();
        Ok(())
    })
}

/// Chooses the options of datasets created with this list.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_set_options_in(hdf5: Option<&h5zfp_hdf5>, list: i64, options: c_uint) -> c_int {
    status_of(|| required(hdf5, "hdf5")?.0.set_options(list, Options::from_flags(options)?))
}

/// Gets the options that are stored with a dataset.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_get_options_in(hdf5: Option<&h5zfp_hdf5>, dataset: i64, options: Option<&mut c_uint>) -> c_int {
    status_of(|| {
        let header = required(hdf5, "hdf5")?.0.stored_header(dataset)?;
        *required(options, "options")? = header.map_or(0, |header| header.options().flags());
        Ok(())
    })
}

/// The `cd_values` to pass when a dataset is created.
#[repr(C)]
pub struct h5zfp_words {
    pub words: [u32; 16],
    pub count: usize,
}

/// Packs a mode, options, and a missing value of type float64, int64 or uint64. Either pointer may be null.
/// It serves the Python package, and is in no C header.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_pack_request(
    mode: Option<&h5zfp_mode>,
    options: c_uint,
    missing_type: c_int,
    missing_bits: Option<&u64>,
    packed: Option<&mut h5zfp_words>,
) -> c_int {
    status_of(|| {
        let missing = missing_bits.map(|&bits| match element_numbered(missing_type) {
            Some(Element::Int64) => Number::Integer(bits.cast_signed().into()),
            Some(Element::UInt64) => Number::Integer(bits.into()),
            _ => Number::Float(f64::from_bits(bits)),
        });
        let words = Request::pack(mode.map(h5zfp_mode::requested).transpose()?, Options::from_flags(options)?, missing);
        let packed = required(packed, "packed")?;
        packed.words[..words.len()].copy_from_slice(&words);
        packed.count = words.len();
        Ok(())
    })
}

/// Names the value that means "missing" in datasets created with this list.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_set_missing_in(hdf5: Option<&h5zfp_hdf5>, list: i64, value: f64) -> c_int {
    set_missing(hdf5, list, Number::Float(value))
}

/// As `h5zfp_set_missing_in`, for a signed integer.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_set_missing_int64_in(hdf5: Option<&h5zfp_hdf5>, list: i64, value: i64) -> c_int {
    set_missing(hdf5, list, Number::Integer(value.into()))
}

/// As `h5zfp_set_missing_in`, for an unsigned integer.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_set_missing_uint64_in(hdf5: Option<&h5zfp_hdf5>, list: i64, value: u64) -> c_int {
    set_missing(hdf5, list, Number::Integer(value.into()))
}

fn set_missing(hdf5: Option<&h5zfp_hdf5>, list: Hid, value: Number) -> c_int {
    status_of(|| required(hdf5, "hdf5")?.0.set_missing(list, value))
}

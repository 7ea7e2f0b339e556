//! Types, dataspaces and creation property lists, as Rust values.
//!
//! HDF5 checks the ids that it is given, so only the pointers in these calls need vouching for.

use std::ffi::CStr;
use std::ptr::null_mut;

use bytemuck::Pod;

use super::api::{Owned, h5call};
use super::{Api, Hid};
use crate::Result;
use crate::error::refuse;
use crate::format::{FILTER_ID, Header, Mode, Number, Options, Request, Scalar};

pub(super) const MOST_AXES: usize = 32;
/// HDF5's `H5Z_FLAG_OPTIONAL`.
pub(super) const OPTIONAL: u32 = 1;
/// H5Z-ZFP's property: a mode number, a spare word, then the same words as in its `cd_values`.
const CONTROLS: &CStr = c"zfp_controls";
/// Ours: the words that name a missing value in `cd_values`.
const MISSING: &CStr = c"h5zfp_missing";
/// Ours: the options' flags.
const OPTIONS: &CStr = c"h5zfp_options";

/// One step of a dataset's filter pipeline.
#[derive(Clone, Debug)]
pub struct Filter {
    pub id: i32,
    pub flags: u32,
    pub words: Vec<u32>,
}

impl Filter {
    pub const SHUFFLE: i32 = 2;
    pub const FLETCHER32: i32 = 3;

    pub fn is_optional(&self) -> bool {
        self.flags & OPTIONAL != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
    Other,
}

/// What matters to us of an HDF5 datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CellType {
    pub class: Class,
    pub bytes: usize,
    pub big_endian: bool,
}

impl CellType {
    pub fn scalar(&self) -> Result<Scalar> {
        Ok(match (self.class, self.bytes) {
            (Class::Other, _) => refuse!("ZFP requires datatype class of H5T_FLOAT or H5T_INTEGER; use another filter"),
            (Class::Float, 4) => Scalar::F32,
            (Class::Float, 8) => Scalar::F64,
            (_, 4) => Scalar::I32,
            (_, 8) => Scalar::I64,
            (_, bytes) => refuse!(
                "ZFP requires datatype size of 4 or 8 bytes, not {bytes}; widen the type, or use another filter"
            ),
        })
    }
}

impl Api {
    pub fn cell_type(&self, datatype: Hid) -> Result<CellType> {
        // SAFETY: no pointers.
        unsafe {
            let class = match h5call!(self, H5Tget_class(datatype))? {
                0 if h5call!(self, H5Tget_sign(datatype))? == 0 => Class::Unsigned,
                0 => Class::Signed,
                1 => Class::Float,
                _ => Class::Other,
            };
            let order = if class == Class::Other { 0 } else { h5call!(self, H5Tget_order(datatype))? };
            let bytes = h5call!(self, H5Tget_size(datatype))?;
            // An order past big-endian is VAX's.
            Ok(CellType { class: if order > 1 { Class::Other } else { class }, bytes, big_endian: order == 1 })
        }
    }

    /// Whether a type uses its bits as `scalar` does. A static HDF5 may lack these calls, and its types are then trusted.
    pub(super) fn is_standard(&self, datatype: Hid, scalar: Scalar) -> bool {
        // SAFETY: no pointers.
        unsafe {
            let is_usual = |bias| bias == scalar.exponent_bias() as usize;
            self.H5Tget_precision.is_none_or(|precision| precision(datatype) == scalar.bits() as usize)
                && (!scalar.is_float() || self.H5Tget_ebias.is_none_or(|bias| is_usual(bias(datatype))))
        }
    }

    /// A dataspace's sizes, and the most that they may grow to.
    pub fn extent(&self, space: Hid) -> Result<(Vec<u64>, Vec<u64>)> {
        let (mut sizes, mut most) = ([0; MOST_AXES], [0; MOST_AXES]);
        // SAFETY: no dataspace has more axes than the arrays hold.
        let rank = unsafe { h5call!(self, H5Sget_simple_extent_dims(space, sizes.as_mut_ptr(), most.as_mut_ptr())) }?;
        Ok((sizes[..rank as usize].to_vec(), most[..rank as usize].to_vec()))
    }

    pub fn filters(&self, list: Hid) -> Result<Vec<Filter>> {
        let filter = |index| {
            let mut words = [0; 32];
            let (mut flags, mut count) = (0, words.len());
            // SAFETY: `count` is the room in `words`; the name and the configuration are not asked for.
            let id = unsafe {
                h5call!(
                    self,
                    H5Pget_filter2(list, index, &mut flags, &mut count, words.as_mut_ptr(), 0, null_mut(), null_mut())
                )
            }?;
            Ok(Filter { id, flags, words: words[..count.min(words.len())].to_vec() })
        };
        // SAFETY: no pointers.
        (0..unsafe { h5call!(self, H5Pget_nfilters(list)) }? as u32).map(filter).collect()
    }

    /// A dataset's ZFP header, if it has one.
    pub fn stored_header(&self, dataset: Hid) -> Result<Option<Header>> {
        // SAFETY: no pointers.
        let list = Owned(self, unsafe { h5call!(self, H5Dget_create_plist(dataset)) }?);
        let ours = self.filters(list.1)?.into_iter().find(|filter| filter.id == FILTER_ID);
        // An optional filter that could not take the data has no header.
        let applied = ours.filter(|filter| !filter.is_optional() || Header::is_stored(&filter.words));
        applied.map(|filter| Header::parse(&filter.words)).transpose()
    }

    pub(super) fn set_filter_words(&self, list: Hid, flags: u32, words: &[u32]) -> Result<()> {
        // SAFETY: the count is that of `words`.
        unsafe { h5call!(self, H5Pmodify_filter(list, FILTER_ID, flags, words.len(), words.as_ptr())) }.map(drop)
    }

    /// The bytes of the fill value in `datatype`, if the user has set one.
    pub fn fill_value(&self, list: Hid, datatype: Hid) -> Result<Option<Vec<u8>>> {
        const USER_DEFINED: i32 = 2;
        // SAFETY: the buffer has the size of one value of the type asked for.
        unsafe {
            let mut status = 0;
            h5call!(self, H5Pfill_value_defined(list, &mut status))?;
            if status != USER_DEFINED {
                return Ok(None);
            }
            let mut bytes = vec![0u8; h5call!(self, H5Tget_size(datatype))?];
            h5call!(self, H5Pget_fill_value(list, datatype, bytes.as_mut_ptr().cast()))?;
            Ok(Some(bytes))
        }
    }

    /// Every netCDF variable has a fill value. With filling off, as in nccopy, HDF5 is not told of it.
    pub(super) fn is_unfilled_netcdf_variable(&self, list: Hid) -> Result<bool> {
        const TRACKED_AND_INDEXED: u32 = 3;
        let mut attribute_order = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { h5call!(self, H5Pget_attr_creation_order(list, &mut attribute_order)) }?;
        Ok(attribute_order == TRACKED_AND_INDEXED && self.never_fills(list)?)
    }

    pub(super) fn never_fills(&self, list: Hid) -> Result<bool> {
        const NEVER: i32 = 1;
        let mut time = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { h5call!(self, H5Pget_fill_time(list, &mut time)) }?;
        Ok(time == NEVER)
    }

    fn property<T: Pod>(&self, list: Hid, name: &CStr) -> Result<Option<T>> {
        let (mut value, mut size) = (T::zeroed(), 0);
        // SAFETY: the name is terminated, and the value is read only if it has the size of `T`.
        unsafe {
            if h5call!(self, H5Pexist(list, name.as_ptr()))? == 0 {
                return Ok(None);
            }
            h5call!(self, H5Pget_size(list, name.as_ptr(), &mut size))?;
            if size != size_of::<T>() {
                refuse!("the property {name:?} has {size} bytes, where {} are expected", size_of::<T>());
            }
            h5call!(self, H5Pget(list, name.as_ptr(), (&raw mut value).cast()))?;
        }
        Ok(Some(value))
    }

    fn set_property<T: Pod>(&self, list: Hid, name: &CStr, mut value: T) -> Result<()> {
        let (exists, name, value, none) =
            (self.property::<T>(list, name)?.is_some(), name.as_ptr(), (&raw mut value).cast(), null_mut());
        // SAFETY: the property has the size of `T`, which HDF5 copies; its callbacks are all optional.
        unsafe {
            match exists {
                true => h5call!(self, H5Pset(list, name, value)),
                false => {
                    h5call!(self, H5Pinsert2(list, name, size_of::<T>(), value, none, none, none, none, none, none))
                }
            }
        }
        .map(drop)
    }

    /// What a creation property list with these filter parameters asks for, for chunks of `rank` axes.
    pub fn request(&self, list: Hid, words: &[u32], rank: usize) -> Result<Request> {
        let controls = if words.is_empty() { self.property::<[u32; 6]>(list, CONTROLS)? } else { None };
        let mut request = Request::parse(controls.as_ref().map_or(words, |words| words), rank)?;
        if let Some(missing) = self.property::<[u32; 3]>(list, MISSING)? {
            request.missing.extend(Request::parse_missing(&missing)?);
        }
        if let Some(flags) = self.property(list, OPTIONS)? {
            request.options = Options::from_flags(flags)?;
        }
        Ok(request)
    }

    /// Puts the filter on a creation property list, or changes its mode there, as `H5Pset_zfp_rate` and its kin do.
    pub fn set_mode(&self, list: Hid, mode: Mode) -> Result<()> {
        if let Mode::Rate(value) | Mode::Accuracy(value) = mode
            && (value < 0.0 || value.is_nan())
        {
            refuse!(
                "{} out of range: {value} is not 0 or more",
                if let Mode::Rate(_) = mode { "rate" } else { "accuracy" }
            );
        }
        if self.filters(list)?.iter().any(|filter| filter.id == FILTER_ID) {
            self.set_filter_words(list, 0, &[])?;
        } else {
            // SAFETY: no parameters are passed.
            unsafe { h5call!(self, H5Pset_filter(list, FILTER_ID, 0, 0, std::ptr::null())) }?;
        }
        self.set_property(list, CONTROLS, Request::mode_words(mode))
    }

    /// Chooses the options of datasets created with this list, in place of any in its filter's parameters.
    pub fn set_options(&self, list: Hid, options: Options) -> Result<()> {
        self.set_property(list, OPTIONS, options.flags())
    }

    /// Names a value that means "missing" in datasets created with this list.
    pub fn set_missing(&self, list: Hid, missing: Number) -> Result<()> {
        self.set_property(list, MISSING, Request::missing_words(missing))
    }
}

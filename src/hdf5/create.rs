//! Decides, when a dataset is created, what header it gets or why it can have none.
//!
//! Whatever could make a write go wrong is refused here, because HDF5 can lose a failed write without a word.

use super::properties::OPTIONAL;
use super::{Api, CellType, Class, Filter, Hid};
use crate::Result;
use crate::error::refuse;
use crate::format::{Bound, FILTER_ID, Header, Mode, NETCDF_FILL, Options, Request, Scalar, Shape};
use crate::log::log;
use crate::settings::settings;

const SCALEOFFSET: i32 = 6;

/// Replaces the filter's parameters in the creation property list by the header to store.
pub fn set_header(api: &Api, list: Hid, datatype: Hid, chunk: Hid) -> Result<()> {
    if list < 0 {
        refuse!("ZFP compresses datasets, not a group's links; take it off the group's creation property list");
    }
    let filters = api.filters(list)?;
    let [position] = (0..filters.len()).filter(|&at| filters[at].id == FILTER_ID).collect::<Vec<_>>()[..] else {
        refuse!("ZFP is in the dataset's filter pipeline more than once; add it once");
    };
    let (ours, cell_type, sizes) = (&filters[position], api.cell_type(datatype)?, api.extent(chunk)?.0);
    if Request::is_leftover(&ours.words) {
        // Without a header the encoder declines every chunk.
        return api.set_filter_words(list, ours.flags | OPTIONAL, &ours.words);
    }
    let rank = sizes.iter().filter(|&&size| size > 1).count();

    // H5Z-ZFP stores such data as it is under an optional filter, but always refuses numbers of the wrong size.
    let (scalar, shape) = match (cell_type.scalar(), Shape::of_chunk(&sizes)) {
        (Ok(scalar), Ok(shape)) => (scalar, shape),
        (Err(error), _) if cell_type.class != Class::Other => return Err(error),
        (Ok(_), Err(error)) if (1..=4).contains(&rank) => return Err(error),
        (Err(error), _) | (_, Err(error)) if !ours.is_optional() => return Err(error),
        (Err(error), _) | (_, Err(error)) => {
            log!(Warn, "storing a dataset uncompressed: {error}");
            // Without a header the encoder declines every chunk.
            let words = Header::parse(&ours.words).map(|old| Request::mode_words(old.mode()));
            return words.map_or(Ok(()), |words| api.set_filter_words(list, ours.flags, &words));
        }
    };

    let request = api.request(list, &ours.words, rank)?;
    let fill = api.fill_value(list, datatype)?;
    let hides_fill = fill.is_none() && api.is_unfilled_netcdf_variable(list)?;
    let header = header_for(&request, cell_type, scalar, shape, fill, hides_fill)?;
    if !header.is_lossless() && !api.is_standard(datatype, scalar) {
        refuse!("lossy ZFP would misread a type with unused bits or a custom float layout; use a standard type");
    }
    filters[..position].iter().try_for_each(|earlier| check_order(earlier, &header))?;
    if filters[position..].iter().any(|later| later.id == SCALEOFFSET) {
        refuse!("scaleoffset after ZFP would take ZFP's stream for values, and could ruin it; remove scaleoffset");
    }
    api.set_filter_words(list, ours.flags, &header.to_words()?)
}

fn header_for(
    request: &Request,
    cell_type: CellType,
    scalar: Scalar,
    shape: Shape,
    fill: Option<Vec<u8>>,
    hides_fill: bool,
) -> Result<Header> {
    // A fill value of 0 is also HDF5's default, so it declares nothing.
    let fill = fill.map(|bytes| cell_of(bytes, cell_type)).filter(|&cell| scalar.value(cell) != 0.0);
    let declares_missing = fill.is_some() || hides_fill || !request.missing.is_empty();
    let mut header = header_for_mode(request, scalar, shape, declares_missing)?;
    header.big_endian = cell_type.big_endian;
    if !settings().trailer || header.is_lossless() {
        return Ok(header);
    }

    if request.options.keep_sign && !scalar.is_float() {
        refuse!("ZFP's keep_sign is for floats, and this dataset has integers; leave it out, or use reversible mode");
    }
    header.hints.keep_sign = request.options.keep_sign;
    header.hints.unsigned = cell_type.class == Class::Unsigned;
    // NCO gives its copies netCDF's default fill value beside the true one. The header may have no room for
    // both, and the encoder knows so large a value for missing in any case.
    let has_inherited = request.is_copy && !request.missing.is_empty();
    if let Some(cell) = fill.filter(|&cell| !has_inherited || scalar.value(cell) != NETCDF_FILL) {
        header.hints.add_missing(cell, scalar)?;
    }
    for &missing in &request.missing {
        match scalar.cell(missing, header.hints.unsigned) {
            Some(cell) => header.hints.add_missing(cell, scalar)?,
            // Inherited from a dataset of another type, it cannot occur in this one.
            None if request.is_copy => {}
            None => refuse!("the dataset's type cannot hold the missing value {missing}; name one that it can"),
        }
    }
    Ok(header)
}

fn cell_of(mut bytes: Vec<u8>, cell_type: CellType) -> u64 {
    if !cell_type.big_endian {
        bytes.reverse();
    }
    bytes.into_iter().fold(0, |cell, byte| cell << 8 | u64::from(byte))
}

/// A header with the limits, and any bound or grid, that meet the request.
fn header_for_mode(request: &Request, scalar: Scalar, shape: Shape, declares_missing: bool) -> Result<Header> {
    let header = Header::new(scalar, shape, request.mode)?;
    check_options(request)?;
    // zfp's lossy integer coder takes no notice of a tolerance, and counts planes from the top of the
    // type, where most integers have only zeros. Its header reads 0 and the least double as no tolerance at all.
    let must_keep_every_bit = match request.mode {
        Mode::Accuracy(_) => !scalar.is_float() || header.tolerance().is_none(),
        Mode::Precision(_) => !scalar.is_float(),
        _ => false,
    };
    if must_keep_every_bit && settings().trailer {
        return Header::new(scalar, shape, Mode::Reversible);
    }
    let (Mode::Accuracy(tolerance), true) = (request.mode, settings().trailer) else { return Ok(header) };
    match Bound::at_most(tolerance) {
        Some(bound) if request.options.tight => Header::tight(scalar, shape, bound),
        // Only a quantized stream shows every reader which cells are missing.
        _ if request.options.quantize.unwrap_or(declares_missing) => Header::quantized(scalar, shape, tolerance),
        _ => Ok(header),
    }
}

fn check_options(request: &Request) -> Result<()> {
    let Options { tight, quantize, .. } = request.options;
    let (quantize, has_tolerance) = (quantize == Some(true), matches!(request.mode, Mode::Accuracy(_)));
    if request.options.need_hints() && !settings().trailer {
        refuse!(
            "ZFP's tight, quantize and keep_sign options need hints, which H5ZFP_TRAILER=off forbids; unset that variable"
        );
    } else if tight && quantize {
        refuse!("ZFP's tight and quantize options are two ways to spend a tolerance; choose one");
    } else if (tight || quantize) && !has_tolerance {
        let option = if tight { "tight" } else { "quantize" };
        refuse!("ZFP's {option} option needs accuracy mode; give a tolerance, or leave the option out");
    }
    Ok(())
}

/// ZFP must be given the chunk's values, and exactly those.
fn check_order(earlier: &Filter, header: &Header) -> Result<()> {
    let name = match earlier.id {
        Filter::SHUFFLE if header.is_lossless() => return Ok(()),
        Filter::SHUFFLE => refuse!(
            "shuffle before lossy ZFP would ruin the data, since ZFP would round the shuffled bytes; turn shuffle off"
        ),
        1 => "deflate",
        Filter::FLETCHER32 => "fletcher32",
        4 => "szip",
        5 => "nbit",
        SCALEOFFSET => "scaleoffset",
        id => refuse!("filter {id} before ZFP may not leave ZFP the chunk's values; remove it, or put it after ZFP"),
    };
    let cure = if earlier.id == SCALEOFFSET { "remove it" } else { "remove it, or put it after ZFP" };
    refuse!("{name} before ZFP changes the chunk's size, so ZFP would not get its values; {cure}")
}

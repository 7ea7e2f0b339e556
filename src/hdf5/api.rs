//! The table through which every call into HDF5 goes.
//!
//! We link no HDF5: a process may hold several, of any version from 1.10 on, and each must get its own ids back.

use std::ffi::{CStr, CString, OsString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStringExt;
use std::ptr::null_mut;

use crate::platform::Library;
use crate::{Error, Result};

/// HDF5's `hid_t`.
pub type Hid = i64;
pub const DEFAULT: Hid = 0;

pub type ChunkVisitor = unsafe extern "C" fn(*const u64, c_uint, u64, u64, *mut c_void) -> c_int;
pub type ErrorVisitor = unsafe extern "C" fn(c_uint, *const c_void, *mut c_void) -> c_int;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        /// The functions of one HDF5 library. Those that its version or its linking lacks are `None`.
        #[derive(Clone)]
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub(super) $name: Option<unsafe extern "C" fn($($argument),*) -> $result>,)*
            push_error: Option<PushError>,
            /// Where the error class and messages that we push are kept, in the order to look.
            error_ids: [[usize; 2]; 3],
        }

        impl Api {
            /// Fills the table. `find` gives the address of a function or a variable, or null.
            ///
            /// # Safety
            /// Each address must be that of HDF5's symbol of this name, and stay valid while the table is used.
            pub unsafe fn new(find: &dyn Fn(&CStr) -> *mut c_void) -> Self {
                // SAFETY: the caller vouches for the symbols, whose types the tests check against HDF5's declarations.
                unsafe {
                    Self {
                        $($name: std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($argument),*) -> $result>>(
                            find(CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes())),
                        ),)*
                        push_error: std::mem::transmute::<*mut c_void, Option<PushError>>(find(c"H5Epush2")),
                        // An executable that uses such a variable has the live copy, and the library's own stays at -1.
                        error_ids: [c"H5E_ERR_CLS_g", c"H5E_PLINE_g", c"H5E_CANTFILTER_g"]
                            .map(|name| [find(name) as usize, Library::global(name) as usize]),
                    }
                }
            }
        }
    };
}

type PushError =
    unsafe extern "C" fn(Hid, *const c_char, *const c_char, c_uint, Hid, Hid, Hid, *const c_char, ...) -> c_int;

functions! {
    H5get_libversion(*mut c_uint, *mut c_uint, *mut c_uint) -> c_int;
    H5Dchunk_iter(Hid, Hid, ChunkVisitor, *mut c_void) -> c_int;
    H5Dflush(Hid) -> c_int;
    H5Dget_access_plist(Hid) -> Hid;
    H5Dget_chunk_index_type(Hid, *mut c_int) -> c_int;
    H5Dget_chunk_info_by_coord(Hid, *const u64, *mut c_uint, *mut u64, *mut u64) -> c_int;
    H5Dget_chunk_storage_size(Hid, *const u64, *mut u64) -> c_int;
    H5Dget_create_plist(Hid) -> Hid;
    H5Dget_num_chunks(Hid, Hid, *mut u64) -> c_int;
    H5Dget_space(Hid) -> Hid;
    H5Dget_type(Hid) -> Hid;
    H5Dopen2(Hid, *const c_char, Hid) -> Hid;
    H5Dread(Hid, Hid, Hid, Hid, Hid, *mut c_void) -> c_int;
    H5Dread_chunk(Hid, Hid, *const u64, *mut u32, *mut c_void) -> c_int;
    H5Dread_chunk2(Hid, Hid, *const u64, *mut u32, *mut c_void, *mut usize) -> c_int;
    H5Dwrite(Hid, Hid, Hid, Hid, Hid, *const c_void) -> c_int;
    H5Dwrite_chunk(Hid, Hid, u32, *const u64, usize, *const c_void) -> c_int;
    H5Eget_auto2(Hid, *mut *mut c_void, *mut *mut c_void) -> c_int;
    H5Eset_auto2(Hid, *mut c_void, *mut c_void) -> c_int;
    H5Ewalk2(Hid, c_int, ErrorVisitor, *mut c_void) -> c_int;
    H5Fget_access_plist(Hid) -> Hid;
    H5Fget_create_plist(Hid) -> Hid;
    H5Fget_intent(Hid, *mut c_uint) -> c_int;
    H5Fget_mpi_atomicity(Hid, *mut c_void) -> c_int;
    H5Fget_name(Hid, *mut c_char, usize) -> isize;
    H5Fget_vfd_handle(Hid, Hid, *mut *mut c_void) -> c_int;
    H5Fopen(*const c_char, c_uint, Hid) -> Hid;
    H5Idec_ref(Hid) -> c_int;
    H5Iget_file_id(Hid) -> Hid;
    H5Iget_type(Hid) -> c_int;
    H5Iis_valid(Hid) -> c_int;
    H5Pexist(Hid, *const c_char) -> c_int;
    H5Pfill_value_defined(Hid, *mut c_int) -> c_int;
    H5Pget(Hid, *const c_char, *mut c_void) -> c_int;
    H5Pget_attr_creation_order(Hid, *mut c_uint) -> c_int;
    H5Pget_chunk(Hid, c_int, *mut u64) -> c_int;
    H5Pget_chunk_cache(Hid, *mut usize, *mut usize, *mut c_void) -> c_int;
    H5Pget_chunk_opts(Hid, *mut c_uint) -> c_int;
    H5Pget_data_transform(Hid, *mut c_char, usize) -> isize;
    H5Pget_driver(Hid) -> Hid;
    H5Pget_fill_time(Hid, *mut c_int) -> c_int;
    H5Pget_fill_value(Hid, Hid, *mut c_void) -> c_int;
    H5Pget_filter2(Hid, c_uint, *mut c_uint, *mut usize, *mut c_uint, usize, *mut c_char, *mut c_uint) -> c_int;
    H5Pget_layout(Hid) -> c_int;
    H5Pget_nfilters(Hid) -> c_int;
    H5Pget_size(Hid, *const c_char, *mut usize) -> c_int;
    H5Pget_type_conv_cb(Hid, *mut c_void, *mut *mut c_void) -> c_int;
    H5Pget_userblock(Hid, *mut u64) -> c_int;
    H5Pget_virtual_count(Hid, *mut usize) -> c_int;
    H5Pget_virtual_dsetname(Hid, usize, *mut c_char, usize) -> isize;
    H5Pget_virtual_filename(Hid, usize, *mut c_char, usize) -> isize;
    H5Pget_virtual_prefix(Hid, *mut c_char, usize) -> isize;
    H5Pget_virtual_srcspace(Hid, usize) -> Hid;
    H5Pget_virtual_vspace(Hid, usize) -> Hid;
    H5Pinsert2(Hid, *const c_char, usize, *mut c_void, *mut c_void, *mut c_void, *mut c_void, *mut c_void, *mut c_void, *mut c_void) -> c_int;
    H5Pmodify_filter(Hid, c_int, c_uint, usize, *const c_uint) -> c_int;
    H5Pset(Hid, *const c_char, *const c_void) -> c_int;
    H5Pset_fapl_sec2(Hid) -> c_int;
    H5Pset_filter(Hid, c_int, c_uint, usize, *const c_uint) -> c_int;
    H5Screate_simple(c_int, *const u64, *const u64) -> Hid;
    H5Sget_regular_hyperslab(Hid, *mut u64, *mut u64, *mut u64, *mut u64) -> c_int;
    H5Sget_select_bounds(Hid, *mut u64, *mut u64) -> c_int;
    H5Sget_select_npoints(Hid) -> i64;
    H5Sget_select_type(Hid) -> c_int;
    H5Sget_simple_extent_dims(Hid, *mut u64, *mut u64) -> c_int;
    H5Sget_simple_extent_npoints(Hid) -> i64;
    H5Sis_regular_hyperslab(Hid) -> c_int;
    H5Sselect_hyperslab(Hid, c_int, *const u64, *const u64, *const u64, *const u64) -> c_int;
    H5Tget_class(Hid) -> c_int;
    H5Tget_ebias(Hid) -> usize;
    H5Tget_order(Hid) -> c_int;
    H5Tget_precision(Hid) -> usize;
    H5Tget_sign(Hid) -> c_int;
    H5Tget_size(Hid) -> usize;
    H5Zregister(*const c_void) -> c_int;
    H5Zunregister(c_int) -> c_int;
}

/// Calls an HDF5 function. A negative result, or a missing function, is an error.
///
/// It must be used inside `unsafe`, where the arguments are vouched for.
macro_rules! h5call {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $api.outcome(stringify!($name), $api.$name.map(|function| function($($argument),*)))
    };
}
pub(super) use h5call;

/// An id that we have opened.
pub(super) struct Owned<'a>(pub &'a Api, pub Hid);

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        // SAFETY: no pointers.
        _ = unsafe { h5call!(self.0, H5Idec_ref(self.1)) };
    }
}

impl Api {
    pub(super) fn outcome<T: PartialOrd + Default>(&self, name: &str, result: Option<T>) -> Result<T> {
        match result {
            Some(result) if result >= T::default() => Ok(result),
            Some(_) => Err(Error::Io(match self.innermost_error() {
                Some(reason) => format!("HDF5's {name} failed: {reason}"),
                None => format!("HDF5's {name} failed"),
            })),
            None => Err(Error::Refused(format!(
                "cannot find {name} in the HDF5 that this program uses. Link HDF5 as a shared library (h5cc -shlib), \
                 or leave the program unstripped, or link libh5zzfp and call H5Z_zfp_initialize()"
            ))),
        }
    }

    /// The entry of the error stack that is nearest to the cause. Any later HDF5 call clears it.
    fn innermost_error(&self) -> Option<String> {
        const FROM_THE_INNERMOST: c_int = 0;
        /// HDF5's `H5E_error2_t`.
        #[repr(C)]
        struct Entry {
            ids: [Hid; 3],
            line: c_uint,
            function: *const c_char,
            file: *const c_char,
            description: *const c_char,
        }
        unsafe extern "C" fn visit(_: c_uint, entry: *const c_void, reason: *mut c_void) -> c_int {
            // SAFETY: HDF5 passes a live entry, and the reason below.
            let (entry, reason) = unsafe { (&*entry.cast::<Entry>(), &mut *reason.cast::<Option<String>>()) };
            let text = |start: *const c_char| {
                // SAFETY: an entry's strings are null or terminated.
                (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned())
            };
            // The search for a plugin complains of each folder. The entry after those names the filter.
            if reason.is_none() && !text(entry.function).is_some_and(|function| function.starts_with("H5PL")) {
                *reason = text(entry.description);
            }
            0
        }
        let mut reason: Option<String> = None;
        // SAFETY: `visit` takes that reason, which outlives the walk.
        unsafe { self.H5Ewalk2?(DEFAULT, FROM_THE_INNERMOST, visit, (&raw mut reason).cast()) };
        // HDF5 puts a time with its line break into the text of a failed read or write.
        reason.map(|reason| reason.replace('\n', ""))
    }

    /// The text of a call that gives its length, and fills a buffer of the size given.
    pub(super) fn text(&self, call: impl Fn(*mut c_char, usize) -> Result<isize>) -> Result<OsString> {
        let length = call(null_mut(), 0)? as usize;
        let mut text = vec![0u8; length + 1];
        call(text.as_mut_ptr().cast(), text.len())?;
        text.truncate(length);
        Ok(OsString::from_vec(text))
    }

    /// Runs calls whose failure is an answer, without HDF5 printing it.
    pub fn quietly<T>(&self, calls: impl FnOnce() -> T) -> T {
        let (mut handler, mut data) = (null_mut(), null_mut());
        // SAFETY: the handler that is put back is the one that was there.
        unsafe {
            let saved = h5call!(self, H5Eget_auto2(DEFAULT, &mut handler, &mut data));
            let silenced = saved.and_then(|_| h5call!(self, H5Eset_auto2(DEFAULT, null_mut(), null_mut())));
            let result = calls();
            _ = silenced.and_then(|_| h5call!(self, H5Eset_auto2(DEFAULT, handler, data)));
            result
        }
    }

    /// The library's major, minor and release numbers.
    pub fn version(&self) -> Result<[c_uint; 3]> {
        let mut version = [0; 3];
        let [major, minor, release] = version.each_mut();
        // SAFETY: the pointers are to live integers.
        unsafe { h5call!(self, H5get_libversion(major, minor, release)) }?;
        Ok(version)
    }

    /// Puts a message on the error stack. Any later HDF5 call clears it.
    pub fn push_error(&self, function: &CStr, message: &str) {
        let id = |places: [usize; 2]| {
            // SAFETY: `new` was promised that these are null or the addresses of HDF5's `hid_t` variables.
            places.into_iter().filter_map(|place| unsafe { (place as *const Hid).as_ref() }.copied()).find(|&id| id > 0)
        };
        if let (Some(push), [Some(class), Some(major), Some(minor)], Ok(message)) =
            (self.push_error, self.error_ids.map(id), CString::new(message))
        {
            // SAFETY: all strings are terminated, and the format takes exactly one.
            unsafe {
                push(
                    DEFAULT,
                    c"h5zfp".as_ptr(),
                    function.as_ptr(),
                    0,
                    class,
                    major,
                    minor,
                    c"%s".as_ptr(),
                    message.as_ptr(),
                )
            };
        }
    }
}

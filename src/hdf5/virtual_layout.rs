//! A virtual dataset's mappings, and the finding of their sources.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::Dataset;
use super::api::{DEFAULT, Owned, h5call};
use crate::Result;
use crate::array::{Axis, PerAxis};
use crate::error::refuse;

/// The cells that a virtual dataset takes from one source.
pub struct Mapping {
    /// Where they lie in the virtual dataset.
    pub place: PerAxis<Axis>,
    /// Where they lie in the source, or `None` for all of it.
    pub cells: Option<PerAxis<Axis>>,
}

impl Dataset<'_> {
    /// The file and the name of each mapping's source. A file that is not found is `None`.
    pub fn sources(&self) -> Result<Vec<(Option<PathBuf>, OsString)>> {
        let (api, list, mut count) = (self.api, self.list.1, 0);
        let access = self.access_list()?;
        // SAFETY: the pointer is to a live integer, and `text` gives a buffer of that size, or null.
        unsafe {
            h5call!(api, H5Pget_virtual_count(list, &mut count))?;
            let prefix = api.text(|text, size| h5call!(api, H5Pget_virtual_prefix(access.1, text, size)))?;
            let own_file = self.file_name()?;
            let source = |at| {
                let file = api.text(|text, size| h5call!(api, H5Pget_virtual_filename(list, at, text, size)))?;
                let name = api.text(|text, size| h5call!(api, H5Pget_virtual_dsetname(list, at, text, size)))?;
                Ok((find(unescaped(&file).as_ref(), &own_file, prefix.as_ref()), unescaped(&name)))
            };
            (0..count).map(source).collect()
        }
    }

    /// The mapping with this number. It is refused unless both its selections are regular.
    pub fn mapping(&self, number: usize) -> Result<Mapping> {
        let api = self.api;
        let regular = |space: &Owned| match api.quietly(|| api.regular_selection(space.1)) {
            Ok(Some(axes)) => Ok(axes),
            _ => refuse!("the virtual dataset has a mapping that is irregular, or unlimited"),
        };
        // SAFETY: no pointers.
        let (place, cells) = unsafe {
            let place = Owned(api, h5call!(api, H5Pget_virtual_vspace(self.list.1, number))?);
            (place, Owned(api, h5call!(api, H5Pget_virtual_srcspace(self.list.1, number))?))
        };
        Ok(Mapping {
            place: regular(&place)?,
            cells: if api.selects_all(cells.1)? { None } else { Some(regular(&cells)?) },
        })
    }

    /// Opens a source as HDF5 would, with the settings of this dataset's file, and gives it to `action`.
    pub fn with_source<T>(&self, file: &Path, name: &OsStr, action: impl FnOnce(&Dataset) -> Result<T>) -> Result<T> {
        const READ_ONLY: u32 = 0;
        let api = self.api;
        let [file_text, name_text] =
            [file.as_os_str(), name].map(|text| CString::new(text.as_bytes()).unwrap_or_default());
        // SAFETY: both names are terminated.
        let opened: Result<_> = api.quietly(|| unsafe {
            let access = Owned(api, h5call!(api, H5Fget_access_plist(self.file.1))?);
            let file = Owned(api, h5call!(api, H5Fopen(file_text.as_ptr(), READ_ONLY, access.1))?);
            Ok((Owned(api, h5call!(api, H5Dopen2(file.1, name_text.as_ptr(), DEFAULT))?), file))
        });
        match opened {
            Ok((source, _file)) => action(&Dataset::open(api, source.1)?),
            Err(error) => refuse!("the source {name:?} in {file:?} cannot be opened: {error}"),
        }
    }
}

/// A mapping's names have `%%` for a percent sign.
fn unescaped(name: &OsStr) -> OsString {
    let (mut plain, mut bytes) = (Vec::new(), name.as_bytes().iter().peekable());
    while let Some(&byte) = bytes.next() {
        plain.push(byte);
        bytes.next_if(|&&next| byte == b'%' && next == b'%');
    }
    OsString::from_vec(plain)
}

/// Searches for a source's file in HDF5's order, from a virtual dataset whose file was opened as `own_file`.
fn find(name: &Path, own_file: &Path, prefix: &Path) -> Option<PathBuf> {
    if name.as_os_str() == "." {
        return Some(own_file.into());
    } else if name.is_absolute() && name.exists() {
        return Some(name.into());
    }
    let name = if name.is_absolute() { name.file_name()? } else { name.as_os_str() };
    let variable = std::env::var_os("HDF5_VDS_PREFIX").unwrap_or_default();
    let prefixes = std::env::split_paths(&variable).chain([prefix.into()]).filter(|folder| folder != Path::new(""));
    let folder_of = |file: PathBuf| file.parent().map(Path::to_owned);
    let own_folder = folder_of(own_file.into());
    let working_folder = Some(PathBuf::new());
    let folder_behind_links = own_file.canonicalize().ok().and_then(folder_of);
    let folders = prefixes.chain([own_folder, working_folder, folder_behind_links].into_iter().flatten());
    folders.map(|folder| folder.join(name)).find(|path| path.exists())
}

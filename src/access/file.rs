//! A reader's files. Each is known by its path and its stamp, and is open only while it is in use.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::hash::BuildHasher;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::codec::{Medium, ReadAt};
use crate::error::refuse;
use crate::hdf5::Dataset;
use crate::platform::PerProcess;
use crate::{Error, Result, lock};

/// The descriptors that all readers of a process keep open. The least recently used goes first.
const MOST_OPEN: usize = 64;
/// Linux stamps files by a clock that ticks at least this often.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A file's inode, its size, and when its content and its inode last changed. The device is left
/// out, since each node of a cluster has its own number for a shared one.
pub type Stamp = [u64; 6];

pub fn stamp_of(file: &Metadata) -> Stamp {
    let [a, b, c, d] = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()].map(i64::cast_unsigned);
    [file.ino(), file.size(), a, b, c, d]
}

/// How long a further change to this file could leave its stamp as it is.
pub fn time_to_settle(file: &Metadata) -> Duration {
    let age = file.modified().ok().and_then(|modified| SystemTime::now().duration_since(modified).ok());
    age.map_or(Duration::ZERO, |age| CLOCK_TICK.saturating_sub(age))
}

/// A number that is the same for a dataset that is opened again only if its file, and those that
/// its virtual sources are found in, are the same and have not changed.
pub fn fingerprint(dataset: &Dataset) -> Result<u64> {
    let sources = if dataset.is_virtual { dataset.sources()? } else { Vec::new() };
    let source_stamp = |(file, _): (Option<PathBuf>, _)| Some(stamp_of(&file?.metadata().ok()?));
    let source_stamps: Vec<Option<Stamp>> = sources.into_iter().map(source_stamp).collect();
    Ok(rustc_hash::FxBuildHasher.hash_one((Named::of(dataset)?.stamp, source_stamps)))
}

#[derive(Serialize, Deserialize)]
pub struct Named {
    /// Its bytes, which need not be text.
    path: Vec<u8>,
    stamp: Stamp,
    /// Its key among the open files.
    #[serde(skip, default = "next_id")]
    id: u64,
}

fn next_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    NEXT_ID.fetch_add(1, Relaxed)
}

type OpenFiles = Mutex<VecDeque<(u64, Arc<File>)>>;

fn open_files() -> &'static OpenFiles {
    static OPEN: PerProcess<OpenFiles> = PerProcess::new();
    OPEN.get(Mutex::default)
}

impl Named {
    /// The file that HDF5 has opened for this dataset.
    pub fn of(dataset: &Dataset) -> Result<Self> {
        let Some(opened) = dataset.descriptor()? else { refuse!("its file has another driver than the default") };
        Self::new(&dataset.file_name()?, opened.file().metadata())
    }

    pub fn at(path: &Path) -> Result<Self> {
        Self::new(path, std::fs::metadata(path))
    }

    fn new(name: &Path, metadata: std::io::Result<Metadata>) -> Result<Self> {
        let failed =
            |error| Error::of_file(format_args!("find {name:?}, as the file was named when it was opened"), &error);
        let metadata = metadata.map_err(failed)?;
        let path = name.canonicalize().map_err(failed)?.into_os_string().into_vec();
        let named = Self { path, stamp: stamp_of(&metadata), id: next_id() };
        std::thread::sleep(time_to_settle(&metadata));
        named.check().map(|()| named)
    }

    fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }

    /// Fails unless the file is as it was when its chunks were listed.
    pub fn check(&self) -> Result<()> {
        self.check_is(std::fs::metadata(self.path()))
    }

    fn check_is(&self, now: std::io::Result<Metadata>) -> Result<()> {
        let path = self.path();
        let now = now.map_err(|error| Error::of_file(format_args!("read {path:?}"), &error))?;
        if stamp_of(&now) != self.stamp {
            return Err(Error::Io(format!(
                "{path:?} has changed since it was opened; open it again, and make a new reader"
            )));
        }
        Ok(())
    }

    fn open(&self) -> Result<Arc<File>> {
        let file = {
            let mut open = lock(open_files());
            let known = open.iter().position(|(id, _)| *id == self.id).and_then(|at| open.remove(at));
            known.inspect(|known| open.push_front(known.clone()))
        };
        if let Some((_, file)) = file {
            return Ok(file);
        }
        let file =
            File::open(self.path()).map_err(|error| Error::of_file(format_args!("open {:?}", self.path()), &error))?;
        self.check_is(file.metadata())?;
        let file = Arc::new(file);
        let mut open = lock(open_files());
        open.retain(|(id, _)| *id != self.id);
        open.truncate(MOST_OPEN - 1);
        open.push_front((self.id, file.clone()));
        Ok(file)
    }

    /// Gives up its descriptor until it is next used.
    pub fn close(&self) {
        lock(open_files()).retain(|(id, _)| *id != self.id);
    }
}

impl Medium for Named {
    fn lend(&self, reads: &mut dyn FnMut(ReadAt) -> Result<()>) -> Result<()> {
        self.open()?.lend(reads)
    }
}

impl Drop for Named {
    fn drop(&mut self) {
        self.close();
    }
}

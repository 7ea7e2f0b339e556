//! A reader's files. Each is known by its path and its stamp, and is open only while it is in use.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::mem::ManuallyDrop;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::codec::Lend;
use crate::platform::PerProcess;
use crate::{Error, Result, lock};

/// The descriptors that all readers of a process keep open. The least recently used goes first.
const MOST_OPEN: usize = 64;
/// Linux stamps files by a clock that ticks at least this often.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A file's inode, its size, and when its content and its inode last changed. The device is left
/// out, since each node of a cluster has its own number for a shared one.
pub type Stamp = [u64; 6];

fn stamp_of(file: &Metadata) -> Stamp {
    let [a, b, c, d] = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()].map(i64::cast_unsigned);
    [file.ino(), file.size(), a, b, c, d]
}

pub enum Source {
    Named(Named),
    /// HDF5's own descriptor, which is neither checked nor closed.
    Borrowed(ManuallyDrop<File>),
}

impl Source {
    /// Fails unless the file is as it was when its chunks were listed.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Named(named) => named.check(std::fs::metadata(&named.path)),
            Self::Borrowed(_) => Ok(()),
        }
    }

    /// Gives up its descriptor until it is next used.
    pub fn close(&self) {
        if let Self::Named(named) = self {
            named.close();
        }
    }
}

impl Lend for Source {
    fn lend(&self, read: &mut dyn FnMut(&File) -> Result<()>) -> Result<()> {
        match self {
            Self::Named(named) => read(&*named.open()?),
            Self::Borrowed(file) => read(file),
        }
    }
}

pub struct Named {
    pub path: PathBuf,
    pub stamp: Stamp,
    /// Its key among the open files.
    id: u64,
}

type OpenFiles = Mutex<VecDeque<(u64, Arc<File>)>>;

fn open_files() -> &'static OpenFiles {
    static OPEN: PerProcess<OpenFiles> = PerProcess::new();
    OPEN.get(Mutex::default)
}

impl Named {
    pub fn new(path: PathBuf, stamp: Stamp) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { path, stamp, id: NEXT_ID.fetch_add(1, Relaxed) }
    }

    /// The file that HDF5 has opened by this name.
    pub fn of(name: &Path, opened: &File) -> Result<Self> {
        let failed =
            |error| Error::of_file(format_args!("find {name:?}, as the file was named when it was opened"), &error);
        let metadata = opened.metadata().map_err(failed)?;
        let named = Self::new(name.canonicalize().map_err(failed)?, stamp_of(&metadata));
        // A change within the same tick would leave the stamp as it is.
        let age = metadata.modified().ok().and_then(|modified| SystemTime::now().duration_since(modified).ok());
        std::thread::sleep(age.map_or(Duration::ZERO, |age| CLOCK_TICK.saturating_sub(age)));
        named.check(std::fs::metadata(&named.path))?;
        Ok(named)
    }

    fn check(&self, now: std::io::Result<Metadata>) -> Result<()> {
        let now = now.map_err(|error| Error::of_file(format_args!("read {:?}", self.path), &error))?;
        if stamp_of(&now) != self.stamp {
            let path = &self.path;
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
            File::open(&self.path).map_err(|error| Error::of_file(format_args!("open {:?}", self.path), &error))?;
        self.check(file.metadata())?;
        let file = Arc::new(file);
        let mut open = lock(open_files());
        open.retain(|(id, _)| *id != self.id);
        open.truncate(MOST_OPEN - 1);
        open.push_front((self.id, file.clone()));
        Ok(file)
    }

    fn close(&self) {
        lock(open_files()).retain(|(id, _)| *id != self.id);
    }
}

impl Drop for Named {
    fn drop(&mut self) {
        self.close();
    }
}

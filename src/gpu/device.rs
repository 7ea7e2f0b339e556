//! Starting CUDA, and what lasts as long as the process: contexts, modules and idle lanes.
//!
//! Nothing here is ever dropped, because the driver may be gone by the time that destructors run.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{DriverError, result};

use super::{Address, Lane};
use crate::log::log;
use crate::platform::PerProcess;
use crate::settings::{Backend, backend, settings};
use crate::{Error, Result, lock};

/// Each module's name and PTX. There are none if the build found no kernel compiler.
const MODULES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));
/// CUDA 12.0, the version of that PTX.
const LEAST_DRIVER: i32 = 12_000;

pub fn has_kernels() -> bool {
    !MODULES.is_empty()
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        let text = error.error_string().map(|text| text.to_string_lossy());
        Self::Gpu(format!("{} (CUDA error {})", text.unwrap_or_default(), error.0 as u32))
    }
}

/// A driver handle. The driver lets any thread use one.
pub(super) struct Handle<T>(pub *mut T);

// SAFETY: see above; we never look behind the pointer.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

pub struct Device {
    pub ordinal: usize,
    pub name: String,
    pub(super) multiprocessors: u32,
    /// The primary context, so that our pointers are good in CuPy, PyTorch and JAX.
    context: Handle<sys::CUctx_st>,
    modules: Mutex<HashMap<String, Handle<sys::CUmod_st>>>,
    idle: Mutex<Vec<Lane>>,
}

/// The process that started CUDA, or 0.
static STARTED_BY: AtomicU32 = AtomicU32::new(0);

pub(super) fn is_forked() -> bool {
    ![0, std::process::id()].contains(&STARTED_BY.load(Ordering::Relaxed))
}

/// Starts CUDA if need be, and counts the devices.
fn start() -> Result<usize> {
    static COUNT: PerProcess<Result<usize>> = PerProcess::new();
    let unusable = |cause: &str| Err(Error::Gpu(cause.into()));
    if backend() == Backend::Cpu {
        return unusable("the backend is set to cpu (H5ZFP_BACKEND), which never touches CUDA");
    }
    let first_time = || {
        if !has_kernels() {
            return unusable("this build of h5zfp is CPU-only; install it with pip, or with `make build`");
        } else if is_forked() {
            return unusable("this process was forked after CUDA had started; start workers with spawn");
        }
        // SAFETY: loading NVIDIA's library has no preconditions.
        if !unsafe { sys::is_culib_present() } {
            return unusable("no NVIDIA driver was found");
        }
        STARTED_BY.store(std::process::id(), Ordering::Relaxed);
        match result::init() {
            // The driver's answer when another library, such as PyTorch, had started it in the parent.
            Err(DriverError(sys::CUresult::CUDA_ERROR_NOT_INITIALIZED)) => {
                return unusable("CUDA cannot start; if this process was forked, start workers with spawn");
            }
            started => started?,
        }
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
        if version < LEAST_DRIVER {
            return unusable("the NVIDIA driver is older than version 525 (CUDA 12.0)");
        }
        match result::device::get_count()? {
            0 => unusable("there is no CUDA device"),
            count => Ok(count as usize),
        }
    };
    COUNT.get(first_time).clone()
}

impl Device {
    /// The device that `H5ZFP_DEVICE` names. By default a node's MPI ranks take the devices in turn.
    pub fn chosen() -> Result<&'static Self> {
        Self::get(settings().device.unwrap_or(settings().local_rank % start()?))
    }

    /// The device that holds the memory at `address`.
    pub fn holding(address: Address) -> Result<&'static Self> {
        start()?;
        let (mut ordinal, attribute) = (-1i32, sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
        // SAFETY: that attribute is an integer, and the call takes any address.
        let found = unsafe { sys::cuPointerGetAttribute((&raw mut ordinal).cast(), attribute, address) }.result();
        match (found, usize::try_from(ordinal)) {
            (Ok(()), Ok(ordinal)) => Self::get(ordinal),
            _ => Err(Error::Refused(format!("the array at {address:#x} is not in a CUDA device's memory"))),
        }
    }

    pub fn get(ordinal: usize) -> Result<&'static Self> {
        static DEVICES: PerProcess<Mutex<HashMap<usize, &'static Device>>> = PerProcess::new();
        let count = start()?;
        if ordinal >= count {
            return Err(Error::Gpu(format!("there is no device {ordinal}; they are numbered from 0 to {}", count - 1)));
        }
        let mut devices = lock(DEVICES.get(Mutex::default));
        if let Some(device) = devices.get(&ordinal) {
            return Ok(device);
        }
        let id = result::device::get(ordinal as i32)?;
        // SAFETY: the id comes from the driver.
        let (multiprocessors, context) = unsafe {
            let count = result::device::get_attribute(id, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
            (count as u32, Handle(result::primary_ctx::retain(id)?))
        };
        let (name, modules, idle) = (result::device::get_name(id)?, Mutex::default(), Mutex::default());
        log!(Info, "using GPU {ordinal}, {name}");
        Ok(*devices.entry(ordinal).or_insert(Box::leak(Box::new(Self {
            ordinal,
            name,
            multiprocessors,
            context,
            modules,
            idle,
        }))))
    }

    /// Runs `work` with our context current, and leaves the caller's as it was.
    pub(super) fn with_context<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Pushed;
        impl Drop for Pushed {
            fn drop(&mut self) {
                // SAFETY: this pops what was pushed below, on the same thread.
                _ = unsafe { sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
            }
        }
        // SAFETY: the context is retained for ever.
        unsafe { sys::cuCtxPushCurrent_v2(self.context.0) }.result()?;
        let _pushed = Pushed;
        work()
    }

    /// Lends `work` a stream and buffers of its own, and waits for all that it queued.
    pub fn with_lane<T>(&'static self, work: impl FnOnce(&mut Lane) -> Result<T>) -> Result<T> {
        self.with_context(|| {
            let idle = lock(&self.idle).pop();
            let mut lane = idle.map_or_else(|| Lane::new(self), Ok)?;
            let result = work(&mut lane);
            lane.wait()?;
            let mut idle = lock(&self.idle);
            let is_affordable = idle.iter().chain([&lane]).map(Lane::held).sum::<usize>() <= settings().memory;
            if is_affordable && !matches!(result, Err(Error::Gpu(_))) {
                idle.push(lane);
            }
            result
        })
    }

    /// Loads a module at its first use. The context must be current.
    pub(super) fn module(&self, name: &str) -> Result<sys::CUmodule> {
        if let Some(module) = lock(&self.modules).get(name) {
            return Ok(module.0);
        }
        // Compiling takes a second or so. It has a lock of its own, so that launches of other modules go on meanwhile.
        static COMPILING: PerProcess<Mutex<()>> = PerProcess::new();
        let _compiling = lock(COMPILING.get(Mutex::default));
        if let Some(module) = lock(&self.modules).get(name) {
            return Ok(module.0);
        }
        let (_, ptx) = MODULES.iter().find(|module| module.0 == name).expect("the build compiles every variant");
        // SAFETY: the build ends each text with a zero.
        let module = unsafe { result::module::load_data(ptx.as_ptr().cast()) }?;
        lock(&self.modules).insert(name.into(), Handle(module));
        Ok(module)
    }

    pub(super) fn function(&self, module: &str, name: &str) -> Result<sys::CUfunction> {
        // SAFETY: modules are never unloaded.
        Ok(unsafe { result::module::get_function(self.module(module)?, CString::new(name).expect("a kernel's name")) }?)
    }
}

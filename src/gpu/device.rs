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
/// Volta, the oldest GPU that the PTX is made for.
const LEAST_CAPABILITY: i32 = 7;
/// The compute mode in which any number of processes may use a GPU.
const SHARED_MODE: i32 = sys::CUcomputemode::CU_COMPUTEMODE_DEFAULT as i32;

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
    /// A reset keeps the context's handle, but not this number.
    context_id: u64,
    id: sys::CUdevice,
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

fn devices() -> &'static Mutex<HashMap<usize, &'static Device>> {
    static DEVICES: PerProcess<Mutex<HashMap<usize, &'static Device>>> = PerProcess::new();
    DEVICES.get(Mutex::default)
}

fn chosen_ordinal() -> Result<usize> {
    let count = start()?;
    Ok(settings().device.unwrap_or(settings().local_rank % count))
}

fn device_id(ordinal: usize) -> Result<sys::CUdevice> {
    let count = start()?;
    if ordinal >= count {
        return Err(Error::Gpu(format!("there is no device {ordinal}; they are numbered from 0 to {}", count - 1)));
    }
    Ok(result::device::get(ordinal as i32)?)
}

fn attribute(id: sys::CUdevice, attribute: Attribute) -> Result<i32> {
    // SAFETY: the driver checks the id.
    Ok(unsafe { result::device::get_attribute(id, attribute) }?)
}

/// Whether this process has a live primary context on the device.
fn is_held(id: sys::CUdevice) -> Result<bool> {
    let (mut flags, mut is_active) = (0, 0);
    // SAFETY: the pointers are to live integers.
    unsafe { sys::cuDevicePrimaryCtxGetState(id, &mut flags, &mut is_active) }.result()?;
    Ok(is_active != 0)
}

fn context_id(context: &Handle<sys::CUctx_st>) -> Result<u64> {
    let mut id = 0;
    // SAFETY: a primary context's handle lasts as long as the process, and the pointer is to a live integer.
    unsafe { sys::cuCtxGetId(context.0, &mut id) }.result()?;
    Ok(id)
}

/// While it lives, this thread may allocate, free and wait although the program is capturing a
/// CUDA graph. Otherwise the driver would take those calls for part of the capture, and end it.
struct BesideCaptures(sys::CUstreamCaptureMode);

impl BesideCaptures {
    fn enter() -> Result<Self> {
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is to a live mode.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }.result()?;
        Ok(Self(mode))
    }
}

impl Drop for BesideCaptures {
    fn drop(&mut self) {
        // SAFETY: the pointer is to the live mode that this thread had before.
        _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}

impl Device {
    /// The device that `H5ZFP_DEVICE` names. By default a node's MPI ranks take the devices in turn.
    pub fn chosen() -> Result<&'static Self> {
        Self::get(chosen_ordinal()?)
    }

    /// The chosen device, for work that the CPU could do as well. Under `auto`, that is no reason
    /// to take what the program or another process may want.
    pub fn spare() -> Result<&'static Self> {
        let ordinal = chosen_ordinal()?;
        if backend() == Backend::Gpu {
            return Self::get(ordinal);
        } else if let Some(&known) = lock(devices()).get(&ordinal) {
            // If the program has reset it, every use fails and the CPU carries on.
            return Ok(known);
        }
        let id = device_id(ordinal)?;
        let is_shared = attribute(id, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)? == SHARED_MODE;
        if !is_shared && !is_held(id)? {
            return Err(Error::Gpu(format!(
                "GPU {ordinal} serves one process at a time, and this one does not hold it"
            )));
        }
        Self::get(ordinal)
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

    /// The device with this ordinal. After a reset it is opened anew.
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        let id = device_id(ordinal)?;
        let mut devices = lock(devices());
        if let Some(device) = devices.get(&ordinal).filter(|device| !device.was_reset()) {
            return Ok(device);
        }
        let device = Box::leak(Box::new(Self::open(ordinal, id)?));
        log!(Info, "using GPU {ordinal}, {}", device.name);
        devices.insert(ordinal, device);
        Ok(device)
    }

    fn open(ordinal: usize, id: sys::CUdevice) -> Result<Self> {
        let name = result::device::get_name(id)?;
        let capability = attribute(id, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        if capability < LEAST_CAPABILITY {
            return Err(Error::Gpu(format!(
                "the {name} is too old: it has compute capability {capability}, and the kernels need {LEAST_CAPABILITY}"
            )));
        }
        let multiprocessors = attribute(id, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32;
        let _relaxed = BesideCaptures::enter()?;
        // SAFETY: the id comes from the driver.
        let context = Handle(unsafe { result::primary_ctx::retain(id) }?);
        let context_id = context_id(&context)?;
        Ok(Self {
            ordinal,
            name,
            multiprocessors,
            context,
            context_id,
            id,
            modules: Mutex::default(),
            idle: Mutex::default(),
        })
    }

    /// Whether the program has called `cudaDeviceReset`, which destroys our modules, streams and
    /// buffers, those on the host too. None of them may be touched again, even to be freed.
    fn was_reset(&self) -> bool {
        is_held(self.id) != Ok(true) || context_id(&self.context) != Ok(self.context_id)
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
        if self.was_reset() {
            return Err(Error::Gpu(format!("the program has reset GPU {}", self.ordinal)));
        }
        let _relaxed = BesideCaptures::enter()?;
        // SAFETY: the context is retained for ever, and has just been seen to be alive.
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

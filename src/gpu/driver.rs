//! Starting CUDA, and the questions that are put to its driver.

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{DriverError, result};
use once_cell::sync::OnceCell;

use crate::array::Stream;
use crate::platform::{PerProcess, generation, has_cuda_code, has_cuda_driver};
use crate::settings::{Backend, backend};
use crate::{Error, Result};

/// Machine code is an ELF file, whose tables must be aligned.
#[repr(align(8))]
#[allow(dead_code, reason = "a CPU-only build has no module")]
struct Aligned<Bytes>(Bytes);

/// Each module's name, the major compute capability that it is machine code for, and its content.
/// PTX, for any GPU, comes last. A CPU-only build has none, and never loads the driver.
pub(super) const MODULES: &[(&str, Option<i32>, &[u8])] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));
/// The CUDA version of that PTX, as 1000 major + 10 minor. An older driver cannot load it.
const LEAST_DRIVER: i32 = include!(concat!(env!("OUT_DIR"), "/cuda_version.rs"));
/// The handle of CUDA's legacy default stream, for which 0 stands too.
pub const DEFAULT_STREAM: Stream = Stream::MIN;
pub(super) const FORKED: &str = "this process was forked after CUDA had started; start workers with spawn";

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

// SAFETY: the driver lets any thread use a handle, and we never look behind the pointer.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: the driver does its own locking when threads share a handle.
unsafe impl<T> Sync for Handle<T> {}

/// The [`generation`] of the process that started CUDA.
static STARTED_BY: OnceCell<u32> = OnceCell::new();

pub(super) fn is_forked() -> bool {
    STARTED_BY.get().is_some_and(|&starter| starter != generation())
}

/// Fails if CUDA has not started, and the program has CUDA code of its own. The workers that such a
/// program forks can use the GPU only if nothing has started CUDA before, so that is left to the program.
pub(super) fn leave_start_to_program() -> Result<()> {
    // SAFETY: loading NVIDIA's library has no preconditions.
    let has_started = || unsafe { sys::is_culib_present() } && result::device::get_count().is_ok();
    if has_kernels() && STARTED_BY.get().is_none() && has_cuda_code() && !has_started() {
        return Err(Error::Gpu(
            "the program has CUDA code of its own, and has not started CUDA in this process".into(),
        ));
    }
    Ok(())
}

/// Whether the host cannot touch the memory at this address, since it is a GPU's. This never starts CUDA.
pub fn is_device_memory(address: usize) -> bool {
    use sys::CUpointer_attribute::{CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
    let ask = |attribute| {
        let mut answer = 0u32;
        // SAFETY: both attributes are integers, and the call takes any address, even before CUDA has started.
        let status = unsafe { sys::cuPointerGetAttribute((&raw mut answer).cast(), attribute, address as u64) };
        status.result().ok().map(|()| answer)
    };
    has_cuda_driver()
        && ask(CU_POINTER_ATTRIBUTE_MEMORY_TYPE) == Some(sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32)
        && ask(CU_POINTER_ATTRIBUTE_IS_MANAGED) == Some(0)
}

/// Starts CUDA if need be, and counts the devices.
pub(super) fn start() -> Result<usize> {
    static COUNT: PerProcess<Result<usize>> = PerProcess::new();
    let unusable = |cause: &str| Err(Error::Gpu(cause.into()));
    if backend() == Backend::Cpu {
        return unusable("the backend is set to cpu (H5ZFP_BACKEND), which never touches CUDA");
    }
    let first_time = || {
        if !has_kernels() {
            return unusable("this build of h5zfp is CPU-only; the wheels for Linux have the kernels");
        } else if is_forked() {
            return unusable(FORKED);
        }
        // SAFETY: loading NVIDIA's library has no preconditions.
        if !unsafe { sys::is_culib_present() } {
            return unusable("no NVIDIA driver was found");
        }
        _ = STARTED_BY.set(generation());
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
            let [found, least] = [version, LEAST_DRIVER].map(|cuda| format!("{}.{}", cuda / 1000, cuda % 1000 / 10));
            return unusable(&format!("the NVIDIA driver is too old: it has CUDA {found}, and we need {least}"));
        }
        match result::device::get_count()? {
            0 => unusable("there is no CUDA device"),
            count => Ok(count as usize),
        }
    };
    COUNT.get(first_time).clone()
}

pub(super) fn device_id(ordinal: usize) -> Result<sys::CUdevice> {
    let count = start()?;
    if ordinal >= count {
        return Err(Error::Gpu(format!("there is no device {ordinal}; they are numbered from 0 to {}", count - 1)));
    }
    Ok(result::device::get(ordinal as i32)?)
}

pub(super) fn attribute(id: sys::CUdevice, attribute: Attribute) -> Result<i32> {
    // SAFETY: the driver checks the id.
    Ok(unsafe { result::device::get_attribute(id, attribute) }?)
}

/// Whether this process has a live primary context on the device.
pub(super) fn is_held(id: sys::CUdevice) -> Result<bool> {
    let (mut flags, mut is_active) = (0, 0);
    // SAFETY: the pointers are to live integers.
    unsafe { sys::cuDevicePrimaryCtxGetState(id, &mut flags, &mut is_active) }.result()?;
    Ok(is_active != 0)
}

pub(super) fn context_id(context: &Handle<sys::CUctx_st>) -> Result<u64> {
    let mut id = 0;
    // SAFETY: a primary context's handle lasts as long as the process, and the pointer is to a live integer.
    unsafe { sys::cuCtxGetId(context.0, &mut id) }.result()?;
    Ok(id)
}

/// While it lives, this thread may allocate, free and wait although the program is capturing a
/// CUDA graph. Otherwise the driver would take those calls for part of the capture, and end it.
pub(super) struct BesideCaptures(sys::CUstreamCaptureMode);

impl BesideCaptures {
    pub fn enter() -> Result<Self> {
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

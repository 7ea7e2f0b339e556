//! What lasts as long as the process on one GPU: its context, modules and idle queues.
//!
//! Nothing here is ever dropped, because the driver may be gone by the time that destructors run.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Mutex;

use cudarc::driver::result;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use once_cell::sync::OnceCell;

use super::driver::{
    BesideCaptures, FORKED, Handle, MODULES, attribute, context_id, device_id, is_forked, is_held,
    leave_start_to_program, start,
};
use super::queue::THREADS;
use super::{Address, Queue};
use crate::array::{Layout, Stream};
use crate::error::refuse;
use crate::log::log;
use crate::platform::PerProcess;
use crate::settings::{Backend, backend, settings};
use crate::{Error, Result, lock};

/// Volta, the oldest GPU that the PTX is made for.
const LEAST_CAPABILITY: i32 = 7;
/// The compute mode in which any number of processes may use a GPU.
const SHARED_MODE: i32 = sys::CUcomputemode::CU_COMPUTEMODE_DEFAULT as i32;
/// How far a caller that never waits may run ahead of the GPU.
const MOST_BUSY_QUEUES: usize = 16;

pub struct Device {
    pub ordinal: usize,
    pub name: String,
    pub(super) multiprocessors: u32,
    /// Its major compute capability.
    capability: i32,
    /// The primary context, so that our pointers are good in CuPy, PyTorch and JAX.
    context: Handle<sys::CUctx_st>,
    /// A reset keeps the context's handle, but not this number.
    context_id: u64,
    id: sys::CUdevice,
    /// One for each of [`MODULES`].
    modules: Vec<OnceCell<Handle<sys::CUmod_st>>>,
    idle: Mutex<Vec<Queue>>,
}

fn devices() -> &'static Mutex<HashMap<usize, &'static Device>> {
    static DEVICES: PerProcess<Mutex<HashMap<usize, &'static Device>>> = PerProcess::new();
    DEVICES.get(Mutex::default)
}

fn chosen_ordinal() -> Result<usize> {
    let count = start()?;
    Ok(settings().device.unwrap_or(settings().local_rank % count))
}

impl Device {
    /// The device that `H5ZFP_DEVICE` names. By default a node's MPI ranks take the devices in turn.
    pub fn chosen() -> Result<&'static Self> {
        Self::get(chosen_ordinal()?)
    }

    /// The chosen device, for work that the CPU could do as well. Under `auto`, that is no reason
    /// to take what the program or another process may want.
    pub fn spare() -> Result<&'static Self> {
        if backend() == Backend::Auto {
            leave_start_to_program()?;
        }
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
            capability,
            context,
            context_id,
            id,
            modules: MODULES.iter().map(|_| OnceCell::new()).collect(),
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
        if is_forked() {
            return Err(Error::Gpu(FORKED.into()));
        } else if self.was_reset() {
            return Err(Error::Gpu(format!("the program has reset GPU {}", self.ordinal)));
        }
        let _relaxed = BesideCaptures::enter()?;
        // SAFETY: the context is retained for ever, and has just been seen to be alive.
        unsafe { sys::cuCtxPushCurrent_v2(self.context.0) }.result()?;
        let _pushed = Pushed;
        work()
    }

    /// Refuses a stream of the caller's that is being captured into a graph. Waiting for it would end the capture.
    ///
    /// # Safety
    /// The stream is live.
    pub unsafe fn check_not_captured(&self, stream: Stream) -> Result<()> {
        use sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as NOT_CAPTURED;
        self.with_context(|| {
            let mut status = NOT_CAPTURED;
            // SAFETY: the caller vouches for the stream, and the pointer is to a live status.
            let asked = unsafe { sys::cuStreamIsCapturing(stream.get() as sys::CUstream, &mut status) };
            if status != NOT_CAPTURED || asked == sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT {
                refuse!("the array's CUDA stream is being captured into a graph, which cannot hold a read or a write");
            }
            Ok(())
        })
    }

    /// Waits for the work queued on a stream of the caller's.
    ///
    /// # Safety
    /// The stream is live.
    pub unsafe fn wait_for(&self, stream: Stream) -> Result<()> {
        // SAFETY: the caller vouches for the stream.
        unsafe {
            self.check_not_captured(stream)?;
            self.with_context(|| Ok(result::stream::synchronize(stream.get() as sys::CUstream)?))
        }
    }

    /// Lends `work` a stream and buffers of its own, and waits for all that it queued.
    pub fn with_queue<T>(&'static self, work: impl FnOnce(&mut Queue) -> Result<T>) -> Result<T> {
        self.lend_queue(|queue| {
            let result = work(queue);
            queue.wait().and(result)
        })
    }

    /// As [`Self::with_queue`], for work that writes these cells. If they have a stream, it waits in our place.
    pub(super) fn with_queue_for(
        &'static self,
        cells: &Layout,
        work: impl FnOnce(&mut Queue) -> Result<()>,
    ) -> Result<()> {
        match cells.stream {
            // SAFETY: whoever made the view has vouched for its stream.
            Some(stream) => self.lend_queue(|queue| unsafe { queue.within(stream, work) }),
            None => self.with_queue(work),
        }
    }

    fn lend_queue<T>(&'static self, work: impl FnOnce(&mut Queue) -> Result<T>) -> Result<T> {
        self.with_context(|| {
            let mut queue = self.take_idle().map_or_else(|| Queue::new(self), Ok)?;
            queue.wait_if_busy()?;
            let result = work(&mut queue);
            let mut idle = lock(&self.idle);
            let is_affordable = idle.iter().chain([&queue]).map(Queue::held).sum::<usize>() <= settings().memory;
            if is_affordable && !matches!(result, Err(Error::Gpu(_))) {
                idle.push(queue);
            }
            result
        })
    }

    /// The latest queue whose work is done. If too many have work left, it is the oldest of those.
    fn take_idle(&self) -> Option<Queue> {
        let mut idle = lock(&self.idle);
        let oldest = (idle.len() >= MOST_BUSY_QUEUES).then_some(0);
        idle.iter().rposition(Queue::is_done).or(oldest).map(|at| idle.remove(at))
    }

    /// Waits for the work that has been left to run.
    pub(super) fn wait_for_busy_queues(&self) -> Result<()> {
        self.with_context(|| lock(&self.idle).iter_mut().try_for_each(Queue::wait_if_busy))
    }

    /// Loads a module at its first use. The context must be current.
    pub(super) fn module(&self, name: &str) -> Result<sys::CUmodule> {
        let suits = |(own_name, only_for, _): &&(&str, Option<i32>, &[u8])| {
            *own_name == name && only_for.is_none_or(|major| major == self.capability)
        };
        let first = MODULES.iter().position(|module| suits(&module)).expect("the build compiles every variant");
        // SAFETY: each is a whole, aligned ELF file, or a text that the build has ended with a zero.
        let load = |&(.., content): &(_, _, &[u8])| unsafe { result::module::load_data(content.as_ptr().cast()) };
        // A driver that refuses machine code from a later toolkit can still compile the PTX.
        let load_any = || {
            MODULES[first + 1..]
                .iter()
                .filter(suits)
                .fold(load(&MODULES[first]), |loaded, next| loaded.or_else(|_| load(next)))
        };
        Ok(self.modules[first].get_or_try_init(|| load_any().map(Handle))?.0)
    }

    /// How many thread blocks of a module's kernel of the same name run at once, with no dynamic shared memory.
    pub(super) fn resident_blocks(&self, name: &str) -> Result<usize> {
        let function = self.function(name, name)?;
        // SAFETY: the function comes from the driver.
        let each = unsafe { result::occupancy::max_active_block_per_multiprocessor(function, THREADS as i32, 0) }?;
        Ok(each as usize * self.multiprocessors as usize)
    }

    pub(super) fn function(&self, module: &str, name: &str) -> Result<sys::CUfunction> {
        // SAFETY: modules are never unloaded.
        Ok(unsafe { result::module::get_function(self.module(module)?, CString::new(name).expect("a kernel's name")) }?)
    }
}

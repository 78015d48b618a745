//! The record of a launch: the words of a [`LaunchWords`], then each parameter's bytes, filled up
//! to whole words.

use super::handover::Offer;
use super::{Request, read, recorder, stacks, write};
use crate::protocol::CallFrame;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

/// How many parameters all the kernels may have together, where equal lists count once.
pub const PARAMETER_ROOM: usize = 1 << 18;
/// A kernel with more parameters is recorded without them.
pub const MAX_PARAMETERS: usize = 512;
/// In the `extra` of `cuLaunchKernel`, the keys of a buffer of parameters and of its size.
const EXTRA_BUFFER: u64 = 1;
const EXTRA_SIZE: u64 = 2;

/// How a function takes a launch's configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaunchForm {
    /// As `cuLaunchKernel` does.
    Plain,
    /// The same without `extra`.
    Cooperative,
    /// As `cuLaunchKernelEx` does.
    Configured,
}

/// The kernel's number or 0, the grid's three sizes, the block's, the stream and the context.
pub type LaunchWords = [u64; 9];

/// A parameter's offset, with its size in the upper half.
pub type ParameterPlace = AtomicU32;

/// The addresses of the driver's functions that the recorder calls. A pair is for a `CUkernel` and
/// for a `CUfunction`, since a launch may be given either.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Queries {
    /// `cuKernelGetName` and `cuFuncGetName`.
    pub name: [u64; 2],
    /// `cuKernelGetParamInfo` and `cuFuncGetParamInfo`.
    pub parameter: [u64; 2],
    /// `cuCtxGetCurrent`.
    pub context: u64,
    /// `cuCtxSynchronize`.
    pub synchronize: u64,
}

impl Queries {
    /// 0 if the thread has none.
    pub(super) fn current_context(&self) -> u64 {
        type GetContext = Option<extern "C" fn(&mut u64) -> u32>;
        let mut context = 0;
        // SAFETY: it is 0 or that function, and the type is that in cuda.h.
        if let Some(get) = unsafe { core::mem::transmute::<u64, GetContext>(self.context) } {
            get(&mut context);
        }
        context
    }

    /// Waits for the work of the thread's context, if it has one.
    pub(super) fn synchronize(&self) {
        type Synchronize = Option<extern "C" fn() -> u32>;
        // SAFETY: it is 0 or that function, and the type is that in cuda.h.
        let wait = unsafe { core::mem::transmute::<u64, Synchronize>(self.synchronize) };
        if let Some(wait) = wait.filter(|_| self.current_context() != 0) {
            wait();
        }
    }
}

/// What the driver has said of a kernel.
#[repr(C)]
pub struct KernelDescription {
    /// What the program launches it by.
    pub handle: u64,
    /// The address of its mangled name, or 0 if the handle is not valid.
    pub name: u64,
    /// How many of `parameters` it has.
    pub count: u64,
    /// See [`ParameterPlace`].
    pub parameters: [u32; MAX_PARAMETERS],
}

/// What the debugger knows a kernel by, and where its parameters are described.
#[derive(Debug, Clone, Copy, Default)]
pub struct KernelEntry {
    /// Never 0 for a kernel that is known.
    pub number: u32,
    /// An index in [`Recorder::parameters`](super::Recorder::parameters).
    pub first: u32,
    /// At most [`MAX_PARAMETERS`].
    pub count: u32,
    /// Its launches are [offered](super::handover) to the debugger.
    pub is_offered: bool,
}

impl KernelEntry {
    /// Its value in the table of kernels.
    pub fn encode(self) -> u64 {
        let low = self.first << 12 | u32::from(self.is_offered) << 11 | self.count;
        u64::from(self.number) << 32 | u64::from(low)
    }

    /// Its key in that table. A handle is new in each context, so that the debugger hears of those.
    pub fn key(handle: u64, context: u64) -> u64 {
        handle ^ context.rotate_left(u64::BITS / 2)
    }

    fn of(handle: u64, context: u64) -> Option<Self> {
        let (kernels, key) = (&recorder().kernels, Self::key(handle, context));
        let word = kernels.get(key).or_else(|| {
            describe(handle, context);
            kernels.get(key)
        })?;
        Some(Self {
            number: (word >> 32) as u32,
            first: word as u32 >> 12,
            count: word as u32 & 0x7ff,
            is_offered: word >> 11 & 1 == 1,
        })
    }

    /// The offset and the size of each.
    fn parameters(self) -> impl Iterator<Item = (u64, usize)> + Clone {
        let all = recorder().parameters.iter().skip(self.first as usize);
        let places = all.take(self.count as usize).map(|it| it.load(Relaxed));
        places.map(|place| (u64::from(place as u16), (place >> 16) as usize))
    }
}

/// Asks the driver about a kernel, and tells the debugger.
#[cold]
#[inline(never)]
fn describe(handle: u64, context: u64) {
    type GetName = extern "C" fn(&mut u64, u64) -> u32;
    type GetParameter = extern "C" fn(u64, usize, &mut usize, &mut usize) -> u32;
    let queries = &recorder().queries;
    let mut kernel = KernelDescription {
        handle,
        name: 0,
        count: 0,
        parameters: [0; MAX_PARAMETERS],
    };
    for (name, parameter) in queries.name.into_iter().zip(queries.parameter) {
        // SAFETY: the debugger has put those functions there, and the types are those in cuda.h.
        let (get_name, get_parameter) = unsafe {
            (
                core::mem::transmute::<u64, GetName>(name),
                core::mem::transmute::<u64, GetParameter>(parameter),
            )
        };
        if get_name(&mut kernel.name, handle) != 0 {
            continue;
        }
        let (mut index, mut offset, mut size) = (0, 0, 0);
        while index <= MAX_PARAMETERS && get_parameter(handle, index, &mut offset, &mut size) == 0 {
            if let Some(place) = kernel.parameters.get_mut(index) {
                *place = (size << 16 | offset) as u32;
            }
            index += 1;
        }
        kernel.count = if index > MAX_PARAMETERS { 0 } else { index } as u64;
        break;
    }
    Request::Kernel.make(&raw const kernel as u64, context, 0);
}

/// A `CUlaunchConfig`.
#[repr(C)]
struct Config {
    sizes: [u32; 6],
    shared_size: u32,
    stream: u64,
    attributes: u64,
    attribute_count: u32,
}

/// The buffer of parameters that `extra` names, and its size.
unsafe fn buffer_in(mut extra: u64) -> Option<(u64, u64)> {
    let (mut buffer, mut size) = (0, 0);
    // SAFETY: it is a list of keys and values that ends in a key of 0, as the driver requires.
    unsafe {
        while extra != 0 {
            match read(extra) {
                EXTRA_BUFFER => buffer = read(extra + 8),
                EXTRA_SIZE => size = read(extra + 8),
                _ => break,
            }
            extra += 16;
        }
        (buffer != 0 && size != 0).then(|| (buffer, read(size)))
    }
}

/// Says whether the debugger has run the launch.
///
/// # Safety
/// The call must be in progress on this thread, and be of that form.
pub(super) unsafe fn record(frame: &CallFrame, form: LaunchForm) -> bool {
    // SAFETY: the function has that many arguments on the stack.
    let on_stack = |index: u64| unsafe { read::<u64>(frame.stack + 8 * index) };
    let (handle, config, pointers, extra) = match (form, frame.arguments) {
        (LaunchForm::Configured, [0, ..]) => return false,
        (LaunchForm::Configured, [config, handle, pointers, extra, ..]) => {
            // SAFETY: the driver is about to read it too.
            (handle, unsafe { read(config) }, pointers, extra)
        }
        (_, [handle, x, y, z, block_x, block_y]) => {
            let config = Config {
                sizes: [x, y, z, block_x, block_y, on_stack(0)].map(|size| size as u32),
                shared_size: on_stack(1) as u32,
                stream: on_stack(2),
                attributes: 0,
                attribute_count: 0,
            };
            let has_extra = form == LaunchForm::Plain;
            let extra = if has_extra { on_stack(4) } else { 0 };
            (handle, config, on_stack(3), extra)
        }
    };
    let context = recorder().queries.current_context();
    let kernel = KernelEntry::of(handle, context).unwrap_or_default();
    // SAFETY: the driver is about to read it too.
    let buffer = unsafe { buffer_in(extra) };
    let locate = |(index, (offset, size)): (usize, (u64, usize))| {
        let address = match buffer {
            Some((start, length)) => (offset + size as u64 <= length).then_some(start + offset)?,
            // SAFETY: there is a pointer for each parameter.
            None => (pointers != 0).then(|| unsafe { read(pointers + 8 * index as u64) })?,
        };
        // SAFETY: the driver is about to read these bytes too.
        (address != 0).then(|| unsafe { core::slice::from_raw_parts(address as *const u8, size) })
    };
    // The driver will refuse a launch whose parameters are not all there.
    let parameters = kernel.parameters().enumerate().map_while(locate);
    let length: usize = parameters.clone().map(|it| it.len().div_ceil(8)).sum();
    let [x, y, z, block_x, block_y, block_z] = config.sizes.map(u64::from);
    let number = kernel.number.into();
    let words: LaunchWords = [
        number,
        x,
        y,
        z,
        block_x,
        block_y,
        block_z,
        config.stream,
        context,
    ];
    let is_forced = recorder().pauses_launches.load(Relaxed) != 0 || kernel.is_offered;
    // SAFETY: the caller vouches for the frame.
    let stack = unsafe { stacks::identify(frame, 0, is_forced) };
    write(frame, stack, words.len() + length, |writer| {
        words.into_iter().for_each(|word| writer.word(word));
        parameters.for_each(|bytes| writer.bytes(bytes));
    });
    kernel.is_offered
        && recorder().handover.offer(&Offer {
            handle,
            context,
            stream: config.stream.into(),
            answer: 0.into(),
            shared_size: config.shared_size.into(),
            is_cooperative: (form == LaunchForm::Cooperative).into(),
            attributes: config.attributes,
            attribute_count: config.attribute_count.into(),
            parameters: [pointers, extra],
        })
}

//! The convenience variables that describe the thread in focus, such as `$_thread` and
//! `$cuda_focus_lane`. They are computed at each use, so a condition sees those of its own thread.

use super::registers::{int, record, unsigned, variable};
use crate::exceptions::exception_at;
use crate::inferior::Inferior;
use crate::{DeviceThread, Focus, Frame, HostThread};
use debuginfo::{Encoding, Location, RecordKind, Type, TypeKind, Variable};
use expr::Names;
use target::Space;

const OF_ANY_FOCUS: [&str; 6] = [
    "_thread",
    "_gthread",
    "_inferior",
    "_inferior_thread_count",
    "_siginfo",
    "cuda_num_present_kernels",
];

/// Gives a number for a device thread, from its frame if need be.
type DeviceNumber = fn(&Inferior, DeviceThread, Option<&Frame>) -> Option<i64>;

const OF_DEVICE_THREAD: &[(&str, DeviceNumber)] = &[
    ("cuda_focus_block_x", |_, it, _| Some(it.block.x.into())),
    ("cuda_focus_block_y", |_, it, _| Some(it.block.y.into())),
    ("cuda_focus_block_z", |_, it, _| Some(it.block.z.into())),
    ("cuda_focus_thread_x", |_, it, _| Some(it.thread.x.into())),
    ("cuda_focus_thread_y", |_, it, _| Some(it.thread.y.into())),
    ("cuda_focus_thread_z", |_, it, _| Some(it.thread.z.into())),
    ("cuda_focus_kernel_id", |_, it, _| Some(it.kernel as i64)),
    ("kernelid", |_, it, _| Some(it.kernel as i64)),
    ("cuda_focus_grid", |_, it, _| Some(it.grid as i64)),
    ("gridid", |_, it, _| Some(it.grid as i64)),
    ("cuda_focus_device", device),
    ("devid", device),
    ("cuda_focus_sm", |_, it, _| Some(it.lane.warp.sm.into())),
    ("cuda_focus_warp", |_, it, _| Some(it.lane.warp.warp.into())),
    ("cuda_focus_lane", |_, it, _| Some(it.lane.lane.into())),
    ("lanemask_eq", |_, it, _| Some(own_lane(it).into())),
    ("lanemask_lt", |_, it, _| Some(lanes_below(it).into())),
    ("lanemask_le", |_, it, _| {
        Some((lanes_below(it) | own_lane(it)).into())
    }),
    ("lanemask_ge", |_, it, _| Some((!lanes_below(it)).into())),
    ("lanemask_gt", |_, it, _| {
        Some((!lanes_below(it) ^ own_lane(it)).into())
    }),
    ("cuda_num_sms", multiprocessors),
    ("nsmid", multiprocessors),
    ("nwarpid", |inferior, it, _| {
        Some(chip(inferior, it)?.warps_per_sm.into())
    }),
    ("ndevid", |inferior, it, _| {
        Some(inferior.devices(it.process).chips().ok()?.len() as i64)
    }),
    ("cuda_thread_lineno", |_, _, frame| {
        Some(frame?.line.as_ref().map_or(0, |line| line.number.into()))
    }),
    ("cuda_call_depth", |inferior, it, _| {
        let device = inferior.devices(it.process).serving(it.lane.warp.device);
        Some(device.ok()?.call_stack(it.lane).ok()?.len() as i64 - 1)
    }),
    ("cuda_thread_active", |inferior, it, _| {
        let id = it.lane.warp;
        let device = inferior.devices(it.process).serving(id.device).ok()?;
        Some((device.warp(id).ok()??.active_lanes & own_lane(it) != 0).into())
    }),
];

fn own_lane(thread: DeviceThread) -> u32 {
    1 << thread.lane.lane
}

fn lanes_below(thread: DeviceThread) -> u32 {
    own_lane(thread) - 1
}

fn device(_: &Inferior, thread: DeviceThread, _: Option<&Frame>) -> Option<i64> {
    Some(thread.lane.warp.device.into())
}

fn chip(inferior: &Inferior, thread: DeviceThread) -> Option<target::Chip> {
    inferior
        .devices(thread.process)
        .chip(thread.lane.warp.device)
}

fn multiprocessors(inferior: &Inferior, thread: DeviceThread, _: Option<&Frame>) -> Option<i64> {
    Some(chip(inferior, thread)?.sms.into())
}

/// The names of all of them, without the `$`.
pub fn state_variable_names() -> impl Iterator<Item = &'static str> {
    let of_device = OF_DEVICE_THREAD.iter().map(|(name, _)| *name);
    let all = OF_ANY_FOCUS.into_iter().chain(["_exception"]);
    all.chain(of_device)
}

/// Makes those that need a certain focus say so, where they would otherwise be void.
pub fn withhold_state_variables(store: &mut expr::Store) {
    for (name, _) in OF_DEVICE_THREAD {
        store.withhold(name, "CUDA focus is required to print this value.".into());
    }
    let why = "$_exception needs a stop of \"catch throw\" or \"catch catch\", and debug \
               information for the exception's type.";
    store.withhold("_exception", why.into());
}

/// `$name` in a frame, or with none in the program's file. `names` finds the types of that frame.
pub fn state_variable(
    inferior: &Inferior,
    frame: Option<&Frame>,
    names: &dyn Names,
    name: &str,
) -> Option<Variable> {
    let focus = frame.map(Frame::thread);
    let process = focus.map(|focus| focus.process());
    let pid = process.and_then(target::ProcessId::pid);
    let threads = &inferior.run.threads;
    let number = match (name, focus) {
        ("_thread" | "_gthread", Some(Focus::Host(thread))) => thread.number.into(),
        ("_thread" | "_gthread", _) => 0,
        ("_inferior", _) => pid.map_or(1, |pid| threads.process_number(pid)).into(),
        ("_inferior_thread_count", _) => pid.map_or(0, |pid| threads.of(pid).count()) as i64,
        ("cuda_num_present_kernels", _) => inferior.devices(process).grids().ok()?.len() as i64,
        ("_siginfo", Some(Focus::Host(thread))) => {
            let bytes = inferior.read_host().signal_info(thread.tid)?;
            return Some(variable(name, siginfo(), Location::Constant(bytes), false));
        }
        ("_exception", Some(Focus::Host(thread))) => return exception(inferior, thread, names),
        (_, Some(Focus::Device(thread))) => {
            let (_, compute) = OF_DEVICE_THREAD.iter().find(|(own, _)| *own == name)?;
            compute(inferior, thread, frame)?
        }
        _ => return None,
    };
    let bytes = number.to_le_bytes();
    let (ty, bytes) = match name {
        _ if name.starts_with("lanemask") => (unsigned(), &bytes[..4]),
        _ if i32::try_from(number).is_ok() => (int(), &bytes[..4]),
        _ => (long(), &bytes[..]),
    };
    Some(variable(name, ty, Location::Constant(bytes.into()), false))
}

fn long() -> Type {
    Type::base("long", 8, Encoding::Signed)
}

fn exception(inferior: &Inferior, thread: HostThread, names: &dyn Names) -> Option<Variable> {
    let object = exception_at(inferior, thread)?.1?;
    let pointee = object.type_name.trim_end_matches('*');
    let mut ty = names.type_named(pointee.trim_end_matches(" const"))?;
    for _ in pointee.len()..object.type_name.len() {
        ty = ty.pointer();
    }
    let location = Location::Memory {
        space: Space::Host,
        base: None,
        offset: object.address as i64,
    };
    Some(variable("_exception", ty, location, false))
}

/// Linux's `siginfo_t` on a 64-bit processor, with the members that the C library names.
fn siginfo() -> Type {
    let pointer = || Type::new(TypeKind::Void).pointer();
    let sender = [("si_pid", int(), 0), ("si_uid", unsigned(), 4)];
    let structure = |name, size, members: &[(&'static str, Type, u64)]| {
        let ty = record(RecordKind::Struct, name, size, members.iter().cloned());
        (name, ty, 0)
    };
    let with_sender = |member| [sender[0].clone(), sender[1].clone(), member];
    let system_call = [
        ("_call_addr", pointer(), 0),
        ("_syscall", int(), 8),
        ("_arch", unsigned(), 12),
    ];
    let fields = [
        structure("_kill", 8, &sender),
        structure("_rt", 16, &with_sender(("si_sigval", pointer(), 8))),
        structure("_sigchld", 12, &with_sender(("si_status", int(), 8))),
        structure("_sigfault", 8, &[("si_addr", pointer(), 0)]),
        structure(
            "_sigpoll",
            12,
            &[("si_band", long(), 0), ("si_fd", int(), 8)],
        ),
        structure("_sigsys", 16, &system_call),
    ];
    let fields = record(RecordKind::Union, "_sifields", 112, fields.into_iter());
    let members = [
        ("si_signo", int(), 0),
        ("si_errno", int(), 4),
        ("si_code", int(), 8),
        ("_sifields", fields, 16),
    ];
    record(RecordKind::Struct, "siginfo_t", 128, members.into_iter())
}

//! Keeping a GPU's exception from the driver, so that the debugger can join with the kernel still
//! there.
//!
//! Once cores are asked for, an exception halts the GPU, and the kernel module wakes the driver's
//! `poll`. From then on the driver lets no debugger in. So the recorder stands in for its `ioctl`,
//! to learn which descriptors announce a halt, and for its `poll`. The numbers and layouts are
//! those of NVIDIA's open kernel modules.

use super::{Request, read, recorder};
use crate::system::{self, PollEntry};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

/// Each function of the C library that the driver is kept from, with the symbol of what it gets.
pub const REPLACEMENTS: [(&str, &str); 2] = [("ioctl", "shim_ioctl"), ("poll", "shim_poll")];
/// The indices of the events that driver 580 gets when the GPU halts with warps on it. It gets
/// fewer if the kernel has ended, and only a core then says where that faulted.
pub const HALT_EVENTS: [u16; 3] = [1, 3, 4];
/// In nanoseconds, how long the other events may take after the first.
const PATIENCE: u64 = 250_000_000;
/// How long the calls that are in the driver get to come out before it starts on a core. Driver 580
/// can crash in a launch that it makes meanwhile.
const GRACE: u64 = 20_000_000;
/// How long calls are then held at most, if the debugger does not release them.
const CORE_TIME: u64 = 3_000_000_000;
/// Enough for 85 contexts.
pub const MAX_DESCRIPTORS: usize = 256;

/// The type and number of `NV_ESC_RM_ALLOC`, and the two classes of object that matter.
const ALLOCATE: u16 = 0x462b;
const DEBUGGER: u32 = 0x83de;
const EVENT: u32 = 0x79;
/// The driver polls a duplicate of the descriptor. So the open file is marked, by a signal for
/// asynchronous input that is never turned on.
const MARK: u64 = 63;

/// What the recorder does when the GPU halts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Policy {
    /// The driver hears of it, and of any that has been withheld.
    Pass,
    /// The driver hears of it once the program's calls have come to rest.
    Delay,
    /// If all its events come, it makes [`Request::Exception`], which the debugger answers with
    /// another policy.
    Ask,
    /// The same after any event, since the driver writes no more cores.
    AlwaysAsk,
    /// The driver does not hear of it, since a debugger is joining.
    Withhold,
    /// The driver is told of one, which it would have missed as a debugger left. It then ends the
    /// context's work, and the policy becomes [`Policy::Pass`].
    Announce,
}

/// The state of the watch for exceptions.
#[repr(C)]
pub struct ExceptionWatch {
    /// A [`Policy`].
    pub policy: AtomicU32,
    /// How many descriptors have been marked.
    pub marked: AtomicU32,
    /// The descriptors whose events the driver has not got, each plus one.
    pub withheld: [AtomicU32; MAX_DESCRIPTORS],
    /// Unless it is 0, no CUDA call begins or returns before this time on the monotonic clock.
    pub holds_calls_until: AtomicU64,
    /// The thread that has set that, and is not held itself.
    holder: AtomicU32,
    /// The client and the handle of the engines that the driver's latest debugger objects watch.
    engines: [AtomicU64; 16],
    engine_count: AtomicU32,
}

/// The start of the argument of [`ALLOCATE`].
#[repr(C)]
struct Allocation {
    client: u32,
    parent: u32,
    handle: u32,
    class: u32,
    parameters: u64,
}

impl ExceptionWatch {
    fn follows(&self, policy: Policy) -> bool {
        self.policy.load(Relaxed) == policy as u32
    }

    /// Says whether it has changed the policy.
    fn replace(&self, old: Policy, new: Policy) -> bool {
        let exchange = (self.policy).compare_exchange(old as u32, new as u32, Relaxed, Relaxed);
        exchange.is_ok()
    }

    pub(super) fn has_seen_halt(&self) -> bool {
        self.holder.load(Relaxed) != 0
    }

    pub(super) fn hold_thread(&self) {
        while match self.holds_calls_until.load(Relaxed) {
            0 => false,
            end => system::nanoseconds() < end && system::tid() != self.holder.load(Relaxed),
        } {
            system::wait_for_input(&mut [], 1);
        }
    }

    /// Keeps a call from returning while the debugger joins, and gives its result.
    pub(super) fn hold_result(&self, result: u64) -> u64 {
        let result = AtomicU64::new(result);
        if self.follows(Policy::Withhold) {
            Request::Returning.make(result.as_ptr() as u64, 0, 0);
        }
        result.load(Relaxed)
    }

    /// # Safety
    /// Its parameters must be those of its class.
    unsafe fn note(&self, allocation: Allocation) {
        // SAFETY: the caller vouches for it, and each index is within its class's parameters.
        let word = |index: u64| unsafe { read::<u32>(allocation.parameters + 4 * index) };
        let name = |handle: u32| u64::from(allocation.client) << 32 | u64::from(handle);
        let is_watched = |engine: &AtomicU64| engine.load(Relaxed) == name(allocation.parent);
        match allocation.class {
            _ if allocation.parameters == 0 => {}
            DEBUGGER => {
                // An announcement was for a context that has ended since.
                self.replace(Policy::Announce, Policy::Pass);
                let index = self.engine_count.fetch_add(1, Relaxed) as usize;
                self.engines[index % self.engines.len()].store(name(word(2)), Relaxed);
            }
            EVENT
                if self.engines.iter().any(is_watched)
                    && HALT_EVENTS.contains(&(word(3) as u16)) =>
            {
                let is_marked = system::set_input_signal(word(4) as c_int, MARK);
                self.marked.fetch_add(is_marked.into(), Relaxed);
            }
            _ => {}
        }
    }

    /// Takes the events of marked descriptors out of `entries`. Gives how many were new.
    fn withhold(&self, entries: &mut [PollEntry]) -> usize {
        let ready = entries.iter_mut().filter(|it| it.results != 0);
        let mut count = 0;
        for entry in ready.filter(|it| is_marked(it)) {
            entry.results = 0;
            let value = entry.descriptor as u32 + 1;
            let mut slots = self.withheld.iter();
            let slot = slots.find(|slot| [0, value].contains(&slot.load(Relaxed)));
            count += usize::from(slot.is_some_and(|slot| slot.swap(value, Relaxed) == 0));
        }
        count
    }

    fn give_back(&self, entries: &mut [PollEntry]) {
        for slot in self.withheld.iter().filter(|it| it.load(Relaxed) != 0) {
            let descriptor = slot.load(Relaxed) as c_int - 1;
            // Another of the driver's threads may be the one that polls it.
            if let Some(entry) = entries.iter_mut().find(|it| it.descriptor == descriptor) {
                entry.results |= system::HAS_INPUT;
                slot.store(0, Relaxed);
            }
        }
    }

    /// Waits for the rest of a halt's events, and asks the debugger if they come and it wants that.
    fn decide(&self, entries: &[PollEntry], mut count: usize) {
        let asks = !self.follows(Policy::Delay);
        let deadline = system::nanoseconds() + if asks { PATIENCE } else { GRACE };
        self.holder.store(system::tid(), Relaxed);
        self.holds_calls_until.store(deadline + CORE_TIME, Relaxed);
        let mut marked = [PollEntry::IGNORED; MAX_DESCRIPTORS];
        let all = entries.iter().filter(|it| is_marked(it));
        let length = marked.iter_mut().zip(all).map(|(to, it)| *to = *it).count();
        let is_whole = |count| asks && count >= HALT_EVENTS.len();
        while !is_whole(count) && system::nanoseconds() < deadline {
            system::wait_for_input(&mut marked[..length], 1);
            count += self.withhold(&mut marked[..length]);
        }
        if is_whole(count) || self.follows(Policy::AlwaysAsk) {
            Request::Exception.make(count as u64, 0, 0);
        }
    }
}

fn is_marked(entry: &PollEntry) -> bool {
    system::input_signal(entry.descriptor) == Some(MARK)
}

#[cfg_attr(loadable, unsafe(export_name = "shim_ioctl"))]
#[cfg_attr(not(loadable), expect(dead_code, reason = "only the driver calls it"))]
unsafe extern "C" fn ioctl(descriptor: c_int, request: u64, argument: u64) -> c_int {
    // SAFETY: the arguments are those of `ioctl`.
    unsafe {
        if request as u16 == ALLOCATE {
            recorder().exceptions.note(read(argument));
        }
        system::ioctl(descriptor, request, argument)
    }
}

#[cfg_attr(loadable, unsafe(export_name = "shim_poll"))]
#[cfg_attr(not(loadable), expect(dead_code, reason = "only the driver calls it"))]
unsafe extern "C" fn poll(first: *mut PollEntry, count: usize, timeout: c_int) -> c_int {
    // SAFETY: the arguments are those of `poll`.
    let result = unsafe { system::poll(first, count, timeout) };
    if result < 0 || count == 0 {
        return result;
    }
    // SAFETY: the same.
    let entries = unsafe { core::slice::from_raw_parts_mut(first, count) };
    let watch = &recorder().exceptions;
    if watch.follows(Policy::Announce) {
        for entry in entries.iter_mut().filter(|it| is_marked(it)) {
            entry.results |= system::HAS_INPUT;
            watch.replace(Policy::Announce, Policy::Pass);
        }
    } else if !watch.follows(Policy::Pass) {
        let count = watch.withhold(entries);
        if count > 0 && !watch.follows(Policy::Withhold) {
            watch.decide(entries, count);
        }
    }
    if !watch.follows(Policy::Withhold) {
        watch.give_back(entries);
    }
    entries.iter().filter(|entry| entry.results != 0).count() as c_int
}

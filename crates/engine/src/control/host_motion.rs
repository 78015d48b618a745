//! A [`Motion`] on the host, made of single steps and temporary breakpoints.

use crate::frames::State;
use crate::{Engine, Focus, HostThread, Result, refusal};
use host::Run;
use target::{Memory, Motion};

#[derive(Default)]
pub(super) struct HostMotion {
    /// The thread runs freely until it meets one of these. With none, it is single-stepped.
    waypoints: Vec<Waypoint>,
    /// The C++ runtime's entry to a catch block, and the stack pointer above which that ends what we wait for.
    catch: Option<(u64, u64)>,
    /// The pc before the single step in progress.
    previous_pc: u64,
}

#[derive(Clone, Copy)]
struct Waypoint {
    address: u64,
    /// Tells a recursive call's visit from the one that we wait for.
    lowest_sp: u64,
}

impl HostMotion {
    pub fn breakpoints(&self) -> impl Iterator<Item = u64> + '_ {
        self.waypoints.iter().map(|waypoint| waypoint.address).chain(self.catch.map(|(address, _)| address))
    }

    pub fn run(&self) -> Run {
        if self.waypoints.is_empty() { Run::Step } else { Run::Continue }
    }
}

impl Engine {
    pub(super) fn host_motion(&self, thread: HostThread) -> Option<&HostMotion> {
        self.run.step.as_ref().filter(|step| step.thread == Focus::Host(thread))?.host.as_ref()
    }

    /// Sets the thread off on the next stretch of `motion`.
    pub(super) fn move_host(&mut self, thread: HostThread, motion: &Motion) -> Result<()> {
        let registers = self.tracer.get_mut().registers(thread.tid)?;
        let waypoints = match motion {
            Motion::Instruction => Vec::new(),
            Motion::Leave { over_calls, .. } => {
                let instruction = self.host_instruction(thread, registers.pc())?;
                // A string instruction would take a single step for each repetition.
                let is_repeating = self.host_motion(thread).is_some_and(|host| host.previous_pc == registers.pc())
                    && instruction.target.is_none();
                let next = Waypoint { address: registers.pc() + instruction.length as u64, lowest_sp: registers.sp() };
                Vec::from_iter((instruction.is_call && *over_calls || is_repeating).then_some(next))
            }
            Motion::Return { depth } => {
                vec![
                    self.return_point(thread, *depth)?
                        .ok_or_else(|| refusal!("Cannot find the frame to return to."))?,
                ]
            }
            Motion::Reach { addresses, depth } => {
                let goals = addresses.iter().map(|&address| Waypoint { address, lowest_sp: 0 });
                goals.chain(self.return_point(thread, depth - 1)?).collect()
            }
        };
        let lowest_sp = waypoints.iter().map(|waypoint| waypoint.lowest_sp).max();
        let catch = lowest_sp.and_then(|sp| {
            let mut objects = self.processes.get(&thread.pid)?.objects.iter();
            Some((objects.find_map(|object| object.image.symbol("__cxa_begin_catch"))?.address, sp))
        });
        self.set_off(thread, HostMotion { waypoints, catch, previous_pc: registers.pc() })
    }

    fn set_off(&mut self, thread: HostThread, host: HostMotion) -> Result<()> {
        let Some(step) = &mut self.run.step else { return Ok(()) };
        let had_breakpoints = step.host.as_ref().is_some_and(|earlier| earlier.breakpoints().next().is_some());
        let has_breakpoints = host.breakpoints().next().is_some();
        step.host = Some(host);
        if had_breakpoints || has_breakpoints {
            self.plant_breakpoints(thread.pid)?;
        }
        self.resume_thread(thread)
    }

    fn host_instruction(&self, thread: HostThread, pc: u64) -> Result<host::x86::Instruction> {
        let code = self.read_host_code(Some(Focus::Host(thread)), pc)?;
        Ok(host::x86::decode(&code, pc, self.settings.flavor))
    }

    /// Where the thread comes back to the innermost frame that is no deeper than `depth`.
    fn return_point(&self, thread: HostThread, depth: usize) -> Result<Option<Waypoint>> {
        let caller = self.activations(Focus::Host(thread))?.skip(1).find(|activation| activation.depth <= depth);
        Ok(caller.and_then(|caller| match caller.state {
            State::Host(state) => Some(Waypoint { address: caller.pc, lowest_sp: state.registers.sp() }),
            _ => None,
        }))
    }

    /// The stepping thread has stopped at a breakpoint that is not the user's concern, or made a single step.
    pub(super) fn continue_host_motion(&mut self, thread: HostThread, by_single_step: bool) -> Result<()> {
        let registers = self.tracer.get_mut().registers(thread.tid)?;
        let (pc, sp) = (registers.pc(), registers.sp());
        let (Some(host), Some(motion)) =
            (self.host_motion(thread), self.run.step.as_ref().map(|step| step.motion.clone()))
        else {
            return self.resume_thread(thread);
        };
        if host.catch.is_some_and(|(address, lowest_sp)| address == pc && sp + 8 >= lowest_sp) {
            let address = self.tracer.get_mut().memory(thread.pid)?.read_u64(sp)?;
            self.unwound_by_exception();
            return self.set_off(
                thread,
                HostMotion { waypoints: vec![Waypoint { address, lowest_sp: sp }], ..HostMotion::default() },
            );
        }
        let has_arrived = match host.waypoints.as_slice() {
            [] => by_single_step,
            waypoints => waypoints.iter().any(|waypoint| waypoint.address == pc && sp >= waypoint.lowest_sp),
        };
        if !has_arrived {
            return self.resume_thread(thread);
        }
        let goes_on = match &motion {
            Motion::Leave { ranges, .. } => {
                ranges.iter().any(|range| range.contains(&pc) && (pc != range.start || !by_single_step))
            }
            _ => false,
        };
        if goes_on { self.move_host(thread, &motion) } else { self.continue_step() }
    }
}

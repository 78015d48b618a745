//! Runs instructions under observation, for checks and watchpoints. A launch that has neither never
//! comes here.

mod requests;
mod store_types;
mod watchpoints;

pub use requests::{MemoryRequest, MemoryRequests, StridedRequest};
pub use store_types::StoreTypes;
pub use watchpoints::{LaunchWatchpoints, RegisterUse, WatchedLocation, Watchpoint, WatchpointHit};

use crate::check::{LaunchFindings, LaunchShadow, WarpChecker};
use crate::execute::{Flow, OpExecutor, WarpContext};
use crate::instructions::{Effect, EffectClass};
use crate::memory::LaneAccess;
use crate::program::LoweredOp;
use target::LaneMask;

/// The checks and watchpoints of one launch. While it has either, it runs on one host thread.
#[derive(Default)]
pub struct Observation {
    /// `None` if the launch is not checked.
    pub shadow: Option<LaunchShadow>,
    pub findings: LaunchFindings,
    pub watchpoints: LaunchWatchpoints,
}

impl Observation {
    /// The observation of a checked launch.
    pub fn new(checks: &target::Checks) -> Self {
        Self {
            shadow: Some(LaunchShadow::new(checks)),
            findings: LaunchFindings::new(checks.suspends),
            ..Self::default()
        }
    }

    /// Whether a finding or a watchpoint wants the device suspended, with nothing else moving
    /// first. Clears that request.
    pub fn take_halt(&mut self) -> bool {
        std::mem::take(&mut self.findings.must_halt)
            | std::mem::take(&mut self.watchpoints.must_halt)
    }
}

/// Passes the instructions that one warp runs in one frame through the checks and the watchpoints.
pub struct ObservingExecutor<'a> {
    /// One for each instruction of the frame's function.
    pub effects: &'a [Effect],
    pub checker: Option<WarpChecker<'a>>,
    pub watchpoints: &'a mut LaunchWatchpoints,
    /// Only a launch without checks has them.
    pub store_types: Option<&'a parking_lot::Mutex<StoreTypes>>,
    /// The frame's depth, which tells a watched register from the same one in a recursive call.
    pub depth: u32,
}

/// Runs an instruction, and returns with its flow the accesses that it made lane by lane.
pub fn with_access_log(
    context: &mut WarpContext,
    op: &LoweredOp,
    lanes: LaneMask,
) -> (Flow, Vec<LaneAccess>) {
    let outer = context.memory.global.access_log.replace(Vec::new());
    let flow = (op.action)(context, lanes);
    let accesses =
        std::mem::replace(&mut context.memory.global.access_log, outer).unwrap_or_default();
    if let Some(outer) = &mut context.memory.global.access_log {
        outer.extend(&accesses);
    }
    (flow, accesses)
}

impl ObservingExecutor<'_> {
    #[inline(always)]
    fn run(
        &mut self,
        context: &mut WarpContext,
        op: &LoweredOp,
        pc: u32,
        active: LaneMask,
        lanes: LaneMask,
    ) -> Flow {
        match &mut self.checker {
            Some(checker) => {
                checker.execute(context, op, &self.effects[pc as usize], pc, active, lanes)
            }
            None if lanes == 0 => Flow::Next,
            None => match self.store_types {
                Some(types) => {
                    let effect = &self.effects[pc as usize];
                    types.lock().run(context, op, effect, pc, lanes)
                }
                None => (op.action)(context, lanes),
            },
        }
    }

    #[inline(never)]
    fn run_watched(
        &mut self,
        context: &mut WarpContext,
        op: &LoweredOp,
        pc: u32,
        active: LaneMask,
        lanes: LaneMask,
    ) -> Flow {
        let effect = &self.effects[pc as usize];
        let mut accesses = Vec::new();
        let mut outcomes = Vec::new();
        match &effect.class {
            EffectClass::Access(access) => {
                accesses = self
                    .watchpoints
                    .accesses_near(context, effect, access, lanes);
                if let Some(atomic) = &access.atomic {
                    outcomes = watchpoints::atomic_outcomes(context, atomic, &accesses);
                }
            }
            EffectClass::Service(..) => context.memory.global.access_log = Some(Vec::new()),
            _ => {}
        }
        let before = match accesses.is_empty() && context.memory.global.access_log.is_none() {
            true => Vec::new(),
            false => self.watchpoints.global_contents(context),
        };
        let flow = self.run(context, op, pc, active, lanes);
        accesses.extend(
            context
                .memory
                .global
                .access_log
                .take()
                .into_iter()
                .flatten(),
        );
        if flow != Flow::Fault {
            self.watchpoints
                .check_memory(context, pc, &accesses, &outcomes, before);
            // A collective writes its results later.
            let targets = if matches!(flow, Flow::Collective(_)) {
                &[][..]
            } else {
                &effect.targets
            };
            let used = RegisterUse {
                depth: self.depth,
                pc,
                lanes,
                reader: Some(effect),
                targets,
            };
            self.watchpoints.check_registers(context, &used);
        }
        flow
    }
}

impl OpExecutor for ObservingExecutor<'_> {
    #[inline(always)]
    fn execute(
        &mut self,
        context: &mut WarpContext,
        op: &LoweredOp,
        pc: u32,
        active: LaneMask,
        lanes: LaneMask,
    ) -> Flow {
        match self.watchpoints.armed.is_empty() || lanes == 0 {
            true => self.run(context, op, pc, active, lanes),
            false => self.run_watched(context, op, pc, active, lanes),
        }
    }

    #[inline]
    fn must_stop(&self) -> bool {
        self.watchpoints.must_halt
    }
}

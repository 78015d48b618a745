//! Where the warp scheduler tells the checks and the watchpoints what it does. Only an observed
//! launch comes here.

use super::dispatch::{DispatchExit, DispatchLimits, dispatch};
use super::warp::{StepOutcome, WarpEnvironment};
use super::{Block, Flow, Lookahead, RunningLaunch, Warp, fault};
use super::{LanePath, WarpFrame};
use crate::check::{CollectiveArrival, WarpChecker};
use crate::observe::{Observation, ObservingExecutor, RegisterUse};
use crate::program::Exchange;
use crate::vector::run_vectorized;
use rustc_hash::FxHasher;
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use target::{ExceptionKind, LaneMask};

impl Warp {
    /// Calls `hook` with the checker for one of the warp's frames, if the launch is checked.
    fn with_checker(
        &mut self,
        env: &mut WarpEnvironment,
        frame: u32,
        hook: impl FnOnce(&mut WarpChecker, &mut Self, &mut WarpEnvironment),
    ) {
        let Some(block_shadow) = env.shadow.take() else {
            return;
        };
        let launch = env.launch;
        if let Observation {
            shadow: Some(shadow),
            findings,
            ..
        } = &mut *launch.observation.lock()
        {
            let mut checker = WarpChecker::new(launch, shadow, findings, block_shadow, self, frame);
            hook(&mut checker, self, env);
        }
        env.shadow = Some(block_shadow);
    }

    /// Runs the dispatch loop with every instruction going through the checks and the watchpoints.
    #[inline(never)]
    pub(super) fn run_observed(
        &mut self,
        env: &mut WarpEnvironment,
        path: &LanePath,
        limits: &DispatchLimits,
    ) -> DispatchExit {
        let launch = env.launch;
        let mut block_shadow = env.shadow.take();
        let WarpFrame {
            function, depth, ..
        } = *self.paths.frame(path.frame);
        let Observation {
            shadow,
            findings,
            watchpoints,
        } = &mut *launch.observation.lock();
        let shadows = shadow.as_mut().zip(block_shadow.as_deref_mut());
        let mut executor = ObservingExecutor {
            effects: launch.program().effects(function),
            checker: shadows.map(|(shadow, block_shadow)| {
                WarpChecker::new(launch, shadow, findings, block_shadow, self, path.frame)
            }),
            watchpoints,
            store_types: launch.resources.store_types.get(),
            depth,
        };
        let code = launch.program().code(function);
        let mut context = self.context(env, path.frame);
        let mut exit = run_vectorized(
            #[inline(always)]
            || dispatch(&mut context, &mut executor, code, path, limits),
        );
        if let Some(checker) = &mut executor.checker
            && let Some(candidate) = checker.take_nan_candidate()
        {
            let after = LanePath::at(candidate.lanes, path.frame, exit.pc + 1);
            if !checker.follow_nan(&mut Lookahead::new(self, env, after), &candidate) {
                exit.flow = Flow::Next;
                exit.pc += 1;
            }
        }
        env.shadow = block_shadow;
        exit
    }

    /// Called after the lanes of `path` have followed the instruction that it stood on. `frame` is
    /// the path's frame as it was before that.
    pub(super) fn observe_flow(
        &mut self,
        env: &mut WarpEnvironment,
        path: &LanePath,
        frame: &WarpFrame,
        flow: Flow,
    ) {
        match flow {
            Flow::Call(_) => self.with_checker(env, path.frame, |checker, warp, _| {
                checker.on_call(warp, path.pc, path.lanes);
            }),
            Flow::Return if frame.depth > 1 => {
                self.with_checker(env, frame.caller, |checker, warp, _| {
                    checker.on_return(warp, frame, path.lanes);
                });
            }
            _ => {}
        }
    }

    /// Called when `lanes` arrive at a block barrier that has a thread count.
    pub(super) fn observe_barrier_arrival(
        &mut self,
        env: &mut WarpEnvironment,
        frame: u32,
        barrier: u8,
        lanes: LaneMask,
    ) {
        self.with_checker(env, frame, |checker, _, _| {
            checker.on_partial_barrier_arrival(barrier, lanes);
        });
    }

    /// Called just before the lanes of `exchange` get the results of their collective.
    pub(super) fn observe_collective(&mut self, env: &mut WarpEnvironment, exchange: &Exchange) {
        let launch = env.launch;
        let paths = self
            .paths
            .list
            .iter()
            .filter(|path| path.lanes & exchange.lanes != 0);
        let arrivals = paths.filter_map(|path| {
            let function = self.paths.frame(path.frame).function;
            Some(CollectiveArrival {
                collective: self.collective_of(env, path)?,
                effect: &launch.program().effects(function)[path.pc as usize],
                frame: path.frame,
                pc: path.pc,
                lanes: path.lanes & exchange.lanes,
            })
        });
        let arrivals: SmallVec<[_; 2]> = arrivals.collect();
        let mut shadows = Default::default();
        let mut at_warp_barrier = 0;
        for &arrival in &arrivals {
            self.with_checker(env, arrival.frame, |checker, warp, env| {
                checker.on_collective_input(
                    &warp.context(env, arrival.frame),
                    arrival,
                    &mut shadows,
                );
            });
            if arrival.collective.orders_memory {
                at_warp_barrier |= arrival.lanes;
            }
        }
        for (index, &arrival) in arrivals.iter().enumerate() {
            self.with_checker(env, arrival.frame, |checker, warp, env| {
                if index == 0 {
                    checker.on_collective_meeting(exchange, at_warp_barrier);
                }
                let mut context = warp.context(env, arrival.frame);
                checker.on_collective_result(&mut context, arrival, exchange, &shadows);
            });
            let written = RegisterUse {
                depth: self.paths.frame(arrival.frame).depth,
                pc: arrival.pc,
                lanes: arrival.lanes,
                reader: None,
                targets: &arrival.effect.targets,
            };
            let context = self.context(env, arrival.frame);
            launch
                .observation
                .lock()
                .watchpoints
                .check_registers(&context, &written);
        }
    }
}

impl Block {
    /// Calls `hook` with the checker for the kernel's frame of one warp, if the launch is checked.
    fn with_checker(
        &mut self,
        launch: &RunningLaunch,
        warp: usize,
        hook: impl FnOnce(&mut WarpChecker, &[Warp]),
    ) {
        let warp = &self.warps[warp];
        // A warp that has ended may have no frame left.
        if let Some(block_shadow) = self.shadow.as_deref_mut()
            && !warp.paths.frames.is_empty()
            && let Observation {
                shadow: Some(shadow),
                findings,
                ..
            } = &mut *launch.observation.lock()
        {
            hook(
                &mut WarpChecker::new(launch, shadow, findings, block_shadow, warp, 0),
                &self.warps,
            );
        }
    }

    /// Called just before a barrier releases its threads. Returns true if it has to stay shut for
    /// now, so that the user sees the threads of a new finding waiting at it.
    pub(super) fn observe_barrier_release(
        &mut self,
        launch: &RunningLaunch,
        barrier: u8,
        is_whole_block: bool,
    ) -> bool {
        let was_halting = launch.observation.lock().findings.must_halt;
        self.with_checker(launch, 0, |checker, warps| {
            checker.on_barrier_release(warps, barrier, is_whole_block);
        });
        !was_halting && launch.observation.lock().findings.must_halt
    }

    /// Called when a warp has raised an exception, which stops the device by itself.
    pub(super) fn observe_exception(&mut self, launch: &RunningLaunch, warp: usize) {
        self.with_checker(launch, warp, |checker, warps| checker.on_exception(warps));
        launch.observation.lock().take_halt();
    }

    /// Called when all the block's threads have exited.
    pub(super) fn observe_exit(&self, launch: &RunningLaunch) {
        if self.shadow.is_some()
            && let Some(shadow) = &mut launch.observation.lock().shadow
        {
            shadow.on_block_exit(self.position.index);
        }
    }

    /// Called after each [`Warp::step`]. Turns its outcome into a halt if a check or a watchpoint
    /// has asked for one.
    pub(super) fn observe_step(
        &mut self,
        launch: &RunningLaunch,
        warp: usize,
        step: StepOutcome,
    ) -> StepOutcome {
        if step == StepOutcome::Faulted {
            self.observe_exception(launch, warp);
            return step;
        }
        let mut observation = launch.observation.lock();
        if !launch.is_replaying() {
            observation.watchpoints.expire(self);
        }
        if observation.take_halt() && step != StepOutcome::Hit {
            StepOutcome::Halted
        } else {
            step
        }
    }

    /// Raises a deadlock in a block that is known to spin for ever, in its first lanes that can
    /// run.
    pub fn fail_with_livelock(&mut self, launch: &RunningLaunch) {
        let mut warps = self.warps.iter().enumerate();
        if let Some((number, path)) =
            warps.find_map(|(number, warp)| Some((number, warp.paths.active_path()?)))
        {
            let detail = "a loop that can never end, since no thread will change what it waits for";
            self.raise_deadlock(launch, number, &path, detail.into());
        }
    }

    /// Raises a deadlock in one path of warp number `warp`.
    pub(super) fn raise_deadlock(
        &mut self,
        launch: &RunningLaunch,
        warp: usize,
        path: &LanePath,
        detail: String,
    ) {
        let pc = self.warps[warp].address_of(launch, path);
        self.warps[warp].raise(pc, path.lanes, *fault(ExceptionKind::Deadlock, detail));
        self.observe_exception(launch, warp);
    }

    /// A hash of all the block's state that its future depends on, to find a livelock.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = FxHasher::default();
        for warp in &self.warps {
            warp.paths.hash(&mut hasher);
            for row in warp
                .rows
                .iter()
                .chain(warp.local.words.iter().map(|word| &word.row))
            {
                hasher.write(bytemuck::cast_slice(&row.0));
            }
            for state in &warp.states {
                hasher.write_u32(state.truth);
            }
        }
        if let Some(buffer) = self.shared.buffer() {
            let mut bytes = vec![0; buffer.size()];
            buffer.read(0, &mut bytes);
            hasher.write(&bytes);
        }
        (self.cursor, &self.barriers).hash(&mut hasher);
        hasher.finish()
    }
}

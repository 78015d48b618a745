//! Entering what a back end reports into the record of calls, and deciding whether to stop for it.

use super::allocations::{Allocation, AllocationView, MemoryCall};
use super::launches::LaunchSite;
use super::{CallRecord, Calls};
use crate::breakpoints::HitJudge;
use crate::event::{Events, PendingStop};
use crate::inferior::Inferior;
use crate::settings::UserState;
use crate::stacks::Recorded;
use crate::{
    ApiFailures, Breakpoints, Evaluator, FailedCall, Finding, Focus, HostThread, Notice, Result,
    Stack, StopReason, Trigger,
};
use backend::{CallEvent, CallSite};
use target::{Origin, Pid};

/// Records the calls of one process.
pub struct CallRecorder<'a> {
    pub pid: Pid,
    pub user: UserState<'a>,
    pub inferior: &'a mut Inferior,
    /// A failure may hit a catchpoint, and a launch renews the watched values.
    pub breakpoints: &'a mut Breakpoints,
    pub events: &'a mut Events,
}

impl CallRecorder<'_> {
    /// Gives the first stop that one of the events calls for.
    pub fn record_all(&mut self, events: Vec<CallEvent>) -> Result<Option<PendingStop>> {
        events
            .into_iter()
            .try_fold(None, |stop, event| Ok(stop.or(self.record(event)?)))
    }

    fn record(&mut self, event: CallEvent) -> Result<Option<PendingStop>> {
        let checks_calls = self.user.settings.checks.is_on;
        let epoch = self.inferior.run.began;
        match event {
            CallEvent::Launched { site, origin } => {
                self.add_launch(site, origin, true)?;
                self.breakpoints.refresh_watched_values(
                    self.pid.into(),
                    Evaluator::new(self.inferior, self.user),
                );
            }
            CallEvent::Queued {
                site,
                launch,
                is_stack_fresh,
            } => {
                self.add_launch(site, launch.origin, is_stack_fresh)?;
                self.record_mut()?.queue.add(launch);
            }
            CallEvent::Captured(launch) => {
                let record = self.record_mut()?;
                record.captures.add(launch, &record.allocations.sub)
            }
            CallEvent::Saving(request) => {
                let Calls { stacks, process } = self.calls();
                let launches = &self.inferior.process(process)?.calls.launches;
                let site = launches.get(
                    launches
                        .of_announced(request.origin)
                        .unwrap_or(request.origin),
                );
                let stack = site.map_or_else(Stack::default, |it| stacks.entries(&it.stack));
                let context = stacks.launch_context(process, &request.texts, &stack);
                _ = request.reply.send(context);
            }
            CallEvent::Announced { tid, grid } => self.record_mut()?.launches.announce(tid, grid),
            CallEvent::Finished { streams, through } => {
                self.record_mut()?.queue.finish(&streams, through)
            }
            CallEvent::Unrecorded => {
                let record = self.record_mut()?;
                *record = CallRecord {
                    traced: std::mem::take(&mut record.traced),
                    ..CallRecord::default()
                };
            }
            CallEvent::PoolEmptied { site, range } => {
                let call = self.memory_call(&site)?;
                self.record_mut()?.allocations.sub.free_within(range, &call);
            }
            CallEvent::Allocated { site, range } => {
                let call = self.memory_call(&site)?;
                self.record_mut()?.allocations.whole.add(range, call);
            }
            CallEvent::SubAllocated { site, range } => {
                let call = self.memory_call(&site)?;
                self.record_mut()?.allocations.sub.add(range, call);
            }
            CallEvent::Freed { site, address } => {
                let call = self.memory_call(&site)?;
                let allocations = &mut self.record_mut()?.allocations;
                match allocations.whole.free(address, call.clone()) {
                    Some(range) => allocations.sub.free_within(range, &call),
                    None if checks_calls => {
                        return Ok(self.judge_free(site, address, |all, at| all.whole_at(at)));
                    }
                    None => {}
                }
            }
            CallEvent::SubFreed { site, address } => {
                let call = self.memory_call(&site)?;
                if self
                    .record_mut()?
                    .allocations
                    .sub
                    .free(address, call)
                    .is_none()
                    && checks_calls
                {
                    return Ok(self.judge_free(site, address, |all, at| all.at(at)));
                }
            }
            CallEvent::StrayTransfer { site, call, bytes } if checks_calls => {
                let (thread, stack) = self.describe(site);
                let finding = self.calls().stray_transfer(&call, &bytes, stack);
                return Ok(finding.and_then(|finding| self.announce(thread, finding)));
            }
            CallEvent::StrayTransfer { .. } => {}
            CallEvent::Failed { site, call, error } => {
                let (thread, stack) = self.describe(site);
                return Ok(
                    self.judge_failure(Focus::Host(thread), FailedCall::new(call, error, &stack))
                );
            }
            CallEvent::Began {
                site,
                symbol,
                span,
                start,
            } => {
                let (thread, stack) = self.describe(site);
                let traced = &mut self.inferior.process_mut(self.pid)?.calls.traced;
                traced.report_ended(epoch, self.events);
                traced.add(&symbol, thread, stack, span, start);
            }
            CallEvent::Ended => {
                let traced = &mut self.inferior.process_mut(self.pid)?.calls.traced;
                traced.report_ended(epoch, self.events);
            }
            CallEvent::Abandoned(span) => self
                .inferior
                .process_mut(self.pid)?
                .calls
                .traced
                .forget(&span),
        }
        Ok(None)
    }

    fn add_launch(&mut self, site: CallSite, origin: Origin, is_stack_fresh: bool) -> Result<()> {
        let launcher = LaunchSite {
            thread: site.tid,
            stack: Recorded::behind(site.stack),
            is_stack_fresh,
        };
        self.record_mut()?.launches.add(origin, launcher);
        Ok(())
    }

    fn memory_call(&mut self, site: &CallSite) -> Result<MemoryCall> {
        let CallRecord {
            launches,
            allocations,
            ..
        } = self.record_mut()?;
        Ok(allocations.next_call(Recorded::behind(site.stack.clone()), launches.latest()))
    }

    /// For a call that frees an address at which nothing live starts. `find` gives what was there.
    fn judge_free(
        &mut self,
        site: CallSite,
        address: u64,
        find: fn(AllocationView, u64) -> Option<Allocation>,
    ) -> Option<PendingStop> {
        let (thread, stack) = self.describe(site);
        let earlier =
            find(self.calls().allocations()?, address).filter(|it| it.range.start == address)?;
        let finding = self.calls().double_free(earlier, stack);
        self.announce(thread, finding)
    }

    fn record_mut(&mut self) -> Result<&mut CallRecord> {
        Ok(&mut self.inferior.process_mut(self.pid)?.calls)
    }

    fn calls(&self) -> Calls<'_> {
        Calls {
            stacks: Evaluator::new(self.inferior, self.user).stacks,
            process: self.pid.into(),
        }
    }

    fn describe(&mut self, site: CallSite) -> (HostThread, Stack) {
        let thread = self.inferior.thread(self.pid, site.tid, self.events);
        (
            thread,
            self.calls().stacks.entries(&Recorded::behind(site.stack)),
        )
    }

    fn announce(&mut self, thread: HostThread, finding: Box<Finding>) -> Option<PendingStop> {
        if self.user.settings.is_unattended {
            self.events.notify(Notice::Finding(finding));
            return None;
        }
        Some(PendingStop::new(
            Focus::Host(thread),
            StopReason::Finding {
                hits: Vec::new(),
                finding,
            },
        ))
    }

    fn judge_failure(&mut self, thread: Focus, failure: FailedCall) -> Option<PendingStop> {
        let evaluator = Evaluator::new(self.inferior, self.user);
        let hits = HitJudge {
            breakpoints: self.breakpoints,
            evaluator,
            events: self.events,
        }
        .catch(thread, &Trigger::Error);
        let policy = self.user.settings.api_failures;
        if !hits.is_empty() || policy == ApiFailures::Stop {
            return Some(PendingStop::new(
                thread,
                StopReason::CallFailed {
                    hits,
                    failure: failure.into(),
                },
            ));
        }
        if policy == ApiFailures::Warn {
            self.inferior.run.failed_calls.note(failure, self.events);
        }
        None
    }
}

//! Finds data races in shared and global memory.

use super::accesses::{Race, Stamp};
use super::findings::Draft;
use super::order::{Epoch, UNFINISHED};
use super::{BlockShadow, Checking};
use crate::execute::Context;
use crate::instructions::{Operation, Order};
use crate::observe::Span;
use crate::vector::each_lane;
use target::{FindingKind, LaneMask, Space};

/// A `cp.async` that has not been waited for.
#[derive(Clone)]
pub struct PendingCopy {
    stamp: u32,
    warp: usize,
    lane: usize,
    /// How many groups have been committed since, its own included.
    age: u32,
}

fn action_of(stamp: &Stamp) -> &'static str {
    match (stamp.operation, stamp.scope) {
        _ if stamp.epoch.time == UNFINISHED => "asynchronous copy",
        (Operation::Load, _) => "read",
        (Operation::Store, _) => "write",
        _ => "atomic update",
    }
}

impl BlockShadow {
    pub(super) fn meet(&mut self) {
        self.order.meet_in_block();
        self.deferred.clear();
        self.is_written = !self.copies.is_empty();
    }
}

impl Checking<'_> {
    #[inline(always)]
    pub(super) fn check_for_races(
        &mut self,
        context: &mut Context,
        span: &Span,
        (operation, order): (Operation, Order),
        is_unchanged: &dyn Fn(&Context, usize) -> bool,
    ) {
        let (epoch, place) = (self.block.order.now(self.warp), self.place());
        let stamp = || Stamp { epoch, place, operation, scope: order.scope };
        match span.space {
            Space::Shared if !self.block.is_written && operation == Operation::Load && order.scope.is_none() => {
                self.block.defer_read(stamp(), span);
            }
            Space::Shared | Space::Global => drop(self.record(context, span, stamp(), order.releases, is_unchanged)),
            _ => {}
        }
    }

    /// Returns the number of the stamp.
    fn record(
        &mut self,
        context: &mut Context,
        span: &Span,
        stamp: Stamp,
        releases: bool,
        is_unchanged: &dyn Fn(&Context, usize) -> bool,
    ) -> u32 {
        let (block, warp) = (&mut *self.block, self.warp);
        if span.space == Space::Shared && stamp.writes() {
            block.record_deferred_reads();
            block.is_written = true;
        }
        let memory = if span.space == Space::Shared { &mut block.shared } else { &mut self.checker.global };
        if let Some(scope) = stamp.scope {
            if releases {
                block.order.fence(warp, span.lanes, span.lanes == self.live, scope);
            }
            for lane in each_lane(span.lanes) {
                if stamp.operation != Operation::Store {
                    block.order.acquire(warp, lane, &memory.accesses.channels, span.offset(lane));
                }
                if stamp.writes() {
                    block.order.release(warp, lane, &mut memory.accesses.channels, span.offset(lane));
                }
            }
        }
        let number = memory.accesses.number(stamp);
        if let Some(race) = memory.accesses.record(&block.order, number, span, &|lane| is_unchanged(context, lane)) {
            self.report_race(context, span, &stamp, &race);
        }
        number
    }

    #[cold]
    fn report_race(&mut self, context: &Context, span: &Span, stamp: &Stamp, race: &Race) {
        let Race { lanes, earlier, earlier_lane } = *race;
        self.report(context, (FindingKind::Race, stamp.place, Some(earlier.place)), lanes, |checking, lane| {
            let object = checking.checker.objects.around(context, span.address(lane));
            let thread = context.thread(lane);
            let rival = crate::execute::ThreadKey {
                block: earlier.epoch.block,
                warp: earlier.epoch.warp.into(),
                lane: earlier_lane,
            };
            let who = match rival {
                _ if rival == thread => "the same thread, which has not waited for it",
                _ if rival.block != thread.block => "a thread of another block",
                _ if rival.warp != thread.warp => "a thread of another warp",
                _ => "another thread of the same warp",
            };
            let (own, other) = (action_of(stamp), action_of(&earlier));
            let article = if other.starts_with('a') { "an" } else { "a" };
            let offset = span.offset(lane).wrapping_sub(object.bytes.start);
            let access = super::findings::sized(span.size, own);
            let summary = format!("{access} at byte {offset} of {object} races with {article} {other} by {who}");
            let draft = Draft { other: Some((rival, other)), ..Draft::new(summary, own).about(&object) };
            Draft { is_other_to_blame: earlier.writes() && !stamp.writes(), ..draft }
        });
    }

    /// Records the write of a `cp.async`, which nothing is ordered after until it is waited for.
    pub(super) fn begin_copy(&mut self, context: &mut Context, span: &Span) {
        let epoch = Epoch { time: UNFINISHED, ..self.block.order.now(self.warp) };
        let stamp = Stamp { epoch, place: self.place(), operation: Operation::Store, scope: None };
        let stamp = self.record(context, span, stamp, false, &|_, _| false);
        self.block.copies.push(PendingCopy { stamp, warp: self.warp, lane: span.first_lane(), age: 0 });
    }

    pub(super) fn commit_copies(&mut self, lanes: LaneMask) {
        let own = self.block.copies.iter_mut().filter(|copy| copy.warp == self.warp && lanes >> copy.lane & 1 != 0);
        own.for_each(|copy| copy.age += 1);
    }

    /// Finishes the copies of all but the `latest` groups, or all.
    pub(super) fn await_copies(&mut self, lanes: LaneMask, latest: Option<u32>) {
        let is_over =
            |copy: &mut PendingCopy| copy.warp == self.warp && lanes >> copy.lane & 1 != 0 && Some(copy.age) > latest;
        for copy in self.block.copies.extract_if(.., is_over) {
            self.block.shared.accesses.finish_copy(copy.stamp, self.block.order.now(self.warp));
        }
    }
}

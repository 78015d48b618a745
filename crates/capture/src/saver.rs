//! Making captures, as every back end does it.

use crate::{Draft, ResultSource};
use backend::{
    CallEvent, CapturePlan, CaptureTicket, ContextFinder, ContextRequest, HookContext, SavedLaunch,
};
use emulator::{Emulator, LaunchDescription, Lender};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::task::Waker;
use target::{Error, GridId, Origin, Result};

/// Saves the launches of one process that `simtdbg capture` asks for.
#[derive(Clone)]
pub struct Saver {
    plan: Arc<CapturePlan>,
    requests: mpsc::Sender<ContextRequest>,
    waker: Waker,
}

/// A [`Saver`]'s questions for the engine. Dropping it fails those that wait.
pub struct ContextRequests(mpsc::Receiver<ContextRequest>);

impl ContextRequests {
    /// For [`backend::CudaProcess::poll`], after the launches themselves have been reported.
    pub fn report(&self, context: &mut HookContext) {
        for request in self.0.try_iter() {
            context.report(CallEvent::Saving(request));
        }
    }
}

/// A capture that has been saved, and lacks only its results.
pub struct PendingCapture {
    plan: Arc<CapturePlan>,
    ticket: CaptureTicket,
    draft: Draft,
}

impl Saver {
    /// `waker` is the engine's.
    pub fn new(plan: Arc<CapturePlan>, waker: Waker) -> (Self, ContextRequests) {
        let (requests, receiver) = mpsc::channel();
        let saver = Self {
            plan,
            requests,
            waker,
        };
        (saver, ContextRequests(receiver))
    }

    /// Which launches it is for.
    pub fn plan(&self) -> &CapturePlan {
        &self.plan
    }

    /// Saves a launch that has not run, and for which the plan has given `ticket`. It waits for the
    /// engine, so it must be on another thread. A failure is told to the plan.
    pub fn save(
        &self,
        ticket: CaptureTicket,
        origin: Origin,
        launch: &LaunchDescription,
        lender: &dyn Lender,
    ) -> Option<PendingCapture> {
        let (reply, answer) = mpsc::channel();
        _ = self.requests.send(ContextRequest {
            origin,
            texts: launch.texts.clone(),
            reply,
        });
        self.waker.wake_by_ref();
        let ended = |_| Error::Failed("The process ended while its launch was saved.".into());
        let draft = answer.recv().map_err(ended);
        match draft.and_then(|context| Draft::gather(&ticket.path, launch, context, lender)) {
            Ok(draft) => {
                let plan = self.plan.clone();
                let pending = PendingCapture {
                    plan,
                    ticket,
                    draft,
                };
                pending.publish(false).then_some(pending)
            }
            Err(error) => {
                self.plan.publish(&ticket, || Err(error));
                None
            }
        }
    }
}

impl PendingCapture {
    /// Saves it again with its results, once the launch has ended well and before anything else
    /// changes its memory.
    pub fn finish(mut self, lender: &dyn Lender, source: ResultSource) {
        match self.draft.add_results(lender, source) {
            Ok(()) => self.publish(true),
            Err(error) => self.plan.publish(&self.ticket, || Err(error)),
        };
    }

    fn publish(&self, has_results: bool) -> bool {
        let saved = || SavedLaunch {
            has_results,
            warnings: self.draft.omissions().into(),
        };
        let save = || self.draft.save().map(|()| saved());
        self.plan.publish(&self.ticket, save)
    }
}

/// Saves a launch that is suspended on an emulator, as it was when it began. That also holds for
/// one on borrowed memory. Gives sentences about what was left out.
pub fn save_running(
    emulator: &Emulator,
    grid: GridId,
    find_context: ContextFinder,
    path: &Path,
) -> Result<Vec<String>> {
    let (launch, lender) = emulator.launch_at_start(grid)?;
    let draft = Draft::gather(path, &launch, find_context(&launch.texts), &*lender)?;
    draft.save()?;
    Ok(draft.omissions().into())
}

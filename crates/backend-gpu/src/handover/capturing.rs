//! Saving a launch around its run on the GPU, for `simtdbg capture`.

use super::memory::GpuMemory;
use super::stage::{KernelCall, Outcome, Refusal, Setting, Stage};
use backend::{CapturePlan, CaptureTicket};
use capture::{PendingCapture, ResultSource};
use target::Error;

/// A launch that has been saved, and is about to run on the GPU.
pub struct SavedCall {
    pending: PendingCapture,
    pub stream: u64,
}

impl SavedCall {
    /// The launch has ended well.
    pub fn add_results(self, stage: &Stage) {
        (self.pending).finish(&lender(stage, self.stream), ResultSource::Gpu)
    }
}

fn lender(stage: &Stage, stream: u64) -> GpuMemory {
    GpuMemory::new(stage.courier.clone(), stream).within_mappings_of(stage.pid)
}

/// Counts a launch, and says whether it is to be saved.
pub fn select(stage: &Stage, symbol: &str) -> Option<CaptureTicket> {
    stage.saver.as_ref()?.plan().select(symbol)
}

/// Records why a launch cannot be saved.
pub fn refuse(plan: &CapturePlan, ticket: &CaptureTicket, refusal: &Refusal) {
    if let Refusal::Always(reason) | Refusal::Now(reason) = refusal {
        plan.publish(ticket, || Err(Error::Failed(reason.clone())));
    }
}

/// The same for a kernel that a graph's plan leaves to the GPU.
pub fn refuse_node(stage: &Stage, outcome: &Outcome) {
    if let (Some(saver), Some(ticket), Err(refusal)) =
        (&stage.saver, select(stage, &outcome.symbol), &outcome.ran)
    {
        refuse(saver.plan(), &ticket, refusal);
    }
}

/// Saves a launch in the context that has been entered, given our `stream` or why there is none.
pub fn save(
    stage: &mut Stage,
    ticket: CaptureTicket,
    call: &KernelCall,
    setting: &Setting,
    stream: Result<u64, Refusal>,
) -> Option<SavedCall> {
    let prepared = stream.and_then(|stream| Ok((stage.launch_for(call, setting)?, stream)));
    let saver = stage.saver.as_ref()?;
    let (launch, stream) = prepared
        .inspect_err(|it| refuse(saver.plan(), &ticket, it))
        .ok()?;
    let mut description = stage.emulator.describe(&launch, true);
    // Pointers to functions are the GPU's, so they fit no place of the emulator's.
    description.code_address = None;
    let pending = saver.save(ticket, setting.origin, &description, &lender(stage, stream))?;
    Some(SavedCall { pending, stream })
}

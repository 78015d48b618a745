//! Serving the recorder's requests.

use super::GpuProcess;
use crate::call::OnReturn;
use backend::HookContext;
use shim::recorder::Request;
use target::{Result, Tid};

impl GpuProcess {
    /// For a thread whose launch may go to the GPU with code that the engine has not searched.
    fn before_unseen_launch(
        &mut self,
        context: &mut HookContext,
        tid: Tid,
        is_unseen: bool,
    ) -> Result<()> {
        let Some(mut joiner) = self.joiner(context).filter(|_| is_unseen) else {
            return Ok(());
        };
        joiner.note_unseen_code(true);
        joiner.before_launch(tid)
    }

    /// A thread has stopped at the recorder's hook.
    pub(super) fn serve_request(&mut self, context: &mut HookContext, tid: Tid) -> Result<()> {
        let registers = context.host.registers(tid)?;
        let [number, words @ ..] = [0, 1, 2, 3].map(|index| registers.argument(index));
        let Some((recording, request)) = self.recording.as_mut().zip(Request::from_number(number))
        else {
            return Ok(());
        };
        let cores = self.access.late.as_mut().map(|it| &mut it.cores);
        match (request, cores) {
            (Request::CoreAnnounced, Some(cores)) => {
                if let Some(site) = cores.expect(context, recording, tid, registers)? {
                    let returns = &mut self.deferred.returns;
                    returns.expect(context, tid, site, OnReturn::EndCore);
                }
                Ok(())
            }
            (Request::CoreWritten, Some(cores)) => {
                cores.take(context, recording, words[0], Some(words[1]))
            }
            (Request::CoreAbandoned, Some(cores)) => cores.take(context, recording, words[0], None),
            (Request::CoreFailed, Some(cores)) => {
                cores.end(context, recording, Some(words[0] as u32))
            }
            (Request::Returning, _) => (self.sticky_error).map_or(Ok(()), |error| {
                context.write(words[0], &error.to_le_bytes())
            }),
            (Request::Courier, _) => {
                context.host.set_free(tid);
                Ok(())
            }
            (Request::Offer, _) => {
                let needs_debugger = self.handovers.consider(context, recording, tid, words[0])?;
                self.before_unseen_launch(context, tid, needs_debugger)
            }
            // The GPU gives the program its error.
            (Request::Handover, _) if self.sticky_error.is_some() => Ok(()),
            (Request::Handover, _) => {
                self.handovers
                    .begin(context, recording, tid, words[0] as u32)
            }
            (Request::HandedBack, _) => {
                let needs_debugger = self.handovers.end(context, tid);
                self.before_unseen_launch(context, tid, needs_debugger)
            }
            // A joined GPU would stand still, and lend nothing. So the fault comes as a core.
            (Request::Exception, _)
                if self.handovers.borrows_memory() && self.access.link.obstacle.is_none() =>
            {
                Ok(())
            }
            (Request::Exception, _) => {
                (self.joiner(context)).map_or(Ok(()), |mut it| it.at_fault(words[0]))
            }
            _ => {
                recording.serve(context, tid, request, words)?;
                let is_unseen = request == Request::Kernel
                    && recording.latest_kernel().is_some_and(|symbol| {
                        !self.handovers.selection.includes(symbol)
                            && self.handovers.images.may_be_unseen(symbol)
                    });
                let awaits_launch = self.awaits_launch(&context.interests);
                match (request, self.joiner(context)) {
                    (Request::Drain, Some(mut joiner)) => joiner.consider_leaving(tid),
                    (Request::Kernel, Some(mut joiner)) => {
                        joiner.note_context(words[1]);
                        joiner.note_unseen_code(is_unseen);
                        joiner.before_launch(tid)?
                    }
                    (Request::Stack, Some(mut joiner)) if awaits_launch => {
                        joiner.before_launch(tid)?
                    }
                    _ => {}
                }
                Ok(())
            }
        }
    }
}

//! Telling the user of launches that were to be emulated and are not.

use super::stage::{Outcome, Refusal};
use backend::{CudaEvent, HookContext};
use std::collections::HashSet;

/// What has been said in one process.
#[derive(Default)]
pub struct Notices {
    said: HashSet<String>,
    /// The globs that some kernel has fitted.
    pub matched: HashSet<String>,
}

impl Notices {
    fn say_once(&mut self, context: &mut HookContext, text: String) {
        if self.said.insert(text.clone()) {
            context.warn(text);
        }
    }

    /// Says whether the GPU runs the kernel with breakpoints that the emulator has not seen to.
    pub fn tell(
        &mut self,
        context: &mut HookContext,
        outcome: &Outcome,
        is_asked_for: bool,
    ) -> bool {
        let name = debuginfo::demangle(&outcome.symbol);
        let name = debuginfo::without_signature(&name);
        let name = name
            .split_once('<')
            .map_or(name.into(), |(template, _)| format!("{template}<...>"));
        if outcome.is_edited && outcome.ran.is_err() {
            context.warn(format!(
                "The GPU runs {name} from its start, without your changes."
            ));
        }
        match &outcome.ran {
            Ok(Ok(())) | Err(Refusal::Unneeded) => false,
            // Most kernels of a library have no PTX, and no breakpoint either.
            Err(Refusal::Always(_)) if !is_asked_for => false,
            Ok(Err(error)) => {
                context.warn(format!(
                    "The results of {name} have not all reached the GPU. {error}"
                ));
                false
            }
            Err(Refusal::Faulted) => {
                let text = format!(
                    "The GPU now runs {name} itself, so that the program gets what it would have."
                );
                self.say_once(context, text);
                false
            }
            Err(Refusal::Always(reason) | Refusal::Now(reason)) => {
                self.say_once(
                    context,
                    format!("{name} cannot be emulated, and runs on the GPU. {reason}"),
                );
                context.report(CudaEvent::NotEmulated(Some(outcome.symbol.clone())));
                true
            }
        }
    }

    /// A graph runs on the GPU, whatever its kernels.
    pub fn tell_of_graph(&mut self, context: &mut HookContext, reason: &str) {
        self.say_once(
            context,
            format!("A graph runs on the GPU with none of its kernels emulated. {reason}"),
        );
        context.report(CudaEvent::NotEmulated(None));
        self.matched
            .extend(context.interests.emulated_kernels.iter().cloned());
    }

    pub fn tell_of_unmatched(&self, context: &mut HookContext) {
        let globs = context.interests.emulated_kernels.iter();
        for glob in globs.filter(|glob| !self.matched.contains(*glob)) {
            context.warn(format!(
                "Process {} has launched no kernel that fits \"{glob}\", so none was emulated.",
                context.pid
            ));
        }
    }
}

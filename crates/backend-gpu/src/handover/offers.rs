//! Deciding what is to become of a launch that the recorder offers.

use super::job::Task;
use super::original::Original;
use super::stage::{Arguments, KernelCall, Outcome};
use super::{Accepted, GraphState, Handovers, attributes, capturing};
use crate::recorder::Recording;
use backend::{HookContext, KernelLaunch};
use emulator_runtime::LaunchShape;
use shim::recorder::handover::{Answer, Offer};
use std::mem::offset_of;
use target::{Result, Tid};

impl Handovers {
    /// Answers the [`Offer`] at `address`. Says whether breakpoints may need the GPU's debugger.
    pub fn consider(
        &mut self,
        context: &mut HookContext,
        recording: &mut Recording,
        tid: Tid,
        address: u64,
    ) -> Result<bool> {
        let memory = context.host.memory(context.pid)?;
        let mut words = [0u64; size_of::<Offer>() / size_of::<u64>()];
        memory.read(address, bytemuck::cast_slice_mut(&mut words))?;
        drop(memory);
        let offer = Offer::from_words(words);
        let launch = recording.offered(context, tid);
        for (instance, clone) in recording.graph_clones().take_outdated() {
            self.forget_graph(instance);
            self.leftovers.graphs.push(clone);
        }
        let (origin, stream) = launch
            .as_ref()
            .map_or((None, 0), |it| (it.origin, it.stream));
        let task = match launch.map(|it| it.kernel) {
            _ if offer.handle == 0 && !self.leftovers.graphs.is_empty() => Task::Tidy,
            _ if offer.handle == 0 || self.refused.contains(&offer.handle) => return Ok(false),
            None => return Ok(false),
            Some(Some(launch)) => match self.task_for_kernel(context, &offer, &launch)? {
                Ok(Some(task)) => task,
                Ok(None) => return Ok(false),
                Err(outcome) => return Ok(self.tell(context, &outcome)),
            },
            Some(None) => match self.task_for_graph(recording, offer.handle) {
                Ok(Some(task)) => task,
                Ok(None) => return Ok(false),
                Err(reason) => {
                    self.notices.tell_of_graph(context, reason);
                    return Ok(true);
                }
            },
        };
        let answer = match task {
            Task::Survey(..) | Task::Tidy => Answer::AtOnce,
            Task::Kernel(..) | Task::Capture(..) | Task::Graph(_) => Answer::AfterStream,
        };
        let accepted = Accepted {
            is_graph: matches!(task, Task::Survey(..) | Task::Graph(_)),
            task: Some(task),
            handle: offer.handle,
            context: offer.context,
            origin,
        };
        self.accepted.insert(tid, accepted);
        let field = |offset: usize| address + offset as u64;
        context.write(field(offset_of!(Offer, stream)), &stream.to_le_bytes())?;
        context.write(field(offset_of!(Offer, answer)), &[answer as u8])?;
        Ok(false)
    }

    fn task_for_kernel(
        &mut self,
        context: &HookContext,
        offer: &Offer,
        launch: &KernelLaunch,
    ) -> Result<Result<Option<Task>, Outcome>> {
        let symbol = (launch.kernel.as_ref()).map_or(String::new(), |it| it.name.clone());
        self.note_match(&symbol);
        let mut call = KernelCall {
            handle: offer.handle,
            is_optional: !self.selection.asks_for(&symbol),
            symbol,
            shape: LaunchShape {
                grid: launch.grid_dim,
                block: launch.block_dim,
                dynamic_shared: offer.shared_size,
            },
            is_cooperative: offer.is_cooperative != 0,
            arguments: Arguments::Values(launch.parameters().map(Vec::from).collect()),
        };
        let attributes = attributes::read(context, offer.attributes, offer.attribute_count)?;
        let applied = attributes::apply(&mut call, &attributes);
        let original = Original {
            attributes,
            parameters: offer.parameters,
        };
        let plan = context.interests.captures;
        let ticket = plan.and_then(|plan| plan.select(&call.symbol));
        Ok(match (applied, plan.zip(ticket)) {
            (Ok(()), Some((_, ticket))) => Ok(Some(Task::Capture(call, original, ticket))),
            (Err(refusal), Some((plan, ticket))) => {
                capturing::refuse(plan, &ticket, &refusal);
                Ok(None)
            }
            _ if !self.selection.emulates(&call.symbol) => Ok(None),
            (Ok(()), None) => Ok(Some(Task::Kernel(call, original))),
            (Err(refusal), None) => Err(Outcome::refused(call.symbol, refusal)),
        })
    }

    /// The error is a sentence on why the graph's kernels cannot be emulated.
    fn task_for_graph(
        &mut self,
        recording: &mut Recording,
        instance: u64,
    ) -> Result<Option<Task>, &'static str> {
        let Some(clone) = recording.graph_clones().get(instance) else {
            return Err("It was instantiated before they were asked for, or cannot be cloned.");
        };
        match self.graphs.remove(&instance) {
            None => Ok(Some(Task::Survey(clone.graph, self.selection.clone()))),
            Some(GraphState::Planned(plan)) if !clone.is_changed => Ok(Some(Task::Graph(plan))),
            Some(state) => {
                let is_planned = matches!(state, GraphState::Planned(_));
                self.graphs.insert(instance, state);
                match is_planned {
                    true => Err("A node of its instance has been changed."),
                    false => Ok(None),
                }
            }
        }
    }
}

//! Joining one process's GPU through the Debugger API, and leaving it.

use crate::connection::{Connection, SharedGpu};
use crate::{GpuRun, driver, exit_handlers, joining};
use backend::{CudaEvent, HookContext};
use debugger_api::LaunchStacks;
use shim::recorder::cores::AGENT;
use std::rc::Rc;
use target::{DeviceObstacle, Error, ExceptionKind, LendingTerms, Result, Tid};

pub const EMULATES_INSTEAD: &str = "Kernels that have breakpoints run on the emulator.";

pub struct GpuLink {
    shared: Rc<GpuRun>,
    pub driver_stacks: LaunchStacks,
    pub connection: Option<Connection>,
    /// There has been a connection at some time.
    pub has_connected: bool,
    pub obstacle: Option<DeviceObstacle>,
    /// The process has a recorder that can hand launches over.
    pub can_emulate: bool,
}

impl GpuLink {
    pub(crate) fn new(shared: Rc<GpuRun>) -> Self {
        Self {
            shared,
            driver_stacks: LaunchStacks::Wanted,
            connection: None,
            has_connected: false,
            obstacle: None,
            can_emulate: false,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    pub fn gpu(&self) -> Option<SharedGpu> {
        Some(self.connection.as_ref()?.gpu.clone())
    }

    /// For a thread that is at the start of the first `cuInit`.
    pub fn start(&mut self, context: &mut HookContext, tid: Tid) -> Result<()> {
        let library = driver::library(context)
            .ok_or_else(|| Error::Failed("The CUDA driver is gone.".into()))?;
        let connector = &self.shared.connector;
        let started = connector.start(&mut *context.host.lend(tid)?, &library, self.driver_stacks);
        match started {
            Ok(gpu) => self.connect(context, gpu),
            Err(error) => {
                self.obstacle = Some(DeviceObstacle::Refused);
                self.warn_of_refusal(context, &error);
            }
        }
        Ok(())
    }

    /// Connects to a driver that has been initialised, and leaves its GPU suspended. The program
    /// runs for a moment, except for the `standing` thread.
    pub fn join(&mut self, context: &mut HookContext, standing: Option<Tid>) -> Result<()> {
        let terms = joining::terms(context, standing.is_some());
        let thread = standing.or(terms.attentive.first().copied());
        let Some((library, tid)) = driver::library(context).zip(thread) else {
            return Ok(());
        };
        let joined = self.shared.connector.attach(
            &mut *context.host.lend_on(tid, terms)?,
            &library,
            self.driver_stacks,
        );
        match joined {
            Ok(Some(gpu)) => {
                self.connect(context, gpu);
                context.report(CudaEvent::Joined);
            }
            Ok(None) => {}
            Err(error) => {
                let mut threads = joining::terms(context, false).attentive.into_iter();
                self.obstacle = Some(match threads.any(|it| joining::is_queueing(context, it)) {
                    true => DeviceObstacle::FullQueue,
                    false => DeviceObstacle::Refused,
                });
                self.warn_of_refusal(context, &error);
            }
        }
        Ok(())
    }

    fn warn_of_refusal(&self, context: &mut HookContext, error: &Error) {
        let remedy = match (self.obstacle, self.can_emulate) {
            (Some(DeviceObstacle::Refused), true) => EMULATES_INSTEAD,
            _ => "Only host code can be debugged.",
        };
        context.warn(format!("{error} {remedy}"));
    }

    fn connect(&mut self, context: &mut HookContext, gpu: SharedGpu) {
        context.report(CudaEvent::DeviceAdded {
            first_ordinal: 0,
            device: gpu.clone(),
        });
        self.connection = Some(Connection::new(gpu));
        self.has_connected = true;
        self.obstacle = None;
    }

    /// Returns the exception that the GPU stood at. The first thread makes the calls by default.
    pub fn leave(
        &mut self,
        context: &mut HookContext,
        caller: Option<Tid>,
        terms: LendingTerms,
    ) -> Result<Option<ExceptionKind>> {
        let caller = caller.or(context.host.threads(context.pid).first().copied());
        let Some((connection, tid)) = self.connection.take().zip(caller) else {
            return Ok(None);
        };
        let left = (connection.gpu.borrow_mut()).detach(&mut *context.host.lend_on(tid, terms)?);
        // The agent keeps the contexts that it has seen, but no longer hears of their ends. If the
        // program resets one, driver 580 crashes as it frees that again at exit.
        _ = exit_handlers::cancel(context, AGENT);
        left
    }
}

//! One launch with no program, and so with no context or stream, around it.

use crate::error::Error;
use crate::kernel::{LaunchShape, parameters_size};
use crate::ledger::LaunchAccounting;
use emulator::{Emulator, Kernel, Launch};
use std::io;
use std::sync::{Arc, mpsc};
use std::task::Waker;
use target::{ExceptionKind, Ledger};

/// A kernel that runs on a thread of its own, and is accounted for like a program's launch.
pub struct HostlessLaunch {
    accounting: Arc<LaunchAccounting>,
    outcome: mpsc::Receiver<Result<(), ExceptionKind>>,
}

impl HostlessLaunch {
    /// Starts `kernel`, whose end wakes `waker`. `shape` must have passed [`LaunchShape::check`],
    /// and each of `arguments` must have the size of its parameter.
    pub fn start(
        emulator: Emulator,
        kernel: &Kernel,
        shape: LaunchShape,
        arguments: &[Vec<u8>],
        waker: Waker,
    ) -> io::Result<Self> {
        let mut parameters = vec![0; parameters_size(kernel)];
        for (bytes, argument) in kernel.parameters().iter().zip(arguments) {
            parameters[bytes.clone()].copy_from_slice(argument);
        }
        Self::start_launch(emulator, shape.launch(kernel, parameters, false), waker)
    }

    /// The same for a launch that is complete.
    pub fn start_launch(emulator: Emulator, launch: Launch, waker: Waker) -> io::Result<Self> {
        let accounting = Arc::new(LaunchAccounting::default());
        accounting.note_queued(&launch.kernel);
        let (sender, outcome) = mpsc::channel();
        let runner = Arc::clone(&accounting);
        std::thread::Builder::new()
            .name("kernel".into())
            .spawn(move || {
                let _ = sender.send(runner.run(&emulator, launch));
                waker.wake();
            })?;
        Ok(Self {
            accounting,
            outcome,
        })
    }

    /// What has become of the launch so far.
    pub fn ledger(&self) -> Ledger {
        self.accounting.ledger()
    }

    /// How the kernel has ended, which is given once. `None` while it runs.
    pub fn take_outcome(&self) -> Option<target::Result<()>> {
        let explain = |kind| {
            let fault = || format!("The kernel failed: {}.", Error::for_exception(kind).text());
            target::Error::Failed(self.accounting.take_internal_error().unwrap_or_else(fault))
        };
        Some(self.outcome.try_recv().ok()?.map_err(explain))
    }
}

//! A saved launch, run again with no program.

mod comparison;
mod places;

use backend::{
    ContextFinder, Interests, LaunchContext, SharedDevice, StandaloneKernel, StandaloneLaunch,
};
use capture::Capture;
use emulator::{Emulator, Launch, Limit, Placement, chip};
use emulator_runtime::{HostlessLaunch, LaunchShape, MAX_STACK_SIZE, parameters_size};
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::task::Waker;
use target::{Error, GridId, Ledger, Result, without_controls};

/// All threads of a cooperative launch are in memory at once. An H100 holds a quarter of this.
const MAX_COOPERATIVE_THREADS: u64 = 1 << 20;

/// A capture, as a program.
pub struct CapturedKernel {
    capture: Arc<Capture>,
    compares: bool,
}

impl CapturedKernel {
    /// With `compares`, a run that is not checked ends by comparing its results with the file's.
    pub fn open(path: &Path, compares: bool) -> Result<Self> {
        let capture = Arc::new(Capture::open(path)?);
        Ok(Self { capture, compares })
    }

    /// Sentences about what the file lacks.
    pub fn omissions(&self) -> &[String] {
        self.capture.omissions()
    }
}

/// Gives a new emulator the capture's memory and module.
fn prepare(emulator: &Emulator, capture: &Arc<Capture>) -> Result<Launch> {
    let saved = capture.launch();
    let refusal = |reason: &str| {
        let path = capture.path().display();
        Error::Failed(format!("Cannot replay {path}. {reason}"))
    };
    emulator.borrow(capture.clone(), saved.code_address)?;
    emulator.set_limit(Limit::StackSize, saved.stack_size.min(MAX_STACK_SIZE));
    emulator.set_limit(Limit::HeapSize, saved.heap_size);
    let addresses: HashMap<*const ptx::Variable, u64> = (saved.variables.iter())
        .map(|it| {
            (
                &raw const saved.texts[it.text].variables[it.index],
                it.address,
            )
        })
        .collect();
    let module = emulator.load_placed(saved.texts.clone(), &mut |variable| {
        let address = addresses.get(&std::ptr::from_ref(variable));
        Some(address.map_or(Placement::Own, |&it| Placement::Lent(it)))
    });
    let module = module.map_err(|error| refusal(&format!("Its PTX does not link: {error}.")))?;
    let kernel = module.kernel(&saved.kernel);
    let kernel = kernel.ok_or_else(|| refusal("Its PTX lacks its kernel."))?;
    let shape = LaunchShape {
        grid: saved.grid,
        block: saved.block,
        dynamic_shared: saved.dynamic_shared_size.into(),
    };
    let room = chip::MAX_SHARED_PER_BLOCK.saturating_sub(kernel.static_shared_size());
    (shape.check(&kernel, room)).map_err(|it| refusal(&it.reason))?;
    let threads = saved.grid.count().saturating_mul(saved.block.count());
    if saved.is_cooperative && threads > MAX_COOPERATIVE_THREADS {
        return Err(refusal("It has too many threads for a cooperative launch."));
    }
    let parameters = saved.parameters.get(..parameters_size(&kernel));
    let parameters = parameters.ok_or_else(|| refusal("It lacks some of its parameters."))?;
    Ok(Launch {
        sub_allocations: saved.sub_allocations.clone(),
        ..shape.launch(&kernel, parameters.into(), saved.is_cooperative)
    })
}

impl StandaloneKernel for CapturedKernel {
    fn path(&self) -> &Path {
        self.capture.path()
    }

    fn kernel(&self) -> Option<&str> {
        Some(&self.capture.launch().kernel)
    }

    fn load(&self) -> Result<Arc<ptx::Module>> {
        Ok(prepare(&Emulator::default(), &self.capture)?.kernel.text())
    }

    fn context(&self) -> LaunchContext {
        self.capture.context()
    }

    fn start(
        &self,
        waker: Waker,
        interests: &Interests,
    ) -> Result<(Box<dyn StandaloneLaunch>, SharedDevice)> {
        let (emulator, device) = crate::debugged_emulator(waker.clone(), interests);
        let launch = prepare(&emulator, &self.capture)?;
        let launch = HostlessLaunch::start_launch(emulator.clone(), launch, waker.clone());
        let replay = Replay {
            emulator,
            launch: launch.map_err(no_thread)?,
            to_compare: (self.compares && !interests.checks).then(|| self.capture.clone()),
            verdict: None,
            waker,
        };
        Ok((Box::new(replay), device))
    }
}

fn no_thread(error: io::Error) -> Error {
    Error::Failed(format!("Cannot start a thread for the replay: {error}."))
}

struct Replay {
    emulator: Emulator,
    launch: HostlessLaunch,
    to_compare: Option<Arc<Capture>>,
    /// The comparison may run the kernel again, so it has a thread of its own.
    verdict: Option<mpsc::Receiver<Result<String>>>,
    waker: Waker,
}

impl Replay {
    fn begin_comparison(&mut self, capture: Arc<Capture>) -> Result<()> {
        let (sender, verdict) = mpsc::channel();
        let (emulator, waker) = (self.emulator.clone(), self.waker.clone());
        let compare = move || {
            let work = std::panic::AssertUnwindSafe(|| comparison::compare(&capture, &emulator));
            let bug = Error::Failed("Internal error in the comparison. Please report it.".into());
            _ = sender.send(std::panic::catch_unwind(work).unwrap_or(Err(bug)));
            waker.wake();
        };
        let thread = std::thread::Builder::new().name("comparison".into());
        thread.spawn(compare).map_err(no_thread)?;
        self.verdict = Some(verdict);
        Ok(())
    }
}

/// Even what a kernel prints is text from the file.
fn show(mut stream: impl Write, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    _ = stream.write_all(without_controls(&text).as_bytes());
    _ = stream.flush();
}

impl StandaloneLaunch for Replay {
    fn ledger(&self) -> Ledger {
        self.launch.ledger()
    }

    fn check_detach(&self) -> Result<()> {
        crate::refuse_to_detach()
    }

    fn capture(&self, grid: GridId, context: ContextFinder, path: &Path) -> Result<Vec<String>> {
        capture::save_running(&self.emulator, grid, context, path)
    }

    fn finish(&mut self) -> Option<Result<()>> {
        if let Some(verdict) = &self.verdict {
            let tell = |text| show(io::stderr(), format!("simtdbg: {text}\n").as_bytes());
            return Some(verdict.try_recv().ok()?.map(tell));
        }
        let outcome = self.launch.take_outcome()?;
        let output = self.emulator.take_output();
        show(io::stdout(), &output.stdout);
        show(io::stderr(), &output.stderr);
        match (outcome, self.to_compare.take()) {
            (Ok(()), Some(capture)) => self.begin_comparison(capture).err().map(Err),
            (outcome, _) => Some(outcome),
        }
    }
}

//! Accepts the threads of the programs that are served, and gives each a thread here.

use crate::call::{self, ThreadState};
use crate::library::ShimFiles;
use crate::link::{CallerLink, peer_of};
use crate::notice::{CallNotice, WantedNotices};
use crate::process::ProcessState;
use crate::standstill;
use crate::table::StubTable;
use crate::version::{self, CudaVersion};
use emulator::Emulator;
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use shim::protocol::SOCKET_NAME_SIZE;
use shim::stubs::{ENTRY_SIZE, STUB_SIZE};
use std::hash::{BuildHasher, RandomState};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{io, thread};
use target::{Error, Ledger, Pid, Result};

/// How long a process that calls before it is announced is kept waiting.
const ANNOUNCEMENT_WAIT: Duration = Duration::from_secs(5);
/// The pause after a failed accept, which most likely ran out of descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(10);

/// Serves the shim in every process of one run.
pub struct ShimServer {
    library: ShimFiles,
    address: SocketAddr,
    directory: Arc<Directory>,
    waker: Waker,
}

/// The processes to serve. `None` once the server is gone.
struct Directory {
    processes: Mutex<Option<FxHashMap<Pid, Weak<ProcessState>>>>,
    changed: Condvar,
}

impl ShimServer {
    /// Listens for the shim. `waker` is woken for each [`CallNotice`].
    pub fn start(waker: Waker) -> Result<Self> {
        Self::listen(waker).map_err(|error| {
            Error::Failed(format!(
                "Cannot set up the emulator's CUDA library: {error}."
            ))
        })
    }

    fn listen(waker: Waker) -> io::Result<Self> {
        let name = format!(
            "simtdbg-{:x}",
            RandomState::new().hash_one(std::process::id())
        );
        let name = format!("{name:-<SOCKET_NAME_SIZE$}");
        let address = SocketAddr::from_abstract_name(&name)?;
        let listener = UnixListener::bind_addr(&address)?;
        let library = ShimFiles::publish(name.as_bytes())?;
        let directory = Arc::new(Directory {
            processes: Mutex::new(Some(FxHashMap::default())),
            changed: Condvar::new(),
        });
        let listed = Arc::clone(&directory);
        thread::Builder::new()
            .name("CUDA server".into())
            .spawn(move || listed.accept_all(&listener))?;
        Ok(Self {
            library,
            address,
            directory,
            waker,
        })
    }

    /// What `LD_PRELOAD` must list for a program to be served.
    pub fn preloads(&self) -> String {
        self.library.preloads()
    }

    /// Whether the loader's name for an object is the shim's.
    pub fn is_shim(&self, name: &Path) -> bool {
        self.library.is_shim(name)
    }

    /// Whether the loader's name for an object is that of the empty library which is loaded as
    /// `libcuda.so`, so that this name also leads to the shim.
    pub fn is_alias(&self, name: &Path) -> bool {
        self.library.is_alias(name)
    }

    /// Starts to serve a process from `emulator`, which costs next to nothing until it calls CUDA.
    /// The process is new, or has called exec and its earlier runtime has been dropped. A forked
    /// child inherits what its `parent` has registered.
    pub fn serve(&self, pid: Pid, emulator: Emulator, parent: Option<&Runtime>) -> Runtime {
        let mut process = ProcessState::new(pid, emulator, self.waker.clone());
        if let Some(parent) = parent {
            process.inherit(&parent.process);
        }
        let process = Arc::new(process);
        process
            .emulator()
            .set_program_probe(standstill::probe(&process));
        if let Some(processes) = &mut *self.directory.processes.lock() {
            processes.retain(|_, process| process.strong_count() > 0);
            processes.insert(pid, Arc::downgrade(&process));
        }
        self.directory.changed.notify_all();
        Runtime { process }
    }

    /// Where, from the start of the shim, a function of this version of the runtime is to jump.
    /// `None` for a name that is not to be patched, and for a version that finds no slot. Every
    /// name to patch starts with `cuda` or `__cuda`.
    pub fn entry_offset(&self, function: &str, version: CudaVersion) -> Option<u64> {
        let index = StubTable::get().entry_in_shim(function, version::slot_of(version)?)?;
        Some(self.library.layout.entries + index * ENTRY_SIZE)
    }

    /// Where, from the start of the shim, a thread comes when its call cannot reach us.
    pub fn unserved_offset(&self) -> u64 {
        self.library.layout.unserved
    }

    /// The runtime or driver function whose stub covers this offset in the shim.
    pub fn stub_name(&self, offset: u64) -> Option<String> {
        let number = offset.checked_sub(self.library.layout.stubs)? / STUB_SIZE;
        let stub = StubTable::get().cuda_stubs().get(number as usize)?;
        Some(stub.entry_point.to_string())
    }
}

impl Drop for ShimServer {
    fn drop(&mut self) {
        *self.directory.processes.lock() = None;
        self.directory.changed.notify_all();
        // Wakes the thread that accepts, so that it ends.
        let _ = UnixStream::connect_addr(&self.address);
    }
}

impl Directory {
    fn accept_all(self: Arc<Self>, listener: &UnixListener) {
        while self.processes.lock().is_some() {
            let Ok((socket, _)) = listener.accept() else {
                thread::sleep(ACCEPT_RETRY);
                continue;
            };
            if let Some(pid) = peer_of(&socket) {
                let directory = Arc::clone(&self);
                // If no thread can be had, the socket closes and the call fails.
                let _ = thread::Builder::new()
                    .name("CUDA calls".into())
                    .spawn(move || directory.serve(pid, socket));
            }
        }
    }

    fn find(&self, pid: Pid) -> Option<Arc<ProcessState>> {
        let deadline = Instant::now() + ANNOUNCEMENT_WAIT;
        let mut processes = self.processes.lock();
        loop {
            let process = processes.as_ref()?.get(&pid).and_then(Weak::upgrade);
            if process.is_some()
                || self
                    .changed
                    .wait_until(&mut processes, deadline)
                    .timed_out()
            {
                return process;
            }
        }
    }

    fn serve(&self, pid: Pid, socket: UnixStream) -> Option<()> {
        let process = self.find(pid)?;
        let link = Arc::new(CallerLink::accept(socket).ok()?);
        process.adopt(&link);
        let mut thread = ThreadState::default();
        let mut next = link.first_call();
        while let Some(frame) = next {
            next = link.next_call(call::serve(&process, &link, &mut thread, frame));
        }
        Some(())
    }
}

/// The CUDA state of one process. Dropping it ends its kernels and threads.
pub struct Runtime {
    process: Arc<ProcessState>,
}

impl Runtime {
    /// The process's device.
    pub fn emulator(&self) -> &Emulator {
        self.process.emulator()
    }

    /// The oldest notice that has not been taken.
    pub fn next_notice(&self) -> Option<CallNotice> {
        self.process.notices.next()
    }

    /// Lets a thread's call go on without its notices being taken, as one that the debugger has
    /// made must. It has to be repeated until the call has returned.
    pub fn release_call(&self, tid: target::Tid) {
        self.process.notices.release(tid);
    }

    /// What has become of the process's launches so far.
    pub fn ledger(&self) -> Ledger {
        self.process.executor.accounting.ledger()
    }

    /// Has the process wait at its exit for as long as its kernels run.
    pub fn finish_kernels_at_exit(&self) {
        self.process
            .finishes_kernels_at_exit
            .store(true, Ordering::Relaxed);
    }

    /// Has `wrapper` run each launch, on the launch's own thread. Only the first request counts.
    pub fn wrap_launches(&self, wrapper: crate::ledger::LaunchWrapper) {
        _ = self.process.executor.accounting.wrapper.set(wrapper);
    }

    /// Chooses the notices that are given only on request. At first none is, even in a forked
    /// child.
    pub fn set_wanted(&self, wanted: WantedNotices) {
        *self.process.notices.wanted.lock() = wanted;
    }

    /// Asks for [`NoticeKind::Entered`](crate::NoticeKind) from the functions whose symbols
    /// `is_traced` selects. Only the first request counts.
    pub fn trace(&self, is_traced: impl Fn(&str) -> bool) {
        let selection = || {
            cuda_api::EntryPoint::all()
                .map(|function| is_traced(&function.to_string()))
                .collect()
        };
        self.process.notices.traced.get_or_init(selection);
    }

    /// The mangled name of a kernel, by its handle or the address of its host stub. It loads no
    /// code.
    pub fn kernel_name(&self, handle_or_host_stub: u64) -> Option<String> {
        if let Ok(function) = self.process.functions.get(handle_or_host_stub) {
            return Some(function.kernel.syntax().1.name.clone());
        }
        let (_, name) = self.process.registry.lock().symbol(handle_or_host_stub)?;
        self.process.executor.memory.text(name).ok()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.process.shut_down();
    }
}

//! Calling the program's driver from any thread of ours, through [`shim::recorder::handover`].

use backend::{HookContext, Object};
use files::SharedFile;
use memmap2::MmapRaw;
use parking_lot::{Mutex, MutexGuard};
use shim::recorder::handover::{Mailbox, OUTPUT_SIZE, SCRATCH_SIZE, Verdict};
use std::collections::HashMap;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::{Duration, Instant};
use target::{Error, Result};

/// The most data that one call can be given.
pub const MAX_TRANSFER: usize = SCRATCH_SIZE / 2;

/// The debugger's side of one process's mailbox.
pub struct Courier {
    file: SharedFile,
    mapping: MmapRaw,
    /// The driver's, by symbol.
    functions: HashMap<String, u64>,
    turn: Mutex<()>,
    /// The process is over, so nobody will answer.
    is_closed: AtomicBool,
    /// See [`Turn::run_on_gpu`].
    pub awaits_gpu: AtomicBool,
}

/// The sole use of the courier, for a few calls and their data.
pub struct Turn<'a> {
    courier: &'a Courier,
    patience: Option<Duration>,
    scratch_used: usize,
    _lock: MutexGuard<'a, ()>,
}

fn store(room: &[AtomicU8], data: &[u8]) {
    assert!(data.len() <= room.len());
    // SAFETY: it fits, and the program leaves the room alone until it is told of it.
    unsafe { std::ptr::copy(data.as_ptr(), room.as_ptr().cast_mut().cast(), data.len()) }
}

impl Courier {
    pub fn new(context: &HookContext) -> Result<Self> {
        let failure =
            |error| Error::Failed(format!("Cannot share memory with the program: {error}."));
        let file =
            SharedFile::new(c"simtdbg mailbox", size_of::<Mailbox>() as u64).map_err(failure)?;
        let functions = crate::driver::object(context)
            .into_iter()
            .flat_map(Object::cuda_functions);
        Ok(Self {
            mapping: MmapRaw::map_raw(&file.0).map_err(failure)?,
            file,
            functions: functions.map(|it| (it.name.clone(), it.address)).collect(),
            turn: Mutex::default(),
            is_closed: false.into(),
            awaits_gpu: false.into(),
        })
    }

    /// Where the program can open the mailbox.
    pub fn path(&self) -> String {
        self.file.path()
    }

    pub fn function(&self, symbol: &str) -> Result<u64> {
        let address = self.functions.get(symbol).copied();
        address.ok_or_else(|| Error::Failed(format!("The driver lacks {symbol}.")))
    }

    fn mailbox(&self) -> &Mailbox {
        // SAFETY: the mapping is aligned and large enough, and a mailbox is only atomic words.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    pub fn pass(&self, verdict: Verdict) {
        self.awaits_gpu
            .fetch_and(verdict != Verdict::Pending, Relaxed);
        self.mailbox().verdict.set(verdict as u32);
    }

    /// Has the program print this when it next waits for the GPU. As there, the end is kept.
    pub fn print(&self, output: &[u8]) {
        let kept = &output[output.len().saturating_sub(OUTPUT_SIZE)..];
        store(&self.mailbox().output, kept);
        (self.mailbox().output_length).store(kept.len() as u64, Release);
    }

    /// With `patience`, a call that takes longer fails, though it goes on in the program.
    pub fn turn(&self, patience: Option<Duration>) -> Result<Turn<'_>> {
        let turn = Turn {
            courier: self,
            patience,
            scratch_used: 0,
            _lock: self.turn.lock(),
        };
        turn.await_reply().map(|()| turn)
    }
}

impl Turn<'_> {
    fn await_reply(&self) -> Result<()> {
        let (mailbox, start) = (self.courier.mailbox(), Instant::now());
        while !mailbox
            .replies
            .await_change(mailbox.requests.get().wrapping_sub(1))
        {
            if self.courier.is_closed.load(Relaxed)
                || self.patience.is_some_and(|it| start.elapsed() > it)
            {
                return Err(Error::Failed("The driver does not answer.".into()));
            }
        }
        Ok(())
    }

    /// Has `launch` put the program's own work into a `stream`, and says whether that has ended
    /// well. Such work may stop or fault as any other, so the GPU may be suspended meanwhile.
    pub fn run_on_gpu(
        &mut self,
        stream: u64,
        launch: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<bool> {
        self.courier.awaits_gpu.store(true, Relaxed);
        let status = launch(self).and_then(|()| self.try_call("cuStreamSynchronize", &[stream]));
        let has_ended_well = status.map(|it| it.is_ok());
        // A fault may still be on its way to the engine.
        (self.courier.awaits_gpu).store(has_ended_well == Ok(false), Relaxed);
        has_ended_well
    }

    fn scratch_address(&self) -> u64 {
        self.courier.mailbox().address.load(Relaxed) + offset_of!(Mailbox, scratch) as u64
    }

    /// The program's address of `size` bytes that last as long as the turn.
    pub fn reserve(&mut self, size: usize) -> u64 {
        let start = self.scratch_used;
        self.scratch_used += size.next_multiple_of(size_of::<u64>());
        assert!(self.scratch_used <= SCRATCH_SIZE);
        self.scratch_address() + start as u64
    }

    fn room(&self, address: u64) -> &[AtomicU8] {
        &self.courier.mailbox().scratch[(address - self.scratch_address()) as usize..]
    }

    /// The same, for a copy of `data`.
    pub fn put(&mut self, data: &[u8]) -> u64 {
        let address = self.reserve(data.len());
        store(self.room(address), data);
        address
    }

    /// The same for a C string.
    pub fn put_text(&mut self, text: &str) -> u64 {
        self.put(&[text.as_bytes(), &[0]].concat())
    }

    /// Reads such bytes back.
    pub fn get(&self, address: u64, data: &mut [u8]) {
        let room = &self.room(address)[..data.len()];
        // SAFETY: the sizes agree, and the call that has written the bytes has returned.
        unsafe { std::ptr::copy(room.as_ptr().cast(), data.as_mut_ptr(), data.len()) }
    }

    /// Calls a function of the driver. The inner error is its own.
    pub fn try_call(&mut self, symbol: &str, arguments: &[u64]) -> Result<Result<()>> {
        let mailbox = self.courier.mailbox();
        (mailbox.function).store(self.courier.function(symbol)?, Relaxed);
        (mailbox.words.iter().zip(arguments)).for_each(|(word, &it)| word.store(it, Relaxed));
        mailbox.requests.set(mailbox.requests.get().wrapping_add(1));
        self.await_reply()?;
        Ok(match mailbox.words[0].load(Relaxed) as u32 {
            0 => Ok(()),
            status => Err(Error::Failed(format!(
                "{symbol} has failed with error {status}."
            ))),
        })
    }

    pub fn call(&mut self, symbol: &str, arguments: &[u64]) -> Result<()> {
        self.try_call(symbol, arguments)?
    }

    /// For a function that has a pointer to its result, of at most `N` words, between these
    /// arguments.
    fn try_for<const N: usize>(
        &mut self,
        symbol: &str,
        before: &[u64],
        after: &[u64],
    ) -> Result<Result<[u64; N]>> {
        let mut answer = [0u64; N];
        let place = self.put(bytemuck::cast_slice(&answer));
        let outcome = self.try_call(symbol, &[before, &[place], after].concat())?;
        self.get(place, bytemuck::cast_slice_mut(&mut answer));
        Ok(outcome.map(|()| answer))
    }

    /// For one whose first parameter is that pointer.
    pub fn try_ask<const N: usize>(
        &mut self,
        symbol: &str,
        rest: &[u64],
    ) -> Result<Result<[u64; N]>> {
        self.try_for(symbol, &[], rest)
    }

    /// The same for one word, where a failure is an error.
    pub fn ask(&mut self, symbol: &str, rest: &[u64]) -> Result<u64> {
        self.try_ask(symbol, rest)?.map(|[word]| word)
    }

    /// For one whose last parameter is that pointer.
    pub fn try_ask_last<const N: usize>(
        &mut self,
        symbol: &str,
        first: &[u64],
    ) -> Result<Result<[u64; N]>> {
        self.try_for(symbol, first, &[])
    }

    /// The same, where a failure is an error.
    pub fn ask_last<const N: usize>(&mut self, symbol: &str, first: &[u64]) -> Result<[u64; N]> {
        self.try_ask_last(symbol, first)?
    }
}

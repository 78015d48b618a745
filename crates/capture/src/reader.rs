//! An open capture. Nothing in the file is trusted until it has been checked here.

use crate::format::{self, BLOCK_SIZE, damaged};
use crate::index::{Block, Index};
use crate::ranges::holder;
use crate::{MAX_MEMORY, ResultSource};
use backend::LaunchContext;
use emulator::{LaunchDescription, Lender, PlacedVariable, PoolUse, SubAllocations, Texture};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use target::{Dim3, Error, Result};

const ADDRESS_LIMIT: u64 = 1 << 57;
/// The limit on the sum of the allocations, stored or not. The emulator has a table for each.
const MAX_ALLOCATED: u64 = 1 << 40;
const CACHED_BLOCKS: usize = 16;

/// A saved launch. As a [`Lender`], it has the memory with which the launch began.
pub struct Capture {
    path: PathBuf,
    file: File,
    data_start: u64,
    index: Index,
    launch: LaunchDescription,
    /// The stored ranges by address, each with its offset among the blocks' bytes.
    pieces: Vec<(Range<u64>, u64)>,
    /// Latest first.
    cache: Mutex<VecDeque<(Block, Arc<Vec<u8>>)>>,
}

fn cannot_read(path: &Path, error: io::Error) -> Error {
    Error::Failed(format!("Cannot read {}: {error}.", path.display()))
}

fn require(holds: bool, complaint: &str) -> io::Result<()> {
    holds.then_some(()).ok_or_else(|| damaged(complaint))
}

/// The bytes in `ranges`, which must be valid, sorted and disjoint.
fn total_size<'a>(ranges: impl IntoIterator<Item = &'a Range<u64>>) -> io::Result<u64> {
    let (mut total, mut from) = (0, 0);
    for &Range { start, end } in ranges {
        let is_valid = from <= start && start < end && end <= ADDRESS_LIMIT;
        require(is_valid, "a range of addresses is wrong")?;
        total += end - start;
        from = end;
    }
    Ok(total)
}

/// Checks the memory, and gives [`Capture::pieces`].
fn pieces(index: &Index, data_size: u64) -> io::Result<Vec<(Range<u64>, u64)>> {
    let memory = &index.memory;
    let mut sorted = Vec::from_iter(&memory.stored);
    sorted.sort_by_key(|it| it.start);
    let size = total_size(sorted)?;
    let is_within_limits = size <= MAX_MEMORY
        && total_size(&memory.allocations)?.max(total_size(&memory.objects)?) <= MAX_ALLOCATED;
    require(is_within_limits, "it has too much memory")?;
    let results = index.results.iter().map(|it| &it.blocks);
    for blocks in results.chain([&index.before]) {
        let is_valid = |it: &Block| {
            u64::from(it.size) <= data_size.saturating_sub(it.offset).min(2 * BLOCK_SIZE)
                && it.size > 0
        };
        let are_all_there = blocks.len() as u64 == size.div_ceil(BLOCK_SIZE);
        require(
            are_all_there && blocks.iter().all(is_valid),
            "a block is missing",
        )?;
    }
    let mut textures = memory.textures.values();
    require(textures.all(|it| it.is_valid()), "a texture is wrong")?;
    let place = |offset: &mut u64, range: &Range<u64>| {
        let next = *offset + (range.end - range.start);
        Some((range.clone(), std::mem::replace(offset, next)))
    };
    let mut pieces = Vec::from_iter(memory.stored.iter().scan(0, place));
    pieces.sort_by_key(|(range, _)| range.start);
    Ok(pieces)
}

fn describe(index: &Index) -> io::Result<LaunchDescription> {
    let launch = &index.launch;
    let mut texts = Vec::new();
    // The variables that have no address yet, last first, by their text and name.
    let mut unplaced = FxHashMap::<_, Vec<usize>>::default();
    for (number, text) in launch.texts.iter().enumerate() {
        let module = ptx::parse(text.text.as_bytes(), Some(&text.name)).map_err(damaged)?;
        for (index, variable) in module.variables.iter().enumerate().rev() {
            if matches!(
                variable.space,
                ptx::StateSpace::Global | ptx::StateSpace::Const
            ) {
                let key = (number, variable.name.clone());
                unplaced.entry(key).or_default().push(index);
            }
        }
        texts.push(Arc::new(module));
    }
    let mut variables = Vec::new();
    for stored in &launch.variables {
        let (text, address) = (stored.text, stored.address);
        let key = (text, stored.name.clone());
        let index = unplaced.get_mut(&key).and_then(Vec::pop);
        let index = index.ok_or_else(|| damaged("its PTX lacks a variable"))?;
        let size = texts[text].variables[index].size;
        require(
            address < ADDRESS_LIMIT && size <= MAX_ALLOCATED,
            "a variable is wrong",
        )?;
        variables.push(PlacedVariable {
            text,
            index,
            address,
        });
    }
    let mut sub_allocations = SubAllocations::default();
    for (bytes, usage) in index.memory.pools.iter().map(|it| it.restored()) {
        total_size([&bytes])?;
        if let PoolUse::Freed(whole) = &usage {
            total_size([whole])?;
        }
        sub_allocations.set(bytes, Some(usage));
    }
    let [grid, block] = [launch.grid, launch.block].map(|[x, y, z]| Dim3::new(x, y, z));
    Ok(LaunchDescription {
        kernel: launch.kernel.clone(),
        texts,
        code_address: launch.code_address,
        variables,
        grid,
        block,
        dynamic_shared_size: launch.dynamic_shared_size,
        is_cooperative: launch.is_cooperative,
        parameters: launch.parameters.clone(),
        stack_size: launch.stack_size,
        heap_size: launch.heap_size,
        sub_allocations,
    })
}

impl Capture {
    /// Checks the whole file, and reads all but its memory.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let file = File::open(path)?;
            let (index, data) = format::read(&file)?;
            Ok(Self {
                path: path.into(),
                file,
                data_start: data.start,
                pieces: pieces(&index, data.end - data.start)?,
                launch: describe(&index)?,
                index,
                cache: Mutex::default(),
            })
        };
        open().map_err(|error| cannot_read(path, error))
    }

    /// The file's name, as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The launch, which has yet to be checked against its kernel.
    pub fn launch(&self) -> &LaunchDescription {
        &self.launch
    }

    /// Its sources, and the stack that made it.
    pub fn context(&self) -> LaunchContext {
        self.index.context.restored()
    }

    /// The allocations, sub-allocations and variables that it can reach, by address.
    pub fn objects(&self) -> &[Range<u64>] {
        &self.index.memory.objects
    }

    /// Sentences about what the file lacks.
    pub fn omissions(&self) -> &[String] {
        &self.index.memory.omissions
    }

    /// `None` if the launch was not seen to end well.
    pub fn result_source(&self) -> Option<ResultSource> {
        Some(self.index.results.as_ref()?.source)
    }

    /// Reads memory as the launch has left it.
    pub fn read_result(&self, address: u64, data: &mut [u8]) -> Result<()> {
        let results = self.index.results.as_ref();
        let results = results.ok_or(Error::NotCaptured(address))?;
        self.read_from(&results.blocks, address, data)
    }

    fn block(&self, block: Block) -> io::Result<Arc<Vec<u8>>> {
        if let Some((_, bytes)) = self.cache.lock().iter().find(|it| it.0 == block) {
            return Ok(bytes.clone());
        }
        let bytes = format::read_block(&self.file, self.data_start, block);
        let bytes = Arc::new(bytes.map_err(damaged)?);
        let mut cache = self.cache.lock();
        cache.push_front((block, bytes.clone()));
        cache.truncate(CACHED_BLOCKS);
        Ok(bytes)
    }

    fn read_from(&self, blocks: &[Block], mut address: u64, mut data: &mut [u8]) -> Result<()> {
        let failure = |error| cannot_read(&self.path, error);
        while !data.is_empty() {
            let next = self.pieces.partition_point(|it| it.0.end <= address);
            let piece = self.pieces.get(next).filter(|it| it.0.start <= address);
            let (range, offset) = piece.ok_or(Error::NotCaptured(address))?;
            let offset = offset + (address - range.start);
            let block = self.block(blocks[(offset / BLOCK_SIZE) as usize]);
            let block = block.map_err(failure)?;
            let start = offset % BLOCK_SIZE;
            let size = (BLOCK_SIZE - start).min(range.end - address);
            let (part, rest) = data.split_at_mut(data.len().min(size as usize));
            let bytes = block.get(start as usize..start as usize + part.len());
            part.copy_from_slice(bytes.ok_or_else(|| failure(damaged("a block is short")))?);
            address += part.len() as u64;
            data = rest;
        }
        Ok(())
    }
}

impl Lender for Capture {
    fn allocation_at(&self, address: u64) -> Result<Option<Range<u64>>> {
        Ok(holder(&self.index.memory.allocations, address).cloned())
    }

    fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        self.read_from(&self.index.before, address, data)
    }

    fn texture(&self, handle: u64) -> Result<Option<Texture>> {
        let textures = &self.index.memory.textures;
        Ok(textures.get(&handle).map(|it| it.restored()))
    }

    fn extents(&self) -> Vec<Range<u64>> {
        self.index.memory.allocations.clone()
    }
}

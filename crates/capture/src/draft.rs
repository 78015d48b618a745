//! A capture that is being made.

use crate::format::{self, BLOCK_SIZE};
use crate::index::{Block, Index, StoredContext, StoredLaunch, StoredResults, Text, Variable};
use crate::ranges::{holder, steps};
use crate::{ResultSource, gather};
use backend::LaunchContext;
use emulator::{LaunchDescription, Lender, PlacedVariable};
use files::{Content, Output};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use target::{Error, Result};

/// A capture whose memory is in a file with no name, from where it can be saved more than once.
pub struct Draft {
    path: PathBuf,
    index: Index,
    data: File,
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::Failed(format!("Cannot write {}: {error}.", path.display()))
}

/// Cuts a stream of bytes into blocks, at the end of a file.
struct BlockWriter<'a> {
    file: &'a File,
    /// A block that equals the one in its place here is not stored again.
    earlier: &'a [Block],
    blocks: Vec<Block>,
    pending: Vec<u8>,
}

impl<'a> BlockWriter<'a> {
    fn new(file: &'a File, earlier: &'a [Block]) -> Self {
        Self {
            file,
            earlier,
            blocks: Vec::new(),
            pending: Vec::new(),
        }
    }

    fn add(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let room = BLOCK_SIZE as usize - self.pending.len();
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            self.pending.extend_from_slice(part);
            bytes = rest;
            if part.len() == room {
                self.end_block()?;
            }
        }
        Ok(())
    }

    fn end_block(&mut self) -> io::Result<()> {
        let block = match self.earlier.get(self.blocks.len()) {
            Some(&same) if format::read_block(self.file, 0, same)? == self.pending => same,
            _ => {
                let frame = format::compress(&self.pending)?;
                let offset = self.file.metadata()?.len();
                self.file.write_all(&frame)?;
                let size = frame.len() as u32;
                Block { offset, size }
            }
        };
        self.blocks.push(block);
        self.pending.clear();
        Ok(())
    }

    fn finish(mut self) -> io::Result<Vec<Block>> {
        if !self.pending.is_empty() {
            self.end_block()?;
        }
        Ok(self.blocks)
    }
}

impl Draft {
    /// Copies all that a launch can reach of `lender`'s memory, for a capture at `path`.
    pub fn gather(
        path: &Path,
        launch: &LaunchDescription,
        context: LaunchContext,
        lender: &dyn Lender,
    ) -> Result<Self> {
        let failure = |error| cannot_write(path, error);
        // The temporary folder may be in memory, and too small.
        let folder = std::path::absolute(path).map_err(failure)?;
        let data = tempfile::tempfile_in(folder.parent().unwrap_or(&folder));
        let data = data.or_else(|_| tempfile::tempfile()).map_err(failure)?;
        let mut writer = BlockWriter::new(&data, &[]);
        let mut memory = gather::gather(launch, &context.allocations, lender, &mut |it| {
            writer.add(it).map_err(failure)
        })?;
        memory.omissions.extend_from_slice(&context.warnings);
        let index = Index {
            launch: stored(launch),
            memory,
            before: writer.finish().map_err(failure)?,
            results: None,
            context: StoredContext::new(context),
        };
        let path = path.into();
        Ok(Self { path, index, data })
    }

    /// Reads the same memory again, once the launch has run to its end.
    pub fn add_results(&mut self, lender: &dyn Lender, source: ResultSource) -> Result<()> {
        let failure = |error| cannot_write(&self.path, error);
        let layout = &self.index.memory;
        let mut writer = BlockWriter::new(&self.data, &self.index.before);
        for range in &layout.stored {
            let mut start = range.start;
            while start < range.end {
                let allocation = holder(&layout.allocations, start);
                let end = allocation.map_or(range.end, |it| it.end.min(range.end));
                for step in steps(start..end, BLOCK_SIZE) {
                    let mut data = vec![0; (step.end - step.start) as usize];
                    if let Err(error) = lender.read(step.start, &mut data)
                        // What the kernel has freed is stored as zeros, and never compared.
                        && lender.allocation_at(step.start)?.is_some()
                    {
                        return Err(error);
                    }
                    writer.add(&data).map_err(failure)?;
                }
                start = end;
            }
        }
        let blocks = writer.finish().map_err(failure)?;
        self.index.results = Some(StoredResults { source, blocks });
        Ok(())
    }

    /// Sentences about what the file lacks.
    pub fn omissions(&self) -> &[String] {
        &self.index.memory.omissions
    }

    /// Writes the file, which takes the place of an earlier one all at once.
    pub fn save(&self) -> Result<()> {
        let write = || {
            let mut output = Output::reserve(&self.path, Content::Capture)?;
            format::write(&mut output, &self.index, &self.data)?;
            output.publish()
        };
        write().map_err(|error| cannot_write(&self.path, error))
    }
}

fn stored(launch: &LaunchDescription) -> StoredLaunch {
    let texts = launch.texts.iter().map(|it| Text {
        name: it.name.clone(),
        text: it.text.clone(),
    });
    let variable = |it: &PlacedVariable| Variable {
        text: it.text,
        name: launch.texts[it.text].variables[it.index].name.clone(),
        address: it.address,
    };
    let [grid, block] = [launch.grid, launch.block].map(|it| [it.x, it.y, it.z]);
    StoredLaunch {
        kernel: launch.kernel.clone(),
        texts: texts.collect(),
        code_address: launch.code_address,
        variables: launch.variables.iter().map(variable).collect(),
        grid,
        block,
        dynamic_shared_size: launch.dynamic_shared_size,
        is_cooperative: launch.is_cooperative,
        parameters: launch.parameters.clone(),
        stack_size: launch.stack_size,
        heap_size: launch.heap_size,
    }
}

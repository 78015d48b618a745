//! Source lines with the inlining that `-lineinfo` records beside them.

use crate::Line;
use crate::lines::{self, Files, LineTable, Row};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Default)]
pub struct SourceLines {
    pub lines: LineTable,
    pub inlined: Vec<InlinedCopy>,
    /// The innermost copy of each stretch of inlined code, by address.
    innermost: Vec<(Range<u64>, usize)>,
}

pub struct InlinedCopy {
    pub linkage_name: Arc<str>,
    pub called_at: Option<Line>,
    pub ranges: Vec<Range<u64>>,
    /// The copy that the call is in, which comes earlier.
    parent: Option<usize>,
}

/// What tells one inlined copy from another in a routine.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call {
    pub callee: Arc<str>,
    pub parent: Option<usize>,
    pub file: u32,
    pub line: u32,
    /// Differs between the calls of one line, where that is known.
    pub discriminator: usize,
}

/// Copies that are nested deeper count as part of their parent.
pub const MAX_INLINE_DEPTH: usize = 1024;

#[derive(Default)]
pub struct Builder {
    pub files: Files,
    rows: Vec<Row>,
    result: SourceLines,
    copies: FxHashMap<Call, usize>,
}

impl Builder {
    pub fn start_routine(&mut self) {
        self.copies.clear();
    }

    /// The copy that `call` makes. A new one starts at `address`, where the call's line then has a statement.
    pub fn copy(&mut self, call: Call, address: u64) -> usize {
        *self.copies.entry(call).or_insert_with_key(|call| {
            self.rows.push(Row::statement(address..address, call.file, call.line));
            self.result.inlined.push(InlinedCopy {
                linkage_name: call.callee.clone(),
                called_at: lines::line_in(&self.files, call.file.into(), call.line.into()),
                ranges: Vec::new(),
                parent: call.parent,
            });
            self.result.inlined.len() - 1
        })
    }

    pub fn push(&mut self, row: Row, copy: Option<usize>) {
        let range = row.range.clone();
        self.rows.push(row);
        let mut next = copy.filter(|_| !range.is_empty());
        self.result.innermost.extend(next.map(|copy| (range.clone(), copy)));
        for _ in 0..MAX_INLINE_DEPTH {
            let Some(copy) = next.map(|copy| &mut self.result.inlined[copy]) else { break };
            match copy.ranges.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => copy.ranges.push(range.clone()),
            }
            next = copy.parent;
        }
    }

    pub fn finish(mut self) -> SourceLines {
        self.result.innermost.sort_by_key(|(range, _)| range.start);
        SourceLines { lines: LineTable::new(self.files, self.rows), ..self.result }
    }
}

impl SourceLines {
    /// From the innermost outwards.
    pub fn copies_at(&self, address: u64) -> impl Iterator<Item = &InlinedCopy> {
        let before = &self.innermost[..self.innermost.partition_point(|(range, _)| range.start <= address)];
        let innermost =
            before.last().filter(|(range, _)| range.contains(&address)).map(|(_, copy)| &self.inlined[*copy]);
        std::iter::successors(innermost, |copy| Some(&self.inlined[copy.parent?])).take(MAX_INLINE_DEPTH)
    }
}

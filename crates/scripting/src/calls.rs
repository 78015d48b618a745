//! What the debugger asks of Python. `python/gdb/_server.py` has a function for each.

use crate::catalog::{TypeNumber, WireValue};
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Call<'a> {
    RunCode {
        code: &'a str,
    },
    RunFile {
        path: &'a Path,
    },
    AutoLoad {
        /// The script's file, or its name if `code` is given.
        path: &'a Path,
        code: Option<&'a str>,
        objfile: &'a Path,
    },
    SetObjfiles {
        paths: &'a [String],
    },
    Stopped {
        hits: &'a [u32],
        signal: Option<&'a str>,
    },
    Resumed {},
    Ended {
        status: Option<i32>,
    },
    ThreadStarted {
        thread: (u32, i32, i32),
    },
    MemoryChanged {
        address: u64,
        length: usize,
    },
    RegisterChanged {},
    BeforePrompt {},
    Exiting {
        status: i32,
    },
    RunPosted {},
    Invoke {
        name: &'a str,
        text: &'a str,
        is_typed: bool,
    },
    Complete {
        name: &'a str,
        text: &'a str,
        word: &'a str,
    },
    RunFunction {
        name: &'a str,
        arguments: Vec<WireValue>,
    },
    ShouldStop {
        number: u32,
    },
    ListEntries {
        kind: &'a str,
        text: &'a str,
    },
    SwitchEntries {
        kind: &'a str,
        text: &'a str,
        is_on: bool,
    },
    PrintValue {
        value: WireValue,
        with_auto_loaded: bool,
        limit: Option<usize>,
        depth: usize,
    },
    NameType {
        ty: TypeNumber,
    },
    RunXmethod {
        object: WireValue,
        name: &'a str,
        arguments: Vec<WireValue>,
        with_auto_loaded: bool,
        is_dry: bool,
    },
}

impl Call<'_> {
    /// Whether it runs only printers and xmethods. Those are not expected to change which printers
    /// there are, nor to take long.
    pub fn only_shows(&self) -> bool {
        matches!(
            self,
            Self::PrintValue { .. } | Self::NameType { .. } | Self::RunXmethod { .. }
        )
    }
}

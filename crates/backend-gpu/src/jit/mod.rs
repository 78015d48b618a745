//! Having the driver compile the program's PTX with debug information.
//!
//! The call gets a copy of its options, with one more, in memory of our own. What the driver writes
//! there is copied back. If it then fails, it is made again as the program made it, so that the
//! program sees only errors of its own.

mod options;
mod texts;

use crate::call::{Alteration, Deferred, HookedCall, OnReturn};
use crate::driver;
use arch::WORD_SIZE;
use backend::HookContext;
use cuda_api::{Function, Parameter, Role};
use options::CopiedOptions;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use target::{HostRegisters, Result, Tid};
use texts::{CompiledTexts, Input};

/// From `CUjitInputType`.
const INPUT_PTX: u32 = 1;
/// What is called in place of a function that takes no options.
const LOAD_WITH_OPTIONS: &str = "cuModuleLoadDataEx";

/// How a call is to be made with our options.
#[derive(Default)]
pub struct Attempt {
    /// What [`LOAD_WITH_OPTIONS`] is given in place of a file's name.
    text: Option<Arc<str>>,
}

/// A call that uses our options, until it returns.
pub enum CompilationEnd {
    Attempt {
        call: Box<HookedCall>,
        options: CopiedOptions,
    },
    LinkerCall {
        linker: u64,
        options: CopiedOptions,
        is_last: bool,
    },
}

/// The compilations of one process.
#[derive(Default)]
pub struct Compilations {
    pub texts: CompiledTexts,
    /// The threads that are in a call with our options.
    attempting: HashSet<Tid>,
    /// The threads that are about to make a failed call again.
    repeating: HashSet<Tid>,
    /// A linker uses its options for as long as it lives.
    linkers: HashMap<u64, CopiedOptions>,
}

impl Compilations {
    /// Whether a failure in this thread may be of our making.
    pub fn is_attempting(&self, tid: Tid) -> bool {
        self.attempting.contains(&tid)
    }

    /// The same for any thread.
    pub fn has_attempts(&self) -> bool {
        !self.attempting.is_empty()
    }

    /// For a function that loads a module, or one of the linker's.
    pub fn begin(
        &mut self,
        context: &mut HookContext,
        deferred: &mut Deferred,
        call: HookedCall,
    ) -> Result<()> {
        if self.repeating.remove(&call.tid) || self.is_attempting(call.tid) {
            return Ok(());
        }
        let mut remember_input = || self.texts.remember(context, Input::of(call)?);
        match call.role() {
            Role::LoadModule => {
                if let Some(text) = remember_input() {
                    let needs_text = call.argument(Parameter::Path).is_some() && !has_options(call);
                    let text = needs_text.then_some(text);
                    deferred.alter(call, Alteration::CompileForDebugging(Attempt { text }));
                }
            }
            Role::CreateLinker => {
                deferred.alter(call, Alteration::CompileForDebugging(Attempt::default()));
            }
            _ if call.argument(Parameter::InputType).map(|it| it as u32) == Some(INPUT_PTX) => {
                remember_input();
            }
            _ => {}
        }
        let linker = call.argument(Parameter::Linker);
        let Some((linker, options)) = linker.and_then(|it| self.linkers.remove_entry(&it)) else {
            return Ok(());
        };
        let ending = CompilationEnd::LinkerCall {
            linker,
            options,
            is_last: call.role() == Role::DestroyLinker,
        };
        deferred.on_return(context, call, OnReturn::EndCompilation(ending))
    }

    /// Gives the call our options.
    pub fn attempt(
        &mut self,
        context: &mut HookContext,
        deferred: &mut Deferred,
        call: HookedCall,
        attempt: Attempt,
    ) -> Result<()> {
        let callee = if has_options(call) {
            let function = call.entry_point.map(|it| it.function);
            function.zip(Some(call.registers.pc()))
        } else {
            Function::named(LOAD_WITH_OPTIONS).zip(driver::symbol(context, LOAD_WITH_OPTIONS))
        };
        // The driver will refuse bad arguments itself.
        let Some(((function, address), own)) = callee.zip(options::read(context, call)) else {
            return Ok(());
        };
        let own_count = own.len();
        let all = options::with_debug_info(own);
        let values = all.iter().flat_map(|(_, value)| value.to_le_bytes());
        let mut bytes: Vec<u8> = values
            .chain(all.iter().flat_map(|(key, _)| key.to_le_bytes()))
            .collect();
        let text_offset = bytes.len() as u64;
        bytes.extend(
            attempt
                .text
                .as_deref()
                .unwrap_or_default()
                .bytes()
                .chain([0]),
        );
        let block = match context.host.map_memory(call.tid, bytes.len() as u64) {
            Ok(block) => block,
            Err(error) => {
                context.warn(format!("This PTX gets no debug information. {error}"));
                return Ok(());
            }
        };
        context.write(block.start, &bytes)?;

        let count = all.len() as u64;
        let arguments = [
            (Parameter::OptionCount, count),
            (Parameter::OptionValues, block.start),
            (Parameter::OptionKeys, block.start + WORD_SIZE * count),
        ];
        let arguments = arguments.into_iter().chain(
            attempt
                .text
                .map(|_| (Parameter::Image, block.start + text_offset)),
        );
        let registers = arguments.filter_map(|(parameter, value)| {
            Some((
                HostRegisters::ARGUMENTS[function.position(parameter)?],
                value,
            ))
        });
        context.set_registers(call.tid, registers.chain([(HostRegisters::PC, address)]))?;
        self.attempting.insert(call.tid);

        let values = all
            .iter()
            .take(own_count)
            .map(|(_, value)| *value)
            .collect();
        let options = CopiedOptions {
            block,
            original: call.argument(Parameter::OptionValues).unwrap_or(0),
            values,
        };
        let ending = CompilationEnd::Attempt {
            call: Box::new(call),
            options,
        };
        deferred.on_return(context, call, OnReturn::EndCompilation(ending))
    }

    /// The call has returned.
    pub fn end(
        &mut self,
        context: &mut HookContext,
        tid: Tid,
        ending: CompilationEnd,
        has_succeeded: bool,
    ) -> Result<()> {
        let (mut options, linker) = match ending {
            CompilationEnd::Attempt { call, options } if !has_succeeded => {
                self.attempting.remove(&tid);
                _ = context.host.unmap_memory(tid, options.block);
                self.repeating.insert(tid);
                return context.set_registers(tid, call.registers.known());
            }
            CompilationEnd::Attempt { call, options } => {
                self.attempting.remove(&tid);
                let linker = call
                    .argument(Parameter::HandleOut)
                    .filter(|_| call.role() == Role::CreateLinker)
                    .and_then(|handle_at| context.read_word(handle_at));
                (options, linker)
            }
            CompilationEnd::LinkerCall {
                linker,
                options,
                is_last,
            } => (options, (!is_last).then_some(linker)),
        };
        options.copy_outputs(context);
        match linker {
            Some(linker) => _ = self.linkers.insert(linker, options),
            None => _ = context.host.unmap_memory(tid, options.block),
        }
        Ok(())
    }
}

fn has_options(call: HookedCall) -> bool {
    call.argument(Parameter::OptionCount).is_some()
}

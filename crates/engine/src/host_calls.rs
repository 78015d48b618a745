//! The x86-64 calling convention: calls into the program, and the values that functions return.

use crate::{Engine, FrameContext, HostThread, Result};
use debuginfo::{BaseOffset, Encoding, FrameState, MAX_TYPE_DEPTH, Type, TypeKind};
use expr::Value;
use host::{Argument, Returned};
use std::sync::atomic::Ordering;
use target::{Address, Bytes, HostRegisters, Memory, Space};

/// Which register file each eight bytes of a value travel in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Class {
    Integer,
    Float,
}

/// `None` for a value that travels in memory.
fn classify(ty: &Type) -> Option<Vec<Class>> {
    let size = ty.size().filter(|&size| size <= 16)?;
    let mut classes = vec![Class::Float; size.div_ceil(8) as usize];
    mark_integers(ty, 0, &mut classes, 0)?;
    Some(classes)
}

fn mark_integers(ty: &Type, offset: u64, classes: &mut [Class], depth: usize) -> Option<()> {
    let inner = Some(depth + 1).filter(|&depth| depth < MAX_TYPE_DEPTH)?;
    match ty.plain() {
        TypeKind::Base { encoding: Encoding::Float | Encoding::Complex | Encoding::Bfloat16, .. } => {}
        TypeKind::Array { element, count } => {
            for index in 0..count.unwrap_or(0).min(16) {
                mark_integers(element, offset + index * element.size()?, classes, inner)?;
            }
        }
        TypeKind::Record(record) => {
            // An object that needs destroying has to have an address.
            if record.methods.iter().any(|method| method.name.starts_with('~')) {
                return None;
            }
            for base in &record.bases {
                let BaseOffset::Fixed(at) = base.offset else { return None };
                mark_integers(&base.ty, offset.checked_add(at)?, classes, inner)?;
            }
            for member in &record.members {
                if member.name.as_ref().is_some_and(|name| name.starts_with("_vptr")) {
                    return None;
                }
                mark_integers(&member.ty, offset.checked_add(member.bit_offset / 8)?, classes, inner)?;
            }
        }
        _ => {
            let words = ty.size()?.div_ceil(8) as usize;
            classes.iter_mut().skip(offset as usize / 8).take(words).for_each(|class| *class = Class::Integer);
        }
    }
    Some(())
}

fn is_x87(ty: &Type) -> bool {
    matches!(ty.plain(), TypeKind::Base { name, .. } if name == "long double")
}

/// The bytes of a value that a function has returned in registers.
fn gather(ty: &Type, classes: &[Class], returned: Returned) -> Bytes {
    let (mut integers, mut floats) = (returned.integers.into_iter(), returned.floats.into_iter());
    let words = classes.iter().flat_map(|class| if *class == Class::Integer { integers.next() } else { floats.next() });
    Bytes::known(words.flat_map(u64::to_le_bytes).take(ty.size().unwrap_or(0) as usize).collect::<Vec<_>>())
}

fn unsupported(what: &str) -> expr::Error {
    expr::Error::Invalid(format!("Cannot call a function that {what}."))
}

impl Engine {
    /// What a function of this result type has just returned.
    pub(crate) fn host_return_value(&self, thread: HostThread, ty: &Type) -> Result<Value> {
        let register = |number| self.tracer.borrow().register(thread.tid, number).map(Bytes::known);
        let word = |number| register(number).map(|bytes| bytes.to_u64().unwrap_or(0));
        let bytes = match classify(ty) {
            _ if is_x87(ty) => {
                let mut bytes = register(HostRegisters::ST0)?;
                bytes.data.resize(16, 0);
                bytes
            }
            None => return Ok(Value::at(ty.clone(), Address::new(Space::Host, word(HostRegisters::RAX)?))),
            Some(classes) => {
                let integers = [word(HostRegisters::RAX)?, word(HostRegisters::RDX)?];
                let floats = [word(HostRegisters::XMM0)?, word(HostRegisters::XMM0 + 1)?];
                gather(ty, &classes, Returned { integers, floats })
            }
        };
        Ok(Value::from_bytes(ty.clone(), bytes, Space::Host))
    }

    pub(crate) fn call_function(
        &self,
        thread: HostThread,
        function: u64,
        arguments: &[Value],
        result: &Type,
        context: &FrameContext,
    ) -> expr::Result<Bytes> {
        if is_x87(result) || arguments.iter().any(|argument| is_x87(argument.ty())) {
            return Err(unsupported("takes or returns a long double"));
        }
        let object = self.processes.get(&thread.pid).and_then(|process| process.object_at(function));
        let object = object.ok_or_else(|| unsupported("is not host code"))?;
        let call = |function, arguments: &[Argument]| {
            let interrupted = || self.interrupt.swap(false, Ordering::Relaxed);
            self.tracer.borrow_mut().call(thread.tid, function, arguments, &interrupted)
        };
        let is_indirect = object.image.symbol_at(function).is_some_and(|symbol| symbol.is_indirect);
        let function = if is_indirect { call(function, &[])?.integers[0] } else { function };

        let (size, classes) = (result.size().unwrap_or(0) as usize, classify(result));
        let is_in_memory = classes.is_none() && size > 0;
        let mut passed = Vec::from_iter(is_in_memory.then(|| Argument::Buffer(vec![0; size])));
        for argument in arguments {
            passed.extend(pass(argument, context)?);
        }
        let returned = call(function, &passed)?;
        if is_in_memory {
            let mut data = vec![0; size];
            self.tracer.borrow().memory(thread.pid)?.read(returned.integers[0], &mut data)?;
            return Ok(Bytes::known(data));
        }
        Ok(gather(result, &classes.unwrap_or_default(), returned))
    }
}

fn pass(argument: &Value, context: &FrameContext) -> expr::Result<Vec<Argument>> {
    let ty = argument.ty();
    let word = |bytes: &Bytes, index: usize| {
        bytes.slice(index * 8..bytes.data.len().min(index * 8 + 8)).to_u64().map_err(expr::Error::Missing)
    };
    match (ty.plain(), argument.address()) {
        (TypeKind::Array { .. } | TypeKind::Function { .. }, Some(address)) => {
            Ok(vec![Argument::Integer(address.offset)])
        }
        (TypeKind::Array { .. }, None) => Ok(vec![Argument::Buffer(argument.bytes(context)?.data)]),
        (TypeKind::Base { encoding: Encoding::Signed | Encoding::SignedChar, size: ..=8, .. }, _) => {
            Ok(vec![Argument::Integer(argument.to_i64(context)? as u64)])
        }
        (TypeKind::Reference { .. }, Some(address)) => {
            Ok(vec![Argument::Integer(word(&context.read(address, 8)?, 0)?)])
        }
        _ => {
            let classes = classify(ty).ok_or_else(|| unsupported("takes a large object by value"))?;
            let bytes = argument.bytes(context)?;
            let in_register = |(index, class)| {
                word(&bytes, index).map(if class == Class::Integer { Argument::Integer } else { Argument::Float })
            };
            classes.into_iter().enumerate().map(in_register).collect()
        }
    }
}

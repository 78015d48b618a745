//! Turns each instruction into a closure over its decoded operands. A file holds one family of instructions.

mod async_copy;
mod atomic;
mod bits;
mod compare;
mod control;
mod convert;
mod float;
mod integer;
mod load_store;
mod lowering;
mod maps;
mod matrix;
mod modifiers;
mod moves;
mod printf;
mod special;
mod synchronize;
mod system_calls;
mod texture;
mod video;

use crate::execute::{Action, Flag, Flow, fault};
use crate::program::{Code, FunctionId, Op, Program, ranks};
use lowering::Lowering;
use target::ExceptionKind;

/// Why an instruction cannot run, as a clause. It matters only if the instruction is reached.
type Unsupported = std::borrow::Cow<'static, str>;
type Decoded<T> = Result<T, Unsupported>;
type Lowered = Decoded<Action>;

fn unsupported<T>(reason: impl Into<Unsupported>) -> Decoded<T> {
    Err(reason.into())
}

fn lower_instruction(l: &mut Lowering) -> Lowered {
    let is_float = l.modifiers.has_float_type();
    match l.opcode {
        "add" | "sub" | "mul" | "mad" | "div" | "abs" | "neg" | "min" | "max" if is_float => float::arithmetic(l),
        "fma" | "rcp" | "sqrt" | "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" | "copysign" => float::arithmetic(l),
        "testp" => float::test(l),
        "add" | "sub" | "mul" | "mad" | "div" | "rem" | "abs" | "neg" | "min" | "max" => integer::arithmetic(l),
        "addc" | "subc" | "madc" => integer::with_carry(l),
        "mul24" | "mad24" => integer::multiply_24(l),
        "sad" => integer::absolute_difference(l),
        "dp4a" | "dp2a" => integer::dot_product(l),
        "and" | "or" | "xor" | "not" | "cnot" => bits::logic(l),
        "lop3" => bits::lookup(l),
        "shl" | "shr" => bits::shift(l),
        "shf" => bits::funnel_shift(l),
        "popc" | "clz" | "brev" | "bfind" => bits::scan(l),
        "bfe" | "bfi" | "bmsk" | "szext" | "fns" => bits::field(l),
        "prmt" => bits::permute(l),
        "setp" | "set" => compare::set(l),
        "selp" | "slct" => compare::select(l),
        "cvt" => convert::convert(l),
        "mov" => moves::mov(l),
        "cvta" => moves::convert_address(l),
        "isspacep" => moves::test_space(l),
        "alloca" | "stacksave" | "stackrestore" => moves::stack(l),
        "ld" | "ldu" => load_store::load(l),
        "st" => load_store::store(l),
        "prefetch" | "prefetchu" | "applypriority" | "discard" | "createpolicy" | "pmevent" => load_store::hint(l),
        "griddepcontrol" | "setmaxnreg" => load_store::hint(l),
        "atom" | "red" => atomic::atomic(l),
        "bra" | "brx" => control::branch(l),
        "call" => control::call(l),
        "ret" | "exit" | "trap" | "brkpt" | "nanosleep" => control::simple(l),
        "bar" | "barrier" => synchronize::barrier(l),
        "membar" | "fence" => synchronize::fence(l),
        "shfl" => synchronize::shuffle(l),
        "vote" => synchronize::vote(l),
        "match" => synchronize::match_values(l),
        "redux" => synchronize::reduce(l),
        "elect" => synchronize::elect(l),
        "activemask" => synchronize::active_mask(l),
        "tex" | "tld4" => texture::fetch(l),
        "suld" | "sust" => texture::surface(l),
        "txq" | "suq" => texture::query(l),
        "cp" => async_copy::copy(l),
        "mbarrier" => async_copy::mbarrier(l),
        "mma" | "wmma" => matrix::multiply(l),
        "ldmatrix" | "stmatrix" | "movmatrix" => matrix::move_tiles(l),
        opcode if video::is_video(opcode) => video::video(l),
        _ => unsupported("the emulator does not have it"),
    }
}

pub fn lower(program: &Program, function: FunctionId) -> Code {
    let (module, syntax) = (&program.text_of(function).syntax, program.syntax(function));
    let mut lowering = Lowering::new(program, function);
    let ranks = ranks(syntax);
    let mut ops = Vec::with_capacity(ranks.len());
    for (instruction, &rank) in syntax.instructions.iter().zip(&ranks) {
        let guard = lowering.begin(instruction);
        let action = guard.clone().and_then(|_| lower_instruction(&mut lowering)).and_then(|main| lowering.end(main));
        let action = action.unwrap_or_else(|reason| {
            let detail = format!("'{}' at {}:{}: {reason}", instruction.mnemonic, module.name, instruction.line);
            lowering.unsupported.push(detail.clone());
            Box::new(move |context, _| context.fail(fault(ExceptionKind::UnsupportedInstruction, detail.clone())))
        });
        ops.push(Op::new(action, guard.unwrap_or(Flag::TRUE), rank));
    }
    ops.push(Op::new(Box::new(|_, _| Flow::Return), Flag::TRUE, ranks[ops.len()]));
    lowering.into_code(ops)
}

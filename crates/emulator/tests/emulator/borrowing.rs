//! Launches on memory that another device has.

use crate::harness::text;
use emulator::{Emulator, Launch, Lender, Placement, Results, Retreat, Texture};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use target::{Dim3, Error, ExceptionKind, Result};

/// It starts off any cache line, and has 40 GB.
const ALLOCATION: Range<u64> = 0x7f00_0000_0028..0x7f0a_0000_0028;
const UNREADABLE: u64 = ALLOCATION.start + (1 << 35);

/// Each word holds the low half of its address.
#[derive(Default)]
struct Gpu {
    bytes_read: AtomicUsize,
}

impl Lender for Gpu {
    fn allocation_at(&self, address: u64) -> Result<Option<Range<u64>>> {
        Ok(ALLOCATION.contains(&address).then_some(ALLOCATION))
    }

    fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        if (address..address + data.len() as u64).contains(&UNREADABLE) {
            return Err(Error::Failed("The bus is down.".into()));
        }
        self.bytes_read.fetch_add(data.len(), Relaxed);
        for (word, at) in data.chunks_mut(4).zip((address..).step_by(4)) {
            word.copy_from_slice(&(at as u32).to_le_bytes());
        }
        Ok(())
    }

    fn texture(&self, _: u64) -> Result<Option<Texture>> {
        Ok(None)
    }
}

/// The output is at the allocation's start. The variable `lent` is 4 KiB into that.
fn attempt(
    gpu: &Arc<Gpu>,
    declarations: &str,
    body: &str,
    blocks: u32,
) -> Result<Results, Retreat> {
    let emulator = Emulator::default();
    let mut place = |variable: &ptx::Variable| match &*variable.name {
        "lent" => Some(Placement::Lent(ALLOCATION.start + 4096)),
        _ => Some(Placement::Own),
    };
    let module = emulator.load_placed(vec![text(declarations, body)], &mut place);
    let launch = launch(&module.unwrap(), blocks);
    emulator.attempt(launch, gpu.clone(), false).outcome
}

fn launch(module: &emulator::Module, blocks: u32) -> Launch {
    Launch {
        kernel: module.kernel("test").unwrap(),
        grid: Dim3::new(blocks, 1, 1),
        block: Dim3::new(32, 1, 1),
        dynamic_shared_size: 0,
        parameters: ALLOCATION.start.to_le_bytes().into(),
        is_cooperative: false,
        sub_allocations: Default::default(),
        origin: 0,
    }
}

/// The address and the value of each word that has been written.
fn written(results: &Results) -> Vec<(u64, u32)> {
    let words = results.changes.iter().flat_map(|change| {
        let offsets = change.written.iter().flat_map(|run| run.clone().step_by(4));
        let word = |at: usize| u32::from_le_bytes(*change.data[at..].first_chunk().unwrap());
        offsets.map(move |at| (change.address + at as u64, word(at)))
    });
    words.collect()
}

#[test]
fn only_what_is_touched_is_read_and_only_what_is_written_comes_back() {
    let gpu = Arc::default();
    let body = "mad.wide.u32 %d0, %t, 8, %out; add.u64 %d0, %d0, 0x100000000;
        ld.global.u32 %r0, [%d0]; atom.global.add.u32 %r1, [%d0 + 4], 1;";
    let results = attempt(&gpu, "", body, 1024).unwrap();
    let words = (ALLOCATION.start..).step_by(4).take(1 << 16);
    let copied = words.clone().map(|at| (at, at as u32));
    let raised = (words.skip(1).step_by(2)).map(|at| (at + (1 << 32), at as u32 + 1));
    assert!(written(&results).into_iter().eq(copied.chain(raised)));
    assert!(gpu.bytes_read.load(Relaxed) < 700 << 10);
}

#[test]
fn a_lent_variable_has_the_lenders_value_and_not_its_first() {
    for space in ["global", "const"] {
        let declaration = format!(".{space} .u32 lent[2] = {{1, 2}};");
        let body = format!("ld.{space}.u32 %r0, [lent + 4];");
        let results = attempt(&Arc::default(), &declaration, &body, 1).unwrap();
        assert_eq!(written(&results)[0], (ALLOCATION.start, 0x28 + 4096 + 4));
    }
}

#[test]
fn a_launch_that_cannot_be_trusted_is_given_up() {
    let retreat = |declarations, body| {
        attempt(&Arc::default(), declarations, body, 1)
            .err()
            .unwrap()
    };
    let reason = |declarations, body| match retreat(declarations, body) {
        Retreat::Unable(reason) => reason,
        other => panic!("{other:?}"),
    };
    let wild = "ld.global.u32 %r0, [%out - 4];";
    assert_eq!(
        retreat("", wild),
        Retreat::Faulted(ExceptionKind::IllegalAddress)
    );
    let unreadable = "add.u64 %d0, %out, 0x800000000; ld.global.u32 %r0, [%d0];";
    assert_eq!(
        reason("", unreadable),
        "its memory cannot be read (The bus is down)"
    );
    let function = ".func callee() { ret; }";
    let stores = "mov.u64 %d0, callee; st.global.u64 [%out + 1024], %d0;";
    assert!(reason(function, stores).contains("stores the address of a function"));
    let calls = "ld.global.u64 %d0, [%out]; type: .callprototype ()_ (); call %d0, type;";
    assert!(reason(function, calls).contains("calls through a pointer"));
    let waits =
        "again: ld.volatile.global.u32 %r0, [%out]; setp.ne.u32 %p0, %r0, 1; @%p0 bra again;";
    assert!(reason("", waits).contains("seems to wait"));
}

#[test]
fn a_store_of_plain_bits_is_of_a_float_only_if_one_was_computed() {
    let body = "cvt.rn.f32.u32 %r4, %t; add.f32 %r4, %r4, 1.5; add.u32 %r2, %t, 0x3f000001;
        st.global.v2.b32 [%out + 1024], {%r4, %r2};
        st.local.b32 [copy], %r4; ld.local.b32 %r3, [copy]; st.global.b32 [%out + 1032], %r3;
        st.global.b32 [%out + 1036], %r4; st.global.b32 [%out + 1036], %r2;";
    let body = format!(".local .b32 copy; {body}");
    let emulator = Emulator::default();
    emulator.borrow(Arc::new(Gpu::default()), None).unwrap();
    let module = emulator.load(vec![text("", &body)], &mut |_| None);
    let types = emulator.run_for_types(launch(&module.unwrap(), 1));
    let found = [1024, 1028, 1032, 1036].map(|at| types.float_at(ALLOCATION.start + at));
    let float = Some(ptx::decode::DataType::F32);
    assert_eq!(found, [float, None, float, None]);
}

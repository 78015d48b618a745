//! Gathering a launch from made-up memory, and reading files that are whole, broken or odd.

use capture::{Capture, Draft, ResultSource};
use emulator::{LaunchDescription, Lender, PlacedVariable, PoolUse, SubAllocations, Texture};
use proptest::prelude::*;
use serde_json::Value;
use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;
use target::{Dim3, Error, Result};

const BASE: u64 = 0x7f00_0000_0000;
const FIRST: Range<u64> = BASE..BASE + 16;
const SECOND: Range<u64> = BASE + 0x200..BASE + 0x210;
const UNREACHED: Range<u64> = BASE + 0x400..BASE + 0x410;
const VARIABLE: Range<u64> = BASE + 0x600..BASE + 0x608;
const POOL: Range<u64> = BASE + (1 << 32)..BASE + (11 << 32);
const TENSOR: Range<u64> = POOL.start + (5 << 30)..POOL.start + (5 << 30) + 4096;
const NEIGHBOUR: Range<u64> = TENSOR.end..TENSOR.end + (4 << 30);
const HUGE: Range<u64> = BASE + (12 << 32)..BASE + (15 << 32);

/// Its words are 0 unless they are listed.
struct Gpu(BTreeMap<u64, u64>);

impl Lender for Gpu {
    fn allocation_at(&self, address: u64) -> Result<Option<Range<u64>>> {
        let all = [FIRST, SECOND, UNREACHED, VARIABLE, POOL, HUGE];
        Ok(all.into_iter().find(|it| it.contains(&address)))
    }

    fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        data.fill(0);
        for (at, word) in self.0.range(address..address + data.len() as u64) {
            data[(at - address) as usize..][..8].copy_from_slice(&word.to_le_bytes());
        }
        Ok(())
    }

    fn texture(&self, _: u64) -> Result<Option<Texture>> {
        Ok(None)
    }
}

/// The variable points to the end of the first node, and the two nodes to each other. The second
/// also points to the tensor.
fn gpu(in_tensor: u64) -> Gpu {
    Gpu(BTreeMap::from([
        (VARIABLE.start, FIRST.end),
        (FIRST.start, SECOND.start + 8),
        (SECOND.start, FIRST.start),
        (SECOND.start + 8, TENSOR.start),
        (TENSOR.start, in_tensor),
        (NEIGHBOUR.start, UNREACHED.start),
    ]))
}

/// The bytes of a capture whose kernel has one parameter, and changes the tensor from 5 to 6.
fn saved(parameter: u64) -> Vec<u8> {
    let text = ".version 8.0 .target sm_90 .address_size 64
        .global .u64 head; .entry walk(.param .u64 p) { ret; }";
    let module = ptx::parse(text.as_bytes(), None).unwrap();
    let index = module.global_named("head").unwrap() as usize;
    let mut sub_allocations = SubAllocations::default();
    sub_allocations.set(POOL, Some(PoolUse::Unused));
    sub_allocations.set(TENSOR, Some(PoolUse::Live));
    sub_allocations.set(NEIGHBOUR, Some(PoolUse::Live));
    let launch = LaunchDescription {
        kernel: "walk".into(),
        texts: vec![module.into()],
        code_address: None,
        variables: vec![PlacedVariable {
            text: 0,
            index,
            address: VARIABLE.start,
        }],
        grid: Dim3::new(2, 3, 4),
        block: Dim3::new(32, 1, 1),
        dynamic_shared_size: 0,
        is_cooperative: false,
        parameters: parameter.to_le_bytes().into(),
        stack_size: 1024,
        heap_size: 0,
        sub_allocations,
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("walk.cap");
    let mut draft = Draft::gather(&path, &launch, Default::default(), &gpu(5)).unwrap();
    draft.add_results(&gpu(6), ResultSource::Gpu).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    draft.save().unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::read(path).unwrap()
}

static SAVED: LazyLock<Vec<u8>> = LazyLock::new(|| saved(0));

fn open(bytes: &[u8]) -> Result<Capture> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Capture::open(file.path())
}

fn word(read: impl Fn(&mut [u8]) -> Result<()>) -> Result<u64> {
    let mut bytes = [0; 8];
    read(&mut bytes).map(|()| u64::from_le_bytes(bytes))
}

#[test]
fn it_holds_what_pointers_lead_to_and_only_a_little_of_a_pool() {
    let capture = open(&SAVED).unwrap();
    assert_eq!(capture.objects(), [FIRST, SECOND, VARIABLE, TENSOR]);
    assert_eq!(capture.launch().grid, Dim3::new(2, 3, 4));
    let before = |address| word(|it| capture.read(address, it));
    assert_eq!(before(TENSOR.start), Ok(5));
    assert_eq!(word(|it| capture.read_result(TENSOR.start, it)), Ok(6));
    assert_eq!(capture.allocation_at(UNREACHED.start), Ok(None));

    assert_eq!(before(NEIGHBOUR.start), Ok(UNREACHED.start));
    let far = NEIGHBOUR.start + (1 << 20);
    assert_eq!(before(far), Err(Error::NotCaptured(far)));
    assert_eq!(capture.allocation_at(far), Ok(Some(POOL)));
    let pools = &capture.launch().sub_allocations;
    assert_eq!(pools.live_at(far), Some(NEIGHBOUR));
}

#[test]
fn what_is_over_the_limit_is_left_out_and_said_to_be() {
    let capture = open(&saved(HUGE.start)).unwrap();
    let before = |address| word(|it| capture.read(address, it));
    assert_eq!(before(HUGE.start), Err(Error::NotCaptured(HUGE.start)));
    assert_eq!(before(TENSOR.start), Ok(5));
    assert!(capture.omissions()[0].contains("at most 8 GiB"));
}

#[test]
fn every_cut_and_every_changed_byte_is_refused() {
    let complaint = |bytes: &[u8]| open(bytes).err().unwrap().to_string();
    for at in 0..SAVED.len() {
        assert!(complaint(&SAVED[..at]).contains("is cut short"), "{at}");
        let mut changed = SAVED.clone();
        changed[at] ^= 2;
        let expected: &[&str] = match at {
            0..8 => &["is not a capture"],
            8..12 => &["Use a newer simtdbg"],
            16..32 => &["is cut short", "is damaged"],
            _ => &["is damaged"],
        };
        let complaint = complaint(&changed);
        assert!(expected.iter().any(|it| complaint.contains(it)), "{at}");
    }
}

/// The saved file with another index, and a checksum that fits it.
fn with_index(change: impl FnOnce(&mut Value)) -> Vec<u8> {
    let index_size = u64::from_le_bytes(*SAVED[16..].first_chunk().unwrap());
    let (index, data) = SAVED[32..].split_at(index_size as usize);
    let mut index = serde_json::from_slice(&zstd::decode_all(index).unwrap()).unwrap();
    change(&mut index);
    let index = zstd::encode_all(index.to_string().as_bytes(), 1).unwrap();
    let sizes = [index.len(), data.len()].map(|it| (it as u64).to_le_bytes());
    let checked = [sizes.as_flattened(), &index, data].concat();
    let checksum = crc32fast::hash(&checked).to_le_bytes();
    [&SAVED[..12], &checksum, &checked].concat()
}

#[test]
fn a_field_of_a_later_release_is_passed_over() {
    let file = with_index(|index| index["launch"]["cluster"] = 1.into());
    assert_eq!(open(&file).unwrap().launch().kernel, "walk");
}

fn numbers<'a>(value: &'a mut Value, found: &mut Vec<&'a mut Value>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| numbers(it, found)),
        Value::Object(fields) => fields.values_mut().for_each(|it| numbers(it, found)),
        Value::Number(_) => found.push(value),
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    /// The checksum stops a file of random bytes early, so this changes the numbers behind it.
    #[test]
    fn no_number_in_the_index_makes_the_reader_panic(
        changes in prop::collection::vec(
            (any::<prop::sample::Index>(), 0..3, 0..64u32, -9..9i64),
            1..4,
        ),
    ) {
        let file = with_index(|index| {
            let mut all = Vec::new();
            numbers(index, &mut all);
            for (which, base, power, step) in changes {
                let number = which.get_mut(&mut all);
                let base = [0, 1 << power, number.as_u64().unwrap()][base as usize];
                **number = base.wrapping_add_signed(step).into();
            }
        });
        match open(&file) {
            Ok(capture) => {
                let ranges = capture.objects().iter().cloned().chain(capture.extents());
                for address in ranges.flat_map(|it| [it.start, it.end - 1]) {
                    _ = capture.read(address, &mut [0; 4096]);
                    _ = capture.read_result(address, &mut [0; 3]);
                }
            }
            Err(error) => prop_assert!(error.to_string().contains("is damaged"), "{error}"),
        }
    }
}

//! Recovers the runtime from stripped files, and compares the result with the symbols of unstripped
//! copies.

use debuginfo::Image;
use std::collections::BTreeSet;
use std::path::Path;

const BIAS: u64 = 0x7000_0000_0000;

fn open(name: impl AsRef<Path>) -> Image {
    Image::open(&testkit::built("stripped").join(name))
        .unwrap()
        .loaded_at(BIAS)
}

#[test]
fn every_function_is_found_at_its_address_however_it_was_linked() {
    let files = std::fs::read_dir(testkit::built("stripped"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let stripped: Vec<_> = files
        .filter(|file| file.extension().is_some_and(|end| end == "stripped"))
        .collect();
    assert!(stripped.len() >= 4);
    for file in stripped {
        let whole = open(file.with_extension(""));
        let symbols = ["cuda", "__cuda"]
            .into_iter()
            .flat_map(|prefix| whole.symbols_with_prefix(prefix));
        let mut expected: BTreeSet<_> = symbols
            .map(|symbol| (symbol.name, symbol.address, symbol.size))
            .collect();
        // The first is generated code, and the second does nothing.
        expected.retain(|(name, ..)| {
            !["__cudaUnregisterBinaryUtil", "__cudaGetProcAddress"].contains(&&**name)
        });
        let recovered = cuda_api::recover_runtime(&open(&file)).unwrap();
        let recovered = recovered
            .into_iter()
            .map(|symbol| (symbol.name, symbol.address, symbol.size))
            .collect();
        assert!(expected.len() > 300);
        assert_eq!(
            expected.symmetric_difference(&recovered).next(),
            None,
            "{file:?}"
        );
    }
}

/// The shared runtime has the code of the static one, and without one symbol it passes for
/// stripped.
#[test]
fn older_runtimes_are_recovered_with_their_versions() {
    for (release, file, version) in [
        ("11.8.89", "libcudart.so.11.0", 11_080),
        ("12.4.127", "libcudart.so.12", 12_040),
    ] {
        let mut bytes = std::fs::read(testkit::runtime(release).join("lib").join(file)).unwrap();
        let whole = Image::from_elf(file, bytes.as_slice().into()).unwrap();
        let name = memchr::memmem::find(&bytes, b"__cudaRegisterFatBinary\0").unwrap();
        bytes[name] = b'x';
        let recovered =
            cuda_api::recover_runtime(&Image::from_elf(file, bytes.into()).unwrap()).unwrap();
        let places = |symbols: Vec<debuginfo::Symbol>| -> BTreeSet<_> {
            symbols
                .into_iter()
                .map(|symbol| (symbol.name, symbol.address))
                .collect()
        };
        let expected = places(
            ["cuda", "__cuda"]
                .map(|prefix| whole.symbols_with_prefix(prefix))
                .concat(),
        );
        assert_eq!(
            expected.symmetric_difference(&places(recovered)).next(),
            None,
            "{file}"
        );
        assert_eq!(cuda_api::runtime_version(&whole), Ok(Some(version)));
    }
}

#[test]
fn nothing_is_recovered_where_nothing_is_lost() {
    assert_eq!(cuda_api::recover_runtime(&open("pie")), Ok(Vec::new()));
    assert_eq!(
        cuda_api::recover_runtime(&open("only_decoys")),
        Ok(Vec::new())
    );
}

#[test]
fn a_runtime_that_cannot_be_made_out_is_reported() {
    assert!(
        cuda_api::recover_runtime(&open("unrecognisable"))
            .unwrap_err()
            .contains("-cudart shared")
    );
}

#[test]
fn a_damaged_table_of_functions_gives_no_wrong_address() {
    let bytes = std::fs::read(testkit::built("stripped").join("pie.stripped")).unwrap();
    let image = Image::from_elf("whole", bytes.as_slice().into()).unwrap();
    let right = cuda_api::recover_runtime(&image).unwrap();
    let table = image.section_data(".eh_frame_hdr").unwrap();
    let start = memchr::memmem::find(&bytes, table).unwrap();
    for offset in (0..table.len() - 4).step_by(4 * 101) {
        let mut damaged = bytes.clone();
        damaged[start + offset..][..4].fill(0x7f);
        let found = cuda_api::recover_runtime(&Image::from_elf("damaged", damaged.into()).unwrap());
        assert!(
            found.is_err() || found.is_ok_and(|found| found == right),
            "{offset}"
        );
    }
}

//! The table of functions keeps the promises that its users rely on.

use cuda_api::{Api, EntryPoint, Function, Parameter, Role};

fn all() -> impl Iterator<Item = &'static Function> {
    [Api::Runtime, Api::Driver]
        .into_iter()
        .flat_map(Api::functions)
}

#[test]
fn every_symbol_is_found_and_in_order() {
    let entry_points: Vec<_> = EntryPoint::all().collect();
    assert!(entry_points.len() > 1000);
    for pair in entry_points.windows(2) {
        assert!(pair[0].sort_key() < pair[1].sort_key(), "{}", pair[1]);
    }
    for entry_point in entry_points {
        let found = EntryPoint::find(&entry_point.to_string()).map(EntryPoint::sort_key);
        assert!(found == Some(entry_point.sort_key()), "{entry_point}");
    }
}

#[test]
fn a_symbol_gives_its_revision_and_stream() {
    let copy = EntryPoint::find("cuMemcpyHtoD_v2_ptds").unwrap();
    assert_eq!(copy.function.name, "cuMemcpyHtoD");
    assert_eq!((copy.revision, copy.since()), (2, Some(3020)));
    assert!(copy.is_per_thread && !copy.is_32_bit());
    assert!(EntryPoint::find("cuMemcpyHtoD").unwrap().is_32_bit());
    assert_eq!(EntryPoint::find("cuInit_v9").unwrap().since(), None);
    for symbol in ["", "cu", "cudaCheck", "cuInit_v1", "cuInit_", "at_exit"] {
        assert_eq!(Function::find(symbol), None, "{symbol}");
    }
}

#[test]
fn every_role_has_its_parameters() {
    use Parameter::*;
    for function in all() {
        let has = |parameter| function.position(parameter).is_some();
        let promised: &[Parameter] = match function.role {
            Role::LaunchGraph | Role::SynchronizeStream => &[Stream],
            Role::BeginCapture | Role::EndCapture => &[Stream],
            Role::Allocate | Role::Map => &[DevicePointer, Size],
            Role::AllocatePitched => &[DevicePointer, PitchOut, Height],
            Role::Free => &[DevicePointer],
            Role::LoadModule if has(Path) => &[],
            Role::LoadModule => &[Image],
            Role::CreateLinker => &[OptionCount, HandleOut],
            Role::AddToLinker if has(Path) => &[Linker, InputType],
            Role::AddToLinker => &[Linker, InputType, Image, Size, Name],
            Role::CompleteLink | Role::DestroyLinker => &[Linker],
            Role::GetKernelByName => &[HandleOut, Name],
            Role::GetKernelByHostStub | Role::GetKernelByHandle => &[HandleOut, Kernel],
            _ => &[],
        };
        assert!(promised.iter().copied().all(has), "{}", function.name);
        let options = [OptionCount, OptionKeys, OptionValues].map(has);
        assert_eq!(options, [options[0]; 3], "{}", function.name);
    }
}

#[test]
fn a_position_counts_the_words_before_it() {
    let stream_in = |name| Function::named(name).unwrap().position(Parameter::Stream);
    assert_eq!(stream_in("cuStreamSynchronize"), Some(0));
    assert_eq!(stream_in("cudaLaunchKernel"), Some(7));
    assert_eq!(stream_in("cuLaunchKernel"), Some(8));
    assert_eq!(stream_in("cuInit"), None);
}

#[test]
fn only_a_status_can_be_a_failure() {
    let can_fail = |name| Function::named(name).unwrap().can_fail();
    assert!(can_fail("cudaFree") && can_fail("cuGetErrorName"));
    assert!(!can_fail("cudaGetErrorName") && !can_fail("cudaGetLastError"));
    assert!(!can_fail("__cudaRegisterFatBinary"));
}

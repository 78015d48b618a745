use super::device::{KERNELS, device, space};
use super::*;
use target::Space;

fn debug_cubins() -> [Image; 3] {
    ["sm_75.cubin", "sm_90.cubin", "sm_120.cubin"].map(device)
}

#[test]
fn ptx_registers_map_to_sass_registers() {
    for image in debug_cubins() {
        let Location::Pieces(halves) = KERNELS.variable(&image, "part", "scale").location else { panic!("one piece") };
        assert!(matches!(halves[..], [(Location::Register(low), 4), (Location::Register(high), 4)] if low != high));
        // The line is the first of its block, where the map's ranges start without a definition.
        assert!(matches!(
            KERNELS.variable(&image, "else", "chosen").location,
            Location::Register(Register::General(_))
        ));
        let before_any = image.ptx_variable(function(&image, "weigh").entry, "%rd1").unwrap();
        assert!(matches!(before_any.location, Location::Missing(_)));
        let tile = image.ptx_variable(KERNELS.address(&image, "pick"), "tile").unwrap().location;
        assert_eq!(format!("{tile:?}"), format!("{:?}", KERNELS.variable(&image, "pick", "tile").location));
    }
}

#[test]
fn a_pair_with_a_dead_half_is_missing_as_a_whole() {
    let image = device("sm_90.cubin");
    for address in function(&image, "weigh").ranges[0].clone().step_by(16) {
        for variable in image.variables_at(address, 0, View::Ptx) {
            let Location::Pieces(pieces) = variable.location else { continue };
            assert!(pieces.iter().all(|(piece, _)| !matches!(piece, Location::Missing(_))));
        }
    }
}

#[test]
fn frames_are_off_the_stack_pointer() {
    for image in debug_cubins() {
        let stack_pointer = Register::General(1);
        assert_eq!(image.unwind_device(function(&image, "weigh").entry).unwrap().cfa, (stack_pointer, 0));
        let unwind = image.unwind_device(KERNELS.address(&image, "part")).unwrap();
        assert_eq!(unwind.cfa, (stack_pointer, 32));
        assert!(unwind.saved.iter().any(|saved| matches!(saved, (Register::General(4), Location::Missing(_)))));
        let parts = KERNELS.variable(&image, "part", "parts").location;
        assert_eq!((space(&parts), Frame::default().address_of(&parts)), (Space::Local, BASE + 16));
    }
    let optimised = device("lineinfo.cubin");
    assert!(optimised.unwind_device(function(&optimised, "weigh").entry).is_some());
}

#[test]
fn functions_that_the_driver_has_not_loaded_are_left_out() {
    let bytes = std::fs::read(testkit::built(KERNELS.program).join("sm_90.cubin")).unwrap();
    let image = Image::from_loaded_cubin(bytes.into()).unwrap();
    assert!(image.has_lines() && image.function_names().is_empty() && !image.contains(0));
    assert!(image.line_matches(KERNELS.file, KERNELS.line("me")).is_empty());
}

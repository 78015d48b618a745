//! Launches in a process that has no recorder, as after attaching.

use crate::fake_host::PID;
use crate::program::{Program, pcs_of};
use backend::{CallEvent, Interests};

#[test]
fn the_driver_announces_launches_whose_stacks_are_wanted() {
    let mut program = Program::new(Interests {
        launch_stacks: true,
        ..Interests::default()
    });
    assert!(program.gpu.borrow().announces_launches && !program.is_hooked("cuLaunchKernel"));
    program.call("cuLaunchKernel", &[]);
    program.ask(|backend, context| backend.launch_announced(context, PID, 9));
    let [CallEvent::Launched { site, origin: 9 }] = &program.take_calls()[..] else {
        panic!("there is not one launch")
    };
    assert_eq!(pcs_of(&site.stack), [program.address_of("main") + 1]);
}

#[test]
fn the_gpu_hears_of_the_first_graph_if_launches_are_to_stop() {
    let mut program = Program::new(Interests {
        launch_stops: true,
        ..Interests::default()
    });
    program.call("cuGraphLaunch", &[1, 0x500]);
    assert!(program.gpu.borrow().expects_graphs && !program.is_hooked("cuGraphLaunch"));
}

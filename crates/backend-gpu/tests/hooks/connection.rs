use crate::program::{Program, object};
use backend::{CudaEvent, Interests};

#[test]
fn the_first_cu_init_connects_the_gpu_and_no_other_call_is_slowed() {
    let mut program = Program::before_init(Interests::default());
    let hooks = program.backend.hooks(&program.objects, &program.interests);
    assert_eq!(hooks, [program.address_of("cuInit")]);
    program.call("cuInit", &[0]);
    let events = program.take_events();
    assert!(matches!(events.last(), Some(CudaEvent::DeviceAdded { .. })));
    assert_eq!(
        program.backend.hooks(&program.objects, &program.interests),
        [0u64; 0]
    );
}

#[test]
fn a_gpu_that_cannot_be_debugged_costs_one_warning() {
    let mut program = Program::before_init(Interests::default());
    program.gpu.borrow_mut().cannot_be_debugged = true;
    program.call("cuInit", &[0]);
    let events = program.take_events();
    assert!(matches!(events.last(), Some(CudaEvent::Warning(text)) if text.contains("is busy")));
    assert!(!program.is_hooked("cuInit"));
}

#[test]
fn attaching_connects_without_waiting_for_cu_init() {
    let mut program = Program::before_init(Interests::default());
    program
        .ask(|backend, context| backend.attached(context))
        .unwrap();
    assert!(matches!(
        program.take_events()[..],
        [CudaEvent::DeviceAdded { .. }, CudaEvent::Joined]
    ));
    assert!(!program.is_hooked("cuInit"));
}

#[test]
fn modules_are_deferred_until_a_breakpoint_may_need_them() {
    let mut program = Program::new(Interests::default());
    assert!(program.gpu.borrow().defers_modules);
    program
        .backend
        .configure_devices(&Interests {
            modules_at_load: true,
            ..Interests::default()
        })
        .unwrap();
    assert!(!program.gpu.borrow().defers_modules);
}

#[test]
fn a_child_that_the_driver_forks_is_let_go() {
    let mut program = Program::new(Interests::default());
    assert!(
        program
            .ask(|backend, child| backend.fork(child, false))
            .is_some()
    );
    program.call("cuDeviceGetCount", &[]);
    assert!(
        program
            .ask(|backend, child| backend.fork(child, false))
            .is_none()
    );
}

#[test]
fn the_drivers_agent_is_bound_to_its_own_functions_before_its_constructors_run() {
    let agent = object(
        testkit::built("driver_agent").join("libcudadebugger.so.1"),
        0x3000_0000,
    );
    let own = agent.image.symbol("_Z9make_textv").unwrap().address;
    let slot = agent
        .image
        .preemptible_calls()
        .iter()
        .find(|it| it.definition == own)
        .unwrap()
        .slot;
    let mut program = Program::new(Interests::default());
    program.load(agent.clone());
    program.arrive(agent.image.section_range(".init").unwrap().start);
    assert_eq!(program.word(slot), own);
}

use super::*;
use arch::CallArgument::{Buffer, Integer, Vector};
use arch::{ReturnedValue, ScalarClass, ScalarPart, ValueLayout, ValuePassing};
use std::io::Write;

fn double() -> ValuePassing {
    let scalar = ScalarPart {
        offset: 0,
        size: 8,
        alignment: 8,
        class: ScalarClass::Float,
    };
    let layout = ValueLayout {
        size: 8,
        alignment: 8,
        has_data: true,
        widest_vector: 0,
        scalars: vec![scalar],
    };
    ValuePassing::of(&layout).unwrap()
}

#[test]
fn a_call_passes_arguments_and_leaves_no_trace() {
    let mut subject = Subject::start("signals");
    let pid = subject.pid;
    let work = subject.break_at("work");
    subject.run_to_breakpoint(work);
    subject
        .tracer
        .set_register(pid, register("xmm0"), &[9; 16])
        .unwrap();
    let before = subject.tracer.registers(pid).unwrap();
    let mut arguments: Vec<_> = (1..=7).map(Integer).collect();
    arguments.extend([
        Buffer(b"four\0".to_vec()),
        Vector(1f64.to_bits().into()),
        Vector(4f64.to_bits().into()),
    ]);
    let returned = subject
        .tracer
        .call(pid, subject.address("mix"), &arguments, &|| false)
        .unwrap();
    let expected = ReturnedValue::Bytes(4721.25f64.to_le_bytes().into());
    assert_eq!(returned.value(&double()), expected);

    let error = subject
        .tracer
        .call(pid, subject.address("crash"), &[], &|| false)
        .unwrap_err();
    assert!(error.to_string().contains("SIGSEGV"), "{error}");
    assert!(
        subject
            .tracer
            .call(pid, subject.address("mix"), &arguments, &|| true)
            .is_err()
    );
    let returned = subject
        .tracer
        .call(pid, subject.address("spawn_and_join"), &[], &|| false)
        .unwrap();
    assert_eq!(returned.word(), 51);

    assert_eq!(subject.tracer.registers(pid).unwrap(), before);
    assert_eq!(
        subject.tracer.register(pid, register("xmm0")).unwrap()[..16],
        [9; 16]
    );
    assert_eq!(hits(&subject.finish()), 49);
}

#[test]
fn a_blocked_system_call_survives_a_breakpoint_a_stop_and_a_call() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut subject = Subject::spawn(ProgramCommand {
        stdio: [Some(reader.into()), None, None],
        ..launch("subject", "reads")
    });
    let pid = subject.pid;
    let syscall = subject.break_at("blocking_syscall");
    subject.run_to_breakpoint(syscall);
    subject.tracer.resume_all().unwrap();
    await_state(pid, "S");
    assert_eq!(
        subject.tracer.sample_registers(pid).unwrap().pc(),
        syscall + 2
    );
    subject
        .tracer
        .wait(Some(std::time::Duration::from_millis(5)));
    assert_eq!(subject.tracer.next_event(), Ok(None));
    subject.tracer.stop_all().unwrap();
    assert_eq!(
        subject
            .tracer
            .call(pid, subject.address("replacement"), &[], &|| false)
            .unwrap()
            .word(),
        2
    );
    writer.write_all(&[9]).unwrap();
    assert_eq!(subject.finish(), [HostEventKind::Ended(Ending::Exited(9))]);
}

#[test]
fn a_step_crosses_a_system_call() {
    let mut subject = Subject::start("reads </dev/zero");
    let syscall = subject.break_at("blocking_syscall");
    subject.run_to_breakpoint(syscall);
    assert_eq!(
        (subject.step(), subject.pc()),
        (HostEventKind::Stepped, syscall + 2)
    );
    assert_eq!(subject.finish(), [SUCCESS]);
}

#[test]
fn a_call_works_before_the_first_instruction() {
    let mut subject = Subject::start("once");
    let returned = subject
        .tracer
        .call(subject.pid, subject.address("replacement"), &[], &|| false)
        .unwrap();
    assert_eq!((returned.word(), subject.finish()), (2, vec![SUCCESS]));
}

#[test]
fn reserved_pages_are_inaccessible() {
    let mut subject = Subject::start("once");
    let work = subject.break_at("work");
    subject.run_to_breakpoint(work);
    let page = subject
        .tracer
        .call(subject.pid, subject.address("reserve"), &[], &|| false)
        .unwrap()
        .word();
    let memory = subject.tracer.memory(subject.pid).unwrap();
    assert_eq!(
        memory.read_u64(page),
        Err(target::Error::Inaccessible(page))
    );
    assert_eq!(
        memory.write(page, &[1]),
        Err(target::Error::Inaccessible(page))
    );
}

#[test]
fn memory_is_mapped_and_unmapped_without_a_trace() {
    let mut subject = Subject::start("signals");
    let pid = subject.pid;
    let work = subject.break_at("work");
    subject.run_to_breakpoint(work);
    let before = subject.tracer.registers(pid).unwrap();
    let block = subject.tracer.map_memory(pid, 10_000).unwrap();
    assert_eq!(
        subject.tracer.memory(pid).unwrap().read_u64(block.end - 8),
        Ok(0)
    );
    subject.tracer.unmap_memory(pid, block.clone()).unwrap();
    assert!(
        subject
            .tracer
            .memory(pid)
            .unwrap()
            .read_u64(block.start)
            .is_err()
    );
    assert!(subject.tracer.map_memory(pid, 1 << 60).is_err());
    assert_eq!(subject.tracer.registers(pid).unwrap(), before);
    assert_eq!(hits(&subject.finish()), 49);
}

#[test]
fn a_sigterm_waits_until_a_lent_process_is_given_back() {
    let mut subject = Subject::start("signals");
    let pid = subject.pid;
    let work = subject.break_at("work");
    subject.run_to_breakpoint(work);
    let function = subject.address("spawn_and_join");
    send(pid, libc::SIGTERM);
    let mut lent = subject.tracer.lend(pid).unwrap();
    assert!(lent.call(function, &[]).is_ok());
    drop(lent);
    let event = subject.run_to(|_, event| event.kind == HostEventKind::Signal(libc::SIGTERM));
    assert_eq!(event.kind, HostEventKind::Signal(libc::SIGTERM));
}

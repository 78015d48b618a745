//! One process in a hang report: its kernels in flight and its host threads.

use super::launch::launch_record;
use super::sample::Sample;
use crate::data::{AlikeHostThreads, FrameRecord, NamedThread, ProcessRecord, StackRecord};
use crate::gather::Inspector;
use crate::merged;
use engine::{Engine, Focus, Frame, HostThread, Result};
use target::Pid;

const DEEPEST_STACK: usize = 512;
/// In characters.
const LONGEST_COMMAND: usize = 200;

/// The process must be stopped, and must not have run since the last of `samples`.
pub fn process_record(inspector: &Inspector, samples: &[Sample]) -> Result<ProcessRecord> {
    let engine = inspector.engine;
    let mut launches: Vec<_> = inspector
        .devices()
        .grids()?
        .iter()
        .filter_map(|grid| launch_record(inspector, grid, samples))
        .collect();
    launches.sort_by_key(|launch| launch.makes_progress);
    let pid = inspector.host_pid();
    Ok(ProcessRecord {
        pid,
        placement: inspector.placement(),
        command: engine.core_command().or_else(|| command_line(pid?)),
        uses_cuda: engine.uses_cuda(inspector.process),
        is_host_only: engine.is_core() && pid.is_some() && !engine.uses_cuda(inspector.process),
        gpu_obstacle: engine.device_obstacle(inspector.process),
        exceeded_seconds: None,
        was_terminated: false,
        paused_seconds: None,
        samples: samples.len(),
        launches,
        host_stacks: pid.map_or(Vec::new(), |pid| host_stacks(engine, pid)),
    })
}

fn command_line(pid: Pid) -> Option<String> {
    let line = procfs::command_line(pid)?.join(" ".as_ref());
    let line = line.to_string_lossy().replace('\n', " ");
    Some(line.trim_end().chars().take(LONGEST_COMMAND).collect())
}

fn host_stacks(engine: &Engine, pid: Pid) -> Vec<AlikeHostThreads> {
    let mut threads = engine.host_threads().to_vec();
    threads.retain(|thread| thread.pid == pid);
    threads.sort_by_key(|thread| thread.tid != pid);
    let alone = |thread: HostThread| {
        let frames = engine.stacks().frames(Focus::Host(thread), DEEPEST_STACK);
        let entries: Vec<_> = frames.iter().flatten().map(Frame::entry).collect();
        AlikeHostThreads {
            threads: vec![NamedThread {
                tid: thread.tid,
                name: engine.thread_name(thread),
            }],
            stack: StackRecord::from(&entries[..]),
        }
    };
    fold_threads(threads.into_iter().map(alone))
}

/// Addresses do not count, or the workers that spin in a stripped library would each stand alone.
fn fold_threads(threads: impl Iterator<Item = AlikeHostThreads>) -> Vec<AlikeHostThreads> {
    let key = |thread: &AlikeHostThreads| {
        let frames = thread.stack.0.iter();
        frames.map(FrameRecord::without_address).collect::<Vec<_>>()
    };
    merged(threads, key, |group, next| {
        for (frame, other) in group.stack.0.iter_mut().zip(next.stack.0) {
            frame.address = frame.address.filter(|_| frame.address == other.address);
        }
        group.threads.extend(next.threads);
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_in_stripped_code_fold_and_keep_only_the_addresses_that_they_share() {
        let frame = |address| FrameRecord {
            function: None,
            file: None,
            line: None,
            library: Some("libpool.so".into()),
            address,
            is_python: Some(false),
            is_users: Some(true),
        };
        let worker = |tid, pc| AlikeHostThreads {
            threads: vec![NamedThread {
                tid,
                name: "worker".into(),
            }],
            stack: StackRecord(vec![frame(Some(pc)), frame(Some(0x900))]),
        };
        let workers = [worker(1, 0x100), worker(2, 0x108), worker(3, 0x100)];
        let [group] = &fold_threads(workers.into_iter())[..] else {
            panic!("the workers are in several groups");
        };
        assert_eq!(group.threads.len(), 3);
        assert_eq!(group.stack.0, [frame(None), frame(Some(0x900))]);
    }
}

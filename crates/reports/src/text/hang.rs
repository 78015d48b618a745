//! The hang report as text, and the conclusions that head it.

use super::INDENT;
use super::frame::{ForeignFrames, write_stack};
use super::job::MemberNames;
use super::threads::IndexStyle;
use super::words::{counted, listed};
use crate::data::{
    AlikeDeviceThreads, AlikeProcesses, HangRecord, LaunchRecord, NamedThread, ProcessRecord,
    SampledState,
};
use std::cmp::Reverse;
use std::fmt;
use target::DeviceObstacle;

const MOST_HOST_THREADS_NAMED: usize = 4;
const MOST_GROUPS_SHOWN: usize = 8;

/// The headline for `groups`, which is about the first. `None` if there is none.
pub fn summary(groups: &[AlikeProcesses]) -> Option<String> {
    let first = groups.first()?;
    if matches!(&first.processes[..], [only] if only.pid.is_none()) {
        return Some(verdict(first));
    }
    let conclusion = format!("{}: {}", members(first, names_in(groups)), verdict(first));
    let count: usize = groups.iter().map(|group| group.processes.len()).sum();
    Some(match groups.len() {
        1 => conclusion,
        _ => format!("of {}, {conclusion}", counted(count, "process")),
    })
}

/// A clause that says what a process is doing: on the device, or else in its main thread.
pub fn conclusion(process: &ProcessRecord) -> String {
    let host = process.main_frame().map_or(String::new(), |frame| {
        format!("; its main thread is {}", frame.briefly())
    });
    match process.launches.first() {
        Some(launch) => launch_conclusion(launch),
        None if process.is_host_only => format!("the core file has no GPU state{host}"),
        None if let Some(obstacle) = process.gpu_obstacle => match obstacle {
            DeviceObstacle::FullQueue => format!(
                "its GPU's queue is full behind work that does not end, and cannot be read{host}"
            ),
            DeviceObstacle::Refused => format!("its GPU cannot be read{host}"),
        },
        None if process.uses_cuda => format!("no kernel is running{host}"),
        None => format!("it uses no CUDA{host}"),
    }
}

/// A clause such as `in kernel scan, block 3, thread 0 loops at a.cu:14, and the rest of its block
/// waits for it at a.cu:19`.
fn launch_conclusion(launch: &LaunchRecord) -> String {
    let name = launch.kernel.short_name();
    let stuck = launch.groups.split_first();
    let Some((first, others)) = stuck.filter(|_| !launch.makes_progress) else {
        return format!("kernel {name} is running, and its threads come and go");
    };
    let threads = IndexStyle::of(&launch.kernel).briefly(&first.threads);
    let lead = format!("in kernel {name}, {threads} {}", activity(first));

    let blocks_of = |group: &AlikeDeviceThreads| group.threads.blocks(launch.kernel.grid_dim);
    let blocks = blocks_of(first);
    let neighbours: Vec<_> = others
        .iter()
        .filter(|group| !blocks_of(group).is_disjoint(&blocks))
        .collect();
    let main_waiters = neighbours
        .iter()
        .filter(|group| group.state.is_waiting() && !first.state.is_waiting())
        .min_by_key(|group| (group.state, Reverse(group.threads.count)));
    let Some(waiters) = main_waiters else {
        return lead;
    };
    let (whose, whom) = match first.threads.count {
        1 => ("its", "it"),
        _ => ("their", "them"),
    };
    let all_wait = neighbours.iter().all(|group| group.state.is_waiting());
    let who = match blocks.len() {
        _ if !all_wait => "other threads wait".into(),
        1 => format!("the rest of {whose} block waits"),
        _ => format!("the rest of {whose} blocks wait"),
    };
    format!("{lead}, and {who} for {whom}{}", waiters.stack.at_line())
}

/// The group's conclusion, and why it was sampled.
fn verdict(group: &AlikeProcesses) -> String {
    let conclusion = &group.conclusion;
    match group.processes.iter().find_map(|it| it.exceeded_seconds) {
        Some(limit) => format!("{conclusion} (over the limit of {limit} s)"),
        None if group.processes.iter().all(|it| it.was_terminated) => {
            format!("{conclusion} (at SIGTERM)")
        }
        None => conclusion.clone(),
    }
}

fn names_in(groups: &[AlikeProcesses]) -> MemberNames {
    let processes = groups.iter().flat_map(|group| &group.processes);
    MemberNames::among(processes.map(|process| &process.placement))
}

fn members(group: &AlikeProcesses, names: MemberNames) -> String {
    names.name(group.processes.iter().map(|it| (it.pid, &it.placement)))
}

/// `loops at a.cu:14`.
fn activity(group: &AlikeDeviceThreads) -> String {
    let (verb, rest) = match group.state {
        SampledState::Looping => ("loop", ""),
        SampledState::Standing => ("stand", ""),
        SampledState::Running => ("run", ""),
        SampledState::AtBarrier => ("wait", " at a barrier"),
        SampledState::Diverged => ("wait", " to reconverge"),
    };
    let ending = if group.threads.count == 1 { "s" } else { "" };
    format!("{verb}{ending}{rest}{}", group.stack.at_line())
}

impl fmt::Display for HangRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "simtdbg: {}", self.headlines())?;
        self.write_details(f, self.groups.len() > 1)
    }
}

impl HangRecord {
    /// The summary, with a line for each further group under it.
    pub(super) fn headlines(&self) -> String {
        let names = names_in(&self.groups);
        let line = |group| format!("\n{INDENT}{}: {}", members(group, names), verdict(group));
        self.summary.clone() + &self.groups.iter().skip(1).map(line).collect::<String>()
    }

    /// Shows each group by its first process.
    pub(super) fn write_details(
        &self,
        f: &mut fmt::Formatter<'_>,
        has_titles: bool,
    ) -> fmt::Result {
        let names = names_in(&self.groups);
        for group in &self.groups {
            if has_titles {
                writeln!(f, "\n==== {}", members(group, names))?;
            }
            if let Some(process) = group.processes.first() {
                write!(f, "\n{process}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for ProcessRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for launch in &self.launches {
            writeln!(f, "{launch}")?;
        }
        for group in &self.host_stacks {
            let name = |thread: &NamedThread| format!("{} \"{}\"", thread.tid, thread.name);
            let names = group.threads.iter().map(name);
            let count = counted(names.len(), "host thread");
            let names = listed(names, MOST_HOST_THREADS_NAMED, ", ");
            writeln!(f, "{count}: {names}")?;
            write_stack(f, &group.stack.0, INDENT, ForeignFrames::Folded)?;
            writeln!(f)?;
        }
        if !self.launches.is_empty() {
            writeln!(
                f,
                "Note: The threads' states come from {}, which cannot tell a long loop from an \
                 endless one.",
                counted(self.samples, "sample")
            )?;
        }
        if let (Some(pid), Some(command)) = (self.pid, &self.command) {
            let pause = self.paused_seconds.map_or(String::new(), |time| {
                format!(", which was paused for {time:.2} s and runs on")
            });
            writeln!(
                f,
                "This is process {pid}{}{pause}: {command}",
                self.placement.aside()
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for LaunchRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let style = IndexStyle::of(&self.kernel);
        for group in self.groups.iter().take(MOST_GROUPS_SHOWN) {
            let count = counted(group.threads.count, "thread");
            write!(f, "{count} {}", activity(group))?;
            if let Some(awaited) = &group.waits_for {
                write!(f, ", for {}", style.briefly(awaited))?;
            }
            writeln!(f, "\n{INDENT}{}", style.in_full(&group.threads))?;
            write_stack(f, &group.stack.0, INDENT, ForeignFrames::Shown)?;
            writeln!(f, "{}", group.source)?;
        }
        let count = self.groups.len();
        if count > MOST_GROUPS_SHOWN {
            writeln!(
                f,
                "The threads form {count} groups; --json lists them all.\n"
            )?;
        }
        write!(f, "{}", self.kernel)
    }
}

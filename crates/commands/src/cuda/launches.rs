//! The `info cuda` tables of logical coordinates: kernels, blocks and threads.

use super::hardware::sm_mask;
use crate::Session;
use crate::columns::Columns;
use engine::{DeviceThread, Focus, Result};

pub fn kernels(session: &mut Session, text: &str) -> Result<()> {
    let titles = [
        "Kernel",
        "Parent",
        "Dev",
        "Grid",
        "Status",
        "SMs Mask",
        "GridDim",
        "BlockDim",
        "Invocation",
    ];
    let mut table = Columns::new(&titles).left_from(titles.len() - 1);
    let warps = session.pick(&session.filter(text, &[])?)?;
    for launch in warps.chunk_by(|(a, _), (b, _)| a.launch() == b.launch()) {
        let focus = session
            .device_focus()
            .filter(|focus| focus.launch() == launch[0].0.launch());
        let thread = focus.unwrap_or(launch[0].1[0]);
        let device = thread.lane.warp.device;
        let sms = session.devices().chip(device).map_or(0, |chip| chip.sms);
        let mask = sm_mask(launch.iter().map(|(warp, _)| warp.id.sm), sms);
        let frames = session
            .engine
            .stacks()
            .frames(Focus::Device(thread), usize::MAX)?;
        let invocation =
            frames
                .iter()
                .find(|frame| frame.is_kernel())
                .map_or(String::new(), |frame| {
                    format!(
                        "{}({})",
                        reports::text::shortened(frame.name().unwrap_or("??")),
                        session.frame_arguments(frame)
                    )
                });
        table.row(
            focus.is_some(),
            &[
                &thread.kernel,
                &session
                    .devices()
                    .parent_kernel(&thread)
                    .map_or("-".into(), |parent| parent.to_string()),
                &device,
                &thread.grid.cast_signed(),
                &"Active",
                &mask,
                &thread.grid_dim,
                &thread.block_dim,
                &invocation,
            ],
        );
    }
    session.print_table(table, "kernels")
}

fn block_number(thread: &DeviceThread) -> u64 {
    thread.grid_dim.index_of(thread.block)
}

pub fn blocks(session: &mut Session, text: &str) -> Result<()> {
    let mut blocks: Vec<_> = session
        .pick(&session.filter(text, &[])?)?
        .into_iter()
        .map(|(_, threads)| threads[0])
        .collect();
    blocks.dedup_by_key(|thread| (thread.kernel, thread.block));
    let mut table = Columns::new(&["BlockIdx", "To BlockIdx", "Count", "State"]);
    for run in blocks.chunk_by(|a, b| {
        session.options.coalesces && a.kernel == b.kernel && block_number(a) + 1 == block_number(b)
    }) {
        let is_current = session.device_focus().is_some_and(|focus| {
            run.iter()
                .any(|thread| (thread.kernel, thread.block) == (focus.kernel, focus.block))
        });
        table.kernel_section(run[0].kernel);
        table.row(
            is_current,
            &[
                &run[0].block,
                &run[run.len() - 1].block,
                &run.len(),
                &"running",
            ],
        );
    }
    session.print_table(table, "blocks")
}

pub fn threads(session: &mut Session, text: &str) -> Result<()> {
    let (text, breakpoint) = text
        .split_once("breakpoint")
        .map_or((text, None), |(text, number)| (text, Some(number.trim())));
    let addresses = breakpoint
        .map(|number| breakpoint_addresses(session, number))
        .transpose()?;
    let warps = session.pick(&session.filter(text, &[])?)?;
    let all = warps.iter().flat_map(|(warp, threads)| {
        threads
            .iter()
            .map(|thread| (thread, warp.pcs[usize::from(thread.lane.lane)]))
    });
    let threads: Vec<_> = all
        .filter(|(_, pc)| {
            addresses
                .as_ref()
                .is_none_or(|addresses| addresses.contains(pc))
        })
        .collect();
    let number = |thread: &DeviceThread| {
        u128::from(block_number(thread)) * u128::from(thread.block_dim.count())
            + u128::from(thread.block_dim.index_of(thread.thread))
    };
    let mut table = Columns::new(&[
        "BlockIdx",
        "ThreadIdx",
        "To BlockIdx",
        "ThreadIdx",
        "Count",
        "PC",
        "Filename",
        "Line",
    ]);
    for run in threads.chunk_by(|(a, a_pc), (b, b_pc)| {
        session.options.coalesces && (a.kernel, a_pc, number(a) + 1) == (b.kernel, b_pc, number(b))
    }) {
        let (first, pc) = run[0];
        let (last, _) = run[run.len() - 1];
        let line = session.code().locate(pc).row.map(|row| row.line);
        let (file, line) = line.map_or(("n/a".into(), 0), |line| {
            (line.file.name.clone(), line.number)
        });
        let is_current = session
            .device_focus()
            .is_some_and(|focus| run.iter().any(|(thread, _)| **thread == focus));
        table.kernel_section(first.kernel);
        table.row(
            is_current,
            &[
                &first.block,
                &first.thread,
                &last.block,
                &last.thread,
                &run.len(),
                &format!("{pc:#018x}"),
                &file,
                &line,
            ],
        );
    }
    session.print_table(table, "threads")
}

fn breakpoint_addresses(session: &Session, number: &str) -> Result<Vec<u64>> {
    let chosen = match number {
        "" | "all" => session.engine.breakpoints().all().iter().collect(),
        _ => vec![session.engine.breakpoints().get(session.number(number)?)?],
    };
    Ok(chosen
        .into_iter()
        .flat_map(|breakpoint| breakpoint.sites())
        .map(|site| site.address)
        .collect())
}

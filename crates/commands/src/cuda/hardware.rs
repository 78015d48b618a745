//! The `info cuda` tables of physical coordinates: devices, SMs, warps and lanes.

use super::coordinates::Axis;
use crate::columns::Columns;
use crate::{Session, describe};
use engine::Result;
use std::collections::BTreeMap;

/// A hexadecimal mask with the bits of `sms` set, wide enough for `count` multiprocessors.
pub fn sm_mask(sms: impl Iterator<Item = u32>, count: u32) -> String {
    let mut bytes = vec![0u8; count.div_ceil(8).max(4) as usize];
    for sm in sms {
        if let Some(byte) = bytes.get_mut(sm as usize / 8) {
            *byte |= 1 << (sm % 8);
        }
    }
    bytes
        .iter()
        .rev()
        .fold("0x".into(), |text, byte| format!("{text}{byte:02x}"))
}

pub fn devices(session: &mut Session, text: &str) -> Result<()> {
    let titles = [
        "Dev",
        "PCI Bus/Dev ID",
        "Name",
        "Description",
        "SM Type",
        "SMs",
        "Warps/SM",
        "Lanes/Warp",
        "Max Regs/Lane",
        "Active SMs Mask",
    ];
    let mut table = Columns::new(&titles);
    let filter = session.filter(text, &[])?;
    let warps = session.devices().warps()?;
    for (device, chip) in session.devices().chips().unwrap_or_default() {
        if filter.device.is_none_or(|wanted| wanted == device) {
            let busy = sm_mask(
                warps
                    .iter()
                    .filter(|(warp, _)| warp.id.device == device)
                    .map(|(warp, _)| warp.id.sm),
                chip.sms,
            );
            let is_current = session
                .device_focus()
                .is_some_and(|focus| focus.lane.warp.device == device);
            let architecture = format!("sm_{}", chip.architecture);
            table.row(
                is_current,
                &[
                    &device,
                    &chip.pci_id,
                    &chip.name,
                    &chip.description,
                    &architecture,
                    &chip.sms,
                    &chip.warps_per_sm,
                    &target::WARP_SIZE,
                    &chip.registers_per_lane,
                    &busy,
                ],
            );
        }
    }
    session.print_table(table, "devices")
}

pub fn sms(session: &mut Session, text: &str) -> Result<()> {
    let mut masks = BTreeMap::new();
    for (warp, _) in session.pick(&session.filter(text, &[Axis::Device])?)? {
        *masks.entry((warp.id.device, warp.id.sm)).or_insert(0u64) |=
            1u64.checked_shl(warp.id.warp).unwrap_or(0);
    }
    let current = session
        .device_focus()
        .map(|focus| (focus.lane.warp.device, focus.lane.warp.sm));
    let mut table = Columns::new(&["SM", "Active Warps Mask"]);
    for ((device, sm), mask) in masks {
        table.section(format!("Device {device}"));
        table.row(
            current == Some((device, sm)),
            &[&sm, &format!("{mask:#018x}")],
        );
    }
    session.print_table(table, "SMs")
}

pub fn warps(session: &mut Session, text: &str) -> Result<()> {
    let mut warps = session.pick(&session.filter(text, &[Axis::Device, Axis::Sm])?)?;
    warps.sort_by_key(|(warp, _)| warp.id);
    let mut table = Columns::new(&[
        "Wp",
        "Active Lanes Mask",
        "Divergent Lanes Mask",
        "Active PC",
        "Kernel",
        "BlockIdx",
        "First Active ThreadIdx",
    ]);
    for (warp, threads) in warps {
        let first = threads
            .iter()
            .find(|thread| warp.active_lanes >> thread.lane.lane & 1 == 1)
            .unwrap_or(&threads[0]);
        let [active, divergent] = [warp.active_lanes, warp.live_lanes & !warp.active_lanes]
            .map(|mask| format!("{mask:#010x}"));
        let pc = format!("{:#018x}", warp.pcs[usize::from(first.lane.lane)]);
        table.section(format!("Device {} SM {}", warp.id.device, warp.id.sm));
        let is_current = session
            .device_focus()
            .is_some_and(|focus| focus.lane.warp == warp.id);
        table.row(
            is_current,
            &[
                &warp.id.warp,
                &active,
                &divergent,
                &pc,
                &first.kernel,
                &warp.block,
                &first.thread,
            ],
        );
    }
    session.print_table(table, "warps")
}

pub fn lanes(session: &mut Session, text: &str) -> Result<()> {
    let mut warps = session.pick(&session.filter(text, &[Axis::Device, Axis::Sm, Axis::Warp])?)?;
    warps.sort_by_key(|(warp, _)| warp.id);
    let mut table = Columns::new(&["Ln", "State", "PC", "ThreadIdx", "Exception"]);
    for (warp, threads) in warps {
        table.section(format!(
            "Device {} SM {} Warp {}",
            warp.id.device, warp.id.sm, warp.id.warp
        ));
        for thread in threads {
            let lane = thread.lane.lane;
            let has = |mask: u32| mask >> lane & 1 == 1;
            let state = if has(warp.active_lanes) {
                "active"
            } else {
                "divergent"
            };
            let exception = warp
                .exception
                .as_ref()
                .filter(|exception| has(exception.lanes))
                .map_or("None", |exception| describe::exception(exception.kind).0);
            let pc = format!("{:#018x}", warp.pcs[usize::from(lane)]);
            table.row(
                session.device_focus() == Some(thread),
                &[&lane, &state, &pc, &thread.thread, &exception],
            );
        }
    }
    session.print_table(table, "lanes")
}

//! The list of device allocations.

use crate::Session;
use crate::columns::Columns;
use engine::{FrameAuthor, Result};
use reports::data::FrameRecord;

pub fn list(session: &mut Session, text: &str) -> Result<()> {
    let process = session.engine.focused_process();
    let allocations = process.and_then(|process| session.engine.calls(process).allocations());
    let allocations = allocations.map_or(Vec::new(), |all| all.live());
    if allocations.is_empty() {
        say!(
            session,
            "No CUDA allocations are known. \
             After attaching, use \"set cuda track_allocations on\" before they are made."
        );
        return Ok(());
    }
    let mut table = Columns::new(&["Address", "Bytes", "Made by"]).left_from(2);
    for allocation in &allocations {
        let stack = &allocation.made_at;
        let caller = match allocation.is_sub_allocation || text == "brief" {
            true => stack.iter().position(|it| it.author == FrameAuthor::User),
            false => None,
        };
        let caller = caller.or_else(|| stack.iter().position(|it| it.author != FrameAuthor::Cuda));
        let frames = stack[caller.unwrap_or(stack.len())..].iter();
        let mut frames = frames.map(|entry| FrameRecord::from(entry).to_string());
        let mark = if allocation.is_sub_allocation {
            "part "
        } else {
            ""
        };
        let address = format!("{mark}{:#x}", allocation.range.start);
        let size = allocation.range.end - allocation.range.start;
        table.row(
            false,
            &[&address, &size, &frames.next().unwrap_or_default()],
        );
        if text != "brief" {
            for caller in frames {
                table.row(false, &[&"", &"", &format!("  {caller}")]);
            }
        }
    }
    session.print_table(table, "allocations")
}

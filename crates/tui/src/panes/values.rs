//! The table of expressions across the warp, or a host frame's variables.

use super::{draw_line, draw_remark, first_shown, printable, titled};
use crate::snapshot::{Lanes, Values};
use ide_model::{LaneCell, LaneRow, LaneState, NoValue};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use target::Missing;

/// The width of a row's label, the longest of which is like `>10-31~`.
const LABEL_WIDTH: usize = 7;

pub fn draw(values: &Values, scroll: &mut isize, area: Rect, buffer: &mut Buffer) {
    match values {
        Values::None => draw_remark(
            "The program is not running.",
            titled("Lanes", area, buffer),
            buffer,
        ),
        Values::Problem(text) => draw_remark(text, titled("Lanes", area, buffer), buffer),
        Values::Lanes(lanes) => draw_lanes(lanes, scroll, area, buffer),
        Values::Locals(variables) => {
            let area = titled("Locals", area, buffer);
            let first = first_shown(0, variables.len(), area.height, scroll);
            for ((name, value), row) in variables[first..].iter().zip(area.rows()) {
                draw_line(
                    Line::from(vec![
                        printable(name).cyan(),
                        " = ".dim(),
                        printable(value).into(),
                    ]),
                    row,
                    buffer,
                );
            }
        }
    }
}

fn draw_lanes(lanes: &Lanes, scroll: &mut isize, area: Rect, buffer: &mut Buffer) {
    let table = &lanes.table;
    let widths = column_widths(lanes, usize::from(area.width).saturating_sub(LABEL_WIDTH));
    let title = match table.titles.len() - widths.len() {
        0 => "Lanes".into(),
        hidden => format!("Lanes, no room for {hidden} more"),
    };
    let area = titled(&title, area, buffer);
    let mut rows = area.rows();
    let titles = table
        .titles
        .iter()
        .zip(&widths)
        .map(|(title, &width)| format!(" {} ", fitted(title, width)).cyan());
    let heading: Line = std::iter::once(format!("{:LABEL_WIDTH$}", "  lane").dim())
        .chain(titles)
        .collect();
    heading.render(rows.next().unwrap_or_default(), buffer);

    let marks = |row: &LaneRow| {
        (0..widths.len())
            .map(|column| lanes.changed.contains(&(row.number, column)))
            .collect::<Vec<_>>()
    };
    let runs: Vec<_> = table
        .rows
        .chunk_by(|a, b| a.is_like(b) && marks(a) == marks(b))
        .collect();
    let focus = runs
        .iter()
        .position(|run| run.iter().any(|row| row.number == table.focus_number()));
    let first = first_shown(
        focus.unwrap_or(0),
        runs.len(),
        area.height.saturating_sub(1),
        scroll,
    );
    for ((index, run), area) in runs.iter().enumerate().skip(first).zip(rows) {
        let row = &run[0];
        let is_focus = focus == Some(index);
        let mut line = Line::from(label(run, is_focus));
        if row.state == LaneState::Exited {
            line.push_span(" exited");
        } else {
            let cells = row.cells.iter().zip(&widths).zip(marks(row));
            line.extend(cells.map(|((value, &width), is_changed)| cell(value, width, is_changed)));
        }
        if row.state == LaneState::Active && is_focus {
            line = line.bold();
        }
        if row.state == LaneState::Active {
            line
        } else {
            line.dim()
        }
        .render(area, buffer);
    }
}

fn label(run: &[LaneRow], is_focus: bool) -> String {
    let lanes = match run {
        [first, .., last] => format!("{}-{}", first.lane(), last.lane()),
        _ => run[0].lane().to_string(),
    };
    let state = match run[0].state {
        LaneState::Active | LaneState::Exited => ' ',
        LaneState::Divergent => '~',
        LaneState::AtBarrier => '=',
    };
    format!("{}{lanes:>5}{state}", if is_focus { '>' } else { ' ' })
}

fn cell(value: &LaneCell, width: usize, is_changed: bool) -> Span<'static> {
    let fitted = fitted(brief(value), width);
    match (is_changed, value.is_err()) {
        (_, true) => format!(" {fitted} ").dim(),
        (true, _) => format!(" {fitted}*").yellow().bold(),
        _ => format!(" {fitted} ").into(),
    }
}

/// A cell's text. The reasons for having no value are shortened, or they would crowd out the
/// values.
fn brief(value: &LaneCell) -> &str {
    match value {
        Ok(text) => text,
        Err(NoValue::Missing(Missing::NotYetAssigned)) => "<unset>",
        Err(NoValue::Missing(Missing::OptimizedOut | Missing::SyntheticPointer)) => "<opt>",
        Err(NoValue::Missing(Missing::NotInCore)) => "<core>",
        Err(NoValue::NotInScope) => "<scope>",
        Err(NoValue::Failed(_)) => "<error>",
        // The row says so once, for all its columns.
        Err(NoValue::Exited) => "",
    }
}

/// Aligns text to the right, or cuts it off with an ellipsis.
fn fitted(text: &str, width: usize) -> String {
    let text = printable(text);
    match text.chars().count() <= width {
        true => format!("{text:>width$}"),
        false => text
            .chars()
            .take(width.saturating_sub(1))
            .chain(['…'])
            .collect(),
    }
}

/// The widths of the columns that fit in `room`. Only the first column is ever cut.
fn column_widths(Lanes { table, .. }: &Lanes, mut room: usize) -> Vec<usize> {
    const PADDING: usize = 2;
    let mut widths = Vec::new();
    for (column, title) in table.titles.iter().enumerate() {
        let cells = table.rows.iter().map(|row| brief(&row.cells[column]));
        let width = cells
            .chain([title.as_str()])
            .map(|text| text.chars().count())
            .max()
            .unwrap_or(0);
        if width + PADDING > room && column > 0 {
            break;
        }
        widths.push(width.min(room.saturating_sub(PADDING)));
        room = room.saturating_sub(width + PADDING);
    }
    widths
}

//! Arrays, structs, classes and unions.

use super::{Charset, Style, ValueWriter, printable};
use crate::{Error, MAX_VALUE_SIZE, Result, Value, type_name, types};
use debuginfo::{BaseOffset, Member, Record, RecordKind, Type};
use std::ops::Range;
use target::{Bytes, cancellation};

/// Fails if none of the bytes is known, all for one reason.
fn require_some(bytes: &Bytes) -> Result<()> {
    let missing: usize = bytes.gaps.iter().map(|(gap, _)| gap.len()).sum();
    match bytes.gaps.first() {
        Some((_, target::Missing::SyntheticPointer)) => Ok(()),
        Some((_, why))
            if missing == bytes.data.len() && bytes.gaps.iter().all(|(_, other)| other == why) =>
        {
            Err(Error::Missing(*why))
        }
        _ => Ok(()),
    }
}

/// Whether the element at `a` and the later one at `b` print alike.
fn are_alike(bytes: &Bytes, a: Range<usize>, b: Range<usize>) -> bool {
    if bytes.gap_in(a.clone()).is_none() && bytes.gap_in(b.clone()).is_none() {
        return bytes.data.get(a) == bytes.data.get(b);
    }
    let first_gap = bytes
        .gaps
        .get(bytes.gaps.partition_point(|(gap, _)| gap.end <= a.start));
    if first_gap.is_some_and(|(gap, _)| gap.start <= a.start && b.end <= gap.end) {
        return true;
    }
    let masked = |range| {
        let part = bytes.slice(range);
        (0..part.data.len()).map(move |at| part.gap_in(at..at + 1).map_or(Ok(part.data[at]), Err))
    };
    masked(a).eq(masked(b))
}

impl ValueWriter<'_> {
    pub(super) fn array(
        &mut self,
        array: &Value,
        element: &Type,
        count: Option<u64>,
    ) -> Result<()> {
        if self.options.style == Style::Summary {
            self.out += "...";
            return Ok(());
        }
        let (Some(count @ 1..), Some(size @ 1..)) = (count, element.size()) else {
            match array.address() {
                Some(address) => self.pointer(element, address),
                None => self.out += "{}",
            }
            return Ok(());
        };
        let readable = count.min(MAX_VALUE_SIZE as u64 / size).max(1);
        let array = array
            .part(&element.array(Some(readable)), 0)
            .fetched(self.context)?;
        let bytes = array.bytes(self.context)?;
        require_some(&bytes)?;
        if let Some(charset) = Charset::of(element)
            && self.format.is_none()
            && bytes.gaps.is_empty()
        {
            self.out += &charset.array(&bytes.data, readable < count, self.options);
            return Ok(());
        }
        self.deeper(|writer| {
            writer.list(|writer| writer.array_elements(&array, element, &bytes) < count);
            Ok(())
        })
    }

    /// Writes the elements of an array that has been read, and returns how many it got through.
    fn array_elements(&mut self, array: &Value, element: &Type, bytes: &Bytes) -> u64 {
        let size = element.size().unwrap_or(1) as usize;
        let readable = bytes.data.len() / size;
        let span = |index: usize| index * size..(index + 1) * size;
        let threshold = self.options.repeat_threshold.unwrap_or(usize::MAX);
        let mut index = 0;
        let mut printed = 0usize;
        while index < readable && printed < self.element_limit() && !self.is_full() {
            self.list_item(index as u64);
            self.part(Ok(array.part(element, (index * size) as u64)));
            let run_end = if threshold < readable { readable } else { 0 };
            let later = cancellation::until_requested(index + 1..run_end);
            let run = 1 + later
                .take_while(|&next| are_alike(bytes, span(index), span(next)))
                .count();
            if run > threshold {
                self.out += &format!(" <repeats {run} times>");
                index += run;
                printed = printed.saturating_add(threshold.max(1));
            } else {
                index += 1;
                printed += 1;
            }
        }
        index as u64
    }

    /// Puts braces around the elements of an array. `elements` returns whether it left some out.
    pub(super) fn list(&mut self, elements: impl FnOnce(&mut Self) -> bool) {
        self.out.push('{');
        self.indent += 1;
        if elements(self) {
            self.out += "...";
        }
        self.indent -= 1;
        if self.options.pretty_arrays {
            self.break_line();
        }
        self.out.push('}');
    }

    /// Starts the element at `index` of a [`Self::list`].
    pub(super) fn list_item(&mut self, index: u64) {
        if index > 0 {
            self.out += if self.options.pretty_arrays {
                ","
            } else {
                ", "
            };
        }
        if self.options.pretty_arrays {
            self.break_line();
        }
        if self.options.shows_indexes {
            self.out += &format!("[{index}] = ");
        }
    }

    pub(super) fn record(&mut self, value: &Value, record: &Record) -> Result<()> {
        if record.size.is_none() {
            self.out += "<incomplete type>";
            return Ok(());
        }
        let is_summary = self.options.style == Style::Summary;
        if is_summary && !super::presented::is_summarized(value, self.context) {
            self.out += "...";
            return Ok(());
        }
        let mut value = value.clone();
        if record.size <= Some(MAX_VALUE_SIZE as u64) {
            value = value.fetched(self.context)?;
            if !record.members.is_empty() || !record.bases.is_empty() {
                require_some(&value.bytes(self.context)?)?;
            }
        }
        if !self.is_raw() && self.presented(&value)? {
            return Ok(());
        }
        if record.kind == RecordKind::Union && self.depth > 0 && !self.options.shows_unions {
            self.out += "{...}";
            return Ok(());
        }
        self.deeper(|writer| {
            writer.fields(&value, record, &mut Vec::new());
            Ok(())
        })
    }

    /// Starts the next item between braces.
    pub(super) fn item(&mut self, is_first: &mut bool) {
        if !std::mem::take(is_first) {
            self.out += if self.options.pretty { "," } else { ", " };
        }
        self.new_line();
    }

    pub(super) fn new_line(&mut self) {
        if self.options.pretty {
            self.break_line();
        }
    }

    fn break_line(&mut self) {
        self.out += &format!("\n{:1$}", "", self.indent * 2);
    }

    pub(super) fn braces(&mut self, items: impl FnOnce(&mut Self, &mut bool)) {
        self.out.push('{');
        self.indent += 1;
        items(self, &mut true);
        self.indent -= 1;
        self.new_line();
        self.out.push('}');
    }

    /// Writes a record by its members. `shared` names the virtual bases that are already printed.
    fn fields(&mut self, value: &Value, record: &Record, shared: &mut Vec<String>) {
        let static_members = match self.options.shows_static_members {
            true => &record.static_members[..],
            false => &[],
        };
        if record.members.is_empty() && static_members.is_empty() {
            self.out.push('{');
            self.bases(value, record, shared);
            self.out += "<No data fields>}";
            return;
        }
        self.braces(|writer, is_first| {
            writer.indent -= 1;
            let start = writer.out.len();
            writer.bases(value, record, shared);
            writer.indent += 1;
            if writer.options.pretty && writer.out.len() > start {
                writer.new_line();
                writer.out += &format!("members of {}:", type_name(value.ty()));
            }
            for member in &record.members {
                writer.item(is_first);
                writer.member(value, member);
            }
            for (name, ty) in static_members {
                writer.item(is_first);
                writer.out += &format!("static {} = ", printable(name));
                writer.static_member(
                    format!("{}::{name}", record.name.as_deref().unwrap_or("")),
                    ty,
                );
            }
        });
    }

    fn member(&mut self, object: &Value, member: &Member) {
        let Some(name) = &member.name else {
            // The members of an anonymous struct or union are at the depth of the object's own.
            let is_hidden =
                |it: &Record| it.kind == RecordKind::Union && !self.options.shows_unions;
            if types::record_of(&member.ty).is_some_and(is_hidden) {
                self.out += "{...}";
                return;
            }
            self.depth -= 1;
            self.part(Ok(object.field(member)));
            self.depth += 1;
            return;
        };
        self.out += &format!("{} = ", printable(name));
        self.part(Ok(object.field(member)));
    }

    /// Writes the base classes, each followed by a comma.
    fn bases(&mut self, value: &Value, record: &Record, shared: &mut Vec<String>) {
        self.indent += 1;
        for base in &record.bases {
            let name = type_name(&base.ty);
            if self.is_full() || shared.contains(&name) {
                continue;
            }
            self.new_line();
            self.out += &format!("<{name}> = ");
            if !matches!(base.offset, BaseOffset::Fixed(_)) {
                shared.push(name);
            }
            let result = self.deeper(|writer| {
                let part = value.base(base, writer.context)?;
                match types::record_of(&base.ty) {
                    Some(record)
                        if record.size.is_some()
                            && !super::presented::is_summarized(&part, writer.context)
                            && !super::scripted::is_scripted(&part, writer.context) =>
                    {
                        writer.fields(&part, record, shared);
                    }
                    _ => writer.value(&part)?,
                }
                Ok(())
            });
            if let Err(error) = result {
                self.error(&error);
            }
            self.out += ", ";
        }
        self.indent -= 1;
    }

    fn static_member(&mut self, name: String, ty: &Type) {
        if self.open_statics.contains(&name) {
            self.out += "<same as static member of an already seen type>";
            return;
        }
        let value = Value::static_member(&name, ty, self.context);
        self.open_statics.push(name);
        self.part(value);
        self.open_statics.pop();
    }
}

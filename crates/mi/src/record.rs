//! The values in output records, and their text.

use std::borrow::Cow;
use std::fmt::Write;

/// Named values. A value that is `None` is left out.
macro_rules! fields {
    ($($name:expr => $value:expr),* $(,)?) => {
        $crate::record::Fields::with_capacity([$(stringify!($name)),*].len())
            $(.with($name, $value))*
    };
}
pub(crate) use fields;

/// What differs between the versions of the protocol.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    /// A breakpoint's locations are a list inside it. In version 2 they follow it, unnamed.
    pub nests_locations: bool,
    /// A breakpoint's commands are a list. Before version 4 they are in braces.
    pub lists_scripts: bool,
}

impl Dialect {
    pub fn of_version(version: u8) -> Self {
        Self {
            nests_locations: version >= 3,
            lists_scripts: version >= 4,
        }
    }
}

/// A value in a record.
#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    /// It is left out, with its name.
    Absent,
    Text(String),
    Tuple(Fields),
    List(Vec<Item>),
    /// A list whose items all have this name.
    NamedList(&'static str, Vec<Item>),
    /// The commands of a breakpoint.
    Script(Vec<Item>),
    /// The locations of a breakpoint, which have to be its last field.
    Locations(Vec<Item>),
}

/// The contents of a record or a tuple.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fields(Vec<(Cow<'static, str>, Item)>);

impl Item {
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub fn named_list(
        name: &'static str,
        items: impl IntoIterator<Item = impl Into<Self>>,
    ) -> Self {
        Self::NamedList(name, items.into_iter().map(Into::into).collect())
    }

    /// An address, at its full width.
    pub fn address(address: u64) -> Self {
        let mut text = *b"0x0000000000000000";
        _ = hex::encode_to_slice(address.to_be_bytes(), &mut text[2..]);
        Self::Text(String::from_utf8_lossy(&text).into())
    }

    fn write(&self, out: &mut String, dialect: Dialect) {
        let sequence = |out: &mut String, brackets: [char; 2], name: &str, items: &[Self]| {
            out.push(brackets[0]);
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                if !name.is_empty() {
                    out.push_str(name);
                    out.push('=');
                }
                item.write(out, dialect);
            }
            out.push(brackets[1]);
        };
        match self {
            Self::Absent => {}
            Self::Text(text) => write_quoted(out, text),
            Self::Tuple(fields) => fields.write_tuple(out, dialect),
            Self::Script(lines) if !dialect.lists_scripts => sequence(out, ['{', '}'], "", lines),
            Self::List(items) | Self::Script(items) | Self::Locations(items) => {
                sequence(out, ['[', ']'], "", items);
            }
            Self::NamedList(name, items) => sequence(out, ['[', ']'], name, items),
        }
    }
}

impl Fields {
    pub fn with_capacity(count: usize) -> Self {
        Self(Vec::with_capacity(count))
    }

    pub fn with(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Item>) -> Self {
        match value.into() {
            Item::Absent => {}
            value => self.0.push((name.into(), value)),
        }
        self
    }

    /// These fields, and then those of `more`.
    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    /// Writes the fields as the rest of a record, each after a comma.
    pub fn write(&self, out: &mut String, dialect: Dialect) {
        write_fields(out, &self.0, ",", dialect);
    }

    fn write_tuple(&self, out: &mut String, dialect: Dialect) {
        let (inside, following) = match &self.0[..] {
            [inside @ .., (_, Item::Locations(locations))] if !dialect.nests_locations => {
                (inside, &locations[..])
            }
            all => (all, &[][..]),
        };
        out.push('{');
        write_fields(out, inside, "", dialect);
        out.push('}');
        for location in following {
            out.push(',');
            location.write(out, dialect);
        }
    }
}

fn write_fields(out: &mut String, fields: &[(Cow<str>, Item)], first: &str, dialect: Dialect) {
    for (index, (name, value)) in fields.iter().enumerate() {
        out.push_str(if index == 0 { first } else { "," });
        out.push_str(name);
        out.push('=');
        value.write(out, dialect);
    }
}

/// Writes a C string of printable ASCII, which no text can break out of.
pub fn write_quoted(out: &mut String, text: &str) {
    out.push('"');
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\');
    // With no early exit, this test is vectorised.
    if text.bytes().fold(true, |all, byte| all & is_plain(byte)) {
        out.push_str(text);
    } else {
        for byte in text.bytes() {
            match byte {
                _ if is_plain(byte) => out.push(byte.into()),
                b'"' => out.push_str("\\\""),
                b'\\' => out.push_str("\\\\"),
                b'\n' => out.push_str("\\n"),
                b'\t' => out.push_str("\\t"),
                _ => _ = write!(out, "\\{byte:03o}"),
            }
        }
    }
    out.push('"');
}

/// A column of a [`table`].
pub struct TableColumn {
    /// The name of its field in each row.
    pub name: String,
    pub title: String,
    pub width: usize,
}

/// A table, whose rows are all called `row_name`, or are unnamed if that is empty.
pub fn table(columns: Vec<TableColumn>, row_name: &'static str, rows: Vec<Fields>) -> Fields {
    let heading = |column: &TableColumn| {
        fields! {
            "width" => column.width,
            "alignment" => -1,
            "col_name" => &*column.name,
            "colhdr" => &*column.title,
        }
    };
    fields! {
        "nr_rows" => rows.len(),
        "nr_cols" => columns.len(),
        "hdr" => Item::list(columns.iter().map(heading)),
        "body" => Item::named_list(row_name, rows),
    }
}

impl From<Fields> for Item {
    fn from(fields: Fields) -> Self {
        Self::Tuple(fields)
    }
}

impl From<String> for Item {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Item>> From<Option<T>> for Item {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

macro_rules! displayed_as_text {
    ($($type:ty),*) => {$(
        impl From<$type> for Item {
            fn from(value: $type) -> Self {
                Self::Text(value.to_string())
            }
        }
    )*};
}

displayed_as_text!(
    &str,
    u8,
    u32,
    u64,
    usize,
    i32,
    i64,
    target::Dim3,
    std::path::Display<'_>
);

#[cfg(test)]
mod tests {
    use super::*;

    fn text(fields: &Fields, version: u8) -> String {
        let mut out = String::new();
        fields.write(&mut out, Dialect::of_version(version));
        out
    }

    #[test]
    fn text_cannot_leave_its_quotes() {
        let fields = fields! { "a" => "\"\\\n\r\x1bé", "b" => None::<u32> };
        assert_eq!(text(&fields, 4), r#",a="\"\\\n\015\033\303\251""#);
    }

    #[test]
    fn each_version_has_its_own_breakpoints() {
        let breakpoint = fields! { "bkpt" => fields! {
            "script" => Item::Script(vec!["bt".into()]),
            "locations" => Item::Locations(vec![fields! { "number" => "1.1" }.into()]),
        }};
        assert_eq!(
            [2, 3, 4].map(|version| text(&breakpoint, version)),
            [
                r#",bkpt={script={"bt"}},{number="1.1"}"#,
                r#",bkpt={script={"bt"},locations=[{number="1.1"}]}"#,
                r#",bkpt={script=["bt"],locations=[{number="1.1"}]}"#,
            ]
        );
    }
}

//! Listing the program's functions, global variables, types and lines.

use crate::Server;
use crate::record::{Fields, Item, fields};
use crate::request::{Request, unknown_option};
use crate::table::{Effect, Operations};
use engine::{Definition, NamePattern, Result, refuse};
use std::collections::BTreeMap;

pub const OPERATIONS: &[Operations] = &[(
    Effect::None,
    &[
        ("symbol-info-functions", |server, request| {
            list(server, request, Listed::Functions)
        }),
        ("symbol-info-variables", |server, request| {
            list(server, request, Listed::Variables)
        }),
        ("symbol-info-types", |server, request| {
            list(server, request, Listed::Types)
        }),
        ("symbol-list-lines", list_lines),
    ],
)];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Listed {
    Functions,
    Variables,
    Types,
}

struct SymbolQuery {
    name: NamePattern,
    ty: Option<NamePattern>,
    includes_undescribed: bool,
    limit: usize,
}

impl SymbolQuery {
    fn read(request: &Request, listed: Listed) -> Result<Self> {
        let mut query = Self {
            name: NamePattern::new("")?,
            ty: None,
            includes_undescribed: false,
            limit: usize::MAX,
        };
        let mut words = request.words()?;
        while let Some(option) = words.option() {
            match &*option {
                "--name" => query.name = NamePattern::new(&words.required("a pattern")?)?,
                "--type" if listed != Listed::Types => {
                    query.ty = Some(NamePattern::new(&words.required("a pattern")?)?)
                }
                "--include-nondebug" if listed != Listed::Types => {
                    query.includes_undescribed = true
                }
                "--max-results" => query.limit = words.number("--max-results")?,
                _ => return Err(unknown_option(&option)),
            }
        }
        words.finish().map(|()| query)
    }

    fn admits(&self, definition: &Definition) -> bool {
        match (&definition.described, &self.ty) {
            (Some((ty, _)), Some(pattern)) => pattern.is_match(&expr::type_name(ty)),
            (Some(_), None) => true,
            (None, ty) => self.includes_undescribed && ty.is_none(),
        }
    }
}

fn list(server: &mut Server, request: &Request, listed: Listed) -> Result<Fields> {
    let query = SymbolQuery::read(request, listed)?;
    let engine = &server.session.engine;
    let _cancellable = engine.cancellable();
    let code = server.session.code();
    let found = match listed {
        Listed::Functions => code.functions(&query.name)?,
        Listed::Variables => code.globals(&query.name)?,
        Listed::Types => code.types(&query.name)?,
    };
    let mut files = BTreeMap::<_, (_, Vec<_>)>::new();
    let mut undescribed = Vec::new();
    for it in found.iter().filter(|it| query.admits(it)).take(query.limit) {
        let Some((ty, line)) = &it.described else {
            let address = it.address.map(Item::address);
            undescribed.push(fields! { "address" => address, "name" => &*it.name });
            continue;
        };
        let file = files.entry(&line.file.path);
        let ty = Some(ty).filter(|_| listed != Listed::Types);
        file.or_insert((&line.file, Vec::new())).1.push(fields! {
            "line" => line.number,
            "name" => &*it.name,
            "type" => ty.map(expr::type_name),
            "description" => ty.map(|ty| expr::declaration(ty, &it.name) + ";"),
        });
    }
    let described = Vec::from_iter(files.into_values().map(|(file, symbols)| {
        fields! {
            "filename" => &*file.name,
            "fullname" => server.sources.full_name(engine, file),
            "symbols" => Item::list(symbols),
        }
    }));
    // Clients take a list that is there for a match.
    let unless_empty = |all: Vec<Fields>| (!all.is_empty()).then(|| Item::list(all));
    Ok(fields! { "symbols" => fields! {
        "debug" => unless_empty(described),
        "nondebug" => unless_empty(undescribed),
    } })
}

fn list_lines(server: &mut Server, request: &Request) -> Result<Fields> {
    let name = request.words()?.only("a source file")?;
    let name = server.file_at_build(&name);
    let _cancellable = server.session.engine.cancellable();
    let code = server.session.code();
    if name.is_empty() || code.files_named(&name).is_empty() {
        refuse!("-symbol-list-lines: Unknown source file name.");
    }
    let statements = code.statements(&name).into_iter();
    let lines =
        statements.map(|(pc, line)| fields! { "pc" => Item::address(pc), "line" => line.number });
    Ok(fields! { "lines" => Item::list(lines) })
}

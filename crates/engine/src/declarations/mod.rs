//! Questions about C++ source text, for where the debug information is silent.

mod conditionals;
mod headings;
mod macros;
mod reader;
mod scope;
mod templates;
mod tokens;

pub use headings::{has_statements, parameters};
pub use macros::{MacroChange, SourceMacros, macro_changes};
pub use templates::Template;

use debuginfo::Import;
use reader::read;

/// A name that the source declares in a function, a class or a template.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Local {
    pub name: String,
    /// Counted from 1.
    pub line: u32,
    pub kind: DeclaredKind,
    /// The preprocessor may have left it out.
    pub is_conditional: bool,
}

impl Local {
    fn new(name: &str, line: u32, kind: DeclaredKind) -> Self {
        Self {
            name: name.into(),
            line,
            kind,
            is_conditional: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DeclaredKind {
    Variable,
    Enumerator,
    Type,
    /// A variable or an enumerator of the class or the namespace with this name.
    Member(String),
    /// A using-declaration, with the name as it is written.
    Alias(String),
    /// Of the template with this index in [`InScope::templates`].
    TemplateParameter {
        template: usize,
        is_type: bool,
    },
}

/// A class whose definition has ended.
#[derive(Debug)]
struct Class {
    name: String,
    /// The words after its colon, among which are its bases.
    bases: Vec<String>,
    members: Vec<Local>,
}

/// What is in scope at one line of a source file.
#[derive(Debug, Default)]
pub struct InScope {
    /// Outermost first.
    pub locals: Vec<Local>,
    /// The namespaces that are open.
    pub namespaces: Vec<String>,
    /// Outermost first.
    pub templates: Vec<Template>,
    /// Their targets are as they are written.
    pub imports: Vec<Import>,
    /// Those of the whole file, since a method sees the members that follow it.
    classes: Vec<Class>,
    /// What the named namespaces have declared so far.
    namespace_members: Vec<Local>,
    /// The enumerators, types and using-declarations in all the file's functions, in scope or not.
    pub in_any_block: Vec<Local>,
}

impl InScope {
    /// The member `name` that the file gives a namespace, a class or one of its bases.
    pub fn member(&self, owner: &str, name: &str) -> Option<&Local> {
        let mut wanted = vec![owner];
        // A base is defined before the classes that derive from it.
        for class in self.classes.iter().rev() {
            if wanted.contains(&&*class.name) {
                if let Some(member) = class.members.iter().find(|member| member.name == name) {
                    return Some(member);
                }
                wanted.extend(class.bases.iter().map(String::as_str));
            }
        }
        self.namespace_members.iter().find(|it| {
            it.name == name && matches!(&it.kind, DeclaredKind::Member(own) if own == owner)
        })
    }
}

/// Whether these lines of a function certainly declare no type, enumerator or alias.
pub fn has_only_variables(lines: &[String]) -> bool {
    const KEYWORDS: [&str; 6] = ["class", "enum", "struct", "typedef", "union", "using"];
    let text = lines.join("\n");
    !KEYWORDS.iter().any(|keyword| text.contains(keyword))
}

/// Whether the block around the first of `lines` has surely ended by the end of the last.
pub fn leaves_block(lines: &[String]) -> bool {
    let mut depth = 0;
    for (token, index) in tokens::tokens(lines) {
        match token {
            // What the first line declares may come after its braces.
            "{" | "}" if index == 0 => {}
            "{" => depth += 1,
            "}" if depth == 0 => return true,
            "}" => depth -= 1,
            _ => {}
        }
    }
    false
}

/// What is in scope on a line of a file, counted from 1.
pub fn in_scope(lines: &[String], line: u32) -> Option<InScope> {
    let InScope {
        classes,
        in_any_block,
        ..
    } = read(lines);
    Some(InScope {
        classes,
        in_any_block,
        ..read(lines.get(..line as usize)?)
    })
}

//! The one facade over host ELF files, cubins and PTX.

mod bias;
mod device;
mod host;

use crate::code::ImageQueries;
use crate::device::DeviceCode;
use crate::host::HostObject;
use crate::lines::FilePattern;
use crate::names::NameQuery;
use crate::*;
use bias::Movable;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// A body of code with its debug information, at its place in a process. Clones are cheap and share
/// what is decoded.
#[derive(Clone)]
pub struct Image {
    body: Body,
    bias: u64,
}

#[derive(Clone)]
enum Body {
    Host(Arc<HostObject>),
    Device(Arc<DeviceCode>),
}

impl Image {
    /// Its path, or the name of its PTX or source.
    pub fn name(&self) -> &str {
        self.code().name()
    }

    /// What is added to its link-time addresses in the running program.
    pub fn bias(&self) -> u64 {
        self.bias
    }

    /// Whether both were read from one file at one time, wherever each is loaded.
    pub fn is_same_code(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self.code(), other.code())
    }

    /// Whether it is PTX or a cubin.
    pub fn is_device(&self) -> bool {
        self.device().is_some()
    }

    /// Whether `address` is in a loaded segment or, for device images, in code.
    pub fn contains(&self, address: u64) -> bool {
        self.code().contains(self.linked(address))
    }

    /// The addresses of a section, such as `.text`.
    pub fn section_range(&self, name: &str) -> Option<Range<u64>> {
        Some(self.code().elf()?.section(name)?.range().moved(self.bias))
    }

    /// The bytes of a section in the file.
    pub fn section_data(&self, name: &str) -> Option<&[u8]> {
        Some(&self.code().elf()?.section(name)?.data)
    }

    /// The bytes that the file gives the program from `address` to the end of their segment.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        self.code().bytes_at(self.linked(address))
    }

    /// Whether it has C or C++ line information.
    pub fn has_lines(&self) -> bool {
        self.code().has_lines()
    }

    /// Whether it describes C or C++ variables.
    pub fn has_variables(&self) -> bool {
        self.code().has_variables()
    }

    /// Defined symbols whose name starts with `prefix`, local ones too. Quick enough to ask of
    /// every loaded object.
    pub fn symbols_with_prefix(&self, prefix: &str) -> Vec<Symbol> {
        self.code().symbols_with_prefix(prefix).moved(self.bias)
    }

    /// The defined symbol with exactly this mangled name.
    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        Some(self.code().symbol(name)?.moved(self.bias))
    }

    /// The symbol that covers `address`; `name@plt` in the procedure linkage table.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        Some(
            self.code()
                .symbol_at(self.linked(address))?
                .moved(self.bias),
        )
    }

    /// Every body and inlined copy that the user means by `name`: bare, partly or wholly qualified,
    /// with or without template arguments or parameters, or mangled. Functions that have only a
    /// symbol are included.
    pub fn functions_named(&self, name: &str) -> Vec<Function> {
        let query = NameQuery::new(name);
        let mut functions = if query.word().is_empty() {
            Vec::new()
        } else {
            self.code().functions_named(&query)
        };
        functions.sort_by_key(|function| (function.entry, function.is_inlined));
        functions.dedup_by_key(|function| function.entry);
        functions.moved(self.bias)
    }

    /// Each [`Function::name`] once.
    pub fn function_names(&self) -> Vec<String> {
        sorted_once(self.code().function_names())
    }

    /// The qualified names of the variables outside functions.
    pub fn global_names(&self) -> Vec<String> {
        sorted_once(self.code().global_names())
    }

    /// The line that declares one of its variables.
    pub fn declared_at(&self, variable: &Variable) -> Option<crate::Line> {
        self.code().declared_at(variable.declaration?)
    }

    /// The line that declares one of its types.
    pub fn type_declared_at(&self, ty: &Type) -> Option<crate::Line> {
        let entry = ty.origin?.entry;
        self.code()
            .declared_at(crate::Declaration { entry, line: None })
    }

    /// The qualified names of the types that it defines outside functions.
    pub fn type_names(&self) -> Vec<String> {
        sorted_once(self.code().type_names())
    }

    /// The source files, the PTX text included, whose path ends with the components of `name`. All
    /// of them for "".
    pub fn files_named(&self, name: &str) -> Vec<Arc<SourceFile>> {
        let mut files = self.code().files_named(&FilePattern::new(name));
        let mut seen = rustc_hash::FxHashSet::default();
        files.retain(|file| seen.insert(lines::normalized(&file.path)));
        files
    }

    /// What the build recorded of a source file. `None` if the image has no code from it, or is
    /// PTX.
    pub fn stamp_of(&self, path: &Path) -> Option<Stamp> {
        match &self.body {
            Body::Host(host) => host.stamp_of(path),
            Body::Device(device) => stamps::of_file(&stamps::in_cubin(device.elf()?), path),
        }
    }

    /// Where each statement of the files that `file` names starts.
    pub fn statements(&self, file: &str, view: View) -> Vec<(u64, crate::Line)> {
        let all = self.code().statements(&FilePattern::new(file), view);
        let moved = |(address, line): (u64, _)| (address.wrapping_add(self.bias), line);
        all.into_iter().map(moved).collect()
    }

    /// Where to break for a line of the files that `file` names. A line with no code slides down,
    /// but never into another function than the one that it is in; between functions it slides to
    /// the next one's start.
    pub fn line_matches(&self, file: &str, line: u32) -> Vec<LineMatch> {
        self.code()
            .line_matches(&FilePattern::new(file), line)
            .moved(self.bias)
    }

    /// The source line of the code at `address`. `None` if it has none, or has line 0.
    pub fn line_at(&self, address: u64, view: View) -> Option<LineRow> {
        let row = self.code().line_at(self.linked(address), view)?;
        Some(LineRow {
            range: row.range.moved(self.bias),
            ..row
        })
    }

    /// The functions that `address` is in: inlined ones from the innermost outwards, then the real
    /// one. Without debug information that one comes from the symbol table. The PTX view has no
    /// inlined ones.
    pub fn scopes_at(&self, address: u64, view: View) -> Vec<Scope> {
        self.code()
            .scopes_at(self.linked(address), view)
            .moved(self.bias)
    }

    /// The parameters in order, then the locals in scope from the innermost block outwards, of
    /// `scopes_at(..)[scope]`. Where PTX is the source, they are its parameters, and then its
    /// variables and registers.
    pub fn variables_at(&self, address: u64, scope: usize, view: View) -> Vec<Variable> {
        self.code()
            .variables_at(self.linked(address), scope, view, self.bias)
    }

    /// Divides the `variables` of `scopes_at(..)[scope]` among the blocks around `address`, from
    /// the innermost to the body of its `function`.
    pub fn blocks_at(
        &self,
        address: u64,
        scope: usize,
        function: Function,
        mut variables: Vec<Variable>,
    ) -> Vec<crate::Block> {
        let scopes = self.declaring_scopes(address, scope);
        let mut blocks = scopes.map_or(Vec::new(), |it| it.take_blocks(&mut variables));
        for block in &mut blocks {
            block.ranges = std::mem::take(&mut block.ranges).moved(self.bias);
        }
        blocks.push(crate::Block {
            ranges: function.ranges.clone(),
            function: Some(function),
            variables,
        });
        blocks
    }

    /// What else is declared in and around `scopes_at(..)[scope]`. `None` without debug
    /// information.
    pub fn declaring_scopes(&self, address: u64, scope: usize) -> Option<Scopes<'_>> {
        self.code()
            .declaring_scopes(self.linked(address), scope, self.bias)
    }

    /// A global or static variable, static member or enumerator by its qualified name. Where
    /// several translation units have one, that which holds the code at `near` wins.
    pub fn global(&self, name: &str, near: Option<u64>) -> Option<Variable> {
        self.code().global(
            &NameQuery::new(name),
            near.map(|near| self.linked(near)),
            self.bias,
        )
    }

    /// A struct, class, union, enum, typedef or base type by its qualified name, whatever its
    /// spacing. The translation unit that holds the code at `near` comes first.
    pub fn type_named(&self, name: &str, near: Option<u64>) -> Option<Type> {
        self.code()
            .type_named(&NameQuery::new(name), near.map(|near| self.linked(near)))
    }

    fn code(&self) -> &dyn ImageQueries {
        match &self.body {
            Body::Host(host) => &**host,
            Body::Device(device) => &**device,
        }
    }

    fn host(&self) -> Option<&HostObject> {
        if let Body::Host(host) = &self.body {
            Some(host)
        } else {
            None
        }
    }

    fn device(&self) -> Option<&DeviceCode> {
        if let Body::Device(device) = &self.body {
            Some(device)
        } else {
            None
        }
    }

    /// The link-time address for one of the running program.
    fn linked(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }
}

fn sorted_once(mut names: Vec<String>) -> Vec<String> {
    names.sort_unstable();
    names.dedup();
    names
}

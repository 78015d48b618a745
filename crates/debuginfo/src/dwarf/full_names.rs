//! The whole names of the classes in device code. nvcc 13 leaves out their namespaces and spells
//! their template arguments by typedefs, but the mangled names of what uses a class have it all.

use super::{Die, Dwarf, lowered};
use crate::{bytes, names};
use gimli::constants::*;
use rustc_hash::FxHashMap;

/// By the node of a class, those of the members and parameters that have it as their type.
pub type ClassUses = FxHashMap<u32, Vec<u32>>;

/// For a template that no mangled name mentions: a folder of headers, and the namespace that these
/// templates have if they are declared under it. The first that fits counts.
const LIBRARY_TEMPLATES: [(&str, &str, &str); 3] = [
    (
        "/cuda/std/",
        "cuda::std",
        "array atomic atomic_ref complex expected inplace_vector optional pair span tuple variant",
    ),
    ("/cuda/__", "cuda", "atomic atomic_ref complex"),
    ("/Eigen/src/", "Eigen", "Array Matrix Quaternion"),
];

impl Dwarf {
    fn class_uses(&self, unit: usize) -> &ClassUses {
        self.unit(unit).class_uses.get_or_init(|| {
            let mut uses = ClassUses::default();
            for die in self.dies(unit) {
                if matches!(die.tag(), DW_TAG_member | DW_TAG_formal_parameter)
                    && let Some(class) = die.class_behind().filter(|it| it.id.unit == unit)
                {
                    uses.entry(class.id.node).or_default().push(die.id.node);
                }
            }
            uses
        })
    }
}

impl Die<'_> {
    /// The name of a class in device code as the host's compiler would give it, if that is known.
    pub(super) fn full_class_name(self) -> Option<String> {
        let own = self.name().filter(|_| self.dwarf.is_device)?;
        let raw = bytes::text(&self.raw_name()?);
        if raw.starts_with("_Z") || raw.starts_with(lowered::SUBOBJECT_TYPE) {
            return Some(names::as_host_spells(&own));
        }
        let uses = self.dwarf.class_uses(self.id.unit).get(&self.id.node);
        let mut spellings = uses.into_iter().flatten().filter_map(|&node| {
            let name = self.at(node).class_in_mangled_name()?;
            (names::bare(&name) == names::bare(&own)).then_some(name)
        });
        let name = spellings.next().or_else(|| self.in_library(&own))?;
        Some(names::as_host_spells(&name))
    }

    /// The class that its type is, or points or refers to.
    fn class_behind(self) -> Option<Self> {
        let mut ty = self.type_entry()?.underlying();
        if matches!(
            ty.tag(),
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type
        ) {
            ty = ty.type_entry()?.underlying();
        }
        matches!(ty.tag(), DW_TAG_structure_type | DW_TAG_class_type).then_some(ty)
    }

    /// How a mangled name spells the [`Self::class_behind`] a base class or a parameter.
    fn class_in_mangled_name(self) -> Option<String> {
        let name = self.raw_name().map(|name| bytes::text(&name));
        if self.tag() == DW_TAG_member {
            let class = name.filter(|name| lowered::is_base(name, lowered::BASE))?;
            return names::try_plain_name(&format!("_Z{}", &class[lowered::BASE.len()..]));
        }
        let function = self.parent().filter(|it| it.tag() == DW_TAG_subprogram)?;
        let symbol = function.linkage_name()?;
        let is_this = |it: &Self| it.raw_name().is_some_and(|name| *name == *b"this");
        if is_this(&self) {
            return names::scope_of(&names::try_plain_name(&symbol)?).map(String::from);
        }
        let described: Vec<_> = function.parameters().filter(|it| !is_this(it)).collect();
        let spelled = Some(names::parameters(&symbol)).filter(|it| it.len() == described.len())?;
        let spelling = &spelled[described.iter().position(|it| it.id == self.id)?];
        let class = spelling.trim_end_matches(['&', '*']);
        Some(class.trim_end_matches(" const").into())
    }

    /// `own` with the namespace of the library whose header declares it.
    fn in_library(self, own: &str) -> Option<String> {
        let header = self.line(DW_AT_decl_file, DW_AT_decl_line)?.file;
        let path = header.path.to_string_lossy();
        let mut libraries = LIBRARY_TEMPLATES.iter();
        let (_, namespace, templates) = libraries.find(|(folder, ..)| path.contains(folder))?;
        // Many typedefs have a name such as `type`, so a script would look up the wrong one.
        let is_ambiguous = |word: &str| {
            let mut types = self.dwarf.types_in_unit(self.id.unit, word);
            !word.ends_with("_t") && types.any(|it| it.tag() == DW_TAG_typedef)
        };
        let is_listed = templates.split(' ').any(|it| it == names::bare(own));
        (is_listed && !names::tokens(own).any(is_ambiguous)).then(|| format!("{namespace}::{own}"))
    }
}

//! Follows pointers through arithmetic, so that an access is held to the object that its address came from.

use super::Checking;
use super::objects::{MIXED, Tag};
use crate::execute::Context;
use crate::instructions::{Derivation, Effect, Term};
use crate::vector::{Row, lanes_where};
use target::LaneMask;

/// The lanes that have a tag, and their tags.
pub type Tags = (LaneMask, Row);

fn combine(a: Option<Tags>, b: Option<Tags>, rule: impl Fn(usize, Tag, Tag) -> Tag) -> Option<Tags> {
    let of =
        |tags: &Option<Tags>, lane: usize| tags.as_ref().map_or(0, |(lanes, row)| row.0[lane] * (lanes >> lane & 1));
    a.as_ref().or(b.as_ref())?;
    let tags = Row::from_fn(|lane| rule(lane, of(&a, lane), of(&b, lane)));
    Some((lanes_where(|lane| tags.0[lane] != 0), tags))
}

impl Checking<'_> {
    #[inline(always)]
    pub(super) fn tags_of(&mut self, context: &Context, term: Term, lanes: LaneMask) -> Option<Tags> {
        match term {
            Term::Register(slot) => {
                let shade = self.shade(slot);
                let tagged = shade.tagged & lanes & context.registers.marks[slot.index()].assigned;
                if tagged == 0 { None } else { Some((tagged, shade.tags)) }
            }
            Term::Variable(variable) => {
                let tag = self.checker.objects.of_variable(context, variable);
                (tag != 0).then(|| (lanes, Row::splat(tag)))
            }
            Term::Number(_) | Term::Other => None,
        }
    }

    /// The tags of the result of an instruction that is about to run.
    #[inline(always)]
    pub(super) fn derive(&mut self, context: &Context, effect: &Effect, lanes: LaneMask) -> Option<Tags> {
        match effect.derivation {
            Derivation::None => None,
            Derivation::Copy(term) => self.tags_of(context, term, lanes),
            Derivation::Sum(term @ Term::Register(slot), Term::Number(offset)) if self.is_debug_build => {
                // Unoptimised code takes a variable's address by adding its offset to that of the depot.
                let (tagged, tags) = self.tags_of(context, term, lanes)?;
                let both = tags.uniform(tagged).zip(context.registers.row(slot).uniform(tagged));
                let narrowed = both.map(|(tag, base)| self.checker.objects.narrow(context, tag, (base, offset)));
                Some((tagged, narrowed.map_or(tags, Row::splat)))
            }
            Derivation::Sum(a, b) => match (self.tags_of(context, a, lanes), self.tags_of(context, b, lanes)) {
                (only, None) | (None, only) => only,
                (a, b) => combine(a, b, |_, a, b| if a != 0 && b != 0 { MIXED } else { a | b }),
            },
            Derivation::Difference(a, b) => {
                // An untagged value that is as large as an address is a pointer that has lost its tag.
                let is_address = |lane: usize| match b {
                    Term::Register(slot) if effect.targets.len() == 2 => {
                        context.registers.row(slot.high()).0[lane] as i32 > 0
                    }
                    _ => false,
                };
                combine(self.tags_of(context, a, lanes), self.tags_of(context, b, lanes), |lane, a, b| match (a, b) {
                    (_, 0) if a == 0 || !is_address(lane) => a,
                    _ if a == b && a != MIXED => 0,
                    _ => MIXED,
                })
            }
            Derivation::Choice(flag, a, b) => {
                let first = context.registers.flag(flag);
                let (a, b) = (self.tags_of(context, a, lanes & first), self.tags_of(context, b, lanes & !first));
                combine(a, b, |_, a, b| a | b)
            }
        }
    }
}

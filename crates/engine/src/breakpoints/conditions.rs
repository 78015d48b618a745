//! Deciding what the threads that stand on a breakpoint lead to.

use super::{Breakpoint, BreakpointKind, Site};
use crate::names::CodeScope;
use crate::{Engine, Focus, FrameContext, Hit, Notice, Result, refusal};
use expr::Expression;
use std::rc::Rc;

/// A stop that breakpoints call for.
pub(crate) struct Verdict {
    pub thread: Focus,
    pub hits: Vec<Hit>,
    /// How many inlined calls begin at the site without being part of it.
    pub unentered: usize,
}

impl Engine {
    pub(super) fn names_at(&self, site: &Site) -> CodeScope<'_> {
        CodeScope::at(self, site.pid, site.image.clone(), site.address, site.scope(self.settings.view))
    }

    pub(super) fn parse_condition(&self, text: &str, site: &Site) -> Result<Rc<Expression>, expr::Error> {
        let names = self.names_at(site);
        let expression = Expression::parse(text, &names)?;
        expression.check_names(&names)?;
        Ok(Rc::new(expression))
    }

    /// A condition has to make sense at one site at least, once there is any.
    pub fn set_condition(&mut self, number: u32, condition: Option<String>) -> Result<()> {
        let sites = &self.breakpoint(number)?.sites;
        let parsed: Vec<_> =
            sites.iter().map(|site| condition.as_ref().map(|text| self.parse_condition(text, site))).collect();
        let errors: Vec<_> = parsed.iter().flatten().filter_map(|parsed| parsed.as_ref().err()).collect();
        match (errors.first(), &condition) {
            (Some(&error), _) if errors.len() == sites.len() => return Err(error.clone().into()),
            (Some(error), _) => {
                let warning =
                    format!("Breakpoint {number} does not stop at {} of its locations: {error}", errors.len());
                self.warn(warning);
            }
            (None, Some(text)) if sites.is_empty() => Expression::check_syntax(text)?,
            _ => {}
        }
        self.update_breakpoint(number, |breakpoint| {
            breakpoint.request.condition = condition;
            breakpoint.sites.iter_mut().zip(parsed).for_each(|(site, parsed)| site.condition = parsed);
        })
    }

    pub(crate) fn has_breakpoint_at(&self, thread: Focus, address: u64) -> bool {
        self.breakpoints.all.iter().any(|breakpoint| self.site_for(breakpoint, thread, address).is_some())
    }

    fn site_for<'a>(&self, breakpoint: &'a Breakpoint, thread: Focus, address: u64) -> Option<&'a Site> {
        let concerns_thread = match thread {
            Focus::Host(host) => {
                (host.pid == self.run.main || self.settings.breaks_in_children)
                    && breakpoint.request.thread.is_none_or(|number| number == host.number)
            }
            Focus::Device(_) => breakpoint.request.thread.is_none(),
        };
        breakpoint.armed_sites(thread.pid()).find(|site| site.address == address && concerns_thread)
    }

    /// Counts one hit of each breakpoint at `address` whose condition holds in any of `threads`. The stop, if there is
    /// to be one, is in the first such thread.
    pub(crate) fn judge_hit(&mut self, threads: &[Focus], address: u64) -> Option<Verdict> {
        let mut verdict: Option<Verdict> = None;
        for index in 0..self.breakpoints.all.len() {
            let breakpoint = &self.breakpoints.all[index];
            let Some(site) = self.site_for(breakpoint, *threads.first()?, address) else { continue };
            let mut notices = Vec::new();
            let stopped = self.try_threads(breakpoint, site, threads, &mut notices);
            let (was_hit, site) = (stopped.is_some() || !notices.is_empty(), site.clone());
            notices.into_iter().for_each(|notice| self.notify(notice));

            let breakpoint = &mut self.breakpoints.all[index];
            breakpoint.hit_count += u64::from(was_hit);
            if was_hit && breakpoint.ignore_count > 0 {
                breakpoint.ignore_count -= 1;
            } else if let Some(thread) = stopped {
                breakpoint.is_enabled = !std::mem::take(&mut breakpoint.is_enabled_once);
                let hit = Hit {
                    number: breakpoint.number,
                    is_temporary: breakpoint.request.is_temporary,
                    commands: breakpoint.commands.clone(),
                };
                let unentered = site.scope(self.settings.view);
                verdict.get_or_insert(Verdict { thread, hits: Vec::new(), unentered }).hits.push(hit);
            }
        }
        let hits = &verdict.as_ref()?.hits;
        self.breakpoints
            .all
            .retain(|breakpoint| !hits.iter().any(|hit| hit.is_temporary && hit.number == breakpoint.number));
        verdict
    }

    /// The first thread that is to stop, having printed for those before it. An error stops too.
    fn try_threads(
        &self,
        breakpoint: &Breakpoint,
        site: &Site,
        threads: &[Focus],
        notices: &mut Vec<Notice>,
    ) -> Option<Focus> {
        let mut stops = |thread: Focus| -> Result<bool> {
            if let Some(condition) = &site.condition {
                let context = self.context_at_site(site, thread)?;
                if !condition
                    .clone()
                    .and_then(|condition| condition.evaluate(&context)?.is_true(&context))
                    .map_err(|error| context.explain(error))?
                {
                    return Ok(false);
                }
            }
            let (BreakpointKind::Print(arguments), 0) = (&breakpoint.request.kind, breakpoint.ignore_count) else {
                return Ok(true);
            };
            notices.push(Notice::Printed(expr::printf(arguments, &self.context_at_site(site, thread)?)?));
            Ok(false)
        };
        let (thread, outcome) =
            threads.iter().map(|&thread| (thread, stops(thread))).find(|(_, stops)| !matches!(stops, Ok(false)))?;
        if let Err(error) = outcome {
            notices.push(Notice::Warning(format!(
                "Error in testing condition for breakpoint {}: {error}",
                breakpoint.number
            )));
        }
        Some(thread)
    }

    fn context_at_site(&self, site: &Site, thread: Focus) -> Result<FrameContext<'_>> {
        let frame = self.frames(thread, 1)?.pop().ok_or_else(|| refusal!("No stack."))?;
        Ok(self.context_of(&crate::Frame {
            scope: site.scope(self.settings.view),
            function: site.function.clone(),
            ..frame
        }))
    }
}

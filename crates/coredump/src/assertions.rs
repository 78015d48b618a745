//! The text of failed assertions, which the driver prints and leaves out of its cores.

use crate::Core;
use regex::Regex;
use std::collections::HashMap;
use std::sync::LazyLock;
use target::{Device, Dim3, ExceptionKind, LaneId, Warp};

/// The driver's line for one thread.
static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    let index = r"\[(\d+),(\d+),(\d+)\]";
    let pattern = format!(
        r"(?m)^(.*?:\d+): (.*): block: {index}, thread: {index} Assertion `(.*)` failed\.$"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// What the driver has printed for one thread.
pub struct PrintedAssertion {
    /// A clause with the condition and its place.
    pub text: String,
    /// The function that holds it, with or without its signature.
    pub function: String,
    /// The thread's block.
    pub block: Dim3,
    /// Its index in that.
    pub thread: Dim3,
}

impl PrintedAssertion {
    /// One for each whole line.
    pub fn all_in(printed: &str) -> impl Iterator<Item = Self> {
        MESSAGE.captures_iter(printed).map(|message| {
            let (_, [place, function, indices @ .., condition]) = message.extract::<9>();
            let [x, y, z, thread @ ..] = indices.map(|it| it.parse().unwrap_or(u32::MAX));
            let [block, thread] = [[x, y, z], thread].map(|[x, y, z]| Dim3::new(x, y, z));
            Self {
                text: format!("the assertion `{condition}` failed at {place}"),
                function: function.into(),
                block,
                thread,
            }
        })
    }
}

impl Core {
    /// Gives each warp that has failed an assertion the text that the driver has printed for a
    /// thread with the same stack.
    pub fn add_assertions(&mut self, printed: &str) {
        let mut warps = self.warps().unwrap_or_default();
        let mut texts = HashMap::new();
        let mut blocks: HashMap<_, Vec<_>> = HashMap::new();
        for warp in &warps {
            blocks.entry(warp.block).or_default().push(warp);
        }
        for said in PrintedAssertion::all_in(printed) {
            let peers = blocks.get(&said.block).into_iter().flatten();
            let mut holders = peers.filter(|warp| self.holds(warp, said.thread));
            if let Some(stack) = holders.find_map(|warp| self.assertion_stack(warp)) {
                texts.entry(stack).or_insert(said.text);
            }
        }
        for warp in &mut warps {
            let text = self
                .assertion_stack(warp)
                .and_then(|stack| texts.get(&stack));
            if let Some((exception, text)) = warp.exception.as_mut().zip(text) {
                exception.detail = Some(text.clone());
            }
        }
        self.warps = warps.into();
    }

    /// Whether that thread of the warp's block is one of its active ones.
    fn holds(&self, warp: &Warp, thread: Dim3) -> bool {
        let lane = self.state.grids.get(&warp.launch()).and_then(|stored| {
            let index = stored.grid.block_dim.index_of(thread);
            index.checked_sub(warp.first_thread.into())?.try_into().ok()
        });
        let active = lane.and_then(|lane| warp.active_lanes.checked_shr(lane));
        active.is_some_and(|lanes| lanes & 1 == 1)
    }

    fn assertion_stack(&self, warp: &Warp) -> Option<Vec<u64>> {
        let exception = warp.exception.as_ref();
        let exception = exception.filter(|it| it.kind == ExceptionKind::Assert)?;
        let lane = target::lanes_of(exception.lanes).next()?;
        let warp = warp.id;
        self.call_stack(LaneId { warp, lane }).ok()
    }
}

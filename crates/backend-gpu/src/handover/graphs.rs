//! Running a graph in steps, so that some of its kernels can run on the emulator.
//!
//! The recorder has made a clone of the graph as it was instantiated. Its nodes are put in an order
//! that keeps their dependencies, and each stretch between two emulated kernels becomes a graph.

use super::attributes;
use super::capturing;
use super::courier::{Courier, MAX_TRANSFER, Turn};
use super::selection::Selection;
use super::stage::{Arguments, KernelCall, Outcome, Refusal, Setting, Stage};
use emulator_runtime::LaunchShape;
use std::collections::HashMap;
use std::ops::Range;
use target::{Dim3, Error, Memory, Result};

/// From `CUgraphNodeType`.
const KERNEL_NODE: u64 = 0;
const CHILD_GRAPH_NODE: u64 = 4;
const MAX_NODES: u64 = MAX_TRANSFER as u64 / 32;
const MAX_NAME_LENGTH: usize = 1 << 20;

struct Step {
    /// Indices in [`Plan::nodes`].
    nodes: Range<usize>,
    /// Set for a kernel that is to be emulated, which is then the only node.
    kernel: Option<KernelCall>,
    /// The instance that runs the nodes on the GPU, once there is need for one.
    instance: Option<u64>,
}

/// How one graph is run.
pub struct Plan {
    graph: u64,
    nodes: Vec<u64>,
    steps: Vec<Step>,
}

/// What has been found in a graph, beside its [`Plan`].
#[derive(Default)]
pub struct Survey {
    /// The kernels that are asked for, and that have to run on the GPU.
    pub refused: Vec<Outcome>,
    /// The symbols of those that are not asked for.
    pub others: Vec<String>,
}

/// Calls a function that fills `N` arrays of words, and takes their length last. Each element of
/// an edge's data is a word too.
fn lists<const N: usize>(turn: &mut Turn, symbol: &str, graph: u64) -> Result<[Vec<u64>; N]> {
    let length = turn.put(&[0; 8]);
    turn.call(symbol, &[&[graph][..], &[0; N], &[length]].concat())?;
    let mut count = [0; 8];
    turn.get(length, &mut count);
    let count = u64::from_le_bytes(count);
    if count > MAX_NODES {
        return Err(Error::Failed(format!(
            "It has over {MAX_NODES} nodes or edges."
        )));
    }
    let mut lists = [(); N].map(|()| vec![0u64; count as usize]);
    let places = lists
        .each_ref()
        .map(|list| turn.reserve(size_of_val(&list[..])));
    if count > 0 {
        turn.call(symbol, &[&[graph][..], &places, &[length]].concat())?;
    }
    for (list, place) in lists.iter_mut().zip(places) {
        turn.get(place, bytemuck::cast_slice_mut(list));
    }
    Ok(lists)
}

/// Each comes after those that it depends on.
fn nodes_in_order(courier: &Courier, graph: u64) -> Result<Vec<u64>> {
    let [nodes] = lists(&mut courier.turn(None)?, "cuGraphGetNodes", graph)?;
    let [from, to, _] = lists(&mut courier.turn(None)?, "cuGraphGetEdges_v2", graph)?;
    let mut successors: HashMap<u64, Vec<u64>> = HashMap::new();
    let mut awaited: HashMap<u64, usize> = HashMap::new();
    for (from, to) in from.into_iter().zip(to) {
        successors.entry(from).or_default().push(to);
        *awaited.entry(to).or_default() += 1;
    }
    let mut order = Vec::from_iter(nodes.into_iter().filter(|it| !awaited.contains_key(it)));
    let mut done = 0;
    while let Some(node) = order.get(done) {
        for next in successors.remove(node).into_iter().flatten() {
            let count = awaited.entry(next).or_insert(1);
            *count -= 1;
            order.extend((*count == 0).then_some(next));
        }
        done += 1;
    }
    Ok(order)
}

/// Reads a graph's nodes.
struct Surveyor<'a> {
    stage: &'a mut Stage,
    selection: &'a Selection,
    context: u64,
    survey: Survey,
}

impl Surveyor<'_> {
    /// The call of a node that is to be emulated.
    fn visit(&mut self, node: u64, is_nested: bool) -> Result<Option<KernelCall>> {
        let courier = self.stage.courier.clone();
        let [kind] = courier
            .turn(None)?
            .ask_last("cuGraphNodeGetType", &[node])?;
        if kind == CHILD_GRAPH_NODE {
            let [child] = courier
                .turn(None)?
                .ask_last("cuGraphChildGraphNodeGetGraph", &[node])?;
            for inner in nodes_in_order(&courier, child)? {
                self.visit(inner, true)?;
            }
        }
        if kind != KERNEL_NODE {
            return Ok(None);
        }
        let (mut call, context) = self.read_kernel(&mut courier.turn(None)?, node)?;
        if !self.selection.includes(&call.symbol) {
            self.survey.others.push(call.symbol);
            return Ok(None);
        }
        let value = |id| {
            courier
                .turn(None)?
                .ask_last::<8>("cuGraphKernelNodeGetAttribute", &[node, id])
        };
        let values = attributes::OF_NODES.map(|id| Ok((id, value(id.into())?)));
        let values = values.into_iter().collect::<Result<Vec<_>>>()?;
        let checked = match () {
            () if is_nested => Err(Refusal::Always("It is in a child graph.".into())),
            () if ![0, self.context].contains(&context) => {
                Err(Refusal::Always("Its graph spans several contexts.".into()))
            }
            () => attributes::apply(&mut call, &values).and_then(|()| self.stage.check(&call)),
        };
        let Err(refusal) = checked else {
            return Ok(Some(call));
        };
        self.survey
            .refused
            .push(Outcome::refused(call.symbol, refusal));
        Ok(None)
    }

    /// Also gives its context, or 0.
    fn read_kernel(&self, turn: &mut Turn, node: u64) -> Result<(KernelCall, u64)> {
        let words: [u64; 9] = turn.ask_last("cuGraphKernelNodeGetParams_v2", &[node])?;
        let [function, sizes @ .., pointers, _, kernel, context] = words;
        let [x, y, z, block_x, block_y, block_z, shared, _]: [u32; 8] = bytemuck::cast(sizes);
        let handle = if function != 0 { function } else { kernel };
        let name = match turn.try_ask("cuFuncGetName", &[handle])? {
            Ok([name]) => name,
            Err(_) => turn.ask("cuKernelGetName", &[handle])?,
        };
        let symbol = self.stage.program.read_c_string(name, MAX_NAME_LENGTH)?;
        let symbol = String::from_utf8_lossy(&symbol).into_owned();
        let call = KernelCall {
            handle,
            is_optional: !self.selection.asks_for(&symbol),
            symbol,
            shape: LaunchShape {
                grid: Dim3::new(x, y, z),
                block: Dim3::new(block_x, block_y, block_z),
                dynamic_shared: shared.into(),
            },
            is_cooperative: false,
            arguments: Arguments::Pointers(pointers),
        };
        Ok((call, context))
    }
}

impl Plan {
    /// `None` if the GPU can run the whole graph, since no kernel in it is to be emulated.
    pub fn make(
        stage: &mut Stage,
        graph: u64,
        context: u64,
        selection: &Selection,
    ) -> Result<(Option<Self>, Survey)> {
        let nodes = nodes_in_order(&stage.courier, graph)?;
        let survey = Survey::default();
        let mut surveyor = Surveyor {
            stage,
            selection,
            context,
            survey,
        };
        let mut steps: Vec<Step> = Vec::new();
        for (index, &node) in nodes.iter().enumerate() {
            match (surveyor.visit(node, false)?, steps.last_mut()) {
                (
                    None,
                    Some(Step {
                        kernel: None,
                        nodes,
                        ..
                    }),
                ) => nodes.end += 1,
                (kernel, _) => steps.push(Step {
                    nodes: index..index + 1,
                    kernel,
                    instance: None,
                }),
            }
        }
        let Surveyor { stage, survey, .. } = surveyor;
        if steps.iter().all(|step| step.kernel.is_none()) {
            return Ok((None, survey));
        }
        let mut plan = Self {
            graph,
            nodes,
            steps,
        };
        // What may fail is done before any of the graph has run.
        for index in 0..plan.steps.len() {
            if plan.steps[index].kernel.is_none() {
                plan.instance(&stage.courier, index)?;
            }
        }
        Ok((Some(plan), survey))
    }

    pub fn emulated_kernels(&self) -> impl Iterator<Item = &str> {
        self.steps
            .iter()
            .filter_map(|step| Some(&*step.kernel.as_ref()?.symbol))
    }

    fn instance(&mut self, courier: &Courier, index: usize) -> Result<u64> {
        let step = &mut self.steps[index];
        if let Some(instance) = step.instance {
            return Ok(instance);
        }
        let part = courier.turn(None)?.ask("cuGraphClone", &[self.graph])?;
        for &node in self.nodes[..step.nodes.start]
            .iter()
            .chain(&self.nodes[step.nodes.end..])
        {
            let mut turn = courier.turn(None)?;
            let twin = turn.ask("cuGraphNodeFindInClone", &[node, part])?;
            turn.call("cuGraphDestroyNode", &[twin])?;
        }
        let mut turn = courier.turn(None)?;
        let instance = turn.ask("cuGraphInstantiateWithFlags", &[part, 0]);
        turn.call("cuGraphDestroy", &[part])?;
        Ok(*step.instance.insert(instance?))
    }

    /// Runs the steps in `stream`, up to the first that fails.
    pub fn run(
        &mut self,
        stage: &mut Stage,
        setting: &Setting,
        stream: u64,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<()> {
        let mut output = Vec::new();
        for index in 0..self.steps.len() {
            let call = self.steps[index].kernel.as_ref();
            let saved = call.and_then(|call| {
                let ticket = capturing::select(stage, &call.symbol)?;
                capturing::save(stage, ticket, call, setting, Ok(stream))
            });
            if let (Some(call), None) = (call, &saved) {
                let outcome = stage.emulate(call, setting, stream, &mut output);
                let has_run = outcome.ran.is_ok();
                outcomes.push(outcome);
                stage.courier.print(&output);
                if has_run {
                    continue;
                }
            }
            let instance = self.instance(&stage.courier, index)?;
            let launch = |turn: &mut Turn| turn.call("cuGraphLaunch", &[instance, stream]);
            // The program hears of a fault from its own next call.
            if !stage.courier.turn(None)?.run_on_gpu(stream, launch)? {
                break;
            }
            saved.into_iter().for_each(|it| it.add_results(stage));
        }
        Ok(())
    }

    pub fn destroy(self, courier: &Courier) -> Result<()> {
        let mut instances = self.steps.iter().filter_map(|step| step.instance);
        instances.try_for_each(|it| courier.turn(None)?.call("cuGraphExecDestroy", &[it]))
    }
}

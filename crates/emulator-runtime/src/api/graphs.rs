//! Whole graphs: their shape, and instantiating, updating and launching them.

use super::user_objects::destroy_unused;
use crate::call::{Call, Ptr};
use crate::error::{Error, Result, require, valid};
use crate::graph::{Executable, Graph};
use crate::handles::{Handle, new_handle};
use crate::stream::Stream;
use crate::table::{Handlers, Needs::Context};
use std::sync::Arc;

pub fn add(handlers: &mut Handlers) {
    handlers.add(
        Context,
        "cudaGraphCreate cuGraphCreate",
        |call: &mut Call, out, flags: u32| {
            valid(flags == 0)
                .and_then(|()| call.put(out, call.process.graphs.lock().add(Graph::default())))
        },
    );
    handlers.add(
        Context,
        "cudaGraphDestroy cuGraphDestroy",
        |call: &mut Call, graph| {
            call.process.graphs.lock().remove(graph)?;
            destroy_unused(call)
        },
    );
    handlers.add(
        Context,
        "cudaGraphClone cuGraphClone",
        |call: &mut Call, out, original| {
            call.put(out, call.process.graphs.lock().add_clone(original)?)
        },
    );
    handlers.add(
        Context,
        "cudaGraphNodeFindInClone cuGraphNodeFindInClone",
        find_in_clone,
    );
    handlers.add(Context, "cudaGraphGetNodes cuGraphGetNodes", nodes::<false>);
    handlers.add(
        Context,
        "cudaGraphGetRootNodes cuGraphGetRootNodes",
        nodes::<true>,
    );
    handlers.add(Context, "cudaGraphGetEdges cuGraphGetEdges", edges);
    handlers.add(
        Context,
        "cudaGraphNodeGetDependencies cuGraphNodeGetDependencies",
        dependencies,
    );
    handlers.add(
        Context,
        "cudaGraphNodeGetDependentNodes cuGraphNodeGetDependentNodes",
        dependents,
    );
    handlers.add(
        Context,
        "cudaGraphAddDependencies cuGraphAddDependencies",
        change_edges::<true>,
    );
    handlers.add(
        Context,
        "cudaGraphRemoveDependencies cuGraphRemoveDependencies",
        change_edges::<false>,
    );
    handlers.add(
        Context,
        "cudaGraphInstantiateWithFlags cuGraphInstantiateWithFlags",
        instantiate,
    );
    handlers.add(Context, "cuGraphInstantiate", instantiate_with_log);
    handlers.add(
        Context,
        "cudaGraphInstantiate",
        |call: &mut Call, out, graph| {
            if call.is_cuda_11() {
                return instantiate_with_log(call, out, graph);
            }
            let flags = call.argument()?;
            instantiate(call, out, graph, flags)
        },
    );
    handlers.add(
        Context,
        "cudaGraphInstantiateWithParams cuGraphInstantiateWithParams",
        instantiate_with_parameters,
    );
    handlers.add(
        Context,
        "cudaGraphExecDestroy cuGraphExecDestroy",
        |call: &mut Call, executable: Handle| {
            valid(
                call.process
                    .graphs
                    .lock()
                    .executables
                    .remove(&executable)
                    .is_some(),
            )?;
            destroy_unused(call)
        },
    );
    handlers.add(
        Context,
        "cudaGraphExecGetFlags cuGraphExecGetFlags",
        |call: &mut Call, executable, out| {
            call.put(
                out,
                call.process.graphs.lock().executable(executable)?.flags,
            )
        },
    );
    handlers.add(
        Context,
        "cudaGraphUpload cuGraphUpload",
        |call: &mut Call, executable, _: Arc<Stream>| {
            call.process.graphs.lock().executable(executable).map(drop)
        },
    );
    handlers.add(
        Context,
        "cudaGraphDebugDotPrint cuGraphDebugDotPrint",
        write_dot,
    );
    handlers.add(Context, "cudaGraphLaunch cuGraphLaunch", launch);
    handlers.add(Context, "cudaGraphExecUpdate cuGraphExecUpdate", update);
}

/// Takes the list of edge data that later revisions have. Each edge is a full dependency here,
/// which is always right.
pub fn skip_edge_data(call: &mut Call) -> Result<Ptr<u64>> {
    if call.is_at_least(2) {
        call.argument()
    } else {
        Ok(Ptr::new(0))
    }
}

/// Writes lists of one length into the room that the last argument gives, and the length there.
fn put_lists(call: &mut Call, lists: &[(Ptr<Handle>, Vec<Handle>)]) -> Result {
    let count: Ptr<usize> = call.argument()?;
    let mut length = lists[0].1.len();
    for (out, items) in lists.iter().filter(|(out, _)| !out.is_null()) {
        let room = call.get(count)?;
        length = length.min(room);
        call.put_list(*out, &items[..length])?;
        (length..room).try_for_each(|index| call.put(out.at(index), 0))?;
    }
    call.put(count, length)
}

fn put_edges(call: &mut Call, mut lists: Vec<(Ptr<Handle>, Vec<Handle>)>) -> Result {
    lists.push((skip_edge_data(call)?, vec![0; lists[0].1.len()]));
    put_lists(call, &lists)
}

fn nodes<const ONLY_ROOTS: bool>(call: &mut Call, graph: Handle, out: Ptr<Handle>) -> Result {
    let mut graphs = call.process.graphs.lock();
    let wanted = graphs
        .graph(graph)?
        .nodes
        .iter()
        .filter(|(_, node)| !ONLY_ROOTS || node.dependencies.is_empty());
    put_lists(call, &[(out, wanted.map(|(&handle, _)| handle).collect())])
}

fn edges(call: &mut Call, graph: Handle, from: Ptr<Handle>, to: Ptr<Handle>) -> Result {
    let (sources, targets) = call.process.graphs.lock().graph(graph)?.edges().unzip();
    put_edges(call, vec![(from, sources), (to, targets)])
}

fn dependencies(call: &mut Call, node: Handle, out: Ptr<Handle>) -> Result {
    let nodes = call.process.graphs.lock().node(node)?.dependencies.clone();
    put_edges(call, vec![(out, nodes)])
}

fn dependents(call: &mut Call, node: Handle, out: Ptr<Handle>) -> Result {
    let nodes = call
        .process
        .graphs
        .lock()
        .owner(node)?
        .edges()
        .filter(|edge| edge.0 == node)
        .map(|edge| edge.1)
        .collect();
    put_edges(call, vec![(out, nodes)])
}

fn change_edges<const ADDS: bool>(
    call: &mut Call,
    graph: Handle,
    from: Ptr<Handle>,
    to: Ptr<Handle>,
) -> Result {
    skip_edge_data(call)?;
    let count = call.argument()?;
    let mut graphs = call.process.graphs.lock();
    let graph = graphs.graph(graph)?;
    for (from, to) in call
        .get_list(from, count)?
        .into_iter()
        .zip(call.get_list(to, count)?)
    {
        graph.node(from)?;
        let dependencies = &mut graph.node(to)?.dependencies;
        valid(from != to && dependencies.contains(&from) != ADDS)?;
        if ADDS {
            dependencies.push(from)
        } else {
            dependencies.retain(|&node| node != from)
        }
    }
    Ok(())
}

fn find_in_clone(call: &mut Call, out: Ptr<Handle>, original: Handle, clone: Handle) -> Result {
    let mut graphs = call.process.graphs.lock();
    let copy = graphs
        .graph(clone)?
        .nodes
        .iter()
        .find(|(_, node)| node.original == Some(original));
    call.put(out, *copy.ok_or(Error::InvalidValue)?.0)
}

fn write_dot(call: &mut Call, graph: Handle, path: u64) -> Result {
    let text = call.process.graphs.lock().graph(graph)?.to_dot();
    std::fs::write(call.memory().path(path)?, text).map_err(|_| Error::OperatingSystem)
}

fn instantiate(call: &mut Call, out: Ptr<Handle>, graph: Handle, flags: u64) -> Result {
    let mut graphs = call.process.graphs.lock();
    let graph = graphs.snapshot(graph)?;
    let handle = new_handle();
    graph.flatten()?;
    call.put(out, handle)?;
    graphs.executables.insert(
        handle,
        Executable {
            graph,
            flags,
            latest: None,
        },
    );
    Ok(())
}

/// The older form has no flags, but room for the node at fault and for a message.
fn instantiate_with_log(call: &mut Call, out: Ptr<Handle>, graph: Handle) -> Result {
    let (node, (log, room)): (Ptr<Handle>, (Ptr<u8>, u64)) = call.argument()?;
    call.offer(node, 0)?;
    if room > 0 {
        call.offer(log, 0)?;
    }
    instantiate(call, out, graph, 0)
}

/// The struct has the flags, a stream, and room for the node at fault and a result.
fn instantiate_with_parameters(
    call: &mut Call,
    out: Ptr<Handle>,
    graph: Handle,
    parameters: Ptr<u64>,
) -> Result {
    let outcome = instantiate(call, out, graph, call.get(parameters)?);
    call.put(parameters.at(2), 0)?;
    call.put(parameters.at(3).field(0), u32::from(outcome.is_err()))?;
    outcome
}

fn launch(call: &mut Call, executable: Handle, stream: Arc<Stream>) -> Result {
    let (operation, earlier) = {
        let mut graphs = call.process.graphs.lock();
        let executable = graphs.executable(executable)?;
        (executable.graph.flatten()?, executable.latest.clone())
    };
    let end = call.submit_after(earlier, &stream, operation)?;
    if let Ok(executable) = call.process.graphs.lock().executable(executable) {
        executable.latest = end;
    }
    Ok(())
}

fn update(call: &mut Call, executable: Handle, newer: Handle, out: Ptr<u64>) -> Result {
    let outcome = {
        let mut graphs = call.process.graphs.lock();
        let newer = graphs.snapshot(newer)?;
        graphs.executable(executable)?.graph.update(&newer)
    };
    destroy_unused(call)?;
    let (result, node) = outcome
        .err()
        .map_or((0, 0), |(mismatch, node)| (mismatch as u32, node));
    if (call.is_runtime() && !call.is_cuda_11()) || call.entry_point.revision > 1 {
        call.offer(out.field(0), [result.into(), node, 0])?;
    } else {
        let result_out = call.argument()?;
        call.offer(out, node)?;
        call.offer(result_out, result)?;
    }
    require(outcome.is_ok(), Error::GraphExecUpdateFailure)
}

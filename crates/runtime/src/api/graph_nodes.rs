//! Adding, changing and reading the nodes of graphs.

use super::memory::{allocate, belongs_to_graph};
use super::{Reader, accept, copies, fills, launches};
use crate::allocation::Kind;
use crate::call::{Call, Ptr};
use crate::error::{Error, Result, valid};
use crate::graph::Node;
use crate::handles::Handle;
use crate::operation::{HostCall, Operation};
use crate::table::{Handlers, Needs::Context};
use std::mem::discriminant;

/// For each way to describe a node: the functions that add one, that change one, and that change an executable's.
const KINDS: [([&str; 3], Reader); 13] = [
    (
        [
            "cudaGraphAddKernelNode cuGraphAddKernelNode",
            "cudaGraphKernelNodeSetParams cuGraphKernelNodeSetParams",
            "cudaGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams",
        ],
        launches::node,
    ),
    (
        [
            "cudaGraphAddMemcpyNode cuGraphAddMemcpyNode",
            "cudaGraphMemcpyNodeSetParams cuGraphMemcpyNodeSetParams",
            "cudaGraphExecMemcpyNodeSetParams cuGraphExecMemcpyNodeSetParams",
        ],
        copies::solid,
    ),
    (
        ["cudaGraphAddMemcpyNode1D", "cudaGraphMemcpyNodeSetParams1D", "cudaGraphExecMemcpyNodeSetParams1D"],
        copies::linear,
    ),
    (
        [
            "cudaGraphAddMemcpyNodeToSymbol",
            "cudaGraphMemcpyNodeSetParamsToSymbol",
            "cudaGraphExecMemcpyNodeSetParamsToSymbol",
        ],
        copies::to_symbol,
    ),
    (
        [
            "cudaGraphAddMemcpyNodeFromSymbol",
            "cudaGraphMemcpyNodeSetParamsFromSymbol",
            "cudaGraphExecMemcpyNodeSetParamsFromSymbol",
        ],
        copies::from_symbol,
    ),
    (
        [
            "cudaGraphAddMemsetNode cuGraphAddMemsetNode",
            "cudaGraphMemsetNodeSetParams cuGraphMemsetNodeSetParams",
            "cudaGraphExecMemsetNodeSetParams cuGraphExecMemsetNodeSetParams",
        ],
        fills::node,
    ),
    (
        [
            "cudaGraphAddHostNode cuGraphAddHostNode",
            "cudaGraphHostNodeSetParams cuGraphHostNodeSetParams",
            "cudaGraphExecHostNodeSetParams cuGraphExecHostNodeSetParams",
        ],
        host,
    ),
    (
        [
            "cudaGraphAddChildGraphNode cuGraphAddChildGraphNode",
            "",
            "cudaGraphExecChildGraphNodeSetParams cuGraphExecChildGraphNodeSetParams",
        ],
        child,
    ),
    (
        [
            "cudaGraphAddEventRecordNode cuGraphAddEventRecordNode",
            "cudaGraphEventRecordNodeSetEvent cuGraphEventRecordNodeSetEvent",
            "cudaGraphExecEventRecordNodeSetEvent cuGraphExecEventRecordNodeSetEvent",
        ],
        |call| call.argument().map(Operation::Record),
    ),
    (
        [
            "cudaGraphAddEventWaitNode cuGraphAddEventWaitNode",
            "cudaGraphEventWaitNodeSetEvent cuGraphEventWaitNodeSetEvent",
            "cudaGraphExecEventWaitNodeSetEvent cuGraphExecEventWaitNodeSetEvent",
        ],
        |call| call.argument().map(Operation::Await),
    ),
    (["cudaGraphAddEmptyNode cuGraphAddEmptyNode", "", ""], |_| Ok(Operation::Empty)),
    (["cudaGraphAddMemAllocNode cuGraphAddMemAllocNode", "", ""], allocation),
    (["cudaGraphAddMemFreeNode cuGraphAddMemFreeNode", "", ""], free),
];

pub fn add(handlers: &mut Handlers) {
    for ([adders, setters, executable_setters], read) in KINDS {
        handlers.add(Context, adders, move |call: &mut Call, out, graph, dependencies, count| {
            let (operation, dependencies) = (read(call)?, call.get_list(dependencies, count)?);
            call.put(out, 0)?;
            call.put(out, call.process.graphs.lock().add_node(graph, &dependencies, operation)?)
        });
        handlers.add(Context, setters, move |call: &mut Call, node| {
            replace(read(call)?, call.process.graphs.lock().node(node)?)
        });
        handlers.add(Context, executable_setters, move |call: &mut Call, executable, node| {
            replace(read(call)?, call.process.graphs.lock().executable(executable)?.graph.node(node)?)
        });
    }
    handlers.add(Context, "cudaGraphDestroyNode cuGraphDestroyNode", |call: &mut Call, node| {
        call.process.graphs.lock().remove_node(node)
    });
    handlers.add(Context, "cudaGraphNodeGetType cuGraphNodeGetType", |call: &mut Call, node, out| {
        call.put(out, call.process.graphs.lock().node(node)?.operation.node_type())
    });
    handlers.add(
        Context,
        "cudaGraphKernelNodeGetParams cuGraphKernelNodeGetParams cudaGraphMemsetNodeGetParams cuGraphMemsetNodeGetParams
         cudaGraphHostNodeGetParams cuGraphHostNodeGetParams cudaGraphEventRecordNodeGetEvent
         cuGraphEventRecordNodeGetEvent cudaGraphEventWaitNodeGetEvent cuGraphEventWaitNodeGetEvent",
        parameters,
    );
    handlers.add(Context, "cudaGraphKernelNodeCopyAttributes cuGraphKernelNodeCopyAttributes", accept);
    handlers.add(
        Context,
        "cudaGraphNodeSetEnabled cuGraphNodeSetEnabled",
        |call: &mut Call, executable, node, on: u32| {
            call.process.graphs.lock().executable(executable)?.graph.node(node).map(|node| node.is_enabled = on != 0)
        },
    );
    handlers.add(Context, "cudaGraphNodeGetEnabled cuGraphNodeGetEnabled", |call: &mut Call, executable, node, out| {
        call.put(out, u32::from(call.process.graphs.lock().executable(executable)?.graph.node(node)?.is_enabled))
    });
}

fn replace(operation: Operation, node: &mut Node) -> Result {
    valid(discriminant(&operation) == discriminant(&node.operation))?;
    node.operation = operation;
    Ok(())
}

fn host(call: &mut Call) -> Result<Operation> {
    let parameters = call.argument()?;
    let host_call: HostCall = call.get(parameters)?;
    valid(host_call.function != 0).map(|()| Operation::Host(host_call))
}

fn child(call: &mut Call) -> Result<Operation> {
    let graph = call.argument()?;
    call.process.graphs.lock().graph(graph)?.flatten()
}

/// `cudaMemAllocNodeParams` ends with the size and room for the address.
fn allocation(call: &mut Call) -> Result<Operation> {
    let size = call.argument::<Ptr<u64>>()?.field(104);
    allocate(call, size.at(1), call.get(size)?, Kind::Graph).map(|()| Operation::GraphAllocation)
}

fn free(call: &mut Call) -> Result<Operation> {
    let address = call.argument()?;
    valid(belongs_to_graph(call, address)).map(|()| Operation::GraphFree)
}

/// Each function takes only the kind of node that it is named after.
fn parameters(call: &mut Call, node: Handle, out: Ptr<u64>) -> Result {
    let operation = call.process.graphs.lock().node(node)?.operation.clone();
    let is_for = |kind| call.function.name.contains(kind);
    match operation {
        Operation::Kernel(launch) if is_for("Kernel") => {
            call.put(out.field(0), launches::node_parameters(call, &launch)?)
        }
        Operation::Fill(fill) if is_for("Memset") => call.put(out.field(0), fills::NodeParameters::from(fill)),
        Operation::Host(host_call) if is_for("Host") => call.put(out.field(0), host_call),
        Operation::Record(event) if is_for("Record") => call.put(out, event.handle),
        Operation::Await(event) if is_for("Wait") => call.put(out, event.handle),
        _ => Err(Error::InvalidValue),
    }
}

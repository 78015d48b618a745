//! Adding, changing and reading the nodes of graphs.

use super::graphs::skip_edge_data;
use super::memory::{allocate, belongs_to_graph};
use super::{Reader, copies, fills, launches};
use crate::allocation::Kind;
use crate::call::{Call, Ptr};
use crate::error::{Error, Result, valid};
use crate::graph::Node;
use crate::handles::Handle;
use crate::kernel::Launch;
use crate::operation::{HostCall, Operation};
use crate::table::{Handlers, Needs::Context};
use std::mem::discriminant;
use std::sync::Arc;

/// For each way to describe a node: the functions that add one, that change one, and that change an executable's.
const KINDS: [([&str; 3], Reader); 14] = [
    (["", "cudaGraphNodeSetParams cuGraphNodeSetParams", "cudaGraphExecNodeSetParams cuGraphExecNodeSetParams"], any),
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
        record,
    ),
    (
        [
            "cudaGraphAddEventWaitNode cuGraphAddEventWaitNode",
            "cudaGraphEventWaitNodeSetEvent cuGraphEventWaitNodeSetEvent",
            "cudaGraphExecEventWaitNodeSetEvent cuGraphExecEventWaitNodeSetEvent",
        ],
        wait,
    ),
    (["cudaGraphAddEmptyNode cuGraphAddEmptyNode", "", ""], |_| Ok(Operation::Empty)),
    (["cudaGraphAddMemAllocNode cuGraphAddMemAllocNode", "", ""], allocation),
    (["cudaGraphAddMemFreeNode cuGraphAddMemFreeNode", "", ""], free),
];

pub fn add(handlers: &mut Handlers) {
    for ([adders, setters, executable_setters], read) in KINDS {
        handlers.add(Context, adders, move |call: &mut Call, out, graph, dependencies| {
            add_node(call, out, graph, dependencies, read)
        });
        handlers.add(Context, setters, move |call: &mut Call, node| {
            replace(read(call)?, call.process.graphs.lock().node(node)?)
        });
        handlers.add(Context, executable_setters, move |call: &mut Call, executable, node| {
            replace(read(call)?, call.process.graphs.lock().executable(executable)?.graph.node(node)?)
        });
    }
    handlers.add(Context, "cudaGraphAddNode cuGraphAddNode", |call: &mut Call, out, graph, dependencies| {
        skip_edge_data(call).and_then(|_| add_node(call, out, graph, dependencies, any))
    });
    handlers.add(Context, "cudaGraphKernelNodeSetAttribute cuGraphKernelNodeSetAttribute", set_attribute);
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
         cuGraphEventRecordNodeGetEvent cudaGraphEventWaitNodeGetEvent cuGraphEventWaitNodeGetEvent
         cudaGraphMemcpyNodeGetParams cuGraphMemcpyNodeGetParams",
        parameters,
    );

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

fn add_node(call: &mut Call, out: Ptr<Handle>, graph: Handle, dependencies: Ptr<Handle>, read: Reader) -> Result {
    let count = call.argument()?;
    let (dependencies, operation) = (call.get_list(dependencies, count)?, read(call)?);
    call.put(out, 0)?;
    call.put(out, call.process.graphs.lock().add_node(graph, &dependencies, operation)?)
}

/// `cudaGraphNodeParams`: a node type, then the struct or handle that the type's own functions take.
fn any(call: &mut Call) -> Result<Operation> {
    let node_type: Ptr<u32> = call.argument()?;
    let contents = node_type.field::<u64>(16);
    let (argument, read): (_, Reader) = match call.get(node_type)? {
        0 => (contents.address, launches::node),
        1 => (contents.at(2).address, copies::solid),
        2 => (contents.address, fills::node),
        3 => (contents.address, host),
        4 => (call.get(contents)?, child),
        5 => return Ok(Operation::Empty),
        6 => (call.get(contents)?, wait),
        7 => (call.get(contents)?, record),
        10 => (contents.address, allocation),
        11 => (call.get(contents)?, free),
        8 | 9 | 12 | 13 => return Err(call.lacks("semaphore, batch and conditional nodes")),
        _ => return Err(Error::InvalidValue),
    };
    call.with_argument(argument, read)
}

fn record(call: &mut Call) -> Result<Operation> {
    call.argument().map(Operation::Record)
}

fn wait(call: &mut Call) -> Result<Operation> {
    call.argument().map(Operation::Await)
}

/// The attributes other than cooperation and clusters only tune speed.
fn set_attribute(call: &mut Call, node: Handle, id: u32, value: Ptr<[u32; 3]>) -> Result {
    let is_cooperative = launches::cooperation(call, id, call.get(value)?)?;
    let mut graphs = call.process.graphs.lock();
    let Operation::Kernel(launch) = &mut graphs.node(node)?.operation else { return Err(Error::InvalidValue) };
    if let Some(is_cooperative) = is_cooperative {
        *launch = Arc::new(Launch { is_cooperative, ..Launch::clone(launch) }.checked(call)?);
    }
    Ok(())
}

fn replace(mut operation: Operation, node: &mut Node) -> Result {
    valid(discriminant(&operation) == discriminant(&node.operation))?;
    if let (Operation::Kernel(new), Operation::Kernel(old)) = (&mut operation, &node.operation) {
        Arc::make_mut(new).is_cooperative = old.is_cooperative;
    }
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
        Operation::Copy(copy) if is_for("Memcpy") => copies::put_solid(call, out, copy),
        Operation::Fill(fill) if is_for("Memset") => call.put(out.field(0), fills::NodeParameters::from(fill)),
        Operation::Host(host_call) if is_for("Host") => call.put(out.field(0), host_call),
        Operation::Record(event) if is_for("Record") => call.put(out, event.handle),
        Operation::Await(event) if is_for("Wait") => call.put(out, event.handle),
        _ => Err(Error::InvalidValue),
    }
}

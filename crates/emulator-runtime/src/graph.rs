//! Graphs of operations. A launch runs the nodes one after another, in an order that the edges
//! allow.

use crate::api::UserObject;
use crate::error::{Error, Result, valid};
use crate::handles::{Handle, new_handle};
use crate::operation::StreamOperation;
use crate::stream::StreamPoint;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

/// How deep child graphs may be nested.
const MAX_NESTING: usize = 200;

#[derive(Clone)]
pub struct GraphNode {
    pub operation: StreamOperation,
    pub dependencies: Vec<Handle>,
    /// The node that this one was cloned from.
    pub original: Option<Handle>,
    pub is_enabled: bool,
    /// Its `cudaKernelNodeAttrValue`s, which only tune speed and are kept to be read back.
    pub attributes: FxHashMap<u32, [u64; 8]>,
}

#[derive(Clone, Default)]
pub struct Graph {
    /// In order of creation.
    pub nodes: BTreeMap<Handle, GraphNode>,
    /// How many references the graph holds to each user object.
    pub references: FxHashMap<Handle, u64>,
}

/// Why an executable graph cannot take on another graph's parameters, as
/// `cudaGraphExecUpdateResult`.
#[derive(Debug, Clone, Copy)]
pub enum Mismatch {
    Topology = 2,
    NodeType = 3,
}

impl Graph {
    pub fn node(&mut self, handle: Handle) -> Result<&mut GraphNode> {
        self.nodes.get_mut(&handle).ok_or(Error::InvalidValue)
    }

    /// Each edge, from and to.
    pub fn edges(&self) -> impl Iterator<Item = (Handle, Handle)> {
        self.nodes
            .iter()
            .flat_map(|(&to, node)| node.dependencies.iter().map(move |&from| (from, to)))
    }

    /// The graph in Graphviz's language.
    pub fn to_dot(&self) -> String {
        let nodes = self
            .nodes
            .iter()
            .map(|(handle, node)| format!("n{handle:x} [label={:?}];\n", node.operation.label()));
        let edges = self
            .edges()
            .map(|(from, to)| format!("n{from:x} -> n{to:x};\n"));
        format!(
            "digraph dot {{\n{}}}\n",
            nodes.chain(edges).collect::<String>()
        )
    }

    /// `nodes` and all that they depend on.
    pub fn ancestors(&self, nodes: &[Handle]) -> FxHashSet<Handle> {
        let mut found = FxHashSet::default();
        let mut left = nodes.to_vec();
        while let Some(handle) = left.pop() {
            if let Some(node) = self.nodes.get(&handle).filter(|_| found.insert(handle)) {
                left.extend(&node.dependencies);
            }
        }
        found
    }

    /// The whole graph as one operation. Fails for a cycle.
    pub fn flatten(&self) -> Result<StreamOperation> {
        let mut dependents = FxHashMap::<_, Vec<_>>::default();
        self.edges()
            .for_each(|(from, to)| dependents.entry(from).or_default().push(to));
        let mut waiting: FxHashMap<_, _> = self
            .nodes
            .iter()
            .map(|(&handle, node)| (handle, node.dependencies.len()))
            .collect();
        let mut ready: BTreeSet<_> = waiting
            .iter()
            .filter(|(_, count)| **count == 0)
            .map(|(&handle, _)| handle)
            .collect();
        let mut order = Vec::new();
        while let Some(handle) = ready.pop_first() {
            order.push(&self.nodes[&handle]);
            for dependent in dependents.remove(&handle).unwrap_or_default() {
                if *waiting
                    .entry(dependent)
                    .and_modify(|count| *count -= 1)
                    .or_default()
                    == 0
                {
                    ready.insert(dependent);
                }
            }
        }
        valid(order.len() == self.nodes.len())?;
        let steps = order
            .into_iter()
            .filter(|node| node.is_enabled)
            .flat_map(|node| match &node.operation {
                StreamOperation::Graph(steps) => steps,
                operation => std::slice::from_ref(operation),
            });
        Ok(StreamOperation::Graph(steps.cloned().collect()))
    }

    /// Takes the operations of `newer`, whose nodes pair with ours in order of creation. A failure
    /// gives the node of `newer` that does not match.
    pub fn update(&mut self, newer: &Self) -> Result<(), (Mismatch, Handle)> {
        if self.nodes.len() != newer.nodes.len() {
            return Err((Mismatch::Topology, 0));
        }
        let counterparts: FxHashMap<_, _> = self.nodes.keys().zip(newer.nodes.keys()).collect();
        for (ours, (&handle, theirs)) in self.nodes.values().zip(&newer.nodes) {
            if !ours
                .dependencies
                .iter()
                .map(|node| counterparts[node])
                .eq(&theirs.dependencies)
            {
                return Err((Mismatch::Topology, handle));
            }
            if ours.operation.node_type() != theirs.operation.node_type() {
                return Err((Mismatch::NodeType, handle));
            }
        }
        self.nodes
            .values_mut()
            .zip(newer.nodes.values())
            .for_each(|(ours, theirs)| ours.operation = theirs.operation.clone());
        self.references.clone_from(&newer.references);
        Ok(())
    }
}

/// A copy of a graph, whose nodes keep their handles.
pub struct Executable {
    pub graph: Graph,
    pub flags: u64,
    /// The end of its latest launch, which the next waits for in any stream.
    pub latest: Option<StreamPoint>,
}

#[derive(Default)]
pub struct Graphs {
    graphs: FxHashMap<Handle, Graph>,
    /// The graph of each node.
    owners: FxHashMap<Handle, Handle>,
    pub executables: FxHashMap<Handle, Executable>,
    pub user_objects: FxHashMap<Handle, UserObject>,
}

impl Graphs {
    pub fn add(&mut self, graph: Graph) -> Handle {
        let handle = new_handle();
        self.owners
            .extend(graph.nodes.keys().map(|&node| (node, handle)));
        self.graphs.insert(handle, graph);
        handle
    }

    pub fn add_clone(&mut self, original: Handle) -> Result<Handle> {
        self.snapshot(original)?;
        self.clone_whole(original)
    }

    fn clone_whole(&mut self, original: Handle) -> Result<Handle> {
        let Graph { nodes, references } = self.graph(original)?.clone();
        let counterparts: FxHashMap<_, _> =
            nodes.keys().map(|&node| (node, new_handle())).collect();
        let nodes = nodes.into_iter().map(|(handle, mut node)| {
            node.dependencies
                .iter_mut()
                .for_each(|node| *node = counterparts[node]);
            if let StreamOperation::Child(child) = &mut node.operation {
                *child = self.clone_whole(*child)?;
            }
            Ok((
                counterparts[&handle],
                GraphNode {
                    original: Some(handle),
                    ..node
                },
            ))
        });
        let clone = Graph {
            nodes: nodes.collect::<Result<_>>()?,
            references,
        };
        Ok(self.add(clone))
    }

    /// A copy in which each child graph is one operation. Fails for a cycle in one, and for too
    /// deep a nesting.
    pub fn snapshot(&self, handle: Handle) -> Result<Graph> {
        self.snapshot_within(handle, MAX_NESTING)
    }

    fn snapshot_within(&self, handle: Handle, depth: usize) -> Result<Graph> {
        let mut graph = self
            .graphs
            .get(&handle)
            .filter(|_| depth > 0)
            .ok_or(Error::InvalidValue)?
            .clone();
        for node in graph.nodes.values_mut() {
            if let StreamOperation::Child(child) = node.operation {
                let child = self.snapshot_within(child, depth - 1)?;
                node.operation = child.flatten()?;
                graph.references.extend(child.references);
            }
        }
        Ok(graph)
    }

    pub fn refer_to(&self, user_object: Handle) -> bool {
        let mut all = self.graphs.values().chain(
            self.executables
                .values()
                .map(|executable| &executable.graph),
        );
        all.any(|graph| graph.references.contains_key(&user_object))
    }

    pub fn remove(&mut self, handle: Handle) -> Result {
        valid(self.graphs.contains_key(&handle))?;
        self.discard(StreamOperation::Child(handle));
        Ok(())
    }

    /// Removes the graphs that an operation owns.
    pub fn discard(&mut self, operation: StreamOperation) {
        let mut left = vec![operation];
        while let Some(operation) = left.pop() {
            let StreamOperation::Child(child) = operation else {
                continue;
            };
            for (handle, node) in self.graphs.remove(&child).unwrap_or_default().nodes {
                self.owners.remove(&handle);
                left.push(node.operation);
            }
        }
    }

    pub fn graph(&mut self, handle: Handle) -> Result<&mut Graph> {
        self.graphs.get_mut(&handle).ok_or(Error::InvalidValue)
    }

    pub fn executable(&mut self, handle: Handle) -> Result<&mut Executable> {
        self.executables.get_mut(&handle).ok_or(Error::InvalidValue)
    }

    pub fn owner(&mut self, node: Handle) -> Result<&mut Graph> {
        self.graph(*self.owners.get(&node).ok_or(Error::InvalidValue)?)
    }

    pub fn node(&mut self, node: Handle) -> Result<&mut GraphNode> {
        self.owner(node)?.node(node)
    }

    pub fn add_node(
        &mut self,
        owner: Handle,
        dependencies: &[Handle],
        operation: StreamOperation,
    ) -> Result<Handle> {
        let nodes = &mut self.graph(owner)?.nodes;
        let mut seen = FxHashSet::default();
        valid(
            dependencies
                .iter()
                .all(|node| nodes.contains_key(node) && seen.insert(node)),
        )?;
        let handle = new_handle();
        let dependencies = dependencies.to_vec();
        let attributes = FxHashMap::default();
        nodes.insert(
            handle,
            GraphNode {
                operation,
                dependencies,
                original: None,
                is_enabled: true,
                attributes,
            },
        );
        self.owners.insert(handle, owner);
        Ok(handle)
    }

    pub fn remove_node(&mut self, handle: Handle) -> Result {
        let nodes = &mut self.owner(handle)?.nodes;
        let removed = nodes.remove(&handle);
        nodes
            .values_mut()
            .for_each(|node| node.dependencies.retain(|&dependency| dependency != handle));
        self.owners.remove(&handle);
        if let Some(node) = removed {
            self.discard(node.operation);
        }
        Ok(())
    }
}

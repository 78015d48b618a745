//! Graphs of operations. A launch runs the nodes one after another, in an order that the edges allow.

use crate::error::{Error, Result, valid};
use crate::handles::{Handle, new_handle};
use crate::operation::Operation;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone)]
pub struct Node {
    pub operation: Operation,
    pub dependencies: Vec<Handle>,
    /// The node that this one was cloned from.
    pub original: Option<Handle>,
    pub is_enabled: bool,
}

#[derive(Clone, Default)]
pub struct Graph {
    /// In order of creation.
    pub nodes: BTreeMap<Handle, Node>,
}

/// Why an executable graph cannot take on another graph's parameters, as `cudaGraphExecUpdateResult`.
#[derive(Debug, Clone, Copy)]
pub enum Mismatch {
    Topology = 2,
    NodeType = 3,
}

impl Graph {
    pub fn node(&mut self, handle: Handle) -> Result<&mut Node> {
        self.nodes.get_mut(&handle).ok_or(Error::InvalidValue)
    }

    /// Each edge, from and to.
    pub fn edges(&self) -> impl Iterator<Item = (Handle, Handle)> {
        self.nodes.iter().flat_map(|(&to, node)| node.dependencies.iter().map(move |&from| (from, to)))
    }

    /// In Graphviz's language.
    pub fn to_dot(&self) -> String {
        let nodes =
            self.nodes.iter().map(|(handle, node)| format!("n{handle:x} [label={:?}];\n", node.operation.label()));
        let edges = self.edges().map(|(from, to)| format!("n{from:x} -> n{to:x};\n"));
        format!("digraph dot {{\n{}}}\n", nodes.chain(edges).collect::<String>())
    }

    /// `nodes` and all that they depend on.
    pub fn ancestors(&self, nodes: &[Handle]) -> FxHashSet<Handle> {
        let (mut found, mut left) = (FxHashSet::default(), nodes.to_vec());
        while let Some(handle) = left.pop() {
            if let Some(node) = self.nodes.get(&handle).filter(|_| found.insert(handle)) {
                left.extend(&node.dependencies);
            }
        }
        found
    }

    /// The whole graph as one operation. Fails for a cycle.
    pub fn flatten(&self) -> Result<Operation> {
        let mut dependents = FxHashMap::<_, Vec<_>>::default();
        self.edges().for_each(|(from, to)| dependents.entry(from).or_default().push(to));
        let mut waiting: FxHashMap<_, _> =
            self.nodes.iter().map(|(&handle, node)| (handle, node.dependencies.len())).collect();
        let mut ready: BTreeSet<_> =
            waiting.iter().filter(|(_, count)| **count == 0).map(|(&handle, _)| handle).collect();
        let mut order = Vec::new();
        while let Some(handle) = ready.pop_first() {
            order.push(&self.nodes[&handle]);
            for dependent in dependents.remove(&handle).unwrap_or_default() {
                if *waiting.entry(dependent).and_modify(|count| *count -= 1).or_default() == 0 {
                    ready.insert(dependent);
                }
            }
        }
        valid(order.len() == self.nodes.len())?;
        let steps = order.into_iter().filter(|node| node.is_enabled).flat_map(|node| match &node.operation {
            Operation::Graph(steps) => steps,
            operation => std::slice::from_ref(operation),
        });
        Ok(Operation::Graph(steps.cloned().collect()))
    }

    /// Takes the operations of `newer`, whose nodes pair with ours in order of creation. On failure, gives its node.
    pub fn update(&mut self, newer: &Self) -> Result<(), (Mismatch, Handle)> {
        if self.nodes.len() != newer.nodes.len() {
            return Err((Mismatch::Topology, 0));
        }
        let twins: FxHashMap<_, _> = self.nodes.keys().zip(newer.nodes.keys()).collect();
        for (ours, (&handle, theirs)) in self.nodes.values().zip(&newer.nodes) {
            if !ours.dependencies.iter().map(|node| twins[node]).eq(&theirs.dependencies) {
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
        Ok(())
    }
}

/// A copy of a graph, whose nodes keep their handles.
pub struct Executable {
    pub graph: Graph,
    pub flags: u64,
}

#[derive(Default)]
pub struct Graphs {
    graphs: FxHashMap<Handle, Graph>,
    /// The graph of each node.
    owners: FxHashMap<Handle, Handle>,
    pub executables: FxHashMap<Handle, Executable>,
}

impl Graphs {
    pub fn add(&mut self, graph: Graph) -> Handle {
        let handle = new_handle();
        self.owners.extend(graph.nodes.keys().map(|&node| (node, handle)));
        self.graphs.insert(handle, graph);
        handle
    }

    pub fn add_clone(&mut self, original: Handle) -> Result<Handle> {
        let nodes = &self.graph(original)?.nodes;
        let twins: FxHashMap<_, _> = nodes.keys().map(|&node| (node, new_handle())).collect();
        let nodes = nodes.iter().map(|(handle, node)| {
            let dependencies = node.dependencies.iter().map(|node| twins[node]).collect();
            (twins[handle], Node { dependencies, original: Some(*handle), ..node.clone() })
        });
        let clone = Graph { nodes: nodes.collect() };
        Ok(self.add(clone))
    }

    pub fn remove(&mut self, handle: Handle) -> Result {
        for node in self.graphs.remove(&handle).ok_or(Error::InvalidValue)?.nodes.keys() {
            self.owners.remove(node);
        }
        Ok(())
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

    pub fn node(&mut self, node: Handle) -> Result<&mut Node> {
        self.owner(node)?.node(node)
    }

    pub fn add_node(&mut self, owner: Handle, dependencies: &[Handle], operation: Operation) -> Result<Handle> {
        let nodes = &mut self.graph(owner)?.nodes;
        let mut seen = FxHashSet::default();
        valid(dependencies.iter().all(|node| nodes.contains_key(node) && seen.insert(node)))?;
        let handle = new_handle();
        nodes.insert(handle, Node { operation, dependencies: dependencies.to_vec(), original: None, is_enabled: true });
        self.owners.insert(handle, owner);
        Ok(handle)
    }

    pub fn remove_node(&mut self, handle: Handle) -> Result {
        let nodes = &mut self.owner(handle)?.nodes;
        nodes.remove(&handle);
        nodes.values_mut().for_each(|node| node.dependencies.retain(|&dependency| dependency != handle));
        self.owners.remove(&handle);
        Ok(())
    }
}

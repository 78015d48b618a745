//! The requests for scopes, variables and expressions, over the model's trees.

use crate::Adapter;
use crate::memory::MemoryReference;
use crate::protocol::{
    EvaluateArguments, EvaluateArgumentsContext, EvaluateResponse, InvalidatedAreas,
    InvalidatedEvent, Scope, ScopePresentationHint, ScopesArguments, ScopesResponse,
    SetExpressionArguments, SetExpressionResponse, SetVariableArguments, SetVariableResponse,
    ValueFormat, Variable, VariablePresentationHint, VariablePresentationHintAttributes,
    VariablesArguments, VariablesArgumentsFilter, VariablesResponse,
};
use commands::describe::without_controls;
use engine::{Engine, Result, StopReason, refusal};
use ide_model::{
    Detail, HandleId, HandleTable, MAX_CHILDREN, ScopeKind, SideEffects, TreeFormat, TreeNode,
    TreeRow,
};
use std::ops::Range;

/// The nodes that the client can expand, by their `variablesReference`.
#[derive(Default)]
pub struct VariableTable {
    nodes: HandleTable<ExpandableNode>,
    /// The nodes whose children have been read since the program was last changed.
    expanded: Vec<HandleId>,
}

struct ExpandableNode {
    node: TreeNode,
    /// The `frameId` of the node's frame, which goes into memory references and data ids.
    frame: Option<HandleId>,
    has_numbered_children: bool,
    /// The ranges of children that the client has been sent. It refers to those only by name.
    listed: Vec<Range<u64>>,
}

impl VariableTable {
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.expanded.clear();
    }

    fn add(
        &mut self,
        node: TreeNode,
        frame: Option<HandleId>,
        has_numbered_children: bool,
    ) -> HandleId {
        self.nodes.add(ExpandableNode {
            node,
            frame,
            has_numbered_children,
            listed: Vec::new(),
        })
    }

    fn expand(&mut self, handle: HandleId) -> Result<&mut ExpandableNode> {
        let node = self.nodes.get_mut(handle)?;
        self.expanded.push(handle);
        Ok(node)
    }

    /// Call this after anything that may have changed the program's memory.
    fn forget_contents(&mut self) {
        for handle in self.expanded.drain(..) {
            if let Ok(expanded) = self.nodes.get_mut(handle) {
                expanded.node.forget_contents();
            }
        }
    }

    /// The child of this name, with the `frameId` of its frame. It is looked for among those that
    /// the client has been sent, latest first, and then among the first children.
    pub fn child_named(
        &mut self,
        engine: &Engine,
        parent: HandleId,
        name: &str,
    ) -> Result<(TreeNode, Option<HandleId>)> {
        let parent = self.expand(parent)?;
        for range in parent.listed.iter().rev().chain([&(0..MAX_CHILDREN)]) {
            if let Some(child) = parent.node.child_named(engine, range.clone(), name)? {
                return Ok((child, parent.frame));
            }
        }
        Err(refusal!("There is no \"{name}\" here."))
    }
}

fn tree_format(format: Option<ValueFormat>) -> TreeFormat {
    TreeFormat {
        is_hex: format.is_some_and(|format| format.hex == Some(true)),
        detail: Detail::Brief,
    }
}

impl Adapter {
    pub(crate) fn scopes(&mut self, arguments: ScopesArguments) -> Result<ScopesResponse> {
        let engine = &self.session.engine;
        let frame = self.frame(arguments.frame_id)?;
        let has_stepped_out = frame.level == 0 && engine.focus().ok() == Some(frame.thread);
        let returned = match &self.stop.reason {
            Some(StopReason::Finished | StopReason::Breakpoints(_)) if has_stepped_out => {
                self.session.last_result.clone().map(|(_, value)| value)
            }
            _ => None,
        };
        let kinds = ScopeKind::all_in(&frame.unwind(engine)?);
        let scopes = kinds.iter().map(|&kind| {
            let node = TreeNode::scope(frame, kind, returned.clone());
            let variables = &mut self.stop.variables;
            Scope {
                name: kind.title().into(),
                presentation_hint: match kind {
                    ScopeKind::Locals => Some(ScopePresentationHint::Locals),
                    ScopeKind::Registers => Some(ScopePresentationHint::Registers),
                    ScopeKind::Warp | ScopeKind::Coordinates => None,
                },
                expensive: kind.is_expensive(),
                variables_reference: variables.add(node, Some(arguments.frame_id), false),
            }
        });
        Ok(ScopesResponse {
            scopes: scopes.collect(),
        })
    }

    pub(crate) fn variables(&mut self, arguments: VariablesArguments) -> Result<VariablesResponse> {
        let parent = self.stop.variables.expand(arguments.variables_reference)?;
        let is_wanted = match arguments.filter {
            Some(VariablesArgumentsFilter::Indexed) => parent.has_numbered_children,
            Some(VariablesArgumentsFilter::Named) => !parent.has_numbered_children,
            None => true,
        };
        let start = u64::from(arguments.start.unwrap_or(0));
        let count = match arguments.count {
            None | Some(0) => MAX_CHILDREN,
            Some(count) => MAX_CHILDREN.min(count.into()),
        };
        let mut rows = Vec::new();
        if is_wanted {
            let format = tree_format(arguments.format);
            let engine = &self.session.engine;
            rows = parent.node.children(engine, start..start + count, format)?;
            parent.listed.push(start..start + rows.len() as u64);
        }
        let frame = parent.frame;
        let variables = rows.into_iter().map(|row| self.publish(row, frame));
        Ok(VariablesResponse {
            variables: variables.collect(),
        })
    }

    /// Describes a row to the client, and keeps its node if that can be expanded.
    fn publish(&mut self, row: TreeRow, frame: Option<HandleId>) -> Variable {
        let summary = row.summary;
        let is_numbered = summary.has_numbered_children;
        let mut value = summary.text;
        // A client that does not page would take the first children for all of them.
        if is_numbered && summary.child_count > MAX_CHILDREN && !self.client.pages_variables {
            value += &format!(" (the first {MAX_CHILDREN} elements are listed)");
        }
        let node = row.node.filter(|_| summary.child_count > 0);
        let reference = node.map(|node| self.stop.variables.add(node, frame, is_numbered));
        let in_memory = |address| MemoryReference { address, frame }.to_string();
        Variable {
            name: without_controls(&row.name).into(),
            value,
            type_: summary.type_name,
            evaluate_name: summary.evaluate_name,
            variables_reference: reference.unwrap_or(0),
            indexed_variables: is_numbered
                .then(|| summary.child_count.try_into().unwrap_or(i32::MAX)),
            memory_reference: summary.address.map(in_memory),
            presentation_hint: summary.is_read_only.then(|| VariablePresentationHint {
                attributes: vec![VariablePresentationHintAttributes::ReadOnly],
            }),
        }
    }

    /// The same for the result of a request, which has no name.
    fn publish_result(
        &mut self,
        mut node: TreeNode,
        frame: Option<HandleId>,
        format: TreeFormat,
    ) -> Result<Variable> {
        let row = TreeRow {
            name: String::new(),
            summary: node.summarize(&self.session.engine, format)?,
            node: Some(node),
        };
        Ok(self.publish(row, frame))
    }

    pub(crate) fn evaluate_expression(
        &mut self,
        arguments: EvaluateArguments,
    ) -> Result<EvaluateResponse> {
        let mut format = tree_format(arguments.format);
        let mut side_effects = SideEffects::Allowed;
        match arguments.context {
            Some(EvaluateArgumentsContext::Hover) => side_effects = SideEffects::Refused,
            Some(EvaluateArgumentsContext::Clipboard) => format.detail = Detail::Whole,
            _ => {}
        }
        if side_effects == SideEffects::Allowed {
            self.stop.variables.forget_contents();
        }
        let frame = self.optional_frame(arguments.frame_id)?;
        let engine = &self.session.engine;
        let node = TreeNode::evaluate(engine, frame, &arguments.expression, side_effects)?;
        let result = self.publish_result(node, arguments.frame_id, format)?;
        Ok(EvaluateResponse {
            result: result.value,
            type_: result.type_,
            variables_reference: result.variables_reference,
            indexed_variables: result.indexed_variables,
            memory_reference: result.memory_reference,
        })
    }

    pub(crate) fn set_variable(
        &mut self,
        arguments: SetVariableArguments,
    ) -> Result<SetVariableResponse> {
        let (node, frame) = self.stop.variables.child_named(
            &self.session.engine,
            arguments.variables_reference,
            &arguments.name,
        )?;
        let result = self.assign(node, frame, &arguments.value, arguments.format)?;
        Ok(SetVariableResponse {
            value: result.value,
            type_: result.type_,
            variables_reference: Some(result.variables_reference),
            indexed_variables: result.indexed_variables,
            memory_reference: result.memory_reference,
        })
    }

    pub(crate) fn set_expression(
        &mut self,
        arguments: SetExpressionArguments,
    ) -> Result<SetExpressionResponse> {
        let node = TreeNode::evaluate(
            &self.session.engine,
            self.optional_frame(arguments.frame_id)?,
            &arguments.expression,
            SideEffects::Allowed,
        )?;
        let result = self.assign(node, arguments.frame_id, &arguments.value, arguments.format)?;
        Ok(SetExpressionResponse {
            value: result.value,
            type_: result.type_,
            variables_reference: Some(result.variables_reference),
            indexed_variables: result.indexed_variables,
            memory_reference: result.memory_reference,
        })
    }

    fn assign(
        &mut self,
        mut node: TreeNode,
        frame: Option<HandleId>,
        text: &str,
        format: Option<ValueFormat>,
    ) -> Result<Variable> {
        node.assign(&self.session.engine, text)?;
        self.invalidate_variables();
        self.publish_result(node, frame, tree_format(format))
    }

    /// Has variables read again, here and by the client, since something may have changed them.
    pub(crate) fn invalidate_variables(&mut self) {
        self.stop.variables.forget_contents();
        if self.client.has_invalidated_event {
            self.defer(InvalidatedEvent {
                areas: vec![InvalidatedAreas::Variables],
            });
        }
    }
}

//! Printers for libstdc++'s maps, sets, lists and deques, whose elements are found by pointers.

use super::object::{LibraryObject, type_argument};
use super::pointers::SmartPointer;
use super::{DisplayHint, Presentation, Summary, not_constructed};
use crate::children::{Child, ChildLabel};
use crate::types::{self, Scalar};
use crate::{Context, Error, Result, Value};
use debuginfo::{Type, TypeKind};
use target::{Address, Space, cancellation};

/// A container that claims more elements than this is taken for garbage.
const MAX_LENGTH: u64 = 1 << 36;

/// No balanced tree that fits in memory is deeper.
const MAX_TREE_DEPTH: usize = 128;

// The offsets of the fields in a node of a red-black tree.
const COLOUR: u64 = 0;
const PARENT: u64 = 8;
const LEFT: u64 = 16;
const RIGHT: u64 = 24;

/// The offset of the link backwards in a node of a list.
const PREVIOUS: u64 = 8;

// The bytes of links that come before the element in each kind of node.
const TREE_LINKS: u64 = 32;
const LIST_LINKS: u64 = 16;
const FORWARD_LINK: u64 = 8;

/// A singly linked list does not know its length, so it is counted, as far as this.
const MAX_COUNTED_LENGTH: u64 = 1 << 20;

const DEQUE_BLOCK_SIZE: u64 = 512;

/// A container whose elements are scattered over host memory.
pub struct LinkedContainer {
    template: String,
    hint: DisplayHint,
    length: u64,
    element: Type,
    storage: ElementStorage,
}

enum ElementStorage {
    Nodes(NodeWalk),
    Blocks(DequeBlocks),
}

/// A walk through the nodes of a tree or a list, which goes on from where it last stopped.
struct NodeWalk {
    first: u64,
    /// Finds the address of the node after the one at an address.
    successor: fn(u64, &dyn Context) -> Result<u64>,
    /// The bytes of links that come before the element in each node.
    links_size: u64,
    /// The index and the address of the node that the walk has reached.
    index: u64,
    node: u64,
}

impl NodeWalk {
    fn new(first: u64, successor: fn(u64, &dyn Context) -> Result<u64>, links_size: u64) -> Self {
        Self {
            first,
            successor,
            links_size,
            index: 0,
            node: first,
        }
    }

    /// The address of the node at `index`.
    fn seek(&mut self, index: u64, context: &dyn Context) -> Result<u64> {
        if index < self.index {
            self.index = 0;
            self.node = self.first;
        }
        while self.index < index && self.node != 0 {
            cancellation::check()?;
            self.node = (self.successor)(self.node, context)?;
            self.index += 1;
        }
        non_null(self.node)
    }
}

/// The equal blocks in which a deque keeps its elements.
struct DequeBlocks {
    /// The address of the array of pointers to the blocks.
    table: u64,
    /// How many elements at the start of the first block are unused.
    skipped: u64,
    elements_per_block: u64,
}

impl LinkedContainer {
    fn checked(
        object: &LibraryObject,
        hint: DisplayHint,
        element: Type,
        length: u64,
        storage: ElementStorage,
    ) -> Result<Self> {
        if length > MAX_LENGTH {
            return Err(not_constructed());
        }
        Ok(Self {
            template: object.template.into(),
            hint,
            length,
            element,
            storage,
        })
    }
}

impl Presentation for LinkedContainer {
    fn hint(&self) -> DisplayHint {
        self.hint
    }

    fn summary(&self, _: &dyn Context) -> Result<Summary> {
        let plural = if self.length == 1 { "" } else { "s" };
        let heading = format!("{} with {} element{plural}", self.template, self.length);
        Ok(Summary::Heading(heading))
    }

    fn child_count(&self) -> u64 {
        self.length
    }

    fn child(&mut self, index: u64, context: &dyn Context) -> Result<Child> {
        let address = match &mut self.storage {
            _ if context.is_dry() => 0,
            ElementStorage::Nodes(walk) => {
                let offset = offset_in_node(walk.links_size, &self.element);
                walk.seek(index, context)?.wrapping_add(offset)
            }
            ElementStorage::Blocks(blocks) => {
                let position = blocks.skipped.wrapping_add(index);
                let entry = (position / blocks.elements_per_block).wrapping_mul(8);
                let block = non_null(word_at(blocks.table, entry, context)?)?;
                let size = self.element.size().unwrap_or(0);
                block.wrapping_add(position % blocks.elements_per_block * size)
            }
        };
        let element = Value::at(self.element.clone(), Address::new(Space::Host, address));
        let label = match self.takes_subscripts() {
            true => ChildLabel::Subscript(index),
            false => ChildLabel::Position(index),
        };
        Ok(Child::new(label, element))
    }

    /// In a map a subscript is a key. A set's or a list's is the position that `print` shows.
    fn takes_subscripts(&self) -> bool {
        self.hint != DisplayHint::Map
    }
}

fn offset_in_node(links_size: u64, element: &Type) -> u64 {
    links_size.next_multiple_of(types::align_of(element).max(1))
}

pub fn tree(object: &LibraryObject, hint: DisplayHint) -> Option<Result<LinkedContainer>> {
    let first = object.number("_M_t._M_impl._M_header._M_left")?;
    Some(LinkedContainer::checked(
        object,
        hint,
        type_argument(&object.field("_M_t")?, 1)?,
        object.number("_M_t._M_impl._M_node_count")?,
        ElementStorage::Nodes(NodeWalk::new(first, next_in_tree, TREE_LINKS)),
    ))
}

pub fn hash_table(object: &LibraryObject, hint: DisplayHint) -> Option<Result<LinkedContainer>> {
    let first = object.number("_M_h._M_before_begin._M_nxt")?;
    Some(LinkedContainer::checked(
        object,
        hint,
        type_argument(&object.field("_M_h")?, 1)?,
        object.number("_M_h._M_element_count")?,
        ElementStorage::Nodes(NodeWalk::new(first, next_in_list, FORWARD_LINK)),
    ))
}

pub fn list(object: &LibraryObject) -> Option<Result<LinkedContainer>> {
    let first = object.number("_M_impl._M_node._M_next")?;
    Some(LinkedContainer::checked(
        object,
        DisplayHint::List,
        type_argument(object.value, 0)?,
        object.number("_M_impl._M_node._M_size")?,
        ElementStorage::Nodes(NodeWalk::new(first, next_in_list, LIST_LINKS)),
    ))
}

pub fn forward_list(object: &LibraryObject) -> Option<Result<LinkedContainer>> {
    let first = object.number("_M_impl._M_head._M_next")?;
    let element = type_argument(object.value, 0)?;
    let read = || {
        let mut length = 0;
        let mut node = first;
        while node != 0 {
            cancellation::check()?;
            if length == MAX_COUNTED_LENGTH {
                return Err(Error::Invalid(format!(
                    "The list is damaged, or has over {MAX_COUNTED_LENGTH} elements."
                )));
            }
            node = next_in_list(node, object.context)?;
            length += 1;
        }
        let nodes = ElementStorage::Nodes(NodeWalk::new(first, next_in_list, FORWARD_LINK));
        LinkedContainer::checked(object, DisplayHint::List, element, length, nodes)
    };
    Some(read())
}

/// An iterator of one of these containers, given the name of its template.
pub fn iterator(name: &str, object: &LibraryObject) -> Option<SmartPointer> {
    let (member, links_size) = match name {
        "_Rb_tree_iterator" | "_Rb_tree_const_iterator" => ("_M_node", TREE_LINKS),
        "_List_iterator" | "_List_const_iterator" => ("_M_node", LIST_LINKS),
        "_Fwd_list_iterator" | "_Fwd_list_const_iterator" => ("_M_node", FORWARD_LINK),
        "_Node_iterator" | "_Node_const_iterator" => ("_M_cur", FORWARD_LINK),
        "_Deque_iterator" => return SmartPointer::scattered(object.field("_M_cur")?),
        _ => return None,
    };
    let element = element_of(object.value)?;
    let address = match object.number(member)? {
        0 => 0,
        node => node.wrapping_add(offset_in_node(links_size, &element)),
    };
    let address = Address::new(Space::Host, address);
    SmartPointer::scattered(Value::pointer_to(&element, address))
}

/// The type of an iterator's elements. GCC leaves out the template's argument for a list's.
fn element_of(iterator: &Value) -> Option<Type> {
    type_argument(iterator, 0).or_else(|| {
        let methods = &types::record_of(iterator.ty())?.methods;
        let arrow = methods.iter().find(|it| it.name == "operator->")?;
        let TypeKind::Function { result, .. } = arrow.ty.plain() else {
            return None;
        };
        types::pointee_of(result).cloned()
    })
}

/// The reverse iterator whose base is `base`, given the name of the base's template.
pub fn reverse_iterator(name: &str, base: &LibraryObject) -> Option<SmartPointer> {
    let (element, context) = (element_of(base.value)?, base.context);
    let node = base.number("_M_node")?;
    let in_node = |node: Result<u64>, links_size| {
        Some(
            node.ok()?
                .wrapping_add(offset_in_node(links_size, &element)),
        )
    };
    let previous = match name {
        "_Rb_tree_iterator" | "_Rb_tree_const_iterator" => {
            in_node(previous_in_tree(node, context), TREE_LINKS)?
        }
        "_List_iterator" | "_List_const_iterator" => {
            in_node(word_at(node, PREVIOUS, context), LIST_LINKS)?
        }
        "_Deque_iterator" => {
            let (first, mut end) = (base.number("_M_first")?, base.number("_M_cur")?);
            if end == first {
                let block = word_at(node.wrapping_sub(8), 0, context).ok()?;
                end = block.wrapping_add(base.number("_M_last")?.wrapping_sub(first));
            }
            end.wrapping_sub(element.size()?)
        }
        _ => return None,
    };
    iterator(name, base)?.reversed(previous)
}

pub fn deque(object: &LibraryObject) -> Option<Result<LinkedContainer>> {
    let element = type_argument(object.value, 0)?;
    let size = element.size()?.max(1);
    // An iterator's entry in the table of blocks, and its index in that block.
    let position_of = |iterator: &str| {
        let member = |name| object.number(&format!("_M_impl.{iterator}.{name}"));
        let index = member("_M_cur")?.wrapping_sub(member("_M_first")?) / size;
        Some((member("_M_node")?, index))
    };
    let (table, skipped) = position_of("_M_start")?;
    let (last_entry, used_in_last) = position_of("_M_finish")?;
    let elements_per_block = (DEQUE_BLOCK_SIZE / size).max(1);
    let length = (last_entry.wrapping_sub(table) / 8)
        .saturating_mul(elements_per_block)
        .saturating_add(used_in_last)
        .wrapping_sub(skipped);
    let storage = ElementStorage::Blocks(DequeBlocks {
        table,
        skipped,
        elements_per_block,
    });
    let hint = DisplayHint::Array;
    Some(LinkedContainer::checked(
        object, hint, element, length, storage,
    ))
}

fn non_null(address: u64) -> Result<u64> {
    match address {
        0 => Err(not_constructed()),
        _ => Ok(address),
    }
}

fn word_at(address: u64, offset: u64, context: &dyn Context) -> Result<u64> {
    let address = Address::new(Space::Host, address.wrapping_add(offset));
    Ok(Value::at(Scalar::LONG.ty(), address).to_i64(context)? as u64)
}

fn next_in_list(node: u64, context: &dyn Context) -> Result<u64> {
    word_at(node, 0, context)
}

fn next_in_tree(node: u64, context: &dyn Context) -> Result<u64> {
    neighbour_in_tree(node, [LEFT, RIGHT], context)
}

/// The header stands for the end, and links to the last node. It is red, unlike the root, which is
/// the only other node that is its parent's parent.
fn previous_in_tree(node: u64, context: &dyn Context) -> Result<u64> {
    let link = |node, side| word_at(node, side, context);
    let is_red = link(node, COLOUR)? as u32 == 0;
    let parent = link(node, PARENT)?;
    match is_red && (parent == 0 || link(parent, PARENT)? == node) {
        true => link(node, RIGHT),
        false => neighbour_in_tree(node, [RIGHT, LEFT], context),
    }
}

/// The nearest node of the subtree `ahead`, or else the first ancestor that is reached from
/// `behind`.
fn neighbour_in_tree(
    mut node: u64,
    [behind, ahead]: [u64; 2],
    context: &dyn Context,
) -> Result<u64> {
    let link = |node, side| word_at(node, side, context);
    let subtree = link(node, ahead)?;
    let descends = subtree != 0;
    if descends {
        node = subtree;
    }
    for _ in 0..MAX_TREE_DEPTH {
        let next = link(node, if descends { behind } else { PARENT })?;
        if descends && next == 0 {
            return Ok(node);
        }
        if !descends && link(next, ahead)? != node {
            return Ok(next);
        }
        node = next;
    }
    Err(not_constructed())
}

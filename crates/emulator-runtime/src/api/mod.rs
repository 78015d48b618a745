//! The functions of both APIs, one file for each family. Where the two APIs agree, one handler
//! serves both.

mod advice;
mod arrays;
pub mod attributes;
mod captures;
mod contexts;
mod copies;
mod devices;
mod errors;
mod events;
mod fills;
mod functions;
mod graph_nodes;
mod graphs;
mod launches;
mod memory;
mod mipmaps;
mod modules;
mod pitched_copies;
mod pointers;
mod pools;
mod registration;
mod streams;
mod sub_allocations;
mod textures;
mod user_objects;

pub use advice::Advice;
pub use contexts::ContextObject;
pub use launches::LaunchConfiguration;
pub use mipmaps::MipmappedArray;
pub use modules::Linker;
pub use pools::Pool;
pub use textures::TextureObject;
pub use user_objects::UserObject;

use crate::call::{Call, Ptr};
use crate::error::{Error, Result, require};
use crate::operation::StreamOperation;
use crate::table::Handlers;
use bytemuck::Pod;

pub fn handlers() -> Handlers {
    let mut handlers = Handlers::default();
    let families = [
        advice::add,
        arrays::add,
        captures::add,
        contexts::add,
        copies::add,
        devices::add,
        errors::add,
        events::add,
        fills::add,
        functions::add,
        graph_nodes::add,
        graphs::add,
        launches::add,
        memory::add,
        mipmaps::add,
        modules::add,
        pointers::add,
        pools::add,
        registration::add,
        streams::add,
        sub_allocations::add,
        textures::add,
        user_objects::add,
    ];
    for add in families {
        add(&mut handlers);
    }
    handlers
}

/// Takes the arguments that describe an operation. The same ones go to a stream, a new node and an
/// existing node.
type OperationReader = fn(&mut Call) -> Result<StreamOperation>;

/// An argument that must name the only device.
#[derive(Clone, Copy)]
struct DeviceOrdinal;

impl crate::call::FromArguments for DeviceOrdinal {
    fn take(call: &mut Call) -> Result<Self> {
        require(call.argument::<i32>()? == 0, Error::InvalidDevice).map(|()| Self)
    }
}

/// The handler of a hint that means nothing to the emulator.
fn accept(_: &mut Call) -> Result {
    Ok(())
}

/// The handler of a function whose first argument always gets `value`.
fn answer<T: Pod + Send + Sync>(value: T) -> impl Fn(&mut Call, Ptr<T>) -> Result {
    move |call, out| call.put(out, value)
}

//! Texture and surface objects.

use crate::array::ArrayTexels;
use crate::call::{Call, Ptr};
use crate::error::{Error, Result, require, valid};
use crate::handles::Handle;
use crate::operation::StreamOperation;
use crate::table::{Handlers, Needs::Context};
use crate::texture::{ARRAY, ArraySource, Reader, Resource, Sampler};
use emulator::Texture;

/// The descriptions that a texture or surface object was made from, to be read back.
pub struct TextureObject {
    resource: Resource,
    sampler: Sampler,
}

pub fn add(handlers: &mut Handlers) {
    handlers.add(
        Context,
        "cudaCreateTextureObject cuTexObjectCreate",
        create_texture,
    );
    handlers.add(
        Context,
        "cudaCreateSurfaceObject cuSurfObjectCreate",
        create_surface,
    );
    handlers.add(
        Context,
        "cudaDestroyTextureObject cudaDestroySurfaceObject",
        destroy,
    );
    handlers.add(Context, "cuTexObjectDestroy cuSurfObjectDestroy", destroy);
    handlers.add(
        Context,
        "cudaGetTextureObjectResourceDesc cudaGetSurfaceObjectResourceDesc
         cuTexObjectGetResourceDesc cuSurfObjectGetResourceDesc",
        |call: &mut Call, out, handle| call.put(out, call.process.textures.get(handle)?.resource),
    );
    handlers.add(
        Context,
        "cudaGetTextureObjectTextureDesc cuTexObjectGetTextureDesc",
        |call: &mut Call, out, handle| call.put(out, call.process.textures.get(handle)?.sampler),
    );
}

impl ArraySource for &Call<'_> {
    fn array(&mut self, handle: Handle) -> Result<ArrayTexels> {
        Ok(self.process.arrays.get(handle)?.texels())
    }

    fn levels(&mut self, handle: Handle) -> Result<Vec<Handle>> {
        Ok(self.process.mipmapped_arrays.get(handle)?.to_vec())
    }
}

fn read(mut call: &Call, resource: &Resource, sampler: Option<&Sampler>) -> Result<Texture> {
    let is_runtime = call.is_runtime();
    let texture = Reader {
        is_runtime,
        arrays: &mut call,
    }
    .texture(resource, sampler);
    let texture = texture.map_err(|error| match error {
        Error::NotSupported => call.lacks("sRGB conversion"),
        error => error,
    })?;
    valid(
        call.process
            .emulator()
            .allocation_at(texture.address)
            .is_some(),
    )?;
    Ok(texture)
}

fn create_texture(
    call: &mut Call,
    out: Ptr<u64>,
    resource: Ptr<Resource>,
    sampler: Ptr<Sampler>,
    view: u64,
) -> Result {
    if view != 0 {
        return Err(call.lacks("resource views"));
    }
    require(!sampler.is_null(), Error::InvalidResourceHandle)?;
    let object = TextureObject {
        resource: call.get(resource)?,
        sampler: call.get(sampler)?,
    };
    let texture = read(call, &object.resource, Some(&object.sampler))?;
    create(call, out, texture, object)
}

fn create_surface(call: &mut Call, out: Ptr<u64>, resource: Ptr<Resource>) -> Result {
    let resource = call.get(resource)?;
    valid(resource[0] as u32 == ARRAY)?;
    create(
        call,
        out,
        read(call, &resource, None)?,
        TextureObject {
            resource,
            sampler: Sampler::default(),
        },
    )
}

fn create(call: &Call, out: Ptr<u64>, texture: Texture, object: TextureObject) -> Result {
    let handle = call.process.emulator().create_texture(texture);
    call.put(
        out,
        call.process.textures.insert(handle, call.context(), object),
    )
}

fn destroy(call: &mut Call, handle: u64) -> Result {
    if handle != 0 {
        call.process
            .textures
            .remove(handle)
            .map_err(|_| Error::InvalidValue)?;
        // Programs destroy an object right after the launch that uses it, and a GPU lets that
        // launch finish.
        call.after_pending_work(StreamOperation::DestroyTexture(handle))?;
    }
    Ok(())
}

//! The kernels that the recorder has asked the driver about.

use super::tables::RemoteTable;
use crate::handover::Selection;
use backend::{HookContext, KernelLayout};
use shim::recorder::Recorder;
use shim::recorder::launches::{
    KernelDescription, KernelEntry, MAX_PARAMETERS, PARAMETER_ROOM, ParameterPlace,
};
use std::collections::HashMap;
use std::mem::offset_of;
use std::rc::Rc;
use target::Result;

const MAX_NAME_LENGTH: usize = 1 << 20;

/// The kernels that one process's records name.
pub struct KnownKernels {
    recorder: u64,
    handles: RemoteTable,
    /// The kernel with the number 1 comes first.
    kernels: Vec<Rc<KernelLayout>>,
    /// A program may load the same kernels again and again.
    numbers: HashMap<Rc<KernelLayout>, u32>,
    /// Where each list of parameters starts in [`Recorder::parameters`], as it is written there.
    lists: HashMap<Vec<u8>, u32>,
    room_used: usize,
    /// The number of the kernel that was last asked about.
    pub latest: u32,
    pub offered: Selection,
}

impl KnownKernels {
    pub fn new(recorder: u64) -> Self {
        Self {
            recorder,
            handles: RemoteTable::at(recorder + offset_of!(Recorder, kernels) as u64),
            kernels: Vec::new(),
            numbers: HashMap::new(),
            lists: HashMap::new(),
            room_used: 0,
            latest: 0,
            offered: Selection::default(),
        }
    }

    pub fn get(&self, number: u64) -> Option<&Rc<KernelLayout>> {
        self.kernels.get(number.checked_sub(1)? as usize)
    }

    pub fn forget_handles(&mut self, context: &HookContext) -> Result<()> {
        self.handles.clear(context)
    }

    /// Answers for the [`KernelDescription`] at `address`.
    pub fn learn(&mut self, context: &HookContext, address: u64, cuda_context: u64) -> Result<()> {
        let memory = context.host.memory(context.pid)?;
        let field = |offset: usize| memory.read_u64(address + offset as u64);
        let handle = field(offset_of!(KernelDescription, handle))?;
        let name = field(offset_of!(KernelDescription, name))?;
        let Some(name) = context.read_text(name, MAX_NAME_LENGTH) else {
            return Ok(());
        };
        let count = MAX_PARAMETERS.min(field(offset_of!(KernelDescription, count))? as usize);
        let mut list = vec![0; count * size_of::<ParameterPlace>()];
        let start = address + offset_of!(KernelDescription, parameters) as u64;
        memory.read(start, &mut list)?;
        let first = self.place(context, &list)?;
        let places = list.as_chunks().0.iter().filter(|_| first.is_some());
        let sizes = places.map(|&place| (u32::from_le_bytes(place) >> 16) as usize);
        let kernel = Rc::new(KernelLayout {
            name,
            parameter_sizes: sizes.collect(),
        });
        let entry = KernelEntry {
            first: first.unwrap_or(0),
            count: kernel.parameter_sizes.len() as u32,
            is_offered: self.offered.includes(&kernel.name),
            number: *self.numbers.entry(kernel).or_insert_with_key(|kernel| {
                self.kernels.push(kernel.clone());
                self.kernels.len() as u32
            }),
        };
        self.latest = entry.number;
        let key = KernelEntry::key(handle, cuda_context);
        self.handles.insert(context, key, entry.encode())
    }

    /// `None` if the room is used up.
    fn place(&mut self, context: &HookContext, list: &[u8]) -> Result<Option<u32>> {
        if let Some(&first) = self.lists.get(list) {
            return Ok(Some(first));
        }
        let first = self.room_used;
        let end = first + list.len() / size_of::<ParameterPlace>();
        if end > PARAMETER_ROOM {
            return Ok(None);
        }
        let offset = offset_of!(Recorder, parameters) + first * size_of::<ParameterPlace>();
        context.write(self.recorder + offset as u64, list)?;
        self.room_used = end;
        self.lists.insert(list.into(), first as u32);
        Ok(Some(first as u32))
    }
}

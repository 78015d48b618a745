//! Taking a library's functions off the list that the C library runs at exit.

use arch::{DataReference, HostInstruction, WORD_SIZE};
use backend::HookContext;
use std::ffi::OsStr;
use target::Result;

/// glibc's list is a chain of blocks: the next block, a count, and so many entries.
const ENTRIES_PER_BLOCK: u64 = 32;
const BLOCK_HEADER_SIZE: u64 = 2 * WORD_SIZE;
/// An entry is its kind, the function, its argument, and an address in the object that it is for.
const ENTRY_SIZE: u64 = 4 * WORD_SIZE;
const OWNER_OFFSET: u64 = 3 * WORD_SIZE;
/// The kinds of an unused entry, and of one from `__cxa_atexit`.
const UNUSED: u64 = 0;
const DESTRUCTOR: u64 = 4;
/// Ends the walk of a list that the program has damaged.
const MAX_BLOCKS: usize = 1 << 16;

/// The variable that points to the first block has no symbol, but `exit` passes its address on.
fn list_variable(context: &HookContext) -> Option<u64> {
    let mut images = context.objects.iter().map(|object| &object.image);
    let library = images.find(|image| image.name().contains("/libc.so"))?;
    let exit = library.symbol("exit")?;
    let code = library.bytes_at(exit.address)?.get(..exit.size as usize)?;
    HostInstruction::decode_all(code, exit.address).find_map(|it| match it.data_reference()? {
        DataReference::Address(address) => Some(address),
        DataReference::Access(_) => None,
    })
}

/// For the library whose file's name starts with `name`, of which the engine need not have heard
/// yet. The process is stopped.
pub fn cancel(context: &HookContext, name: &str) -> Result<()> {
    let mut regions = procfs::regions(context.pid);
    let is_it = |file: &OsStr| file.as_encoded_bytes().starts_with(name.as_bytes());
    regions.retain(|region| region.path.file_name().is_some_and(is_it));
    let is_owner = |address| regions.iter().any(|region| region.range.contains(&address));
    let follow = |link: u64| context.read_word(link).filter(|&block| block != 0);
    let first = list_variable(context).and_then(follow);
    for block in std::iter::successors(first, |&block| follow(block)).take(MAX_BLOCKS) {
        let count = context.read_word(block + WORD_SIZE).unwrap_or(0);
        for index in 0..count.min(ENTRIES_PER_BLOCK) {
            let entry = block + BLOCK_HEADER_SIZE + index * ENTRY_SIZE;
            if context
                .read_word(entry + OWNER_OFFSET)
                .is_some_and(is_owner)
                && context.read_word(entry) == Some(DESTRUCTOR)
            {
                context.write(entry, &UNUSED.to_le_bytes())?;
            }
        }
    }
    Ok(())
}

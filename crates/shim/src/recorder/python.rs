//! Hashing the calling thread's Python frames. Only that thread changes them, so it needs no GIL.

use super::{mix, read};

const MAX_FRAMES: usize = 1024;
/// How much of a file's name and of a line table goes into a hash.
const MAX_HASHED_BYTES: u64 = 256;
/// From Python 3.14 the low bits of a reference in a frame say how it is counted.
const REFERENCE_TAG: u64 = 3;
/// Set in the flags of a function's code, and not in those of a module's.
const IS_FUNCTION: u32 = 1;

/// Addresses and offsets in one CPython. All are 0 in a program without one.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct FrameChain {
    /// `PyGILState_GetThisThreadState`.
    pub get_thread: u64,
    /// `Py_IsFinalizing`.
    pub is_finalizing: u64,
    /// `PyCode_Type`.
    pub code_type: u64,
    /// The size of `PyObject`, whose last word is the type. A string's length comes next.
    pub object_size: u64,
    /// Where an ASCII string's characters start.
    pub characters: u64,
    /// In the thread's state: its innermost frame.
    pub innermost: u64,
    /// If this is not [`u64::MAX`], `innermost` points to a struct that has the frame here.
    pub indirection: u64,
    /// In a frame: its caller.
    pub previous: u64,
    /// In a frame: its code.
    pub code: u64,
    /// In a frame: four bytes that differ for each instruction of the code.
    pub position: u64,
    /// In code: its flags.
    pub flags: u64,
    /// In code: the number of its first line.
    pub first_line: u64,
    /// In code: its name.
    pub name: u64,
    /// In code: its file's name.
    pub file: u64,
    /// In code: its line table.
    pub lines: u64,
}

impl FrameChain {
    /// As it lies in memory.
    pub fn to_bytes(self) -> [u8; size_of::<Self>()] {
        // SAFETY: it is only words, without padding.
        unsafe { core::mem::transmute(self) }
    }

    /// `None` if the thread runs no Python code.
    pub(super) fn hash(&self) -> Option<u64> {
        type Getter = Option<extern "C" fn() -> u64>;
        // SAFETY: each is 0, or a function with no parameters that needs no GIL.
        let [get_thread, is_finalizing] = [self.get_thread, self.is_finalizing]
            .map(|address| unsafe { core::mem::transmute::<u64, Getter>(address) });
        // An interpreter that is ending frees the frames of threads that still run.
        if is_finalizing?() as u32 != 0 {
            return None;
        }
        let thread = Some(get_thread?()).filter(|&thread| thread != 0)?;
        // SAFETY: the offsets are those of this interpreter, and the frames are this thread's.
        unsafe {
            let mut frame: u64 = read(thread + self.innermost);
            if self.indirection != u64::MAX {
                frame = read(frame + self.indirection);
            }
            let mut hash = None;
            for _ in 0..MAX_FRAMES {
                if frame == 0 {
                    break;
                }
                hash = Some(mix(hash.unwrap_or(1), self.hash_frame(frame)));
                frame = read(frame + self.previous);
            }
            hash
        }
    }

    /// Code may be freed, and other code take its address, so its fields count too.
    unsafe fn hash_frame(&self, frame: u64) -> u64 {
        // SAFETY: the frame is live, and keeps its code and that code's fields alive.
        unsafe {
            let code = read::<u64>(frame + self.code) & !REFERENCE_TAG;
            // The interpreter's own frames have something else in the place of code.
            if code == 0 || read::<u64>(code + self.object_size - 8) != self.code_type {
                return 0;
            }
            let [name, file, lines] =
                [self.name, self.file, self.lines].map(|field| read::<u64>(code + field));
            let [position, first_line] = [frame + self.position, code + self.first_line]
                .map(|address| u64::from(read::<u32>(address)));
            let identity = code ^ name.rotate_left(16) ^ file.rotate_left(32);
            let hash = mix(mix(identity, lines << 8), first_line << 32 | position);
            if read::<u32>(code + self.flags) & IS_FUNCTION != 0 {
                return hash;
            }
            // What `exec` runs is freed at once, and the next such code gets the same addresses.
            let hash = self.hash_contents(hash, file, self.characters);
            self.hash_contents(hash, lines, self.object_size + 16)
        }
    }

    /// For a `str` or a `bytes`, whose contents begin at `start`.
    unsafe fn hash_contents(&self, hash: u64, object: u64, start: u64) -> u64 {
        // SAFETY: the object is at least `length` bytes longer than `start`.
        let bytes = unsafe {
            let length = read::<u64>(object + self.object_size).min(MAX_HASHED_BYTES);
            core::slice::from_raw_parts((object + start) as *const u8, length as usize)
        };
        let (words, rest) = bytes.as_chunks();
        let words = words.iter().map(|word| u64::from_le_bytes(*word));
        words
            .chain(rest.iter().map(|&it| it.into()))
            .fold(hash, mix)
    }
}

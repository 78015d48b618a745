//! All that a capture holds apart from the bytes of its memory. It is stored as JSON.
//!
//! The names in this file are those of the format, which `docs/captures.md` describes. It has no
//! type of another crate's, so that a change there cannot change the format.

use backend::{CapturedFrame, LaunchContext};
use debuginfo::{Line, SourceFile, SourceText};
use emulator::{AddressMode, ChannelKind, Mipmaps, PoolUse, Texture};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use target::FileAuthor;

#[derive(Serialize, Deserialize)]
pub struct Index {
    pub launch: StoredLaunch,
    pub memory: Layout,
    pub before: Vec<Block>,
    pub results: Option<StoredResults>,
    #[serde(flatten)]
    pub context: StoredContext,
}

#[derive(Serialize, Deserialize)]
pub struct StoredLaunch {
    pub kernel: String,
    pub texts: Vec<Text>,
    pub code_address: Option<u64>,
    pub variables: Vec<Variable>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_size: u32,
    pub is_cooperative: bool,
    #[serde(with = "hex")]
    pub parameters: Vec<u8>,
    pub stack_size: u64,
    pub heap_size: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Text {
    pub name: String,
    pub text: Arc<str>,
}

/// Those of one text that have one name are in the order of their declarations.
#[derive(Serialize, Deserialize)]
pub struct Variable {
    pub text: usize,
    pub name: String,
    pub address: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Layout {
    /// Sorted. They need not be stored whole.
    pub allocations: Vec<Range<u64>>,
    /// What the launch can reach: allocations, sub-allocations and variables. Sorted.
    pub objects: Vec<Range<u64>>,
    /// The bytes that the blocks hold, in the order in which they do.
    pub stored: Vec<Range<u64>>,
    pub pools: Vec<PoolSpan>,
    pub textures: BTreeMap<u64, StoredTexture>,
    /// Sentences about what the file lacks, or may have wrong.
    pub omissions: Vec<String>,
}

/// One Zstandard frame among the data.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub offset: u64,
    pub size: u32,
}

#[derive(Serialize, Deserialize)]
pub struct StoredResults {
    pub source: ResultSource,
    pub blocks: Vec<Block>,
}

/// What has computed a capture's results.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResultSource {
    /// A real GPU.
    Gpu,
    /// simtdbg's emulator.
    Emulator,
}

/// Declares the stored form of another crate's enum, with the conversions.
macro_rules! stored_enum {
    ($stored:ident for $own:ident: $($variant:ident),*) => {
        #[derive(Clone, Copy, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum $stored { $($variant),* }

        impl From<$own> for $stored {
            fn from(own: $own) -> Self {
                match own { $($own::$variant => Self::$variant),* }
            }
        }

        impl From<$stored> for $own {
            fn from(stored: $stored) -> Self {
                match stored { $($stored::$variant => Self::$variant),* }
            }
        }
    };
}

stored_enum!(StoredKind for ChannelKind: Signed, Unsigned, Float);
stored_enum!(StoredMode for AddressMode: Wrap, Clamp, Mirror, Border);
stored_enum!(StoredAuthor for FileAuthor: User, Cuda, CppLibrary, Installed);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PoolSpan {
    Live(Range<u64>),
    Unused(Range<u64>),
    Freed { bytes: Range<u64>, of: Range<u64> },
}

impl PoolSpan {
    pub fn new((bytes, usage): (Range<u64>, PoolUse)) -> Self {
        match usage {
            PoolUse::Live => Self::Live(bytes),
            PoolUse::Unused => Self::Unused(bytes),
            PoolUse::Freed(of) => Self::Freed { bytes, of },
        }
    }

    pub fn restored(&self) -> (Range<u64>, PoolUse) {
        match self {
            Self::Live(bytes) => (bytes.clone(), PoolUse::Live),
            Self::Unused(bytes) => (bytes.clone(), PoolUse::Unused),
            Self::Freed { bytes, of } => (bytes.clone(), PoolUse::Freed(of.clone())),
        }
    }
}

/// Floats are stored as their bits, since JSON has no infinity.
#[derive(Serialize, Deserialize)]
pub struct StoredTexture {
    address: u64,
    extent: [u32; 3],
    row_pitch: u64,
    channels: u8,
    channel_bits: u8,
    channel_kind: StoredKind,
    is_linear_memory: bool,
    address_modes: [StoredMode; 3],
    border: [u32; 4],
    filters_linearly: bool,
    has_normalized_coordinates: bool,
    reads_normalized: bool,
    mipmaps: Option<StoredMipmaps>,
}

#[derive(Serialize, Deserialize)]
struct StoredMipmaps {
    levels: Arc<[(u64, [u32; 3])]>,
    blends: bool,
    bias: u32,
    least_level: u32,
    greatest_level: u32,
}

/// Converts a texture to or from its stored form, whose fields have the same names.
macro_rules! convert_texture {
    ($from:expr, $texture:ident, $mipmaps:ident, $float:path) => {
        $texture {
            address: $from.address,
            extent: $from.extent,
            row_pitch: $from.row_pitch,
            channels: $from.channels,
            channel_bits: $from.channel_bits,
            channel_kind: $from.channel_kind.into(),
            is_linear_memory: $from.is_linear_memory,
            address_modes: $from.address_modes.map(Into::into),
            border: $from.border.map($float),
            filters_linearly: $from.filters_linearly,
            has_normalized_coordinates: $from.has_normalized_coordinates,
            reads_normalized: $from.reads_normalized,
            mipmaps: $from.mipmaps.as_ref().map(|it| $mipmaps {
                levels: it.levels.clone(),
                blends: it.blends,
                bias: $float(it.bias),
                least_level: $float(it.least_level),
                greatest_level: $float(it.greatest_level),
            }),
        }
    };
}

impl StoredTexture {
    pub fn new(texture: &Texture) -> Self {
        convert_texture!(texture, StoredTexture, StoredMipmaps, f32::to_bits)
    }

    pub fn restored(&self) -> Texture {
        convert_texture!(self, Texture, Mipmaps, f32::from_bits)
    }

    pub fn is_valid(&self) -> bool {
        matches!((self.channels, self.channel_bits), (1 | 2 | 4, 8 | 16 | 32))
            && self.mipmaps.as_ref().is_none_or(|it| !it.levels.is_empty())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredContext {
    /// Each is named by its path.
    sources: Vec<Text>,
    stack: Vec<Frame>,
}

#[derive(Serialize, Deserialize)]
struct Frame {
    function: Option<String>,
    line: Option<FrameLine>,
    library: Option<String>,
    is_python: bool,
    author: StoredAuthor,
}

#[derive(Serialize, Deserialize)]
struct FrameLine {
    file: String,
    path: String,
    number: u32,
}

impl StoredContext {
    pub fn new(context: LaunchContext) -> Self {
        let frame = |frame: CapturedFrame| Frame {
            function: frame.function,
            line: frame.line.map(|line| FrameLine {
                file: line.file.name.clone(),
                path: line.file.path.to_string_lossy().into(),
                number: line.number,
            }),
            library: frame.library,
            is_python: frame.is_python,
            author: frame.author.into(),
        };
        let sources = context.sources.into_iter();
        Self {
            sources: Vec::from_iter(sources.map(|SourceText { name, text }| Text { name, text })),
            stack: context.stack.into_iter().map(frame).collect(),
        }
    }

    pub fn restored(&self) -> LaunchContext {
        let texts = BTreeMap::from_iter(self.sources.iter().map(|it| (&it.name, &it.text)));
        let line = |line: &FrameLine| Line {
            file: Arc::new(SourceFile {
                name: line.file.clone(),
                path: line.path.clone().into(),
                text: texts.get(&line.path).map(|&text| text.clone()),
                is_ptx: false,
            }),
            number: line.number,
        };
        let frame = |frame: &Frame| CapturedFrame {
            function: frame.function.clone(),
            line: frame.line.as_ref().map(line),
            library: frame.library.clone(),
            is_python: frame.is_python,
            author: frame.author.into(),
        };
        let source = |source: &Text| SourceText {
            name: source.name.clone(),
            text: source.text.clone(),
        };
        LaunchContext {
            sources: self.sources.iter().map(source).collect(),
            stack: self.stack.iter().map(frame).collect(),
            ..LaunchContext::default()
        }
    }
}

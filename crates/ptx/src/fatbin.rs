//! The containers in which nvcc embeds device code.

use std::borrow::Cow;

/// Starts the 24-byte wrapper that a program passes to `__cudaRegisterFatBinary`.
pub const WRAPPER_MAGIC: u32 = 0x4662_43b1;
pub const CONTAINER_MAGIC: u32 = 0xba55_ed50;
pub const CONTAINER_HEADER_SIZE: usize = 16;

#[derive(Debug, Clone, thiserror::Error)]
#[error("damaged fatbin: {0}")]
pub struct Error(pub String);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Ptx,
    Cubin,
    Other,
}

/// One compilation of a translation unit.
#[derive(Debug, Clone)]
pub struct Entry<'a> {
    pub kind: Kind,
    /// 90 for sm_90.
    pub architecture: u32,
    /// Built for sm_NNa or sm_NNf.
    pub is_specific: bool,
    /// Built with `-G`.
    pub is_debug: bool,
    pub source_name: Option<&'a str>,
    stored: &'a [u8],
}

impl<'a> Entry<'a> {
    /// The PTX text or the cubin, decompressed.
    pub fn payload(&self) -> Result<Cow<'a, [u8]>, Error> {
        todo!("{:?}", self.stored)
    }
}

/// All compilations of one translation unit.
#[derive(Debug, Clone)]
pub struct Container<'a> {
    pub entries: Vec<Entry<'a>>,
}

impl<'a> Container<'a> {
    /// The size of the whole container that starts with `header`.
    pub fn size(_header: &[u8; CONTAINER_HEADER_SIZE]) -> Result<usize, Error> {
        todo!()
    }

    /// Reads the container at the start of `bytes`.
    pub fn parse(_bytes: &'a [u8]) -> Result<Self, Error> {
        todo!()
    }

    /// The PTX that the emulator runs: the generic text for the lowest architecture.
    pub fn best_ptx(&self) -> Option<&Entry<'a>> {
        todo!()
    }
}

/// The containers of a `.nv_fatbin` or `__nv_relfatbin` section, in order. An error ends the list.
pub fn containers(_section: &[u8]) -> Vec<Result<Container<'_>, Error>> {
    todo!()
}

use crate::cpu::{BitBuffer, Codec};
use crate::{Error, Result};
pub fn prepare(_: &crate::format::Header, _: bool) -> Result<()> {
    Err(Error::Gpu("no kernels".into()))
}
pub fn decode_chunk(_: &Codec, _: &[u8], _: &mut [std::mem::MaybeUninit<u8>]) -> Result<()> {
    Err(Error::Gpu("no kernels".into()))
}
pub fn encode_chunk(_: &Codec, _: &[u8]) -> Result<Option<BitBuffer>> {
    Err(Error::Gpu("no kernels".into()))
}

//! Looks at memory that may have been freed. The kernel does the reading, so an address that is gone is no fault.

use super::system::copy_own_memory;

/// What was found at each of some addresses.
pub struct Peeked {
    bytes: Vec<u8>,
    each: usize,
    is_there: Vec<bool>,
}

impl Peeked {
    pub fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.bytes.chunks(self.each).zip(&self.is_there).map(|(bytes, &is_there)| is_there.then_some(bytes))
    }
}

/// Copies `each` bytes from each of at most 1024 addresses in this process. `None` if the system does not allow that.
pub fn peek(addresses: &[usize], each: usize) -> Option<Peeked> {
    let mut peeked = Peeked { bytes: vec![0; addresses.len() * each], each, is_there: Vec::new() };
    while peeked.is_there.len() < addresses.len() {
        let done = peeked.is_there.len();
        let copied = copy_own_memory(&addresses[done..], each, &mut peeked.bytes[done * each..])? / each;
        peeked.is_there.resize(done + copied, true);
        // The copy stops at the first address that is gone.
        peeked.is_there.push(false);
    }
    Some(peeked)
}

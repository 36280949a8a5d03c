//! The slots as the core sees them. A load from a page that may be torn kills the test, as a bus fault would a chip.

use libc::{MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE, c_void};

/// A multiple of every host's page size.
const PAGE_BYTES: usize = 64 * 1024;
pub const MARKS_BYTES: usize = 192;
/// From one slot to the next. Its marks end one page, which is never readable, and its file starts another.
pub const SLOT_STRIDE: usize = 2 * PAGE_BYTES;

pub struct MemoryMap(*mut c_void);

impl MemoryMap {
    pub fn new() -> Self {
        // SAFETY: this asks for new pages, wherever there is room.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), 2 * SLOT_STRIDE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0)
        };
        assert_ne!(start, MAP_FAILED);
        Self(start)
    }

    /// Where the first slot starts.
    pub fn address(&self) -> usize {
        self.0.expose_provenance() + PAGE_BYTES - MARKS_BYTES
    }

    pub fn set_file(&self, slot: usize, file: &[u8], is_torn: bool) {
        assert!(slot < 2 && file.len() <= PAGE_BYTES);
        // SAFETY: the page lies within the mapping, and the tests keep no policy from a slot that changes.
        unsafe {
            let page = self.0.byte_add(slot * SLOT_STRIDE + PAGE_BYTES);
            assert_eq!(libc::mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE), 0);
            page.cast::<u8>().copy_from(file.as_ptr(), file.len());
            assert_eq!(libc::mprotect(page, PAGE_BYTES, if is_torn { PROT_NONE } else { PROT_READ }), 0);
        }
    }
}

impl Drop for MemoryMap {
    fn drop(&mut self) {
        // SAFETY: `new` mapped these pages, and the tests keep no policy beyond its chip.
        unsafe { libc::munmap(self.0, 2 * SLOT_STRIDE) };
    }
}

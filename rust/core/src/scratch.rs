//! Reusable buffers, because touching fresh pages costs as much as filling them.

use std::cell::RefCell;

use bytemuck::Pod;

const CACHE_LINE: usize = 64;

/// Larger buffers go back to the system after use.
const KEPT_BYTES: usize = 32 << 20;

thread_local! {
    static FREE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `work` a buffer of `len` arbitrary values that starts on a cache line. Calls may nest.
pub(crate) fn with_buffer<T: Pod, R>(len: usize, work: impl FnOnce(&mut [T]) -> R) -> R {
    let size = len * size_of::<T>();
    let mut bytes = FREE.with_borrow_mut(Vec::pop).unwrap_or_default();
    if bytes.len() < size + CACHE_LINE {
        bytes = vec![0; size + CACHE_LINE];
    }
    let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
    let result = work(bytemuck::cast_slice_mut(&mut bytes[start..start + size]));
    if bytes.len() <= KEPT_BYTES {
        FREE.with_borrow_mut(|free| free.push(bytes));
    }
    result
}

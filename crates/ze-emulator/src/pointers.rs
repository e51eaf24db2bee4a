//! The pointer arguments of entry points.
//!
//! These types have no constructor: values arrive only from C callers, who promise what the specification asks. That is
//! the one reason why every `unsafe` block here is sound, and it keeps the entry points themselves free of them.

use crate::entry::{Outcome, Refusal, misuse};
use level_zero_sys::{ZE_RESULT_ERROR_INVALID_NULL_POINTER, ze_base_desc_t};
use std::ffi::{CStr, c_char, c_void};

fn null() -> Refusal {
    misuse(ZE_RESULT_ERROR_INVALID_NULL_POINTER, "a required pointer is null")
}

/// Null, or readable during the call.
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub fn get(&self) -> Outcome<T> {
        Ok(self.slice(1)?[0])
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// `count` is the one that the caller passed with the pointer.
    pub fn slice(&self, count: usize) -> Outcome<&[T]> {
        // SAFETY: see the module.
        unsafe { slice(self.0, count) }
    }
}

impl In<c_char> {
    pub fn text(&self) -> String {
        // SAFETY: see the module.
        unsafe { string(self.0) }
    }
}

/// Null, or writable during the call.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// For arguments that go both ways.
    pub fn get(&self) -> Outcome<T> {
        In(self.0.cast_const()).get()
    }

    pub fn set(&self, value: T) -> Outcome {
        self.set_all(&[value])
    }

    pub fn set_optional(&self, value: T) -> Outcome {
        if self.is_null() { Ok(()) } else { self.set(value) }
    }

    /// There are no more values than the caller said it has room for.
    pub fn set_all(&self, values: &[T]) -> Outcome {
        if self.is_null() {
            return Err(null());
        }
        // SAFETY: see the module.
        unsafe { self.0.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        Ok(())
    }

    /// Lets `fill` change a structure that the caller has initialised.
    pub fn update(&self, fill: impl FnOnce(&mut T)) -> Outcome {
        // SAFETY: see the module.
        unsafe { self.0.as_mut() }.map(fill).ok_or_else(null)
    }

    /// Answers the two-call idiom: the count if that is asked for, else as many items as there is room for.
    pub fn list<I>(&self, count: &Out<u32>, items: &[I], fill: impl Fn(&mut T, &I)) -> Outcome {
        let room = count.get()? as usize;
        if room == 0 || self.is_null() {
            return count.set(items.len() as u32);
        }
        for (index, item) in items.iter().take(room).enumerate() {
            Out(self.0.wrapping_add(index)).update(|slot| fill(slot, item))?;
        }
        count.set(items.len().min(room) as u32)
    }
}

/// # Safety
/// `pointer` is null or has `count` items that are valid for `'a`.
pub unsafe fn slice<'a, T>(pointer: *const T, count: usize) -> Outcome<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(null()),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

/// # Safety
/// `text` is null or NUL-terminated.
pub unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// Finds a structure in a `pNext` chain.
///
/// # Safety
/// The chain is valid for `'a`, and `T` is the structure of `stype`.
pub unsafe fn extension<'a, T>(mut next: *mut c_void, stype: u32) -> Option<&'a mut T> {
    // SAFETY: the caller's promise; every link starts as `ze_base_desc_t` does.
    unsafe {
        while let Some(link) = next.cast::<ze_base_desc_t>().as_ref() {
            if link.stype == stype {
                return next.cast::<T>().as_mut();
            }
            next = link.pNext;
        }
    }
    None
}

/// A fixed-size, NUL-terminated name.
pub fn name<const N: usize>(text: &str) -> [c_char; N] {
    std::array::from_fn(|index| text.as_bytes().get(index).filter(|_| index + 1 < N).map_or(0, |&byte| byte as c_char))
}

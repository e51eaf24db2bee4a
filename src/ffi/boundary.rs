//! The panic boundary, and the conversions from C's pointers.

use super::status::{CZE_OK, cze_status, report, write_text};
use crate::base::error::refuse_in_forked_child;
use crate::base::process::without_cancellation;
use crate::{Error, ErrorKind, Result};
use std::cell::Cell;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs the body of an exported function.
pub(super) fn guard(body: impl FnOnce() -> Result<()>) -> cze_status {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    // The interrupted call may hold any lock, of ours or of the driver's.
    if IS_INSIDE.replace(true) {
        let message = "this thread is inside celerity-ze already; a signal handler, an exit from one, or a log callback cannot call it";
        return report(&Error::new(ErrorKind::Unavailable, message));
    }
    let outcome =
        without_cancellation(|| catch_unwind(AssertUnwindSafe(|| refuse_in_forked_child().and_then(|()| body()))));
    IS_INSIDE.set(false);
    match outcome {
        Ok(Ok(())) => CZE_OK,
        Ok(Err(error)) => report(&error),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let message = format!("a bug in celerity-ze, please report it: {}", text.unwrap_or("a panic"));
            report(&Error::new(ErrorKind::Internal, message))
        }
    }
}

pub(super) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// # Safety
/// `pointer` is null or valid for `'a`.
pub(super) unsafe fn borrow<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(move || is_null(name))
}

fn is_null(name: &str) -> Error {
    invalid(format!("`{name}` is null"))
}

/// # Safety
/// `pointer` is null or writable for `'a`.
pub(super) unsafe fn output<'a, T>(pointer: *mut T) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's promise.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| invalid("the output pointer is null".into()))
}

/// Runs the body of an exported function that asks one thing of a handle. A failure leaves `out` as it was.
///
/// # Safety
/// `handle` is null or live, and `out` is null or writable.
pub(super) unsafe fn answer<H, T>(
    handle: *const H,
    name: &str,
    out: *mut T,
    body: impl FnOnce(&H) -> Result<T>,
) -> cze_status {
    guard(|| {
        // SAFETY: the caller's promise.
        let (handle, out) = unsafe { (borrow(handle, name)?, output(out)?) };
        out.write(body(handle)?);
        Ok(())
    })
}

/// Like [`answer`], for text that is cut to fit a buffer.
///
/// # Safety
/// `handle` is null or live, and `buffer` is null or has `size` writable bytes.
pub(super) unsafe fn answer_text<H>(
    handle: *const H,
    name: &str,
    buffer: *mut c_char,
    size: usize,
    body: impl FnOnce(&H) -> Result<String>,
) -> cze_status {
    guard(|| {
        if buffer.is_null() || size == 0 {
            return Err(invalid("the text buffer is null or has size 0".into()));
        }
        // SAFETY: the caller's promise.
        let text = body(unsafe { borrow(handle, name) }?)?;
        let mut bytes = vec![0; size.min(text.len() + 1)];
        write_text(&text, &mut bytes);
        // SAFETY: the buffer has at least that many bytes.
        unsafe { buffer.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    })
}

/// The `count` items at `pointer`. The limit comes first, so that a wild count never becomes a slice.
///
/// # Safety
/// `pointer` is null or has `count` items that are valid for `'a`.
pub(super) unsafe fn array<'a, T>(
    pointer: *const T,
    count: usize,
    limit: usize,
    name: &str,
    kind: ErrorKind,
) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if count > limit || pointer.is_null() => Err(unusable_array(count, limit, name, kind)),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

fn unusable_array(count: usize, limit: usize, name: &str, kind: ErrorKind) -> Error {
    if count > limit {
        return Error::new(ErrorKind::Limit, format!("`{name}` has {count} entries, and the limit is {limit}"));
    }
    Error::new(kind, format!("`{name}` is null, but its count is {count}"))
}

/// No struct of ours will ever be this large, so a larger `struct_size` was never set.
const MAX_STRUCT_SIZE: usize = 4096;

/// # Safety
/// `pointer` is null or leads to a struct that starts with its size.
unsafe fn struct_size<T>(pointer: *const T, name: &str, least: usize) -> Result<usize> {
    // SAFETY: the caller's promise.
    let size = *unsafe { borrow(pointer.cast::<usize>(), name) }?;
    if !(least..=MAX_STRUCT_SIZE).contains(&size) {
        return Err(invalid(format!("the struct_size of a {name} is {size}; set it to sizeof({name})")));
    }
    Ok(size)
}

/// Reads a struct from a caller whose header may be older or newer. Fields that the caller lacks are zero; fields that
/// we lack must be.
///
/// # Safety
/// `pointer` is null or leads to a struct that starts with its size. Any bytes make a valid `T`.
pub(super) unsafe fn read_sized<T>(pointer: *const T, name: &str, least: usize) -> Result<T> {
    // SAFETY: the caller's promise; no more than `size` bytes are read.
    unsafe {
        let size = struct_size(pointer, name, least)?;
        let bytes = pointer.cast::<u8>();
        if (size_of::<T>()..size).any(|index| *bytes.add(index) != 0) {
            return Err(invalid(format!(
                "the {name} sets fields that this version of the library lacks; update the library"
            )));
        }
        let mut value = MaybeUninit::<T>::zeroed();
        value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes, size.min(size_of::<T>()));
        Ok(value.assume_init())
    }
}

/// Fills as much of a struct as the caller's header has, and zeroes what ours lacks. Its size stays.
///
/// # Safety
/// `out` is null or leads to a writable struct that starts with its size, as `T` does.
pub(super) unsafe fn write_sized<T>(out: *mut T, name: &str, value: &T) -> Result<()> {
    // SAFETY: the caller's promise; no more than `size` bytes are written.
    unsafe {
        let size = struct_size(out, name, 2 * size_of::<usize>())?;
        out.cast::<u8>().write_bytes(0, size);
        out.cast::<u8>().copy_from_nonoverlapping(std::ptr::from_ref(value).cast(), size.min(size_of::<T>()));
        out.cast::<usize>().write(size);
    }
    Ok(())
}

/// # Safety
/// `handle` is null, or came from `Box::into_raw` and is not used again.
pub(super) unsafe fn destroy<T>(handle: *mut T) {
    guard(|| {
        if !handle.is_null() {
            // SAFETY: the caller's promise.
            drop(unsafe { Box::from_raw(handle) });
        }
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use crate::ffi::{CZE_ERROR_INTERNAL, cze_last_error};

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(super::guard(|| panic!("index {} is out of range", 7)), CZE_ERROR_INTERNAL);
        // SAFETY: the message is NUL-terminated, and nothing overwrites it meanwhile.
        let message = unsafe { std::ffi::CStr::from_ptr(cze_last_error()) };
        assert!(message.to_str().unwrap().ends_with("index 7 is out of range"));
    }
}

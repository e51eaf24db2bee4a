//! Tables of functions from libraries that are opened at run time.

macro_rules! functions {
    ($table:ident: $($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct $table { $($name: unsafe extern "C" fn($($argument),*) -> $result,)* }

        impl $table {
            /// Opens the library for good.
            ///
            /// # Safety
            /// Its symbols have the declared signatures.
            unsafe fn open(name: &str) -> std::result::Result<Self, String> {
                let text = |error: libloading::Error| error.to_string();
                // SAFETY: the caller's promise; the library is leaked, so the pointers stay valid.
                unsafe {
                    let library = Box::leak(Box::new(libloading::Library::new(name).map_err(text)?));
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes()).map_err(text)?,)* })
                }
            }
        }
    };
}

pub(crate) use functions;

//! Intel's disassembler, which comes with its compiler.

use crate::model::Family;
use std::ffi::{CStr, c_char, c_int, c_void};

const LIBRARY: &str = "libiga64.so.2";
const NUMERIC_LABELS: u32 = 1;
const HEXADECIMAL_FLOATS: u32 = 4;

type Create = unsafe extern "C" fn(*const [usize; 2], *mut usize) -> c_int;
type Disassemble = unsafe extern "C" fn(
    usize,
    *const [u32; 6],
    *const u128,
    *const c_void,
    *const c_void,
    *mut *const c_char,
) -> c_int;

pub struct Disassembler {
    context: usize,
    disassemble: Disassemble,
    _library: libloading::Library,
}

impl Disassembler {
    pub fn load(family: Family) -> Result<Self, String> {
        let platform = match family {
            Family::Alchemist => 0x100_0002,
            Family::PonteVecchio => 0x100_0004,
            Family::Battlemage => 0x200_0000,
        };
        let explain = |why: libloading::Error| format!("the compiler's disassembler is not as expected: {why}");
        // SAFETY: the types are those of iga.h at this SONAME. Its options begin with their own size.
        unsafe {
            let library = libloading::Library::new(LIBRARY).map_err(explain)?;
            let mut context = 0;
            if library.get::<Create>(b"iga_context_create").map_err(explain)?(&[16, platform], &mut context) != 0 {
                return Err(format!("{LIBRARY} does not know {family:?}"));
            }
            let disassemble = *library.get(b"iga_context_disassemble_instruction").map_err(explain)?;
            Ok(Self { context, disassemble, _library: library })
        }
    }

    pub fn text(&self, bits: u128) -> Option<String> {
        let (options, none) = ([24, NUMERIC_LABELS | HEXADECIMAL_FLOATS, 0, 0, 0, 0], std::ptr::null());
        let mut text = std::ptr::null();
        // SAFETY: it reads 16 bytes, and gives a terminated string that lives until the context's next call.
        unsafe {
            (self.disassemble)(self.context, &options, &bits, none, none, &mut text);
            (!text.is_null())
                .then(|| CStr::from_ptr(text).to_string_lossy().split_whitespace().collect::<Vec<_>>().join(" "))
        }
    }
}

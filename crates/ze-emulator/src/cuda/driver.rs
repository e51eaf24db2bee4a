//! The little of CUDA's driver API that the engine takes, opened at run time. It uses GPU 0, and needs CUDA 13.
#![allow(missing_docs, reason = "each method is the CUDA call of nearly that name")]
#![allow(clippy::missing_safety_doc, reason = "as in CUDA: handles are live, and memory lasts until its work is done")]

use cudarc::driver::sys::{self, CUdevice_attribute, CUmemorytype, CUresult};
use level_zero_sys::{name_to_string, ze_copy_region_t};
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// Any CUDA object or address.
pub type Handle = usize;
pub type Result<T = ()> = std::result::Result<T, String>;

/// Calls CUDA. The arguments are live handles, by the caller's promise, or locals of the right size.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: see above.
        match unsafe { sys::$name($($argument),*) } {
            CUresult::CUDA_SUCCESS => Ok(()),
            code => Err(format!("{} returned {code:?}", stringify!($name))),
        }
    };
}

macro_rules! create {
    ($name:ident($($argument:expr),*)) => {{
        let mut handle = Default::default();
        call!($name(&mut handle, $($argument),*)).map(|()| handle as Handle)
    }};
}

/// One region copy of a batch.
#[repr(transparent)]
pub struct Batched(sys::CUDA_MEMCPY3D_BATCH_OP);

/// Each side is an address with a row and a slice pitch.
pub fn batched(sides: [(Handle, [usize; 2]); 2], [width, height, depth]: [usize; 3]) -> Batched {
    let [src, dst] = sides.map(|(address, [row, slice])| {
        let ptr = sys::CUmemcpy3DOperand_st__bindgen_ty_1__bindgen_ty_1 {
            ptr: address as _,
            rowLength: row,
            layerHeight: if depth > 1 { slice / row } else { 0 },
            locHint: sys::CUmemLocation { type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_INVALID, id: 0 },
        };
        sys::CUmemcpy3DOperand {
            type_: sys::CUmemcpy3DOperandType::CU_MEMCPY_OPERAND_TYPE_POINTER,
            op: sys::CUmemcpy3DOperand_st__bindgen_ty_1 { ptr },
        }
    });
    Batched(sys::CUDA_MEMCPY3D_BATCH_OP {
        src,
        dst,
        extent: sys::CUextent3D { width, height, depth },
        srcAccessOrder: sys::CUmemcpySrcAccessOrder::CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
        flags: 0,
    })
}

/// How a kernel is launched.
pub struct Grid {
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
    pub local_bytes: u32,
}

pub struct Cuda {
    context: Handle,
}

/// CUDA, with its context current on this thread.
pub fn get() -> Result<&'static Cuda> {
    static CUDA: OnceLock<Result<Cuda>> = OnceLock::new();
    thread_local!(static CURRENT: Cell<bool> = const { Cell::new(false) });
    let open = || {
        // SAFETY: it only opens NVIDIA's library.
        if !unsafe { sys::is_culib_present() } {
            return Err("the CUDA engine needs NVIDIA's driver, and libcuda.so.1 cannot be opened".into());
        }
        call!(cuInit(0))?;
        create!(cuDevicePrimaryCtxRetain(0)).map(|context| Cuda { context })
    };
    let cuda = CUDA.get_or_init(open).as_ref()?;
    if !CURRENT.replace(true) {
        call!(cuCtxSetCurrent(cuda.context as _))?;
    }
    Ok(cuda)
}

impl Cuda {
    pub fn name(&self) -> Result<String> {
        let mut name = [0; 256];
        call!(cuDeviceGetName(name.as_mut_ptr(), 255, 0)).map(|()| name_to_string(&name))
    }

    /// As in `sm_90`.
    pub fn architecture(&self) -> Result<String> {
        let (mut major, mut minor) = (0, 0);
        call!(cuDeviceGetAttribute(&mut major, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0))?;
        call!(cuDeviceGetAttribute(&mut minor, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0))?;
        Ok(format!("sm_{major}{minor}"))
    }

    pub fn allocate(&self, size: usize, on_device: bool) -> Result<Handle> {
        if on_device {
            let mut address = 0;
            call!(cuMemAlloc_v2(&mut address, size)).map(|()| address as Handle)
        } else {
            create!(cuMemAllocHost_v2(size))
        }
    }

    pub unsafe fn free(&self, address: Handle, on_device: bool) -> Result {
        if on_device { call!(cuMemFree_v2(address as _)) } else { call!(cuMemFreeHost(address as _)) }
    }

    pub fn create_stream(&self) -> Result<Handle> {
        create!(cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))
    }

    pub unsafe fn destroy_stream(&self, stream: Handle) -> Result {
        call!(cuStreamDestroy_v2(stream as _))
    }

    pub unsafe fn finish(&self, stream: Handle) -> Result {
        call!(cuStreamSynchronize(stream as _))
    }

    pub fn create_event(&self) -> Result<Handle> {
        create!(cuEventCreate(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))
    }

    pub unsafe fn destroy_event(&self, event: Handle) -> Result {
        call!(cuEventDestroy_v2(event as _))
    }

    pub unsafe fn record(&self, event: Handle, stream: Handle) -> Result {
        call!(cuEventRecord(event as _, stream as _))
    }

    pub unsafe fn make_wait(&self, stream: Handle, event: Handle) -> Result {
        call!(cuStreamWaitEvent(stream as _, event as _, 0))
    }

    pub unsafe fn query(&self, event: Handle) -> Result<bool> {
        // SAFETY: the caller's promise.
        match unsafe { sys::cuEventQuery(event as _) } {
            CUresult::CUDA_SUCCESS => Ok(true),
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            code => Err(format!("cuEventQuery returned {code:?}")),
        }
    }

    pub unsafe fn copy(&self, stream: Handle, source: Handle, dest: Handle, size: usize) -> Result {
        call!(cuMemcpyAsync(dest as _, source as _, size, stream as _))
    }

    pub unsafe fn fill(&self, stream: Handle, dest: Handle, pattern: &[u8], size: usize) -> Result {
        match *pattern {
            [byte, ref rest @ ..] if rest.iter().all(|&other| other == byte) => {
                call!(cuMemsetD8Async(dest as _, byte, size, stream as _))
            }
            [a, b, c, d] => call!(cuMemsetD32Async(dest as _, u32::from_ne_bytes([a, b, c, d]), size / 4, stream as _)),
            _ => Err(format!("CUDA fills with no pattern of {} bytes", pattern.len())),
        }
    }

    /// Each side is an address with a row and a slice pitch. The region's origin is ignored.
    pub unsafe fn copy_region(
        &self,
        stream: Handle,
        [(source, [source_row, source_slice]), (dest, [dest_row, dest_slice])]: [(Handle, [u32; 2]); 2],
        region: &ze_copy_region_t,
    ) -> Result {
        if region.depth <= 1 {
            let copy = sys::CUDA_MEMCPY2D {
                srcXInBytes: 0,
                srcY: 0,
                srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
                srcHost: null(),
                srcDevice: source as _,
                srcArray: null_mut(),
                srcPitch: source_row as usize,
                dstXInBytes: 0,
                dstY: 0,
                dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
                dstHost: null_mut(),
                dstDevice: dest as _,
                dstArray: null_mut(),
                dstPitch: dest_row as usize,
                WidthInBytes: region.width as usize,
                Height: region.height as usize,
            };
            return call!(cuMemcpy2DAsync_v2(&copy, stream as _));
        }
        let rows_in = |slice: u32, row: u32| match slice.checked_div(row) {
            Some(rows) if rows * row == slice => Ok(rows as usize),
            _ => Err("CUDA needs whole rows to a slice"),
        };
        let copy = sys::CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            srcHost: null(),
            srcDevice: source as _,
            srcArray: null_mut(),
            reserved0: null_mut(),
            srcPitch: source_row as usize,
            srcHeight: rows_in(source_slice, source_row)?,
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            dstHost: null_mut(),
            dstDevice: dest as _,
            dstArray: null_mut(),
            reserved1: null_mut(),
            dstPitch: dest_row as usize,
            dstHeight: rows_in(dest_slice, dest_row)?,
            WidthInBytes: region.width as usize,
            Height: region.height as usize,
            Depth: region.depth as usize,
        };
        call!(cuMemcpy3DAsync_v2(&copy, stream as _))
    }

    pub unsafe fn copy_batch(&self, stream: Handle, batch: &[Batched]) -> Result {
        call!(cuMemcpy3DBatchAsync_v2(batch.len(), batch.as_ptr().cast_mut().cast(), 0, stream as _))
    }

    pub fn load_module(&self, ptx: &CStr) -> Result<Handle> {
        create!(cuModuleLoadData(ptx.as_ptr().cast()))
    }

    pub unsafe fn destroy_module(&self, module: Handle) -> Result {
        call!(cuModuleUnload(module as _))
    }

    pub unsafe fn function(&self, module: Handle, name: &CStr) -> Result<Handle> {
        create!(cuModuleGetFunction(module as _, name.as_ptr()))
    }

    pub unsafe fn launch(&self, stream: Handle, function: Handle, grid: &Grid, arguments: &[*const c_void]) -> Result {
        let &Grid { groups: [gx, gy, gz], group_size: [x, y, z], local_bytes } = grid;
        let arguments = arguments.as_ptr().cast_mut().cast();
        call!(cuLaunchKernel(function as _, gx, gy, gz, x, y, z, local_bytes, stream as _, arguments, null_mut()))
    }
}

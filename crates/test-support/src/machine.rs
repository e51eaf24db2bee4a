//! A made-up `/sys` and `/dev`, for `CZE_SYSROOT`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

/// A machine, at first with no GPU.
pub struct FakeMachine(tempfile::TempDir);

impl Default for FakeMachine {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl FakeMachine {
    /// With one Intel GPU. `mode` is that of its render node; with `None` the node is missing.
    pub fn with_render_node(mode: Option<u32>) -> Self {
        let machine = Self::default();
        machine.write("sys/class/drm/renderD128/device/vendor", "0x8086\n");
        if let Some(mode) = mode {
            fs::set_permissions(machine.write("dev/dri/renderD128", ""), fs::Permissions::from_mode(mode)).unwrap();
        }
        machine
    }

    /// Adds a card at the emulator's first address, behind the two bridges that an Arc has.
    pub fn add_arc(&self, kernel_driver: &str, window_bytes: u64, link_width: u32) {
        const PORT: &str = "sys/devices/pci0000:00/0000:9e:00.0";
        let card = format!("{PORT}/0000:9f:01.0/0000:a0:00.0");
        for (folder, speed, [now, best]) in
            [(PORT, "16.0", [link_width, 16]), (&card[..card.len() - 13], "2.5", [1; 2]), (&card, "2.5", [1; 2])]
        {
            for (which, width) in [("current", now), ("max", best)] {
                self.write(&format!("{folder}/{which}_link_speed"), &format!("{speed} GT/s PCIe\n"));
                self.write(&format!("{folder}/{which}_link_width"), &format!("{width}\n"));
            }
        }
        let bars = format!(
            "0xfb000000 0xfbffffff 0x140204\n0x0 0x0 0x0\n0x7800000000 {:#x} 0x14220c\n",
            0x77_ffff_ffff + window_bytes
        );
        for (name, text) in [("vendor", "0x8086\n"), ("class", "0x030000\n"), ("numa_node", "1\n"), ("resource", &bars)]
        {
            self.write(&format!("{card}/{name}"), text);
        }
        self.link(&format!("{card}/driver"), &format!("sys/bus/pci/drivers/{kernel_driver}"));
        self.link("sys/bus/pci/devices/0000:a0:00.0", &card);
        if ["i915", "xe"].contains(&kernel_driver) {
            self.link("sys/class/drm/renderD128/device", &card);
            self.write("dev/dri/renderD128", "");
        }
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).map(|()| path).unwrap()
    }

    /// Makes a file, and returns its whole path.
    pub fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.place(path);
        fs::write(&path, text).map(|()| path).unwrap()
    }

    fn link(&self, path: &str, target: &str) {
        symlink(self.0.path().join(target), self.place(path)).unwrap();
    }

    /// The value for `CZE_SYSROOT`.
    pub fn root(&self) -> &str {
        self.0.path().to_str().unwrap()
    }
}

/// Makes file modes bind the programs that this thread starts, even if it is root. Other users have nothing to give up.
pub fn give_up_root_powers() {
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    // SAFETY: the call takes no pointer, and only narrows this thread's rights.
    unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) };
}

//! A made-up `/sys` and `/dev`, for `CZE_SYSROOT`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

/// A machine with one Intel GPU.
pub struct FakeMachine(tempfile::TempDir);

impl FakeMachine {
    /// `mode` is that of its render node; with `None` the node is missing.
    pub fn with_render_node(mode: Option<u32>) -> Self {
        let root = tempfile::tempdir().unwrap();
        let (card, nodes) = (root.path().join("sys/class/drm/renderD128/device"), root.path().join("dev/dri"));
        fs::create_dir_all(&card).and(fs::create_dir_all(&nodes)).unwrap();
        fs::write(card.join("vendor"), "0x8086\n").unwrap();
        if let Some(mode) = mode {
            fs::File::create(nodes.join("renderD128"))
                .unwrap()
                .set_permissions(fs::Permissions::from_mode(mode))
                .unwrap();
        }
        Self(root)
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

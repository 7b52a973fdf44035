//! What differs between Unix and Windows.

pub use imp::*;

#[cfg(unix)]
mod imp {
    use std::ffi::OsStr;
    use std::io;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
    use rustix::fs::{AtFlags, Gid, OFlags, Uid};

    use crate::node::{Access, Stamp};

    /// The one call that a scan makes for an unchanged file.
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    pub fn stamp(folder: &Dir, name: &OsStr) -> io::Result<Stamp> {
        let stat = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let changed =
            (stat.st_ctime as i64).wrapping_mul(1_000_000_000).wrapping_add(stat.st_ctime_nsec as i64);
        Ok(Stamp { inode: stat.st_ino as u64, size: stat.st_size as u64, changed })
    }

    pub fn access(metadata: &Metadata) -> Access {
        Access { mode: metadata.mode() & 0o7777, user: metadata.uid(), group: metadata.gid() }
    }

    pub fn shared_inode(metadata: &Metadata) -> Option<u64> {
        (metadata.nlink() > 1).then(|| metadata.ino())
    }

    /// Does not wait, should the file have become a pipe.
    pub fn open(root: &Dir, path: &Path) -> io::Result<File> {
        root.open_with(path, OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32))
    }

    pub fn create_private(root: &Dir, path: &Path) -> io::Result<File> {
        root.open_with(path, OpenOptions::new().write(true).create_new(true).mode(0o600))
    }

    pub fn set_access(root: &Dir, path: &Path, access: Access) -> io::Result<()> {
        use cap_std::fs::{Permissions, PermissionsExt};
        let (user, group) = (Uid::from_raw(access.user), Gid::from_raw(access.group));
        let owned = open(root, path).and_then(|file| Ok(rustix::fs::fchown(file, Some(user), Some(group))?));
        // Only root can give a file away. Another's set-id bits must not become ours.
        let mode = if owned.is_ok() { access.mode } else { access.mode & !0o6000 };
        root.set_permissions(path, Permissions::from_mode(mode))
    }

    pub fn link(root: &Dir, target: &Path, path: &Path) -> io::Result<()> {
        root.symlink_contents(target, path)
    }

    pub fn path_from(bytes: &[u8]) -> PathBuf {
        OsStr::from_bytes(bytes).into()
    }
}

#[cfg(windows)]
mod imp {
    use std::ffi::OsStr;
    use std::io;
    use std::path::{Path, PathBuf};

    use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions};

    use crate::node::{Access, Stamp};

    pub fn stamp(folder: &Dir, name: &OsStr) -> io::Result<Stamp> {
        /// 1970, in the tenths of a microsecond since 1601 that Windows counts.
        const UNIX_EPOCH: i64 = 116_444_736_000_000_000;
        let metadata = folder.symlink_metadata(name)?;
        let changed = (metadata.last_write_time() as i64 - UNIX_EPOCH).saturating_mul(100);
        Ok(Stamp {
            inode: metadata.creation_time() ^ u64::from(metadata.file_attributes()),
            size: metadata.len(),
            changed,
        })
    }

    pub fn access(metadata: &Metadata) -> Access {
        Access { mode: if metadata.permissions().readonly() { 0o555 } else { 0o755 }, user: 0, group: 0 }
    }

    pub fn shared_inode(_: &Metadata) -> Option<u64> {
        None
    }

    pub fn open(root: &Dir, path: &Path) -> io::Result<File> {
        root.open(path)
    }

    pub fn create_private(root: &Dir, path: &Path) -> io::Result<File> {
        root.open_with(path, OpenOptions::new().write(true).create_new(true))
    }

    pub fn set_access(root: &Dir, path: &Path, access: Access) -> io::Result<()> {
        let mut permissions = root.metadata(path)?.permissions();
        permissions.set_readonly(access.mode & 0o200 == 0);
        root.set_permissions(path, permissions)
    }

    pub fn link(root: &Dir, target: &Path, path: &Path) -> io::Result<()> {
        if root.is_dir(path.with_file_name("").join(target)) {
            root.symlink_dir(target, path)
        } else {
            root.symlink_file(target, path)
        }
    }

    pub fn path_from(bytes: &[u8]) -> PathBuf {
        String::from_utf8_lossy(bytes).into_owned().into()
    }
}

pub fn bytes_of(path: &std::path::Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

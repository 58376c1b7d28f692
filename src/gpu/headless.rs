//! Keeps a harmless complaint of Mesa's off standard error.

/// Does `work` that lists Vulkan's adapters.
///
/// Mesa's layer asks Wayland for the display's GPU, and with no desktop libwayland prints "error: XDG_RUNTIME_DIR…".
/// Setting a variable against that isn't safe among threads, so the output is held back and passed on without the line.
#[cfg(target_os = "linux")]
pub(super) fn without_wayland_complaint<T>(work: impl FnOnce() -> T) -> T {
    use std::fs::File;
    use std::io::{self, BufRead, BufReader, Seek, Write};
    use std::os::fd::{AsFd, OwnedFd};

    use rustix::stdio::dup2_stderr;

    /// Standard error's stand-in, and the real one.
    struct Held(File, OwnedFd);

    impl Drop for Held {
        fn drop(&mut self) {
            _ = dup2_stderr(&self.1);
            _ = self.0.rewind();
            let lines = BufReader::new(&self.0).split(b'\n').map_while(Result::ok);
            for line in lines.filter(|line| !line.starts_with(b"error: XDG_RUNTIME_DIR")) {
                _ = io::stderr().write_all(&[&line[..], b"\n"].concat());
            }
        }
    }

    let hold = || -> io::Result<Held> {
        let held = Held(tempfile::tempfile()?, io::stderr().as_fd().try_clone_to_owned()?);
        dup2_stderr(&held.0)?;
        Ok(held)
    };
    let has_desktop = std::env::var("XDG_RUNTIME_DIR").is_ok_and(|folder| folder.starts_with('/'));
    let _held = (!has_desktop).then(hold);
    work()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn without_wayland_complaint<T>(work: impl FnOnce() -> T) -> T {
    work()
}

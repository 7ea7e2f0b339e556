//! Messages on standard error, as `H5ZFP_LOG` allows.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Off,
    Warn,
    Info,
    Debug,
}

pub fn write(message: std::fmt::Arguments) {
    crate::platform::write_stderr(&format!("h5zfp: {message}\n"));
}

/// `log!(Warn, "...")` prints a line at that verbosity or above.
macro_rules! log {
    ($level:ident, $($text:tt)*) => {
        if $crate::settings::settings().log >= $crate::log::Verbosity::$level {
            $crate::log::write(format_args!($($text)*));
        }
    };
}
pub(crate) use log;

/// Warns the first time that a process gets here.
macro_rules! warn_once {
    ($($text:tt)*) => {{
        static WARNED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
        if !WARNED.swap(true, std::sync::atomic::Ordering::Relaxed) {
            $crate::log::log!(Warn, $($text)*);
        }
    }};
}
pub(crate) use warn_once;

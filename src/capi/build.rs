//! Tells the linker what the shared library needs.

fn main() {
    // Without a name, a program that is linked with the library's path would look for it only there.
    // It must also never be unloaded: `H5close` closes plugins, and our threads and exit handlers
    // outlive that. macOS needs no flag, since it keeps any library that has thread-local variables.
    let flags = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => "-install_name,@rpath/libh5zzfp.dylib",
        _ => "-soname,libh5zzfp.so,-z,nodelete",
    };
    println!("cargo::rustc-cdylib-link-arg=-Wl,{flags}");
}

//! Tells the linker what the shared library needs, and builds the library that is preloaded.

use std::env::var;

const PRELOAD_SOURCE: &str = "preload/preload.c";
const PRELOAD_NAME: &str = "libh5zfp_run.so";

fn main() {
    // Without a name, a program that is linked with the library's path would look for it only there.
    // It must also never be unloaded: `H5close` closes plugins, and our threads and exit handlers
    // outlive that. macOS needs no flag, since it keeps any library that has thread-local variables.
    let is_macos = var("CARGO_CFG_TARGET_OS").as_deref() == Ok("macos");
    let flags = if is_macos { "-install_name,@rpath/libh5zzfp.dylib" } else { "-soname,libh5zzfp.so,-z,nodelete" };
    println!("cargo::rustc-cdylib-link-arg=-Wl,{flags}");
    println!("cargo::rerun-if-changed={PRELOAD_SOURCE}");
    if !is_macos {
        build_preload();
    }
}

/// The wheel takes it from `OUT_DIR`.
fn build_preload() {
    let mut compiler = cc::Build::new().get_compiler().to_command();
    compiler.args(["-shared", PRELOAD_SOURCE, "-ldl", &format!("-Wl,-soname,{PRELOAD_NAME}"), "-o"]);
    compiler.arg(format!("{}/{PRELOAD_NAME}", var("OUT_DIR").expect("cargo sets it")));
    assert!(compiler.status().is_ok_and(|status| status.success()), "this has failed: {compiler:?}");
}

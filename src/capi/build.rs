fn main() {
    // `H5close` unloads plugins, and our threads and exit handlers outlive it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Without a name, a program that is linked with the library's path would look for it only there.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libh5zzfp.so");
}

fn main() {
    // `H5close` unloads plugins, and our threads and exit handlers outlive it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}

//! Compiles LLNL's zfp twice, as H5Z-ZFP needs it and with `ZFP_ROUND_LAST`, each hidden behind one function.

use std::path::{Path, PathBuf};
use std::process::Command;

fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The target's C compiler, which is the program that cargo links with.
fn compiler() -> Command {
    Command::new(std::env::var_os("RUSTC_LINKER").unwrap_or("cc".into()))
}

/// One of the binary tools that belong to that compiler.
fn tool(name: &str) -> Command {
    let path = run(compiler().arg(format!("-print-prog-name={name}")));
    Command::new(String::from_utf8(path).unwrap().trim_end())
}

fn main() {
    println!("cargo::rerun-if-changed=shim.c");
    // The linter links nothing.
    if cfg!(clippy) {
        return;
    }
    let metadata = run(Command::new(std::env::var("CARGO").unwrap()).args(["metadata", "--format-version=1"]));
    let metadata: serde_json::Value = serde_json::from_slice(&metadata).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == "zfp-sys").unwrap();
    let zfp = Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("zfp");
    let files = std::fs::read_dir(zfp.join("src")).unwrap().map(|entry| entry.unwrap().path());
    let sources: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "c")).collect();
    let out = PathBuf::from(std::env::var("OUT_DIR").unwrap());

    // The timed build has zfp's own release settings, with 64-bit stream words, which are its fastest.
    let variants =
        [("zfp_plain", ["-O3", "-DNDEBUG"]), ("zfp_round_last", ["-O0", "-DZFP_ROUNDING_MODE=ZFP_ROUND_LAST"])];
    std::thread::scope(|scope| {
        for (name, flags) in variants {
            let (object, zfp, sources, out) = (out.join(format!("{name}.o")), &zfp, &sources, &out);
            scope.spawn(move || {
                let mut compile = compiler();
                compile
                    .args(["-r", "-nostdlib", "-fPIE", "-fwrapv", "-ffp-contract=off", "shim.c"])
                    .args(flags)
                    .args(sources);
                compile.arg(format!("-DENTRY={name}")).arg("-I").arg(zfp.join("include")).arg("-o").arg(&object);
                if std::env::var("CARGO_CFG_TARGET_OS").unwrap() == "macos" {
                    run(compile.arg(format!("-Wl,-exported_symbol,_{name}")));
                } else {
                    run(&mut compile);
                    run(tool("objcopy").args(["--keep-global-symbol", name]).arg(&object));
                }
                run(tool("ar").arg("rcs").arg(out.join(format!("lib{name}.a"))).arg(&object));
                println!("cargo::rustc-link-lib=static={name}");
            });
        }
    });
    println!("cargo::rustc-link-search={}", out.display());
}

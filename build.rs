//! Compiles the kernels to PTX with NVRTC, one small module for each variant, and lists them for `src/gpu/driver.rs`.
//!
//! PTX for the oldest architecture, from an old NVRTC, reaches every later GPU through the driver's own compiler.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::ptr::{null, null_mut};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

const OPTIONS: [&CStr; 3] = [c"--gpu-architecture=compute_70", c"--std=c++17", c"--include-path=kernels"];
/// Ampere with Ada, and Hopper. Machine code runs on every GPU of its major compute capability.
const ASSEMBLED_FOR: [u32; 2] = [8, 9];

/// Each module's name and source.
fn modules() -> Vec<(String, String)> {
    let module = |kind: &str, name: String, variant: String| {
        (name, format!("#include \"{kind}.cuh\"\n{}_KERNELS({variant})\n", kind.to_uppercase()))
    };
    let mut modules = Vec::new();
    for rank in (1..=4).rev() {
        for width in [64, 32] {
            let variant = |kind| module(kind, format!("{kind}_{width}_{rank}"), format!("{width}, {rank}"));
            modules.extend(["decode", "encode", "scan"].map(variant));
        }
    }
    modules
        .extend(["cells", "compare", "hide", "pack", "trailer"].map(|kind| module(kind, kind.into(), String::new())));
    modules
}

/// The folder of NVIDIA's Python package, which `pip install` puts on the path while it builds us.
fn python_package() -> Option<PathBuf> {
    let script = "import nvidia.cuda_nvrtc as package; print(package.__path__[0], end='')";
    let output = Command::new("python3").args(["-c", script]).output().ok().filter(|output| output.status.success())?;
    Some(Path::new(std::str::from_utf8(&output.stdout).ok()?).join("lib"))
}

fn load_nvrtc() -> Option<Library> {
    // SAFETY: these are NVIDIA's libraries, whose initialisers have no preconditions.
    let open = |path: &Path| unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) };
    let named = std::env::var_os("H5ZFP_NVRTC").filter(|folder| !folder.is_empty());
    let Some(folder) = named.map(PathBuf::from).or_else(python_package) else {
        return ["libnvrtc.so.12", "libnvrtc.so"].iter().find_map(|name| open(Path::new(name)).ok());
    };
    // NVRTC looks for its companion by name, and finds it only if it is loaded already.
    let files =
        std::fs::read_dir(&folder).unwrap_or_else(|error| panic!("cannot read NVRTC's folder {folder:?}: {error}"));
    let files: Vec<PathBuf> = files.flatten().map(|file| file.path()).collect();
    let [builtins, nvrtc] = ["libnvrtc-builtins.so", "libnvrtc.so"].map(|name| {
        let path =
            files.iter().find(|path| path.file_name().is_some_and(|file| file.to_string_lossy().starts_with(name)));
        let path = path.unwrap_or_else(|| panic!("there is no {name} in {folder:?}"));
        open(path).unwrap_or_else(|error| panic!("cannot load {path:?}: {error}"))
    });
    std::mem::forget(builtins);
    Some(nvrtc)
}

/// The module's PTX, with its terminating zero.
fn compile(nvrtc: &Library, name: &str, source: &str) -> Vec<u8> {
    type Program = *mut c_void;
    type Names = *const *const c_char;
    let (file, source, mut program) = (CString::new(name).unwrap(), CString::new(source).unwrap(), null_mut());
    // SAFETY: the signatures are those of nvrtc.h, and each text gets a buffer of the size that NVRTC gives for it.
    unsafe {
        let create =
            nvrtc
                .get::<unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Names, Names) -> c_int>(
                    b"nvrtcCreateProgram",
                );
        assert_eq!(create.unwrap()(&mut program, source.as_ptr(), file.as_ptr(), 0, null(), null()), 0);
        let text = |what: &str| {
            let size = nvrtc
                .get::<unsafe extern "C" fn(Program, *mut usize) -> c_int>(format!("nvrtcGet{what}Size").as_bytes());
            let get =
                nvrtc.get::<unsafe extern "C" fn(Program, *mut u8) -> c_int>(format!("nvrtcGet{what}").as_bytes());
            let mut length = 0;
            assert_eq!(size.unwrap()(program, &mut length), 0);
            let mut text = vec![0; length];
            assert_eq!(get.unwrap()(program, text.as_mut_ptr()), 0);
            text
        };
        let run = nvrtc.get::<unsafe extern "C" fn(Program, c_int, Names) -> c_int>(b"nvrtcCompileProgram");
        let status = run.unwrap()(program, OPTIONS.len() as c_int, OPTIONS.map(CStr::as_ptr).as_ptr());
        assert!(status == 0, "{name} does not compile:\n{}", String::from_utf8_lossy(&text("ProgramLog")));
        text("PTX")
    }
}

/// A Rust constant for each `MIRRORED(Name, bytes);` line of the kernels.
fn mirrored_sizes() -> String {
    let mut constants = String::new();
    for file in std::fs::read_dir("kernels").unwrap() {
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
        for arguments in source.lines().filter_map(|line| line.strip_prefix("MIRRORED(")?.strip_suffix(");")) {
            let (name, bytes) = arguments.split_once(", ").unwrap();
            writeln!(constants, "pub const {name}: usize = {bytes};").unwrap();
        }
    }
    constants
}

/// The release of NVRTC, and so of CUDA that a driver must know to load its PTX, as 1000 major + 10 minor.
fn cuda_version(nvrtc: &Library) -> c_int {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the signature is that of nvrtc.h, and the pointers are to live integers.
    unsafe {
        let version = nvrtc.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>(b"nvrtcVersion");
        assert_eq!(version.unwrap()(&mut major, &mut minor), 0);
    }
    1000 * major + 10 * minor
}

/// Compiles every module into `out`, and returns their entries for a Rust array.
fn compile_all(nvrtc: &Library, out: &Path) -> String {
    println!("cargo::rerun-if-env-changed=H5ZFP_PTXAS");
    let ptxas = std::env::var_os("H5ZFP_PTXAS").filter(|program| !program.is_empty());
    let mut list = String::new();
    for (name, source) in modules() {
        let (ptx, file) = (compile(nvrtc, &name, &source), out.join(format!("{name}.ptx")));
        std::fs::write(&file, &ptx).unwrap();
        let mut files = ptxas.as_ref().map_or(Vec::new(), |ptxas| assemble(ptxas, &file));
        files.push((None, file));
        for (major, file) in files {
            writeln!(list, "({name:?}, {major:?}, &Aligned(*include_bytes!({file:?})).0),").unwrap();
        }
    }
    list
}

/// Makes machine code of a file of PTX, which spares the driver a second at a process's first call.
/// Returns each file with its major compute capability.
fn assemble(ptxas: &OsStr, ptx: &Path) -> Vec<(Option<u32>, PathBuf)> {
    let start = |major: u32| {
        let binary = ptx.with_extension(format!("{major}.cubin"));
        let mut command = Command::new(ptxas);
        command.arg(format!("--gpu-name=sm_{major}0")).arg("--output-file").arg(&binary).arg(ptx);
        (command.spawn().unwrap_or_else(|error| panic!("cannot run H5ZFP_PTXAS, {ptxas:?}: {error}")), major, binary)
    };
    let finish = |(mut running, major, binary): (Child, u32, PathBuf)| {
        assert!(running.wait().unwrap().success(), "{ptxas:?} cannot make {binary:?}");
        (Some(major), binary)
    };
    ASSEMBLED_FOR.map(start).map(finish).into()
}

/// The kernel compiler, if this build is to have kernels. NVIDIA has no driver for macOS.
fn wanted_nvrtc(out: &Path) -> Option<Library> {
    if !cfg!(feature = "gpu") || std::env::var("CARGO_CFG_TARGET_OS").unwrap() != "linux" {
        return None;
    }
    println!("cargo::rerun-if-env-changed=H5ZFP_NVRTC");
    let nvrtc = load_nvrtc();
    if nvrtc.is_none() {
        // A file that never exists makes the next build look again.
        println!("cargo::rerun-if-changed={}", out.join("nvrtc").display());
        println!("cargo::warning=*** THIS BUILD IS CPU-ONLY: NVIDIA's kernel compiler, NVRTC, was not found. ***");
        println!("cargo::warning=For the GPU, build with `make build` or `pip install .`, which fetch it.");
        println!("cargo::warning=To ask for a CPU-only build, turn off the feature `gpu`.");
    }
    nvrtc
}

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
    std::fs::write(out.join("sizes.rs"), mirrored_sizes()).unwrap();
    let (list, version) = match wanted_nvrtc(&out) {
        Some(nvrtc) => (compile_all(&nvrtc, &out), cuda_version(&nvrtc)),
        None => (String::new(), 0),
    };
    std::fs::write(out.join("modules.rs"), format!("&[{list}]")).unwrap();
    std::fs::write(out.join("cuda_version.rs"), version.to_string()).unwrap();
}
